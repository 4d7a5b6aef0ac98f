local ffi = require("ffi")
local support = require("spec.support")

local near, raises = support.near, support.raises

support.on_each_device("a matrix", function(device)
    it("starts as zeros, also in reused memory", function()
        for _, element_type in ipairs(support.TYPES) do
            device[element_type](3, 5):fill(1):free()
            local m = device[element_type](3, 5)
            near({ 3, 5, 0, 0 }, { m:nrow(), m:ncol(), m:min(), m:max() })
            assert.is_true(m:stride() >= 5)
        end
    end)

    it("is made from rows, and gives them back", function()
        assert.same({ { 1, 2 }, { 3, -4 } }, device.Char({ { 1, 2.9 }, { 3, -4.9 } }):totable())
        assert.same({ {}, {} }, device.Float({ {}, {} }):totable())
        assert.equal(0, device.Float({}):nrow())
        raises(function() device.Float({ { 1, 2 }, { 3 } }) end, "row 1 has 1 elements")
        raises(function() device.Float({ 1, 2 }) end, "row 0 must be a table")
        raises(function() device.Float({ { 1, "2" } }) end, "element (0, 1)")
        raises(function() device.Float({ nrow = 2 }) end, "the table of rows must be a list", '"nrow"')
        raises(function() device.Float({ [0] = { 1 }, { 2 } }) end, "numbered from 1, but it has the key 0")
        raises(function() device.Float({ { 1, 2 }, { [0] = 1, 2, 3 } }) end, "row 1 must be a list, numbered from 1")
        raises(function() device.Float({ { 1, nil, 3 } }) end, "row 0 must be a list without gaps")
        raises(function() nerv.vcat({ [0] = device.Float(1, 1), device.Float(1, 1) }) end, "it has the key 0")
    end)

    it("refuses impossible sizes and unknown options", function()
        raises(function() device.Float(-1, 2) end, "negative")
        raises(function() device.Float(1.5, 2) end, "nrow must be a whole number")
        raises(function() device.Float(2 ^ 40, 2 ^ 40) end, "too large")
        raises(function() device.Float(2 ^ 22, 2 ^ 22) end, "memory", "64 TiB")
        raises(function() device.Float(1, 1, { pined = true }) end, 'unknown option "pined"')
    end)

    it("is read and written by element", function()
        local m = device.Float(2, 3)
        m[1][2] = 5
        m:set(0, 1, 7):set_elem(3, 9)
        near({ { 0, 7, 0 }, { 9, 0, 5 } }, m)
        near({ 7, 9, 5 }, { m[0][1], m:get(1, 0), m:get_elem(5) })
        near(5, m:cols(1, 3):get_elem(3))
        raises(function() return m[2] end, "row 2 is not within")
        raises(function() return m[0][-1] end, "element -1")
        raises(function() m:get(0, 3) end, "(0, 3)")
        raises(function() m[0] = 1 end, "cannot assign to a row")
        raises(function() m.name = 1 end, "no fields")
    end)

    it("gives a row view even when it has one row", function()
        local m = device.Float({ { 1, 2 } })
        near({ 2, 1 }, { m:dim(), m[0]:dim() })
        m[0]:generate(function(j, nothing) return nothing or 10 * j end)
        near({ { 0, 10 } }, m)
    end)

    it("shares its storage with its views, which keep it alive", function()
        local m = device.Float(4, 4)
        local view = m:rows(1, 3):cols(2, 4)
        view:fill(1)
        collectgarbage()
        near({ 4, 2 }, { m:sum(), m:get_dataref_value() })
        m = nil -- luacheck: ignore 311
        collectgarbage()
        near({ 4, 1 }, { view:sum(), view:get_dataref_value() })
        raises(function() view:rows(1, 3) end, "rows [1, 3)")
        raises(function() view:cols(2, 1) end, "columns [2, 1)")
    end)

    it("always copies in clone, to and reshape", function()
        local m = device.Float({ { 1, 2 } })
        for _, copy in ipairs({
            m:clone(),
            m:to(device.Float),
            m:reshape(1, 2),
            m:new_to_host(),
            device.Float.new_from_host(m),
        }) do
            near(m, copy)
            copy:fill(0)
        end
        near({ { 1, 2 } }, m)
        raises(function() m:reshape(3, 1) end, "cannot reshape")
    end)

    it("is left alone by a generator that fails", function()
        local m = device.Float({ { 1, 2 } })
        raises(function()
            m:generate(function(_, j) return j == 0 and 5 or nil end)
        end, "matrix_spec.lua", "(0, 1)")
        near({ { 1, 2 } }, m)
    end)

    it("is an error to use once freed, and so are its views", function()
        local m = device.Float(2, 2)
        local view = m[1]
        m:free()
        m:free()
        raises(function() m:sum() end, "has been freed")
        raises(function() return view[0] end, "has been freed")
        raises(function() device.Float(1, 2):copy_from(view) end, "has been freed")
        assert.matches("freed", tostring(m))
    end)

    it("prints aligned, and elided when large", function()
        local name = device.Float.__typename
        assert.equal(
            " 1.5000  -2.0000\n30.0000      nan\n[" .. name .. " 2 x 2]",
            tostring(device.Float({ { 1.5, -2 }, { 30, 0 / 0 } }))
        )
        local large = tostring(device.Float(1000, 1000):set(999, 999, 7))
        assert.equal(9, select(2, large:gsub("\n", "")))
        assert.matches("%.%.%..*7\n%[", large)
        assert.equal("[" .. name .. " 0 x 3]", tostring(device.Float(0, 3)))
    end)

    it("sees methods that a script adds to its ancestors", function()
        function nerv.Matrix:doubled() return self * 2 end
        finally(function() nerv.Matrix.doubled = nil end)
        near({ { 2 } }, device.Half({ { 1 } }):doubled())
        assert.is_true(nerv.is_type(device.Half(1, 1), device.name == "host" and "nerv.MMatrix" or "nerv.CuMatrix"))
    end)
end)

describe("m:ptr()", function()
    it("is a typed pointer to the first element, which keeps the matrix alive", function()
        local m = nerv.MMatrixShort(3, 4)
        local view = m:rows(1, 3):cols(1, 3)
        assert.is_true(ffi.istype("int16_t*", view:ptr()))
        view:ptr()[view:stride() + 1] = -7
        near(-7, m:get(2, 2))

        local cells = nerv.MMatrixDouble(1000, 1000):fill(3):ptr()
        collectgarbage()
        near(3, cells[999999])
    end)
end)

describe("a GPU matrix #gpu", function()
    it("has rows that start on 16 bytes", function()
        for _, ncol in ipairs({ 2, 39, 429, 3001 }) do
            near({ 0, 0 }, { nerv.CuMatrixFloat(2, ncol):stride() % 4, nerv.CuMatrixHalf(2, ncol):stride() % 8 })
        end
    end)
end)
