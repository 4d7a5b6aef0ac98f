local support = require("spec.support")
local near = support.near

support.on_each_device("m:describe()", function(device)
    local function figures(m)
        local s = m:describe()
        return { s.min, s.max, s.mean, s.deviation, s.finite, s.nan, s.infinite }
    end

    it("takes every element type, and a view", function()
        for _, element_type in ipairs({ unpack(support.TYPES, 2) }) do
            near({ 1, 5, 3, 2, 2, 0, 0 }, figures(device[element_type]({ { 1, 9 }, { 5, 9 } }):cols(0, 1)))
        end
    end)

    it("counts what is not finite, and leaves it out of the rest", function()
        local m = device.Float({ { 1, 0 / 0, -1 / 0 }, { 1 / 0, 3, 0 / 0 } })
        near({ 1, 3, 2, 1, 2, 2, 2 }, figures(m))
        assert.matches(
            "2 x 3%]  min 1  max 3  mean 2  deviation 1  non%-finite 4 %(2 NaN, 2 infinite%)$",
            tostring(m:describe())
        )
        near({ 0 / 0, 0 / 0, 0 / 0, 0 / 0, 0, 1, 0 }, figures(device.Float({ { 0 / 0 } })))
        near({ 0 / 0, 0 / 0, 0 / 0, 0 / 0, 0, 0, 0 }, figures(device.Float(3, 0)))
    end)

    it("neither overflows nor cancels", function()
        near({ 1.25e308, 0.25e308 }, { unpack(figures(device.Double({ { 1e308, 1.5e308 } })), 3, 4) }, 1e293)
        near({ 1e15 + 1, 1 }, { unpack(figures(device.Double({ { 1e15, 1e15 + 2 } })), 3, 4) })
    end)

    it("covers a matrix of many blocks, tall or wide", function()
        local count = device.name == "host" and 200000 or 9000000
        for _, shape in ipairs({ { count, 1 }, { 1, count } }) do
            local m = device.Float(shape[1], shape[2]):set_elem(count - 1, count)
            near({ 0, count, 1, math.sqrt(count - 1), count, 0, 0 }, figures(m), 1e-6)
        end
    end)
end)

support.on_each_device("printing a matrix", function(device)
    it("drops columns until the rows fit", function()
        assert.not_matches("%.%.%.", tostring(device.Float(2, 13):fill(0.5)))
        assert.matches("^[ %de+.]+ %.%.%. [ %de+.]+\n", tostring(device.Float(2, 13):fill(1e20)))
    end)

    it("reads only the cells that it shows", function()
        local read, totable = 0, nerv.Matrix.totable
        finally(function() nerv.Matrix.totable = totable end)
        function nerv.Matrix:totable()
            read = read + self:nrow() * self:ncol()
            return totable(self)
        end
        assert.matches("3000 x 3000%]$", tostring(device.Byte(3000, 3000)))
        assert.equal(8 * 8, read)
    end)
end)
