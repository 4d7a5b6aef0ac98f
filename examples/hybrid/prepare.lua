-- Writes the lists of three Kaldi data folders. Takes 0 to 4 are for testing, and 5, 15, 25... for validation.
local parser = require("argparse")("prepare.lua", "Lists recordings of digits in WORK/train, WORK/dev and WORK/test.")
parser:argument("recordings", "a folder of DIGIT_SPEAKER_TAKE.wav files")
parser:argument("work")
local args = parser:parse()

local parts = { train = {}, dev = {}, test = {} }
for _, name in ipairs(nerv.list_folder(args.recordings)) do
    local digit, speaker, take = name:match("^(%d)_(%S+)_(%d+)%.[Ww][Aa][Vv]$")
    if digit then
        table.insert(parts[tonumber(take) < 5 and "test" or take % 10 == 5 and "dev" or "train"], {
            -- Kaldi wants its lists sorted, and each key to start with its speaker.
            key = ("%s-%s-%s"):format(speaker, digit, take),
            ["wav.scp"] = args.recordings .. "/" .. name,
            utt2spk = speaker,
            text = digit,
        })
    end
end

for _, part in ipairs({ "train", "dev", "test" }) do
    local utterances = parts[part]
    if #utterances == 0 then nerv.error("%s has no DIGIT_SPEAKER_TAKE.wav files for %s", args.recordings, part) end
    table.sort(utterances, function(a, b) return a.key < b.key end)
    for _, list in ipairs({ "wav.scp", "utt2spk", "text" }) do
        local file = assert(io.open(("%s/%s/%s"):format(args.work, part, list), "w"))
        for _, utterance in ipairs(utterances) do
            assert(file:write(utterance.key, " ", utterance[list], "\n"))
        end
        assert(file:close())
    end
end
