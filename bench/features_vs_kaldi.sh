#!/bin/bash
# Times `nerv features fbank` and Kaldi's compute-fbank-feats, in turns and as whole processes, on a folder of WAV files.
#
#     bench/features_vs_kaldi.sh FOLDER RATE [RUNS]
set -euo pipefail

folder=${1:?usage: $0 FOLDER RATE [RUNS]} rate=${2:?usage: $0 FOLDER RATE [RUNS]} runs=${3:-11}
nerv=$(dirname "$0")/../nerv
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
for path in "$folder"/*.wav; do
    name=${path##*/}
    echo "${name%.wav} $path"
done >"$work/wav.scp"

# Appends the wall, user and system seconds of a program to a file of its name.
measure() {
    local name=$1 TIMEFORMAT='%R %U %S'
    shift
    { time "$@" --dither=0 --sample-frequency="$rate" "scp:$work/wav.scp" "ark:$work/$name.ark" 2>"$work/log"; } \
        2>>"$work/$name" || { cat "$work/log" >&2 && exit 1; }
}

median() { awk "{ print $2 }" "$work/$1" | sort -g | sed -n "$(((runs + 1) / 2))p"; }

for ((run = 0; run < runs; run++)); do
    measure kaldi compute-fbank-feats
    measure nerv "$nerv" features fbank
done

echo "$(wc -l <"$work/wav.scp") files, the median of $runs runs"
for name in kaldi nerv; do
    printf '%-6s %6.3f s wall  %6.3f s CPU\n' $name "$(median $name '$1')" "$(median $name '$2 + $3')"
done
