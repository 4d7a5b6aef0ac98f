-- Trains a recogniser of spoken digits, and tests it on takes 0 to 4.
local parser = require("argparse")("digits.lua", "Trains and tests a recogniser of spoken digits.")
parser:argument("dir", "a folder of DIGIT_SPEAKER_TAKE.wav files")
parser:option("--device", "where to train", "auto"):choices({ "auto", "host", "cuda" })
parser:option("--precision", "of the products on the GPU", "fp32"):choices({ "fp32", "tf32", "bf16" })
parser:option("--seed", "for the first weights and the shuffling", "1"):convert(tonumber)
parser:option("--model", "where to save the model", "digits.safetensors")
local args = parser:parse()
local nn = nerv.nn

nerv.seed(args.seed)
local transform = nn.transform({
    { "audio", 8000 },
    { "fbank", { sample_frequency = 8000, num_mel_bins = 40 } },
    { "cmvn" },
    { "scale", 1 / 3 },
    { "splice", 5, 5 },
})
local net = nn.sequential(
    { nn.affine(384), nn.relu(), nn.affine(384), nn.relu(), nn.affine(384), nn.relu(), nn.affine(10) },
    { dim_in = 11 * 40, device = args.device, transform = transform }
)

local inputs, labels, tests = {}, {}, {}
for _, name in ipairs(nerv.list_folder(args.dir)) do
    local digit, take = name:lower():match("^(%d)_.+_(%d+)%.wav$")
    local frames = digit and transform(args.dir .. "/" .. name)
    if frames and frames:nrow() == 0 then
        nerv.warning("%s is too short to hold a digit, and is left out", name)
    elseif frames and tonumber(take) < 5 then
        table.insert(tests, { frames = frames, digit = tonumber(digit) })
    elseif frames then
        table.insert(inputs, frames)
        table.insert(labels, nerv.MMatrixInt(frames:nrow(), 1):fill(tonumber(digit)))
    end
end
if #inputs == 0 or #tests == 0 then
    nerv.error("%s needs DIGIT_SPEAKER_TAKE.wav files: takes 0 to 4 to test on, and later ones to train on", args.dir)
end

local sgd = nerv.optim.sgd({ lrate = 0.05, momentum = 0.9 })
local trainer = nerv.Trainer(net, { loss = nn.softmax_ce(), optimizer = sgd, precision = args.precision })
trainer:fit({ input = nerv.vcat(inputs), target = nerv.vcat(labels) }, {
    epochs = 6,
    batch_size = 256,
    schedule = function(epoch) return 0.05 / 2 ^ math.max(0, epoch - 3) end,
})
net:save(args.model)

local confusion, correct = nerv.MMatrixInt(10, 10), 0
for _, test in ipairs(tests) do
    local heard = net:forward(test.frames):log_softmax():colsum():argmax():get(0, 0)
    confusion[test.digit][heard] = confusion[test.digit][heard] + 1
    if heard == test.digit then correct = correct + 1 end
end
print("confusion matrix (a row for each spoken digit, a column for each digit heard):")
print(confusion)
nerv.printf("test accuracy: %.1f%% (%d/%d)\n", 100 * correct / #tests, correct, #tests)
