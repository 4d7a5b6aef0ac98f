#!/bin/sh
# A hybrid recogniser of spoken digits, laid out as a Kaldi recipe is. It needs no Kaldi: align.lua and decode.lua
# stand in for a GMM system's alignments and for a decoder. Options after WORK go to train.lua.
set -eu
if [ $# -lt 2 ]; then
    echo "usage: $0 RECORDINGS WORK [--epochs N ...]" >&2
    exit 2
fi
recordings=$1 work=$2
shift 2
recipe=$(dirname "$0")
nerv=${NERV:-$recipe/../../nerv}
[ -x "$nerv" ] || nerv=nerv

mkdir -p "$work/train" "$work/dev" "$work/test"
"$nerv" "$recipe/prepare.lua" "$recordings" "$work"
for part in train dev test; do
    "$nerv" features fbank --num-mel-bins=40 "$work/$part" "ark,scp:$work/$part/feats.ark,$work/$part/feats.scp"
done
for part in train dev; do
    "$nerv" "$recipe/align.lua" "$work/$part" "ark:$work/$part/ali.ark"
done

"$nerv" "$recipe/train.lua" "$work/train" "ark:$work/train/ali.ark" "$work/dev" "ark:$work/dev/ali.ark" "$work/dnn" "$@"

"$nerv" forward "$work/dnn/final.safetensors" "$work/test" ark:- | "$nerv" "$recipe/decode.lua" ark:- "$work/test/text"
