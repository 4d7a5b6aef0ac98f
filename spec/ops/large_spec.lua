-- Results of 16 MiB or more bypass the host's cache, through other code than the table of cases reaches.
local support = require("spec.support")

describe("a result too large for the cache", function()
    local Float = nerv.MMatrixFloat
    local NROW, NCOL, BAND = 2051, 2053, 100

    local function in_bands(Class, x, op)
        local result = Class(x:nrow(), x:ncol())
        for first = 0, x:nrow() - 1, BAND do
            local stop = math.min(first + BAND, x:nrow())
            op(result:rows(first, stop), x:rows(first, stop))
        end
        return result
    end

    -- The result is a view with unaligned rows, between columns that must keep their zeros.
    local function assert_writes(expected, write)
        local whole = getmetatable(expected)(expected:nrow(), expected:ncol() + 2)
        local view = whole:cols(1, expected:ncol() + 1)
        write(view)
        assert.equal(1, view:eq(expected):min())
        assert.equal(0, whole:cols(0, 1):norm() + whole:cols(whole:ncol() - 1, whole:ncol()):norm())
    end

    local x
    lazy_setup(function()
        nerv.seed(1)
        x = Float(NROW, NCOL):uniform(-5, 5)
    end)

    for _, name in ipairs({ "copy_from", "sigmoid", "softmax", "log_softmax" }) do
        it("of " .. name .. " equals that of small pieces", function()
            local expected = in_bands(Float, x, Float[name])
            assert_writes(expected, function(out) out[name](out, x) end)
            local contiguous = Float(NROW, NCOL)
            contiguous[name](contiguous, x)
            assert.equal(1, contiguous:eq(expected):min())
        end)
    end

    it("may be one row, or have rows shorter than a cache line", function()
        for _, shape in ipairs({ { 1, NROW * NCOL }, { NROW * NCOL / 7, 7 } }) do
            local thin = Float(shape[1], shape[2]):uniform(-5, 5)
            assert_writes(thin, function(out) out:copy_from(thin) end)
            assert_writes(thin, function(out) out:max_elem(thin, -5) end)
            local turned = thin:trans()
            assert_writes(thin, function(out) out:trans(turned) end)
        end
    end)

    it("is converted rightly", function()
        local Double = nerv.MMatrixDouble
        assert_writes(in_bands(Double, x, Double.copy_from), function(out) out:copy_from(x) end)
    end)

    it("is transposed rightly", function()
        local expected = Float(NCOL, NROW)
        for first = 0, NROW - 1, BAND do
            local stop = math.min(first + BAND, NROW)
            expected:cols(first, stop):trans(x:rows(first, stop))
        end
        assert_writes(expected, function(out) out:trans(x) end)
    end)

    it("holds zeros when it is new, though a dropped matrix had its size", function()
        x:clone()
        collectgarbage()
        assert.equal(0, Float(NROW, NCOL):norm())
    end)
end)

describe("exp of a Float on the host", function()
    it("is within two units in the last place over its whole range", function()
        nerv.seed(1)
        local x = nerv.MMatrixFloat(1, 200000):uniform(-87, 88.7)
        local exact = x:to(nerv.MMatrixDouble):exp()
        support.near(0, (x:exp():to(nerv.MMatrixDouble):div_elem(exact) - 1):abs():max(), 2 ^ -23)
    end)

    it("underflows gradually, and overflows to infinity", function()
        local results = nerv.MMatrixFloat({ { -103.2, -104.5, -1e30, -math.huge, 88.8, 1e30, math.huge } }):exp()
        assert.same({ { 2 ^ -149, 0, 0, 0, math.huge, math.huge, math.huge } }, results:totable())
    end)
end)
