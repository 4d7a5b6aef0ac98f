-- Times `trainer:step` on the workloads of peers/train_step.py, with the same arguments and output.
local timing = nerv.include("timing.lua")
local nn = nerv.nn

local parser =
    require("argparse")("train_step.lua", "Prints TSV: workload, device, batch, precision, nerv, median ms a step.")
parser:argument("workload"):choices({ "dnn" })
parser:option("--device", "", "cuda"):choices({ "cuda", "cpu" })
parser:option("--batch", "256 by default"):args("+"):convert(tonumber)
parser:option("--precision", "fp32 by default"):args("+"):choices({ "fp32", "tf32", "bf16" })
parser:flag("--fit", "also time whole epochs of `fit` over host data, as nerv-fit")
local args = parser:parse()

local INPUTS, HIDDEN, DEPTH, CLASSES, FIT_FRAMES = 429, 2048, 7, 3001, 500000
local on_gpu = args.device == "cuda"
local Float = on_gpu and nerv.CuMatrixFloat or nerv.MMatrixFloat
nerv.info = function() end

local function make_trainer(precision)
    local layers = {}
    for _ = 1, DEPTH do
        table.insert(layers, nn.affine(HIDDEN))
        table.insert(layers, nn.sigmoid())
    end
    table.insert(layers, nn.affine(CLASSES))
    return nerv.Trainer(nn.sequential(layers, { dim_in = INPUTS, device = on_gpu and "cuda" or "host" }), {
        loss = nn.softmax_ce(),
        optimizer = nerv.optim.sgd({ lrate = 0.01, momentum = 0.9, weight_decay = 1e-6 }),
        precision = precision,
    })
end

local function random_data(Class, rows)
    return Class(rows, INPUTS):normal(), Class(rows, 1):uniform(0, CLASSES):to(nerv.MMatrixInt):to(Class)
end

for _, batch in ipairs(args.batch or { 256 }) do
    for _, precision in ipairs(args.precision or { "fp32" }) do
        local function report(name, seconds)
            print(
                ("%s\t%s\t%d\t%s\t%s\t%.4f"):format(args.workload, args.device, batch, precision, name, 1e3 * seconds)
            )
        end
        local trainer, x, labels = make_trainer(precision), random_data(Float, batch)
        report("nerv", timing.median(function() trainer:step(x, labels) end, on_gpu and nerv.cuda.synchronize or nil))
        assert(trainer:loss() < 2 * math.log(CLASSES), "training has diverged")

        if args.fit then
            local frames = on_gpu and FIT_FRAMES or 20 * batch
            local input, target = random_data(nerv.MMatrixFloat, frames)
            local start = nerv.clock()
            trainer:fit({ input = input, target = target }, { batch_size = batch })
            report("nerv-fit", (nerv.clock() - start) * batch / frames)
        end
    end
end
