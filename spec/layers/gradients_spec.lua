local new_kit = require("spec.layers.kit")
local support = require("spec.support")

-- Each makes a layer, and says how many of its gradients must have been measured.
local CASES = {
    Affine = function(kit) return kit:affine("a", 5, 3), 3 end,
    AffineRecurrent = function(kit)
        local conf = { ltp_hh = kit:param("w", 2, 3), bp = kit:param("b", 1, 3) }
        return kit:layer("AffineRecurrent", "a", { 3, 2 }, { 3 }, conf), 4
    end,
    Sigmoid = function(kit) return kit:layer("Sigmoid", "a", { 5 }, { 5 }), 1 end,
    Relu = function(kit) return kit:layer("Relu", "a", { 25 }, { 25 }), 1 end,
    Softmax = function(kit) return kit:layer("Softmax", "a", { 5 }, { 5 }), 1 end,
    Bias = function(kit) return kit:layer("Bias", "a", { 5 }, { 5 }, { bias = kit:param("b", 1, 5) }), 1 end,
    Window = function(kit) return kit:layer("Window", "a", { 5 }, { 5 }, { window = kit:param("w", 1, 5) }), 1 end,
    ["Combiner (one port)"] = function(kit) return kit:layer("Combiner", "a", { 3 }, { 3 }, { lambda = { 2 } }), 1 end,
    ["Combiner (three ports)"] = function(kit)
        return kit:layer("Combiner", "a", { 2, 2, 2 }, { 2, 2, 2 }, { lambda = { 0.5, -2, 3 } }), 3
    end,
    MSE = function(kit) return kit:layer("MSE", "a", { 5, 5 }, { 1 }), 1 end,
    ["SoftmaxCE (rows of probabilities)"] = function(kit) return kit:layer("SoftmaxCE", "a", { 5, 5 }, { 1 }), 1 end,
    ["SoftmaxCE (class numbers)"] = function(kit)
        return kit:layer("SoftmaxCE", "a", { 5, 1 }, { 1 }, { compressed = true }), 1
    end,
    ["DAG (with a fork and a loss)"] = function(kit)
        kit:chain("body", kit:affine("a", 3, 4), kit:layer("Relu", "relu", { 4 }, { 4 }))
        kit:layer("Combiner", "fork", { 4 }, { 4, 4 }, { lambda = { 1 } })
        kit:layer("SoftmaxCE", "ce", { 4, 1 }, { 1 }, { compressed = true })
        local connections = {
            ["<input>[1]"] = "body[1]",
            ["body[1]"] = "fork[1]",
            ["fork[1]"] = "ce[1]",
            ["<input>[2]"] = "ce[2]",
            ["ce[1]"] = "<output>[1]",
            ["fork[2]"] = "<output>[2]",
            ["<input>[3]"] = "<output>[3]",
        }
        return kit:dag("net", { 3, 1, 2 }, { 1, 4, 2 }, connections), 4
    end,
    ["DAG (that runs one DAG twice)"] = function(kit)
        local cell = kit:chain("cell", kit:layer("Sigmoid", "s", { 3 }, { 3 }), kit:affine("a", 3, 3))
        return kit:chain("net", kit:chain("first", cell), kit:chain("second", cell)), 3
    end,
}

support.on_each_device("finite differences", function(device)
    for _, name in ipairs(require("nerv.checks").sorted_keys(CASES)) do
        for _, element_type in ipairs({ "Float", "Double" }) do
            it(("agree with %s in %s"):format(name, element_type), function()
                local layer, measured = CASES[name](new_kit(device[element_type]))
                local right, report = nerv.gradcheck(layer)
                assert.is_true(right, report)
                assert.equal(measured, select(2, report:gsub(": right", "")), report)
            end)
        end
    end
end)

-- w x^2, with a mistake that `conf` chooses.
local Square = nerv.class("nerv.SquareLayer", "nerv.Layer")

function Square:__init(id, gconf, conf)
    self.id, self.gconf, self.dim_in, self.dim_out, self.conf = id, gconf, conf.dim_in, conf.dim_out, conf
    self.w = conf.w
end

function Square:propagate(input, output) output[1]:mul_elem(input[1]:pow(2), self.w.trans) end

function Square:back_propagate(bp_err, next_bp_err, input)
    local factor = self.conf.input_factor or 2
    if factor ~= 0 then next_bp_err[1]:mul_elem(bp_err[1]:mul_elem(input[1]) * factor, self.w.trans) end
end

function Square:update(bp_err, input)
    if self.conf.updates_itself then return self.w.trans:fill(7) end
    self.w:update(input[1]:pow(2):mul_elem(bp_err[1]):colsum() * (self.conf.weight_factor or 1))
end

local Dropout = nerv.class("nerv.DropoutSpecLayer", "nerv.Layer")

function Dropout:propagate(input, output)
    assert(self.gconf.training)
    self.mask = input[1]:create():uniform(0, 1):gt(0.5)
    output[1]:mul_elem(input[1], self.mask)
end

function Dropout:back_propagate(bp_err, next_bp_err) next_bp_err[1]:mul_elem(bp_err[1], self.mask) end

support.on_each_device("gradcheck", function(device)
    local function square(conf)
        local kit = new_kit(device.Float)
        conf.w = kit:param("w", 1, 3)
        return kit:layer("Square", "square", { 3 }, { 3 }, conf)
    end

    it("passes a user's layer, and leaves its parameters alone", function()
        local layer = square({})
        local before = layer.w.trans:clone()
        assert.is_true((nerv.gradcheck(layer)))
        support.near(before, layer.w.trans)
    end)

    it("says which gradient is wrong, and by how much", function()
        local right, report = nerv.gradcheck(square({ input_factor = 1 }))
        assert.is_false(right)
        assert.matches("parameter w: right", report)
        local off, given, measured =
            report:match("input 1: WRONG by (%S+) at %(%d, %d%): the layer gives (%S+), .- give (%S+)")
        support.near(2, measured / given, 0.01)
        support.near(math.abs(given), tonumber(off), 0.01)
    end)

    it("notices an error of two percent, unless told to tolerate it", function()
        local right, report = nerv.gradcheck(square({ weight_factor = 1.02 }))
        assert.is_false(right)
        assert.matches("input 1: right\n  parameter w: WRONG by", report)
        assert.is_true((nerv.gradcheck(square({ weight_factor = 1.02 }), { tolerance = 0.05 })))
    end)

    it("notices a gradient that is NaN or missing", function()
        assert.matches("parameter w: WRONG by nan", select(2, nerv.gradcheck(square({ weight_factor = 0 / 0 }))))
        assert.matches("input 1: WRONG: the layer gives no", select(2, nerv.gradcheck(square({ input_factor = 0 }))))
    end)

    it("undoes what a layer writes straight into its parameter", function()
        local layer = square({ updates_itself = true })
        local before = layer.w.trans:clone()
        assert.matches("parameter w: WRONG: the layer gives no", select(2, nerv.gradcheck(layer)))
        support.near(before, layer.w.trans)
    end)

    it("passes over frozen parameters and the labels that it is given", function()
        local layer = square({ input_factor = 1, weight_factor = 3 })
        layer.w.frozen = true
        local right, report = nerv.gradcheck(layer, { labels = { device.Float(2, 3):fill(1) } })
        assert.is_true(right)
        assert.matches("input 1: not checked: it is a label\n  parameter w: not checked", report)
    end)

    it("raises no alarm at a kink", function()
        local layer = new_kit(device.Float):layer("Relu", "relu", { 3 }, { 3 })
        assert.is_true((nerv.gradcheck(layer, { input = { device.Float({ { 0, 1e-4, -1e-4 } }) } })))
    end)

    it("gives a random layer the same numbers in every pass", function()
        local layer = new_kit(device.Float):layer("DropoutSpec", "drop", { 8 }, { 8 })
        assert.is_true((nerv.gradcheck(layer)))
    end)

    it("refuses what it cannot measure", function()
        local kit = new_kit(device.Float)
        support.raises(function() nerv.gradcheck(nerv.SigmoidLayer) end, "the layer must be a nerv.Layer")
        support.raises(function() nerv.gradcheck(kit:layer("MSE", "mse", { 2, 2 }, {})) end, "mse has no output")
        support.raises(function() nerv.gradcheck(square({}), { input = { [2] = 1 } }) end, "there is no input 2")
        support.raises(function() nerv.gradcheck(new_kit(device.Half):affine("a", 2, 2)) end, "Float or Double")
    end)
end)
