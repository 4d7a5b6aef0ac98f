-- Trains a recogniser of digit strings from audio and transcripts alone, and tests it on strings of takes 0 to 4.
local parser = require("argparse")("connected_digits.lua", "Trains and tests a recogniser of strings of digits.")
parser:argument("dir", "a folder of DIGIT_SPEAKER_TAKE.wav files")
parser:option("--device", "where to train", "auto"):choices({ "auto", "host", "cuda" })
parser:option("--seed", "for the training strings, the first weights and the shuffling", "1"):convert(tonumber)
parser:option("--model", "where to save the model", "connected_digits.safetensors")
local args = parser:parse()
local nn = nerv.nn

local BLANK, TRAINING_ROUNDS, TEST_ROUNDS, EPOCHS = 10, 8, 5, 5
local read = nn.transform({ { "audio", 8000 } })
local transform = nn.transform({
    { "audio", 8000 },
    { "fbank", { sample_frequency = 8000, num_mel_bins = 40 } },
    { "cmvn" },
    { "scale", 1 / 3 },
})

-- The recordings of each speaker, for training and for testing.
local speakers, by_name = {}, {}
for _, name in ipairs(nerv.list_folder(args.dir)) do
    local digit, speaker, take = name:lower():match("^(%d)_(.+)_(%d+)%.wav$")
    if digit and not by_name[speaker] then
        by_name[speaker] = { train = {}, test = {} }
        table.insert(speakers, by_name[speaker])
    end
    if digit then
        local recording = { digit = tonumber(digit), samples = read(args.dir .. "/" .. name) }
        table.insert(by_name[speaker][tonumber(take) < 5 and "test" or "train"], recording)
    end
end

-- Each round shuffles a speaker's recordings, and joins them into strings of 3, 4, 5, 6 and 7 in turn.
local function strings(part, rounds)
    local data = { input = {}, target = {} }
    for _, speaker in ipairs(speakers) do
        for _ = 1, rounds do
            local order, pieces, digits = nerv.MMatrixInt.perm_gen(#speaker[part]), {}, {}
            for k = 0, order:ncol() - 1 do
                local recording = speaker[part][order:get(0, k) + 1]
                table.insert(pieces, recording.samples)
                table.insert(digits, recording.digit)
                if #digits == 3 + #data.input % 5 then
                    table.insert(data.input, transform(nerv.vcat(pieces)))
                    table.insert(data.target, digits)
                    pieces, digits = {}, {}
                end
            end
        end
    end
    if #data.input > 0 then return data end
    nerv.error("%s needs DIGIT_SPEAKER_TAKE.wav files: takes 0 to 4 to test on, and later ones to train on", args.dir)
end

nerv.seed(0) -- Every run is tested on the same strings.
local test = strings("test", TEST_ROUNDS)
nerv.seed(args.seed)
local train = strings("train", TRAINING_ROUNDS)

local net = nn.sequential({
    nn.spec_augment({ time_width = 8, freq_width = 6 }),
    nn.stack(3),
    nn.lstm(128, { layers = 2, bidirectional = true }),
    nn.affine(11),
}, { dim_in = 40, device = args.device, transform = transform, metadata = { blank = BLANK } })
local optimizer = nerv.optim.adam({ lrate = 3e-3 })
local loss = nn.ctc({ blank = BLANK })
nerv.Trainer(net, { loss = loss, optimizer = optimizer, clip_norm = 5, precision = "tf32" }):fit(train, {
    epochs = EPOCHS,
    batch_size = 16,
    schedule = function(epoch) return 3e-3 / 4 ^ math.max(0, epoch - 3) end,
})
net:save(args.model)

local heard = {}
for k, frames in ipairs(test.input) do
    heard[k] = nerv.ctc.beam_search(net:forward(frames), { blank = BLANK })[1].labels
end
nerv.printf("%-16s%s\n", "spoken", "heard")
for k = 1, #heard, math.floor(#heard / 10) + 1 do
    nerv.printf("%-16s%s\n", table.concat(test.target[k], " "), table.concat(heard[k], " "))
end
local wer = nerv.wer(test.target, heard)
nerv.printf("substitutions: %d, insertions: %d, deletions: %d\n", wer.substitutions, wer.insertions, wer.deletions)
nerv.printf("test WER: %.1f%% (%d/%d)\n", 100 * wer.rate, wer.errors, wer.words)
