-- Trains the network of a hybrid recogniser on a Kaldi data folder and its alignments.
local parser = require("argparse")("train.lua", "Trains a DNN on frames, and writes DIR/final.safetensors.")
parser:argument("train", "a data folder with feats.scp and utt2spk")
parser:argument("train_labels", "a pdf for each frame, such as 'ark:ali-to-pdf final.mdl ark:ali.ark ark:- |'")
parser:argument("dev", "a data folder to validate on")
parser:argument("dev_labels")
parser:argument("dir", "for checkpoints and the model; a second run goes on where the first stopped")
parser:option("--classes", "how many pdfs there are; by default up to the highest label"):convert(tonumber)
parser:option("--layers", "hidden layers", "3"):convert(tonumber)
parser:option("--width", "of each", "512"):convert(tonumber)
parser:option("--epochs", "at most", "12"):convert(tonumber)
parser:option("--lrate", "at first", "0.05"):convert(tonumber)
parser:option("--device", "where to train", "auto"):choices({ "auto", "host", "cuda" })
local args = parser:parse()
local nn = nerv.nn

nerv.seed(1)
local transform = nn.transform({ { "speaker_cmvn" }, { "global_cmvn", { norm_vars = true } }, { "splice", 5, 5 } })
local train = nerv.corpus({ input = args.train, target = args.train_labels, transform = transform })
local dev = nerv.corpus({ input = args.dev, target = args.dev_labels, transform = transform })

local layers = {}
for _ = 1, args.layers do
    table.insert(layers, nn.affine(args.width))
    table.insert(layers, nn.relu())
end
table.insert(layers, nn.affine(args.classes or math.max(train.classes, dev.classes)))
local net = nn.sequential(layers, { dim_in = train.dim, device = args.device })

local optimizer = nerv.optim.sgd({ lrate = args.lrate, momentum = 0.9 })
nerv.Trainer(net, { loss = nn.softmax_ce(), optimizer = optimizer }):fit(train, {
    epochs = args.epochs,
    validation = dev,
    schedule = nerv.optim.newbob(),
    checkpoint = args.dir,
})
net:save(args.dir .. "/final.safetensors")
