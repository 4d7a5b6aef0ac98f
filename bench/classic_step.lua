-- Times one training step of the `dnn` workload, written as a classic script writes it: 429 -> 7 x 2048 sigmoid ->
-- 3001, softmax cross-entropy, momentum 0.9 and weight decay 1e-6, on a batch that is already on the device.
-- Prints TSV: workload, device, batch, precision, peer, median ms a step.
local timing = nerv.include("timing.lua")

local parser = require("argparse")("classic_step.lua", "Times a training step through the classic API.")
parser:option("--device", "cpu is another name for host", "cuda"):choices({ "cuda", "host", "cpu" })
parser:option("--batch", "frames in a batch; 256 by default"):args("+"):convert(tonumber)
parser:flag("--profile", "also show where ten steps spend their time")
local args = parser:parse()

local WIDTHS = { 429, 2048, 2048, 2048, 2048, 2048, 2048, 2048, 3001 }
local CLASSES = WIDTHS[#WIDTHS]
local on_gpu = args.device == "cuda"
local Matrix = on_gpu and nerv.CuMatrixFloat or nerv.MMatrixFloat

local function network(gconf)
    local params, layers, connections, last = nerv.ParamRepo(), nerv.LayerRepo(), {}, "<input>[1]"
    local function param(Class, id, nrow, ncol, bound)
        params:add(id, Class(id, gconf))
        params:get_param(id).trans = Matrix(nrow, ncol):uniform(-bound, bound)
        return id
    end
    local function append(class_name, id, param_ids, conf)
        layers:add_layers({ [class_name] = { [id] = { param_ids, conf } } }, params, gconf)
        connections[last], last = id .. "[1]", id .. "[1]"
    end

    for k = 1, #WIDTHS - 1 do
        local from, to = WIDTHS[k], WIDTHS[k + 1]
        local ltp = param(nerv.LinearTransParam, "w" .. k, from, to, from ^ -0.5)
        local bp = param(nerv.BiasParam, "b" .. k, 1, to, from ^ -0.5)
        append("nerv.AffineLayer", "affine" .. k, { ltp = ltp, bp = bp }, { dim_in = { from }, dim_out = { to } })
        if k < #WIDTHS - 1 then
            append("nerv.SigmoidLayer", "sigmoid" .. k, {}, { dim_in = { to }, dim_out = { to } })
        end
    end
    append("nerv.SoftmaxCELayer", "ce", {}, { dim_in = { CLASSES, 1 }, dim_out = { 1 }, compressed = true })
    connections["<input>[2]"], connections[last] = "ce[2]", "<output>[1]"
    local conf = { dim_in = { WIDTHS[1], 1 }, dim_out = { 1 }, sub_layers = layers, connections = connections }
    return nerv.DAGLayer("net", gconf, conf)
end

local function stepper(batch)
    local net = network({ lrate = 0.01, momentum = 0.9, wcost = 1e-6, batch_size = batch, cumat_type = Matrix })
    local labels = Matrix(batch, 1):generate(function() return math.random(0, CLASSES - 1) end)
    local input, output = { Matrix(batch, WIDTHS[1]):normal(), labels }, { Matrix(batch, 1) }
    local err_in, err_out = { Matrix(batch, 1):fill(1) }, { Matrix(batch, WIDTHS[1]) }
    net:init(batch)
    return function(count)
        for _ = 1, count do
            net:propagate(input, output)
            net:back_propagate(err_in, err_out, input, output)
            net:update(err_in, input, output)
        end
    end
end

nerv.seed(1)
for _, batch in ipairs(args.batch or { 256 }) do
    local steps = stepper(batch)
    local seconds = timing.median(function() steps(1) end, on_gpu and nerv.cuda.synchronize or nil)
    print("dnn", on_gpu and "cuda" or "cpu", batch, "fp32", "nerv-classic", ("%.4f"):format(1e3 * seconds))
    if args.profile then nerv.profile(steps, 10) end
end
