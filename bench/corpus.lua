-- What streaming a corpus costs: memory and time as it grows, and speed beside a step that needs no data.
local timing = nerv.include("timing.lua")
local nn = nerv.nn

local parser = require("argparse")("corpus.lua", "Times `fit` on synthetic corpora, which it writes in FOLDER.")
parser:argument("what", "growth; dnn; or epoch, which is one process of growth"):choices({ "growth", "dnn", "epoch" })
parser:argument("folder")
parser:option("--device", "of dnn", "cuda"):choices({ "cuda", "host" })
parser:option("--frames", "of dnn; 2,000,000 by default"):convert(tonumber)
parser:option("--batch", "of dnn; 256 by default"):args("+"):convert(tonumber)
parser:option("--precision", "of dnn; bf16 by default"):args("+"):choices({ "fp32", "tf32", "bf16" })
parser:option("--buffer", "of growth, in MiB", "64"):convert(tonumber)
local args = parser:parse()
nerv.info = function() end

local WIDTH, CONTEXT, CLASSES, MIB = 39, 5, 3001, 2 ^ 20
local ARCHIVE, LIST, LABELS = args.folder .. "/feats.ark", args.folder .. "/feats.scp", args.folder .. "/ali.ark"

---Utterances of 2 to 12 seconds.
local function write_corpus(frames, classes)
    local features, labels = nerv.writer(("ark,scp:%s,%s"):format(ARCHIVE, LIST)), nerv.writer(LABELS)
    local values, numbers = nerv.MMatrixFloat(1200, WIDTH):normal(), nerv.MMatrixFloat(1, 1200)
    local written, count = 0, 0
    while written < frames do
        local length, key = math.min(math.random(200, 1200), frames - written), ("utterance%07d"):format(count)
        features:write(key, values:rows(0, length))
        labels:write(key, numbers:cols(0, length):uniform(0, classes):to(nerv.MMatrixInt))
        written, count = written + length, count + 1
    end
    features:close()
    labels:close()
end

local function open_corpus(buffer_bytes)
    local transform = nn.transform({ { "cmvn" }, { "splice", CONTEXT, CONTEXT } })
    return nerv.corpus({ input = "scp:" .. LIST, target = LABELS, transform = transform, buffer_bytes = buffer_bytes })
end

local function trainer_for(layers, device, precision)
    return nerv.Trainer(nn.sequential(layers, { dim_in = WIDTH * (2 * CONTEXT + 1), device = device }), {
        loss = nn.softmax_ce(),
        optimizer = nerv.optim.sgd({ lrate = 0.01, momentum = 0.9, weight_decay = 1e-6 }),
        precision = precision,
    })
end

local function peak_mib() return assert(io.open("/proc/self/status")):read("*a"):match("VmHWM:%s*(%d+)") / 1024 end

local run = {}

-- The network is tiny, so that the time and the memory are the corpus's.
function run.epoch()
    local trainer = trainer_for({ nn.affine(10) }, "host")
    trainer:fit({ input = nerv.MMatrixFloat(256, trainer.net.dim_in), target = nerv.MMatrixInt(256, 1) })
    local before, start = peak_mib(), nerv.clock()
    local corpus = open_corpus(args.buffer * MIB)
    local opened = nerv.clock()
    trainer:fit(corpus)
    local line = "%d\t%.1f\t%.3f\t%.3f\n"
    nerv.printf(line, corpus.frames, peak_mib() - before, opened - start, nerv.clock() - opened)
end

function run.growth()
    local function quote(word) return "'" .. word:gsub("'", [['\'']]) .. "'" end
    local command = ("./nerv %s epoch %s --buffer %g"):format(quote(arg[0]), quote(args.folder), args.buffer)
    print("corpus / buffer\tframes\tpeak MiB added\tseconds to open\tseconds an epoch")
    for _, times in ipairs({ 1, 2, 5, 10, 20 }) do
        write_corpus(math.floor(times * args.buffer * MIB / (4 * WIDTH)), 10)
        nerv.printf("%d\t%s", times, assert(io.popen(command)):read("*a"))
    end
end

local function dnn_layers()
    local layers = {}
    for k = 1, 7 do
        layers[2 * k - 1], layers[2 * k] = nn.affine(2048), nn.sigmoid()
    end
    table.insert(layers, nn.affine(CLASSES))
    return layers
end

-- The workload of train_step.lua. A whole `fit` is timed, with its buffers' allocation and its first read.
function run.dnn()
    write_corpus(args.frames or 2e6, CLASSES)
    local on_gpu, corpus = args.device == "cuda", open_corpus()
    local Float = on_gpu and nerv.CuMatrixFloat or nerv.MMatrixFloat
    print("batch\tprecision\tbare frames/s\tstreamed frames/s\tratio")
    for _, batch in ipairs(args.batch or { 256 }) do
        for _, precision in ipairs(args.precision or { "bf16" }) do
            local trainer = trainer_for(dnn_layers(), args.device, precision)
            local x = Float(batch, corpus.dim):normal()
            local labels = Float(batch, 1):uniform(0, CLASSES):to(nerv.MMatrixInt):to(Float)
            local wait = on_gpu and nerv.cuda.synchronize or nil
            local bare = batch / timing.median(function() trainer:step(x, labels) end, wait)
            if on_gpu then nerv.cuda.trim() end
            local start = nerv.clock()
            trainer:fit(corpus, { batch_size = batch })
            local streamed = corpus.frames / (nerv.clock() - start)
            nerv.printf("%d\t%s\t%.0f\t%.0f\t%.3f\n", batch, precision, bare, streamed, streamed / bare)
        end
    end
end

run[args.what]()
if args.what ~= "epoch" then
    for _, path in ipairs({ ARCHIVE, LIST, LABELS }) do
        os.remove(path)
    end
end
