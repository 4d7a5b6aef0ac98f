local Arena = require("nerv.engine.arena")
local support = require("spec.support")
local kit = require("spec.engine.kit")

local nn = nerv.nn

support.on_each_device("a trainer's arena", function(device)
    it("grows once for an epoch, and no further than its largest batch needs", function()
        local grow, sizes = Arena.grow, {}
        function Arena.grow(arena, bytes)
            table.insert(sizes, bytes)
            return grow(arena, bytes)
        end
        finally(function() Arena.grow = grow end)
        local function fit(shortest, seed)
            local data = { input = {}, target = {} }
            for length = shortest, 250, 10 do
                table.insert(data.input, device.Float(length, 8):normal())
                table.insert(data.target, { 1, 2 })
            end
            local layers = { nn.tdnn(32, { kernel = 3, stride = 2 }), nn.relu(), nn.affine(4) }
            local net = nn.sequential(layers, { dim_in = 8, device = device.name })
            local trainer = nerv.Trainer(net, { loss = nn.ctc(), optimizer = nerv.optim.adam() })
            sizes = {}
            kit.said(function() trainer:fit(data, { batch_size = 2, seed = seed }) end)
            return sizes
        end
        local needed = fit(240)[1]
        for seed = 1, 3 do
            local found = fit(60, seed)
            assert.equal(1, #found)
            assert.is_true(found[1] <= 1.15 * needed)
        end
    end)
end)
