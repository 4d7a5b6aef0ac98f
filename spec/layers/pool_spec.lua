local support = require("spec.support")

local nn, near = nerv.nn, support.near

support.on_each_device("nn.pool", function(device)
    local function pooling(statistic)
        local options = { dim_in = 2, device = device.name }
        return nn.sequential({ nn.pool(statistic) }, options)
    end

    it("gives a row for each utterance of a batch, before and after a save", function()
        local utterances = { device.Float({ { 1, -2 }, { 3, -8 } }), device.Float({ { 5, 7 } }) }
        local expected = {
            mean = { { { 2, -5 } }, { { 5, 7 } } },
            max = { { { 3, -2 } }, { { 5, 7 } } },
            mean_std = { { { 2, -5, 1, 3 } }, { { 5, 7, 0, 0 } } },
        }
        for statistic, rows in pairs(expected) do
            local net, path = pooling(statistic), support.scratch_folder() .. "/pool.safetensors"
            near(rows, net:forward(utterances), 1e-6)
            net:save(path)
            near(rows, nn.load(path, { device = device.name }):forward(utterances), 1e-6)
        end
        assert.equal("pool1", pooling():layers()[1].id)
    end)

    it("has a finite gradient for an utterance of one frame", function()
        near({ { 1, 1 } }, nerv.grad(function(x) return nn.pool("mean_std")(x):sum() end)(device.Float({ { 5, 7 } })))
    end)

    it("refuses to train on an utterance that has no frames left, and changes nothing", function()
        local layers = { nn.tdnn(2, { kernel = 5, padding = "valid" }), nn.pool("mean_std") }
        local net = nn.sequential(layers, { dim_in = 2, device = device.name })
        local trainer = nerv.Trainer(net, { loss = nn.softmax_ce(), optimizer = nerv.optim.adam() })
        local before, x = net:params()[1].trans:clone(), { device.Float(9, 2), device.Float(4, 2) }
        support.raises(function() trainer:step(x, { 0, 1 }) end, "pool_spec.lua", "pool1", "no frames to pool")
        near(before, net:params()[1].trans)
    end)

    it("refuses an unknown statistic", function()
        support.raises(function() nn.pool("sum") end, "nn.pool", "mean_std")
    end)
end)
