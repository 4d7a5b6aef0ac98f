local support = require("spec.support")

describe("nerv.class", function()
    it("makes a class under its name, and returns it with its parent", function()
        local Animal = nerv.class("nerv.Animal")
        local Dog, parent = nerv.class("nerv.zoo.Dog", "nerv.Animal")
        assert.is_true(Animal == parent and Animal == nerv.Animal and Dog == nerv.zoo.Dog)
        assert.is_true(Dog == nerv.get_type("nerv.zoo.Dog") and Dog == nerv.getmetatable("nerv.zoo.Dog"))
        assert.is_nil(nerv.get_type("nerv.Unicorn"))
    end)

    it("runs the nearest __init, and sees methods that an ancestor gains later", function()
        local Base, Derived = nerv.class("nerv.Base"), nerv.class("nerv.Derived", "nerv.Base")
        function Base:__init(a, b) self.sum = a + b end
        local object = Derived(1, 2)
        function Base:twice() return 2 * self.sum end
        assert.equal(6, object:twice())
        function Derived:twice() return "mine" end
        assert.same({ "mine", 4 }, { object:twice(), Base(1, 1):twice() })
    end)

    it("inherits metamethods in either spelling, whenever they are defined", function()
        local Base, Early = nerv.class("nerv.Amount"), nerv.class("nerv.EarlyAmount", "nerv.Amount")
        function Base:__init(n) self.n = n end
        function Base:__tostring__() return "amount " .. self.n end
        function Base.__add__(a, b) return (tonumber(a) or a.n) + b.n end
        function Base:__call(k) return k * self.n end
        local Late = nerv.class("nerv.LateAmount", "nerv.EarlyAmount")
        assert.same({ "amount 1", 3, 7, 10 }, { tostring(Early(1)), Early(1) + Late(2), 5 + Late(2), Late(2)(5) })
        function Early:__tostring__() return "early" end
        assert.same({ "amount 1", "early" }, { tostring(Base(1)), tostring(Late(1)) })
    end)

    it("asks __index__ only for what is not a member", function()
        local Echo = nerv.class("nerv.Echo")
        function Echo:__index__(key) return key end
        Echo.member = 1
        local object = nerv.class("nerv.SubEcho", "nerv.Echo")()
        assert.same({ 1, "other" }, { object.member, object.other })
    end)

    it("lets a script be run again", function()
        local first = nerv.class("nerv.Again")
        assert.is_true(nerv.class("nerv.Again") == nerv.Again and first ~= nerv.Again)
    end)

    it("refuses bad names at the caller's line", function()
        support.raises(function() nerv.class("nerv..X") end, "class_spec.lua:", "a dotted name")
        support.raises(function() nerv.class("nerv.X", "nerv.Nobody") end, "there is no class nerv.Nobody")
        support.raises(function() nerv.class("nerv.printf") end, "nerv.printf is already a function")
        support.raises(function() nerv.class("nerv.MMatrixFloat") end, "cannot be replaced")
        assert.is_nil(nerv.X)
    end)
end)

describe("types", function()
    it("are known for objects and matrices, and for nothing else", function()
        local m, param = nerv.MMatrixInt(1, 1), nerv.BiasParam("b")
        assert.same({ "nerv.MMatrixInt", "nerv.BiasParam" }, { m.__typename, param.__typename })
        assert.same({ "nerv.MMatrixInt", "nerv.BiasParam" }, { nerv.typename(m), nerv.typename(param) })
        assert.is_true(nerv.is_type(m, "nerv.Matrix") and nerv.is_type(param, "nerv.Param"))
        assert.is_false(nerv.is_type(m, "nerv.CuMatrix") or nerv.is_type(param, "nerv.LinearTransParam"))
        for _, value in ipairs({ 1, "text", {}, print, io.stdout }) do
            assert.is_nil(nerv.typename(value))
            assert.is_false(nerv.is_type(value, "nerv.Param"))
        end
    end)
end)

support.on_each_device("a method that a script adds to a matrix class", function(device)
    it("is seen by that class's descendants alone", function()
        finally(function()
            nerv.Matrix.area, nerv.MMatrix.is_near = nil, nil
        end)
        function nerv.Matrix:area() return self:nrow() * self:ncol() end
        function nerv.MMatrix:is_near() return true end
        assert.same({ 6, 3 }, { device.Half(2, 3):area(), device.Int(2, 3)[0]:area() })
        assert.equal(device.name == "host", device.Float(1, 1).is_near ~= nil)
    end)
end)
