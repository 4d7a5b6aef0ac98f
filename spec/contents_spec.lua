local contents = require("nerv.contents")
local support = require("spec.support")

describe("the parts of nerv that load on first use", function()
    it("are not loaded at the start", function()
        local loaded = support.run("for name in pairs(package.loaded) do print(name) end")
        for _, module in pairs(contents) do
            assert.is_nil(loaded:find(module .. "\n", 1, true), module)
        end
    end)

    it("each load alone, and a class is found by its name", function()
        local tried = {}
        for name, module in pairs(contents) do
            local is_class = nerv.get_type("nerv." .. name) ~= nil
            assert.equal(name:find("^%u") ~= nil, is_class, name)
            if not tried[module] then
                support.run(
                    ("assert(%s)"):format(is_class and ("nerv.get_type('nerv.%s')"):format(name) or "nerv." .. name)
                )
            end
            tried[module] = true
        end
    end)

    it("keep their inner classes apart from a script's", function()
        local script = [[
            local Own = nerv.class("nerv.Schedule")
            local _ = nerv.optim, nerv.nn
            print(nerv.get_type("nerv.Schedule") == Own, nerv.get_type("nerv.Network"))]]
        assert.equal("true\tnil\n", support.run(script))
    end)

    it("do not take a script's loss for their own of that name, whose output is negated", function()
        local script = [[
            local nn, x = nerv.nn, nerv.MMatrixFloat({ { 3 } })
            local Own = nerv.class("nerv.SoftmaxCELayer", "nerv.MSELayer")
            local net = nn.sequential({ nn.relu() }, { dim_in = 1, device = "host" })
            local trainer = nerv.Trainer(net, { loss = nn.layer(Own), optimizer = nerv.optim.adam() })
            print(trainer:evaluate({ input = x, target = x - 2 }).loss)]]
        assert.equal("4\n", support.run(script))
    end)

    it("serve as parents, and leave a script's class of the same name in place", function()
        local script = [[
            local Own, parent = nerv.class("nerv.ReluLayer", "nerv.Layer")
            print(parent, nerv.SigmoidLayer, nerv.ReluLayer == Own, nerv.get_type("nerv.ReluLayer") == Own)
            print((pcall(nerv.class, "nerv.optim")), nerv.no_such_part)]]
        assert.equal("class nerv.Layer\tclass nerv.SigmoidLayer\ttrue\ttrue\nfalse\tnil\n", support.run(script))
    end)
end)
