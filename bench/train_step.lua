-- Times `trainer:step` on the workloads of peers/train_step.py, with the same arguments and output.
local timing = nerv.include("timing.lua")
local nn = nerv.nn

local parser =
    require("argparse")("train_step.lua", "Prints TSV: workload, device, batch, precision, nerv, median ms a step.")
parser:argument("workload"):choices({ "dnn", "lstm" })
parser:option("--device", "", "cuda"):choices({ "cuda", "cpu" })
parser:option("--batch", "256 frames for dnn by default, and 32 utterances for lstm"):args("+"):convert(tonumber)
parser:option("--precision", "fp32 by default"):args("+"):choices({ "fp32", "tf32", "bf16" })
parser:option("--units", "lstm: in each direction", "512"):convert(tonumber)
parser:flag("--fit", "dnn: also time whole epochs of `fit` over host data, as nerv-fit")
local args = parser:parse()

local INPUTS, HIDDEN, DEPTH, CLASSES, FIT_FRAMES = 429, 2048, 7, 3001, 500000
local on_gpu = args.device == "cuda"
local Float = on_gpu and nerv.CuMatrixFloat or nerv.MMatrixFloat
local device, wait = on_gpu and "cuda" or "host", on_gpu and nerv.cuda.synchronize or nil
nerv.info = function() end

local function make_trainer(precision)
    local layers = {}
    for _ = 1, DEPTH do
        table.insert(layers, nn.affine(HIDDEN))
        table.insert(layers, nn.sigmoid())
    end
    table.insert(layers, nn.affine(CLASSES))
    return nerv.Trainer(nn.sequential(layers, { dim_in = INPUTS, device = device }), {
        loss = nn.softmax_ce(),
        optimizer = nerv.optim.sgd({ lrate = 0.01, momentum = 0.9, weight_decay = 1e-6 }),
        precision = precision,
    })
end

local function random_data(Class, rows)
    return Class(rows, INPUTS):normal(), Class(rows, 1):uniform(0, CLASSES):to(nerv.MMatrixInt):to(Class)
end

local function time_dnn(batch, precision, report)
    local trainer, x, labels = make_trainer(precision), random_data(Float, batch)
    report("nerv", timing.median(function() trainer:step(x, labels) end, wait))
    assert(trainer:loss() < 2 * math.log(CLASSES), "training has diverged")
    if not args.fit then return end
    local frames = on_gpu and FIT_FRAMES or 20 * batch
    local input, target = random_data(nerv.MMatrixFloat, frames)
    -- Each call uploads the data anew. The first also loads kernels and grows the memory pools.
    for _, name in ipairs({ "nerv-first-fit", "nerv-fit" }) do
        collectgarbage()
        local start = nerv.clock()
        trainer:fit({ input = input, target = target }, { batch_size = batch })
        report(name, (nerv.clock() - start) * batch / frames)
    end
end

local function time_lstm(batch, precision, report)
    local features, classes, frames, labels = 80, 32, 400, 60
    local layers = { nn.lstm(args.units, { layers = 3, bidirectional = true }), nn.affine(classes) }
    local net = nn.sequential(layers, { dim_in = features, device = device })
    local trainer = nerv.Trainer(net, { loss = nn.ctc(), optimizer = nerv.optim.adam(), precision = precision })
    local x = Float(frames * batch, features):normal()
    local transcripts = nerv.MMatrixFloat(batch, labels):uniform(1, classes):to(nerv.MMatrixInt):totable()
    local options = { lengths = nerv.MMatrixInt(batch, 1):fill(frames) }
    local function step() trainer:step(x, transcripts, options) end
    step()
    local first = trainer:loss()
    report("nerv", timing.median(step, wait))
    assert(trainer:loss() < first, "training has diverged")
end

local is_dnn = args.workload == "dnn"
local time_workload = is_dnn and time_dnn or time_lstm
for _, batch in ipairs(args.batch or { is_dnn and 256 or 32 }) do
    for _, precision in ipairs(args.precision or { "fp32" }) do
        local function report(name, seconds)
            print(
                ("%s\t%s\t%d\t%s\t%s\t%.4f"):format(args.workload, args.device, batch, precision, name, 1e3 * seconds)
            )
        end
        time_workload(batch, precision, report)
    end
end
