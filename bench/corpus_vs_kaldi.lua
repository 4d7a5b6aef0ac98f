-- One epoch of `fit` on a corpus beside one of Kaldi's nnet-train-frmshuff: whole processes, in turns, from the same
-- weights, on the same archives. WORK is a folder that examples/hybrid/run.sh has filled.
local nn = nerv.nn

local parser = require("argparse")("corpus_vs_kaldi.lua", "Needs Kaldi's programs on the PATH. Prints TSV.")
parser:argument("work")
parser:option("--runs", "each with its own seed", "3"):convert(tonumber)
parser:option("--layers", "hidden layers of sigmoids", "4"):convert(tonumber)
parser:option("--width", "of each", "1024"):convert(tonumber)
parser:option("--lrate", "for each frame, as Kaldi counts it", "0.008"):convert(tonumber)
parser:option("--epoch", "be the nerv process of one run, with this seed"):convert(tonumber):hidden(true)
local args = parser:parse()

local BATCH, CONTEXT = 256, 5

local function quote(word) return "'" .. tostring(word):gsub("'", [['\'']]) .. "'" end
local function at(name) return args.work .. "/" .. name end

local function open_training_corpus()
    local transform = nn.transform({ { "splice", CONTEXT, CONTEXT } })
    return nerv.corpus({ input = "scp:" .. at("train.scp"), target = at("train/ali.ark"), transform = transform })
end

if args.epoch then
    nerv.seed(args.epoch)
    local net = nn.load(at("first.safetensors"), { device = "host" })
    local optimizer = nerv.optim.sgd({ lrate = args.lrate * BATCH })
    nerv.Trainer(net, { loss = nn.softmax_ce(), optimizer = optimizer })
        :fit(open_training_corpus(), { batch_size = BATCH })
    return net:save(at("trained.safetensors"))
end

---Runs a command, in which each @ is WORK, and gives its seconds.
local function shell(command)
    local start = nerv.clock()
    local line = ("(%s) 2>>@/bench.log"):format(command):gsub("@", function() return quote(args.work) end)
    local status = os.execute(line)
    if status ~= 0 and status ~= true then nerv.error("%s failed; see %s", command, at("bench.log")) end
    return nerv.clock() - start
end

local function write(name, text)
    local file = assert(io.open(at(name), "w"))
    assert(file:write(text))
    assert(file:close())
end

-- Kaldi gets all that it can have ready: normalized features, posteriors, and the shuffled list that its recipes use.
local function prepare_archives()
    shell("compute-cmvn-stats scp:@/train/feats.scp @/global.stats")
    for _, part in ipairs({ "train", "dev" }) do
        local line = "apply-cmvn --norm-vars @/global.stats scp:@/PART/feats.scp ark,scp:@/PART.ark,@/PART.scp"
        shell((line:gsub("PART", part)))
    end
    shell("ali-to-post ark:@/train/ali.ark ark:@/train.post")
end

local function shuffle_list()
    local lines = {}
    for line in io.lines(at("train.scp")) do
        table.insert(lines, math.random(#lines + 1), line .. "\n")
    end
    write("shuffled.scp", table.concat(lines))
end

local function as_text(m)
    local rows = m:totable()
    for i, row in ipairs(rows) do
        rows[i] = table.concat(row, " ")
    end
    return "[ " .. table.concat(rows, "\n") .. " ]\n"
end

-- The weights start as in Kaldi's own recipes.
local function write_networks(dim_in, classes)
    local layers, components = {}, {}
    for k = 1, args.layers do
        layers[2 * k - 1], layers[2 * k] = nn.affine(args.width), nn.sigmoid()
    end
    table.insert(layers, nn.affine(classes))
    local net = nn.sequential(layers, { dim_in = dim_in, device = "host" })
    for k = 1, args.layers + 1 do
        local affine, is_hidden = net:layers()[2 * k - 1], k <= args.layers
        local weight, bias, from, to = affine.ltp.trans, affine.bp.trans, affine.dim_in[1], affine.dim_out[1]
        weight:normal(0, 3.5 * math.sqrt(2 / (from + to)))
        bias:uniform(is_hidden and -4 or 0, 0)
        local text = "<AffineTransform> %d %d\n%s%s<%s> %d %d\n"
        local activation = is_hidden and "Sigmoid" or "Softmax"
        components[k] = text:format(to, from, as_text(weight:trans()), as_text(bias), activation, to, to)
    end
    net:save(at("first.safetensors"))
    write("first.txt", "<Nnet>\n" .. table.concat(components) .. "</Nnet>\n")
    shell("nnet-copy @/first.txt @/first.nnet")

    local offsets = as_text(nerv.MMatrixInt(1, 2 * CONTEXT + 1):generate(function(_, j) return j - CONTEXT end))
    write("splice.nnet", ("<Nnet>\n<Splice> %d %d\n%s</Nnet>\n"):format(dim_in, dim_in / (2 * CONTEXT + 1), offsets))
end

---The percentage of held-out frames whose best score, in what a command writes, is their label's.
local function accuracy(command)
    shell(command .. " scp:@/dev.scp ark:@/scores.ark")
    local scores, right, frames = nerv.open(at("scores.ark")), 0, 0
    for key, labels in nerv.open(at("dev/ali.ark")):each() do
        right, frames = right + scores:get(key):argmax():eq(labels:trans()):sum(), frames + labels:ncol()
    end
    return 100 * right / frames
end

prepare_archives()
local corpus, sums = open_training_corpus(), { 0, 0, 0, 0 }
local function report(name, kaldi, ours, kaldi_accuracy, our_accuracy)
    nerv.printf("%s\t%.2f\t%.2f\t%.2f\t%.1f\t%.1f\n", name, kaldi, ours, kaldi / ours, kaldi_accuracy, our_accuracy)
end

nerv.printf("%d frames\nseed\tKaldi s\tnerv s\tratio\tKaldi accuracy\tnerv accuracy\n", corpus.frames)
for seed = 1, args.runs do
    nerv.seed(seed)
    write_networks(corpus.dim, corpus.classes)
    shuffle_list()
    local kaldi = "nnet-train-frmshuff --use-gpu=no --learn-rate=%g --minibatch-size=%d --randomizer-seed=%d "
        .. "--feature-transform=@/splice.nnet scp:@/shuffled.scp ark:@/train.post @/first.nnet @/trained.nnet"
    local figures = {
        shell(kaldi:format(args.lrate, BATCH, seed)),
        shell(("./nerv %s @ --lrate %g --epoch %d"):format(quote(arg[0]), args.lrate, seed)),
        accuracy("nnet-forward --feature-transform=@/splice.nnet @/trained.nnet"),
        accuracy("./nerv forward --device host --scores raw @/trained.safetensors"),
    }
    report(seed, unpack(figures))
    for k, figure in ipairs(figures) do
        sums[k] = sums[k] + figure / args.runs
    end
end
report("mean", unpack(sums))
