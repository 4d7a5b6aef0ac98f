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

    it("serve as parents, and leave a script's class of the same name in place", function()
        local script = [[
            local Own, parent = nerv.class("nerv.ReluLayer", "nerv.Layer")
            print(parent, nerv.SigmoidLayer, nerv.ReluLayer == Own, nerv.get_type("nerv.ReluLayer") == Own)
            print((pcall(nerv.class, "nerv.optim")), nerv.no_such_part)]]
        assert.equal("class nerv.Layer\tclass nerv.SigmoidLayer\ttrue\ttrue\nfalse\tnil\n", support.run(script))
    end)
end)
