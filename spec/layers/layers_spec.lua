local new_kit = require("spec.layers.kit")
local support = require("spec.support")

support.on_each_device("layers", function(device)
    local M = device.Float

    it("Relu keeps what is positive", function()
        local kit = new_kit(M)
        support.near({ { 0, 0, 2 } }, kit:forward(kit:layer("Relu", "a", { 3 }, { 3 }), M({ { -1, 0, 2 } })))
    end)

    it("Combiner puts the weighted sum on every output", function()
        local kit = new_kit(M)
        local layer = kit:layer("Combiner", "a", { 2, 2, 2 }, { 2, 2 }, { lambda = { 1, 10, -1 } })
        local outputs = { kit:forward(layer, M({ { 1, 2 } }), M({ { 3, 4 } }), M({ { 5, 7 } })) }
        support.near({ { { 26, 35 } }, { { 26, 35 } } }, outputs)
    end)

    it("MSE gives each row's mean squared difference, and counts it", function()
        local kit = new_kit(M)
        local layer = kit:layer("MSE", "a", { 2, 2 }, { 1 })
        local input, gradient = { M({ { 1, 2 }, { 0, 0 } }), M({ { 0, 5 }, { 2, 0 } }) }, M(2, 2)
        support.near({ { 5 }, { 2 } }, kit:forward(layer, unpack(input)))
        layer:propagate(input, {})
        assert.same({ 14, 4 }, { layer.total_mse, layer.total_frames })
        layer:back_propagate({}, { gradient }, input, {})
        support.near({ { 1, -3 }, { -2, 0 } }, gradient)
        layer:init(2)
        assert.same({ 0, 0 }, { layer.total_mse, layer.total_frames })
    end)

    it("SoftmaxCE scores class numbers and one-hot rows alike", function()
        local kit = new_kit(M)
        local x, labels = M({ { 0, math.log(3) }, { 0, math.log(3) } }), M({ { 1 }, { 0 } })
        local by_number = kit:layer("SoftmaxCE", "a", { 2, 1 }, { 1 }, { compressed = true })
        local by_row = kit:layer("SoftmaxCE", "b", { 2, 2 }, { 1 })
        local expected = { { math.log(0.75) }, { math.log(0.25) } }
        support.near(expected, kit:forward(by_number, x, labels), 1e-6)
        support.near(expected, kit:forward(by_row, x, labels:decompress(2)), 1e-6)
        support.near(
            { math.log(16 / 3), 1, 2 },
            { by_number.total_ce, by_number.total_correct, by_number.total_frames },
            1e-6
        )
        support.near({ math.log(16 / 3), 0 }, { by_row.total_ce, by_row.total_correct }, 1e-6)
    end)

    it("totals keep small losses beside a large one, and can be set", function()
        local kit = new_kit(M)
        local layer = kit:layer("MSE", "a", { 1, 1 }, {})
        layer:propagate({ M({ { 2 ^ 14 } }), M(1, 1) }, {})
        layer:propagate({ M({ { 1 } }), M(1, 1) }, {})
        assert.equal(2 ^ 28 + 1, layer.total_mse)
        layer.total_mse = 10
        layer:propagate({ M({ { 1 } }), M(1, 1) }, {})
        assert.equal(11, layer.total_mse)
    end)

    it("a loss refuses a target that would be broadcast", function()
        local kit = new_kit(M)
        for _, kind in ipairs({ "MSE", "SoftmaxCE" }) do
            local layer = kit:layer(kind, kind, { 3, 3 }, { 1 })
            support.raises(function() kit:forward(layer, M(2, 3), M(2, 1)) end, "the target must be", "2x3", "2x1")
            assert.equal(0, layer.total_frames)
        end
    end)
end)

describe("making a layer", function()
    local function refuses(kind, dim_in, dim_out, conf, ...)
        local kit = new_kit(nerv.MMatrixFloat)
        support.raises(function() kit:layer(kind, "x", dim_in, dim_out, conf) end, "kit.lua:", "layer x", ...)
    end

    it("checks its ports", function()
        refuses("Sigmoid", { 2, 2 }, { 2 }, {}, "dim_in must list 1 ports, not 2")
        refuses("Softmax", { 2 }, { 3 }, {}, "equally wide, not 2 and 3")
        refuses("Sigmoid", 2, { 2 }, {}, "dim_in must be a list of widths")
        refuses("MSE", { nil, 1 }, { 1 }, {}, "dim_in must be a list of widths")
        refuses("MSE", { 2, 2 }, { 2 }, {}, "dim_out must be {1} or {}")
        refuses("Combiner", { 2, 2 }, { 2 }, { lambda = { 1 } }, "lambda must hold 2 weights")
        refuses("Combiner", { 2 }, { 2, 3 }, { lambda = { 1 } }, "equally wide")
    end)

    it("checks its parameters", function()
        local w = new_kit(nerv.MMatrixFloat):param("w", 2, 3)
        refuses("Affine", { 3 }, { 2 }, { ltp = w }, "ltp must be 3x2, but w is MMatrixFloat 2x3")
        refuses("Affine", { 2 }, { 3 }, { ltp = w }, "bp must be a nerv.MatrixParam, not nil")
        refuses("Window", { 3 }, { 3 }, { window = w }, "window must be 1x3")
    end)
end)

describe("LayerRepo", function()
    local conf = { dim_in = { 2 }, dim_out = { 2 } }

    it("gives each layer its own parameters, even from a shared conf", function()
        local kit = new_kit(nerv.MMatrixFloat)
        local params = nerv.ParamRepo({ kit:param("p", 1, 2), kit:param("q", 1, 2) })
        local spec = { ["nerv.BiasLayer"] = { a = { { bias = "p" }, conf }, b = { { bias = "q" }, conf } } }
        local repo = nerv.LayerRepo(spec, params, kit.gconf)
        assert.same({ "p", "q" }, { repo:get_layer("a").bias.id, repo:get_layer("b").bias.id })
        assert.is_nil(conf.bias)
    end)

    it("makes a DAG after the layers inside it, and refuses one inside itself", function()
        local repo = nerv.LayerRepo()
        local function around(id)
            local connections = { ["<input>[1]"] = id .. "[1]", [id .. "[1]"] = "<output>[1]" }
            return { {}, { dim_in = { 2 }, dim_out = { 2 }, sub_layers = repo, connections = connections } }
        end
        local dags = { a = around("b"), b = around("c") }
        repo:add_layers({ ["nerv.DAGLayer"] = dags, ["nerv.SigmoidLayer"] = { c = { {}, conf } } }, nil, {})
        assert.equal("a", repo:get_layer("a").id)
        local loop = { ["nerv.DAGLayer"] = { d = around("e"), e = around("d") } }
        support.raises(function() repo:add_layers(loop, nil, {}) end, "layer d: it contains itself")
    end)

    it("adds nothing from a spec with a mistake", function()
        local repo = nerv.LayerRepo({ ["nerv.SigmoidLayer"] = { old = { {}, conf } } }, nil, {})
        local function refuses(name, layers, message)
            local spec = { ["nerv.ReluLayer"] = { good = { {}, conf } }, [name] = layers }
            support.raises(function() repo:add_layers(spec, nerv.ParamRepo(), {}) end, message)
            support.raises(function() repo:get_layer("good") end, 'there is no layer "good"')
        end
        refuses("nerv.NoSuchLayer", {}, 'there is no class "nerv.NoSuchLayer"')
        refuses("nerv.SigmoidLayer", { old = { {}, conf } }, "two layers have the id old")
        refuses("nerv.SigmoidLayer", { z = conf }, "layer z: its entry must be a pair")
        refuses("nerv.BiasLayer", { z = { { bias = "b" }, conf } }, 'layer z: there is no parameter "b" for its bias')
        refuses("nerv.BiasLayer", { z = { {}, conf } }, "layer z: bias must be")
        assert.equal("old", repo:get_layer("old").id)
    end)
end)
