-- Classic and user-written layers under nerv.nn and nerv.Trainer.
local new_kit = require("spec.layers.kit")
local support = require("spec.support")
local nn = nerv.nn

-- x times a row of gains that the layer makes for itself.
local Gain = nerv.class("nerv.GainLayer", "nerv.Layer")

function Gain:__init(id, gconf, conf)
    self.id, self.gconf, self.dim_in, self.dim_out = id, gconf, conf.dim_in, conf.dim_out
    self.gain = nerv.MatrixParam(id .. ".gain", gconf)
    self.gain.trans = gconf.cumat_type(1, conf.dim_in[1]):fill(conf.start)
end

function Gain:propagate(input, output) output[1]:mul_elem(input[1], self.gain.trans) end
function Gain:back_propagate(bp_err, next_bp_err) next_bp_err[1]:mul_elem(bp_err[1], self.gain.trans) end
function Gain:update(bp_err, input) self.gain:update(bp_err[1]:mul_elem(input[1]):colsum()) end
function Gain:get_params() return nerv.ParamRepo({ self.gain }) end

local SquaredError = nerv.class("nerv.SquaredErrorLayer", "nerv.Layer")

function SquaredError:propagate(input, output) output[1]:rowmean((input[1] - input[2]):pow(2)) end

function SquaredError:back_propagate(bp_err, next_bp_err, input)
    next_bp_err[1]:mul_elem((input[1] - input[2]) * (2 / input[1]:ncol()), bp_err[1])
end

local function nested_dag(kit)
    local cell = kit:chain("cell", kit:affine("a", 3, 3), kit:layer("Gain", "g", { 3 }, { 3 }, { start = 0.5 }))
    kit:affine("unused", 2, 2)
    return kit:chain("net", kit:chain("first", cell), kit:layer("Sigmoid", "s", { 3 }, { 3 }), cell)
end

local function weights_of(net)
    local weights = {}
    for k, param in ipairs(net:params()) do
        weights[k] = param.trans
    end
    return weights
end

support.on_each_device("with nerv.nn", function(device)
    local M = device.Float

    local function trainer_for(net, loss)
        return nerv.Trainer(net, { loss = loss, optimizer = nerv.optim.sgd({ lrate = 0.5 }) })
    end

    it("the trainer steps a DAG as a classic loop does", function()
        local kit = new_kit(M)
        local trainer = trainer_for(nested_dag(kit), nn.mse())
        local x, target = unpack(kit:ports(2, { 3, 3 }))
        trainer:step(x, target)

        kit = new_kit(M)
        kit.gconf.momentum, kit.gconf.wcost = 0, 0
        local dag, loss = nested_dag(kit), kit:layer("MSE", "mse", { 3, 3 }, {})
        local output, gradient = { kit:forward(dag, x) }, { M(2, 3) }
        loss:propagate({ output[1], target }, {})
        loss:back_propagate({}, gradient, { output[1], target }, {})
        dag:back_propagate(gradient, { M(2, 3) }, { x }, output)
        dag:update(gradient, { x }, output)
        support.near(weights_of(nn.sequential({ dag })), weights_of(trainer.net), 1e-6)
        support.near(loss.total_mse / 2, trainer:loss(), 1e-6)
    end)

    it("a user's layer learns, under a user's loss as under ours", function()
        for _, loss in ipairs({ nn.layer(SquaredError), nn.mse() }) do
            local net = nn.sequential({ nn.layer(Gain, { start = 0 }) }, { dim_in = 2, device = device.name })
            local trainer = trainer_for(net, loss)
            trainer:step(M({ { 1, 1 }, { -1, -1 } }), M({ { 2, 4 }, { -2, -4 } }))
            assert.equal(10, trainer:loss())
            support.near({ { { 1, 2 } } }, weights_of(net))
        end
    end)

    it("a saved model holds nested DAGs and users' layers, and keeps what they share", function()
        local kit, path = new_kit(M), support.scratch_folder() .. "/model.safetensors"
        local net = nn.sequential({ nested_dag(kit), nn.softmax() })
        local x = kit:ports(5, { 3 })[1]
        trainer_for(net, nn.mse()):step(x, x)
        net:save(path)
        local file = nerv.open(path)
        for key in file:each() do
            assert.is_nil(key:find("unused"))
        end
        for _, place in ipairs({ "host", device.name }) do
            local loaded = nn.load(path, { device = place })
            support.near(weights_of(net), weights_of(loaded))
            support.near(net:forward(x), loaded:forward(x), 1e-6)
            support.near(M(5, 1):fill(1), loaded:forward(x):rowsum(), 1e-6)
            assert.is_true((nerv.gradcheck(loaded:layers()[1])))
        end
    end)

    it("a DAG from the host is copied to the network's device", function()
        local kit = new_kit(nerv.MMatrixFloat)
        local dag, x = nested_dag(kit), kit:ports(2, { 3 })[1]
        local y = nn.sequential({ dag }, { device = device.name }):forward(x)
        assert.equal(M.__typename, y.__typename)
        support.near(kit:forward(dag, x), y, 1e-6)
    end)
end)
