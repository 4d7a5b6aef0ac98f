local support = require("spec.support")

local near = support.near

support.on_each_device("random numbers", function(device)
    it("are Philox 4x32-10", function()
        nerv.seed(0)
        -- The published first words for a zero key and counter are 6627e8d5 e169c58d.
        near((0xe169c58d * 2 ^ 20 + 0x6627e) / 2 ^ 52, device.Double(1, 1):uniform():get(0, 0))
    end)

    it("repeat for one seed, whatever the stride, and differ between draws and seeds", function()
        for _, method in ipairs({ "uniform", "normal" }) do
            local function draw(m) return m[method](m) end
            nerv.seed(5)
            local first, second = draw(device.Float(300, 77)), draw(device.Float(300, 77))
            nerv.seed(5)
            local whole = device.Float(300, 80)
            near(first, draw(whole:cols(1, 78)))
            near(0, whole:cols(78, 80):norm())
            nerv.seed(6)
            assert.is_true(first:eq(second):sum() < 3 and first:eq(draw(first:create())):sum() < 3)
        end
    end)

    it("have the moments asked for", function()
        nerv.seed(1)
        local uniform, normal = device.Float(1000, 500):uniform(2, 5), device.Float(1000, 500):normal(-1, 3)
        near({ 3.5, 0.75 }, { uniform:mean(), (uniform - 3.5):pow(2):mean() }, 0.01)
        near({ -1, 9 }, { normal:mean(), (normal + 1):pow(2):mean() }, 0.06)
        near(0.0455, (normal + 1):abs():gt(6):mean(), 0.002)
    end)

    it("stay within a half-open range at every precision", function()
        for _, element_type in ipairs(support.FLOATING) do
            for _, range in ipairs({ { 0, 1 }, { -1.001, -0.9 }, { -1, 0 } }) do
                local m = device[element_type](200, 200):uniform(range[1], range[2])
                assert.is_true(m:min() >= range[1] and m:max() < range[2])
            end
        end
    end)

    it("refuse ranges that make no sense", function()
        support.raises(function() device.Float(1, 1):uniform(1, 0) end, "not a finite range")
        support.raises(function() device.Float(1, 1):normal(0, -1) end, "deviation")
        support.raises(function() device.Int(1, 1):uniform(0, 9) end, "floating")
    end)
end)

describe("the random stream", function()
    it("is the same on both devices #gpu", function()
        for _, element_type in ipairs(support.FLOATING) do
            local draws = {}
            for k, device in ipairs({ support.host, support.cuda }) do
                nerv.seed(9)
                draws[k] = { device[element_type](65, 39):uniform(-0.3, 7), device.Double(65, 39):normal() }
            end
            near(draws[1][1], draws[2][1])
            near(draws[1][2], draws[2][2], 1e-9)
        end
    end)

    it("gives permutations", function()
        nerv.seed(1)
        local order = nerv.MMatrixInt.perm_gen(1000)
        near({ 1, 1000 }, { order:nrow(), order:ncol() })
        near(1, order:decompress(1000):colsum():min())
        assert.is_true(order:eq(order:create():generate(function(_, j) return j end)):sum() < 10)
    end)
end)
