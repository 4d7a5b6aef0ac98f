-- A layer written in Lua: check its gradients, train it in a network, save the network and load it again.
local parser = require("argparse")("custom_layer.lua", "Checks, trains and saves a layer written in Lua.")
parser:option("--device", "where to run", "auto"):choices({ "auto", "host", "cuda" })
parser:option("--model", "where to save the model", "custom_layer.safetensors")
local args = parser:parse()
local nn = nerv.nn

-- x where it is positive, and elsewhere x times a slope that each column learns.
local PReluLayer = nerv.class("nerv.PReluLayer", "nerv.Layer")

function PReluLayer:__init(id, gconf, conf)
    self.id, self.gconf, self.dim_in, self.dim_out = id, gconf, conf.dim_in, conf.dim_out
    self:check_dim_len(1, 1)
    self.slope = nerv.MatrixParam(id .. ".slope", gconf)
    self.slope.trans = gconf.cumat_type(1, self.dim_in[1]):fill(conf.first_slope)
end

function PReluLayer:init() self.slope:train_init() end

function PReluLayer:propagate(input, output)
    local x = input[1]
    output[1]:where(x:gt(0), x, x:mul_elem(self.slope.trans))
end

function PReluLayer:back_propagate(bp_err, next_bp_err, input)
    next_bp_err[1]:where(input[1]:gt(0), bp_err[1], bp_err[1]:mul_elem(self.slope.trans))
end

function PReluLayer:update(bp_err, input) self.slope:update(input[1]:min_elem(0):mul_elem(bp_err[1]):colsum()) end

nerv.seed(1)
local net = nn.sequential(
    { nn.affine(16), nn.layer(PReluLayer, { id = "prelu", first_slope = 0.25 }), nn.affine(1) },
    { dim_in = 2, device = args.device }
)
local _, report = assert(nerv.gradcheck(net:layers()[2]))
print(report)

local x = nerv.MMatrixFloat(2048, 2):uniform(-1, 1)
local distance = x:abs():rowsum()
local trainer = nerv.Trainer(net, { loss = nn.mse(), optimizer = nerv.optim.sgd({ lrate = 0.05, momentum = 0.9 }) })
trainer:fit({ input = x, target = distance }, { epochs = 5, batch_size = 32 })

net:save(args.model)
local loaded = nn.load(args.model, { device = "host" })
nerv.printf("mean error in |a| + |b|: %.4f\n", (loaded:forward(x) - distance):abs():mean())
