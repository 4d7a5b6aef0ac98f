local support = require("spec.support")
local training = require("spec.support.training")

local nn, near, raises = nerv.nn, support.near, support.raises

local function ids(list)
    local found = {}
    for k, entry in ipairs(list) do
        found[k] = entry.id
    end
    return found
end

support.on_each_device("a network", function(device)
    local function small()
        local layers = { nn.affine(4, { id = "hidden" }), nn.relu(), nn.affine(3), nn.sigmoid(), nn.affine(2) }
        return nn.sequential(layers, { dim_in = 5, device = device.name })
    end

    it("names its layers and lists its parameters in order", function()
        local net = small()
        assert.same({ "hidden", "relu1", "affine1", "sigmoid1", "affine2" }, ids(net:layers()))
        assert.same(
            { "hidden.weight", "hidden.bias", "affine1.weight", "affine1.bias", "affine2.weight", "affine2.bias" },
            ids(net:params())
        )
        near({ 5, 4 }, { net:params()[1].trans:nrow(), net:params()[1].trans:ncol() })
        assert.matches("hidden +nerv.AffineLayer +5 %-> 4 +24\n.*47 parameters%]$", tostring(net))
    end)

    it("runs any number of rows from either device into a new matrix", function()
        local net, w = small(), {}
        for k, param in ipairs(net:params()) do
            w[k] = param.trans
        end
        for _, rows in ipairs({ 7, 0, 1, 300 }) do
            local x = device.Float(rows, 5):normal()
            local hidden = (x * w[1] + w[2]):relu()
            local y = net:forward(x:to(nerv.MMatrixDouble))
            near(hidden, net:forward(x, { upto = "relu1" }), 1e-6)
            near((hidden * w[3] + w[4]):sigmoid() * w[5] + w[6], y, 1e-6)
            assert.equal(device.Float, getmetatable(y))
        end
    end)

    it("lends its layers, with their weights, to another", function()
        local net = small()
        local layers = net:layers()
        layers[5] = nn.affine(9)
        local tuned = nn.sequential(layers)
        assert.same({ device.name, 9, "affine2" }, { tuned.device, tuned.dim_out, tuned:layers()[5].id })
        assert.equal(net:params()[1], tuned:params()[1])
        assert.equal(2, net:forward(device.Float(1, 5)):ncol())
    end)

    it("explains what does not fit", function()
        local net, options = small(), { dim_in = 5, device = device.name }
        raises(function() net:forward(device.Float(2, 4)) end, "network_spec.lua", "takes 5 columns", "2x4")
        raises(function() net:forward(device.Float(2, 5), { upto = "x" }) end, "no layer x", "hidden, relu1")
        raises(function() nn.sequential({ nn.affine(2) }) end, "dim_in")
        raises(function() nn.sequential({}, options) end, "at least one")
        raises(function() nn.sequential({ nn.relu }, options) end, "entry 1 must be a layer")
        raises(
            function() nn.sequential({ nn.relu({ id = "a" }), nn.relu({ id = "a" }) }, options) end,
            "two layers have the id a"
        )
        raises(function() nn.sequential({ nn.affine(7), net:layers()[3] }, options) end, "takes 4 columns", "gives 7")
        raises(function() nn.sequential({ nn.relu() }, { dim_in = 5, device = "gpu" }) end, '"auto", "host" or "cuda"')
        raises(function() nn.affine(0) end, "the width")
        raises(function() nn.affine(2, { name = "a" }) end, 'unknown option "name"')
    end)
end)

describe("layers from another device #gpu", function()
    it("are copied, with their weights", function()
        local net = training.network(support.host, { 5, 4, 3 })
        local moved = nn.sequential(net:layers(), { device = "cuda" })
        near(training.weights(net), training.weights(moved))
        assert.equal(nerv.MMatrixFloat, getmetatable(net:params()[1].trans))
        assert.equal(nerv.CuMatrixFloat, getmetatable(moved:forward(nerv.MMatrixFloat(1, 5))))
    end)
end)
