-- Trains a Conformer to spell what it hears, from audio and transcripts alone, and scores it with greedy search.
local parser = require("argparse")("conformer.lua", "Trains and tests a recogniser on any corpora with transcripts.")
parser:argument("train", "a manifest, or a folder of Kaldi's or LibriSpeech's")
parser:argument("test", "another, which training never sees")
parser:option("--device", "where to train", "auto"):choices({ "auto", "host", "cuda" })
parser:option("--seed", "for the first weights, the shuffling and the augmentation", "1"):convert(tonumber)
parser:option("--epochs", "by default 200 on a GPU, and 40 on the host"):convert(tonumber)
parser:option("--model", "where to save the model", "conformer.safetensors")
local args = parser:parse()
local nn = nerv.nn
nerv.seed(args.seed)

local features =
    nn.transform({ { "audio", 16000 }, { "fbank", { num_mel_bins = 40 } }, { "cmvn" }, { "scale", 1 / 3 } })
local function open(path, augment)
    local options = { input = path, target = "text", tokenizer = "characters", transform = features, augment = augment }
    return nerv.corpus(options)
end
local speeds = { "speed", { factors = { 0.85, 0.9, 0.95, 1, 1.05, 1.1, 1.15 } } }
local train, test = open(args.train, { speeds }), open(args.test)

local on_gpu = args.device == "cuda" or args.device == "auto" and nerv.cuda.available()
local width, channels = on_gpu and 128 or 96, on_gpu and 16 or 8
local epochs, batch_size = args.epochs or on_gpu and 200 or 40, on_gpu and 32 or 16

local net = nn.sequential({
    nn.spec_augment({ time_width = 20, freq_width = 8 }),
    nn.conv2d(channels, { stride = { 1, 2 } }),
    nn.silu(),
    nn.conv2d(2 * channels, { channels_in = channels, stride = { 1, 2 } }),
    nn.silu(),
    nn.layer_norm(),
    nn.conformer({ blocks = 4, width = width, heads = 2, kernel = 15 }),
    nn.affine(train.classes),
}, { dim_in = train.dim, device = args.device })

local optimizer = nerv.optim.adamw({ lrate = 3e-3, beta2 = 0.98, weight_decay = 0.1 })
nerv.Trainer(net, { loss = nn.ctc(), optimizer = optimizer, clip_norm = 5, precision = "bf16" }):fit(train, {
    epochs = epochs,
    batch_size = batch_size,
    schedule = nerv.optim.cosine({ warmup_steps = math.ceil(0.1 * epochs * train.utterances / batch_size) }),
})
net:save(args.model)

local spoken, heard = {}, {}
for _, frames, labels in test:each() do
    table.insert(spoken, test.tokenizer:decode(labels))
    table.insert(heard, net.tokenizer:decode(nerv.ctc.greedy(net:forward(frames))))
end
for k = 1, #heard, math.ceil(#heard / 5) do
    nerv.printf("spoken: %s\nheard:  %s\n", spoken[k], heard[k])
end
local wer = nerv.wer(spoken, heard)
nerv.printf("test WER: %.1f%% (%d/%d)\n", 100 * wer.rate, wer.errors, wer.words)
