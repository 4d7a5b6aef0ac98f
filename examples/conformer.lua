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

-- The host has time for few epochs, so it takes more steps in each, and regularizes less.
local ON_GPU = { width = 128, channels = 16, epochs = 200, batch_size = 32, dropout = 0.1, masks = { 20, 8 } }
local ON_HOST = { width = 96, channels = 8, epochs = 40, batch_size = 8, dropout = 0, masks = { 10, 5 } }
local recipe = (args.device == "cuda" or args.device == "auto" and nerv.cuda.available()) and ON_GPU or ON_HOST
local channels, epochs, batch_size = recipe.channels, args.epochs or recipe.epochs, recipe.batch_size

local net = nn.sequential({
    nn.spec_augment({ time_width = recipe.masks[1], freq_width = recipe.masks[2] }),
    nn.conv2d(channels, { stride = { 1, 2 } }),
    nn.silu(),
    nn.conv2d(2 * channels, { channels_in = channels, stride = { 1, 2 } }),
    nn.silu(),
    nn.layer_norm(),
    nn.conformer({ blocks = 4, width = recipe.width, heads = 2, kernel = 15, dropout = recipe.dropout }),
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
