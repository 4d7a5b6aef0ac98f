-- The rules that every op follows, where the table of cases does not reach.
local support = require("spec.support")

local near, raises, INF, NAN = support.near, support.raises, math.huge, 0 / 0

support.on_each_device("overlap", function(device)
    it("copies as if the source were read first", function()
        local m = device.Float({ { 1, 2, 3, 4 } })
        m:cols(1, 4):copy_from(m:cols(0, 3))
        near({ { 1, 1, 2, 3 } }, m)
    end)

    it("subtracts a matrix's own first row from every row", function()
        local m = device.Float(17, 17):fill(1)
        near(device.Float(17, 17), m:add(m, m[0], 1, -1))
    end)

    it("gives every op the result that it has on copies", function()
        local index = device.Int({ { 4, 3, 3, 0, 1, 2 } })
        local calls = {
            function(c, a) c:sigmoid(a) end,
            function(c, a) c:softmax(a) end,
            function(c, a) c:trans(a) end,
            function(c, a) c:cols(0, 1):rowsum(a) end,
            function(c, a) c:rows(0, 1):colmax(a) end,
            function(c, a) c:gather_rows(a, index) end,
            function(c, a) c:scatter_add_rows(a, index) end,
            function(c, a) c:rearrange_frm(a, 2) end,
            function(c, a) c:expand_frm(a:cols(0, 2), 1) end,
        }
        nerv.seed(1)
        for number, call in ipairs(calls) do
            for shift = 0, 1 do
                local whole = device.Float(7, 7):normal()
                local c, a = whole:rows(shift, 6 + shift):cols(shift, 6 + shift), whole:rows(0, 6):cols(0, 6)
                local expected = c:clone()
                call(expected, a:clone())
                call(c, a)
                near(expected, c, 0, "call " .. number)
            end
        end
    end)

    it("refuses a product into one of its factors", function()
        local a = device.Float({ { 1, 2 }, { 3, 4 } })
        raises(function() a:mul(a, a) end, "mul", "overlaps")
        near({ { 1, 2 }, { 3, 4 } }, a)
        a = a * a
        near({ { 7, 10 }, { 15, 22 } }, a)
    end)

    it("allows a product between separate columns of one matrix", function()
        local m = device.Float({ { 1, 2, 0, 0, 9 }, { 3, 4, 0, 0, 9 } })
        m:cols(2, 4):mul(m:cols(0, 2), m:cols(0, 2))
        near({ { 1, 2, 7, 10, 9 }, { 3, 4, 15, 22, 9 } }, m)
        raises(function() m:cols(1, 3):mul(m:cols(0, 2), m:cols(3, 5)) end, "overlaps")
    end)
end)

support.on_each_device("special values", function(device)
    it("let NaN win in max, min and argmax", function()
        near(1, device.Float({ { 3, NAN, 1, 5 } }):argmax():get(0, 0))
        for _, element_type in ipairs(support.FLOATING) do
            for _, width in ipairs({ 4, 33, 5000 }) do
                for _, place in ipairs({ 0, 1, width - 1 }) do
                    local m = device[element_type](1, width):uniform(-1, 1):set(0, place, NAN)
                    near(
                        { NAN, NAN, NAN, NAN },
                        { m:max(), m:min(), m:rowmax():get(0, 0), m:trans():colmin():get(0, 0) }
                    )
                    near(place, m:argmax():get(0, 0))
                    near(place, m:set(0, width - 1, NAN):create():softmax(m):get(0, 0))
                end
            end
        end
    end)

    it("give ties to the first index", function()
        for _, width in ipairs({ 5, 33, 70001 }) do
            near(0, device.Float(1, width):fill(-INF):argmax():get(0, 0))
            near(2, device.Float(1, width):set(0, 2, 1):set(0, width - 1, 1):argmax():get(0, 0))
        end
    end)

    it("mean the same to softmax and log-sum-exp at every width", function()
        for _, width in ipairs({ 2, 33, 5000, 20000 }) do
            local m = device.Float(4, width):fill(-INF)
            m:set(0, width - 1, 1e30):set(2, 0, INF):set(3, 0, -1e30):set(3, 1, -1e30)
            near({ { 1e30 }, { -INF }, { INF }, { -1e30 } }, m:rowlogsumexp(), 1e23)
            near({ { 0 }, { NAN }, { NAN }, { 0.5 } }, m:softmax():cols(0, 1))
            near({ { -INF }, { NAN }, { NAN }, { -math.log(2) } }, m:log_softmax():cols(0, 1), 1e-7)
        end
    end)

    it("saturate exp and sigmoid, and keep log's poles", function()
        local m = device.Float({ { 200, -200, 89, 1e-45 } })
        near({ { INF, 0, INF, 1 } }, m:exp())
        near({ { 1, 0, 1, 0.5 } }, m:sigmoid())
        near({ { math.log(200), NAN, math.log(89), -149 * math.log(2) } }, m:log(), 1e-5)
    end)

    it("are not read through a factor of 0", function()
        local bad, ones = device.Float(2, 2):fill(NAN), device.Float(2, 2):fill(1)
        near(ones * 3, ones:create():add(bad, ones, 0, 3))
        near(ones * 3, ones:create():add(ones, bad, 3, 0))
        near(ones * 2, bad:clone():mul(ones, ones, 1, 0))
        near(ones * 2, ones:clone():mul(bad, bad, 0, 2))
    end)
end)

support.on_each_device("a product with one operand and two transpositions", function(device)
    it("is new, and leaves its factors alone", function()
        local a, b = device.Float({ { 1, 2 } }), device.Float({ { 3, 5 } })
        near({ { 13 } }, a:mul(b, "N", "T"))
        near({ { 3, 5 }, { 6, 10 } }, a:mul(b, "T", "N"))
        near({ { 1, 2, 3, 5 } }, nerv.hcat({ a, b }))
        raises(function() a:mul(b, "T", "T") end, "cannot multiply", "(transposed)")
    end)
end)

support.on_each_device("sums", function(device)
    it("do not drift", function()
        local count, tenth = 3e6, device.Float({ { 0.1 } }):get(0, 0)
        local m = device.Float(count, 1):fill(0.1)
        near(count * tenth, m:sum(), 1e-4)
        near({ { count * tenth } }, m:colsum(), 0.02)
        near({ { count * tenth } }, m:reshape(1, count):rowsum(), 0.02)
        near({ { 60000 } }, device.Half(60000, 1):fill(1):colsum())
        near(1, device.Float({ { 1e8, 1, -1e8 } }):sum())
    end)

    it("of equal rows are equal to the last bit", function()
        nerv.seed(1)
        local rows = device.Double(7, 1001) + device.Double(1, 1001):uniform(-1, 1)
        local sums = rows:rowsum()
        assert.equal(sums:min(), sums:max())
    end)

    it("of integers are exact, and come as Long", function()
        local bytes = device.Byte(1000, 2):fill(255)
        near({ { 255000, 255000 } }, bytes:colsum())
        near({ { 255, 255 } }, device.Byte(1, 2):colsum(bytes))
        near({ { 1 } }, device.Long({ { 2 ^ 60, 1, -2 ^ 60 } }):rowsum())
    end)

    it("of nothing are 0, while a maximum of nothing is an error", function()
        near({ { 0 }, { 0 } }, device.Float(2, 0):rowsum())
        for _, name in ipairs({ "max", "min", "rowmax", "argmax" }) do
            raises(function() device.Float[name](device.Float(2, 0)) end, name, "no element")
        end
    end)

    it("are new when the receiver is its own argument", function()
        local m = device.Float({ { 1, 2 }, { 3, 4 } })
        near({ { 3 }, { 7 } }, m:rowsum(m))
        near({ { 1, 2 }, { 3, 4 } }, m)
    end)
end)

support.on_each_device("broadcasting", function(device)
    it("takes a row against a column only into a full destination", function()
        local row, col = device.Float({ { 1, 2, 3 } }), device.Float({ { 10 }, { 20 } })
        near({ { 11, 12, 13 }, { 21, 22, 23 } }, device.Float(2, 3):add(row, col))
        raises(function() return row + col end, "1x3", "2x1")
        raises(function() row:add(row, device.Float(2, 3)) end, "1x3", "2x3")
    end)

    it(
        "lets the smaller operand come first",
        function()
            near({ { 2, 6 }, { 1, 3 } }, device.Float({ { 2, 6 } }):div_elem(device.Float({ { 1, 1 }, { 2, 2 } })))
        end
    )

    it("counts a number as an operand", function()
        local x, c = device.Float({ { 1, 2 } }), device.Float(1, 2)
        near({ { 2, 3 } }, x:add(1))
        near({ { 1, 2 } }, x)
        near({ { 9, 8 } }, c:add(10, x, 1, -1))
    end)

    it("compares integers with any number", function()
        local m = device.Byte({ { 2, 3, 255 } })
        near({ { 1, 0, 0 } }, m:lt(2.5))
        near({ { 1, 1, 1 } }, m:lt(300))
        near({ { 0, 0, 0 } }, m:ge(NAN))
    end)

    it("converts nothing, and says how to", function()
        local float, double = device.Float(2, 2), device.Double(2, 2)
        raises(function() return float + double end, "element type", "m:to(" .. device.Float.__typename .. ")")
        raises(function() return float * double end, "element type")
    end)

    it("advises converting the mask of `where`, and not the values", function()
        local mask, values = device.Int(2, 2), device.Float(2, 2)
        local advice = "m:to(" .. device.Float.__typename .. ")"
        raises(function() mask:where(values, 0) end, advice)
        raises(function() mask:where(0, values) end, advice)
        raises(function() mask:where(values, mask) end, advice)
        raises(function() values:where(mask, values, 0) end, advice)
    end)
end)

support.on_each_device("a product", function(device)
    it("of Floats is true float32", function()
        local value = 1 + 2 ^ -20
        local identity = device.Float(256, 256):generate(function(i, j) return i == j and 1 or 0 end)
        local product = device.Float(256, 256):fill(value) * identity
        near({ value, value }, { product:min(), product:max() })
    end)

    it(
        "of Halves is summed in float",
        function() near({ { 40000 } }, device.Half(1, 40000):fill(1) * device.Half(40000, 1):fill(1)) end
    )

    it("names both shapes and the caller's line when they do not fit", function()
        local a, b, name = device.Float(256, 429), device.Float(512, 10), device.Float.__typename:sub(6)
        local line = debug.getinfo(1, "l").currentline + 1
        local message = raises(function() print(a * b) end)
        local expected = "rules_spec.lua:%d: mul: cannot multiply %s 256x429 by %s 512x10"
        assert.equal(expected:format(line, name, name), message:match("[^/]*$"))
    end)
end)

support.on_each_device("a bad index", function(device)
    local function wait() return device.name == "cuda" and nerv.cuda.synchronize() end

    it("is an error that names the op, once", function()
        local m = device.Float({ { 1, 2 }, { 3, 4 } })
        for _, bad in ipairs({ -1, 2, 0.5, NAN, 1e30 }) do
            local index = device.Float({ { 1, bad } })
            raises(function() wait(m:gather_rows(index)) end, "gather_rows", "position 1", "[0, 2)")
            raises(function() wait(m:clone():scatter_add_rows(m, index)) end, "scatter_add_rows", "position 1")
            raises(function() index:decompress(2):sum() end, "decompress", "position 1")
            near(10, m:sum())
        end
    end)

    it("changes nothing on the host, and skips its row on the GPU", function()
        local m, rows = device.Float(2, 2), device.Float({ { 1, 2 }, { 3, 4 } })
        raises(function() wait(m:scatter_add_rows(rows, device.Int({ { 1, 7 } }))) end, "index 7")
        near({ { 0, 0 }, device.name == "host" and { 0, 0 } or { 1, 2 } }, m)
    end)
end)

describe("operands on two devices #gpu", function()
    it("are an error that says how to convert", function()
        raises(
            function() return nerv.CuMatrixFloat(2, 2) + nerv.MMatrixFloat(2, 2) end,
            "device",
            "m:to(nerv.CuMatrixFloat)"
        )
        raises(function() nerv.CuMatrixFloat(2, 2):gather_rows(nerv.MMatrixInt(1, 2)) end, "m:to(nerv.CuMatrixInt)")
    end)
end)
