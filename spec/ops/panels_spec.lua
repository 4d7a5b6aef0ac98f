local panels = require("nerv.native").panels
local support = require("spec.support")

local Float = nerv.MMatrixFloat

describe("a product with packed panels", function()
    it("is the plain product, for any shape and stride, and leaves its neighbours alone", function()
        for _, shape in ipairs({
            { 1, 1, 1 },
            { 2, 17, 64 },
            { 3, 16, 65 },
            { 4, 5, 7 },
            { 11, 300, 1000 },
            { 1600, 515, 17 },
        }) do
            local nrow, depth, ncol = unpack(shape)
            local x, exact = Float(nrow, depth + 1):normal():cols(1, depth + 1), Float(depth, ncol + 2):normal()
            for _, whole in ipairs({ exact, exact:to(nerv.MMatrixHalf):to(Float), exact:round() }) do
                local weights = whole:cols(2, ncol + 2)
                for _, packed in ipairs({ panels.pack(weights, false), panels.pack(weights:trans(), true) }) do
                    local out = Float(nrow + 1, ncol + 1)
                    panels.multiply(out:rows(0, nrow):cols(0, ncol), x, packed)
                    support.near((x * weights):pad(0, 1, 0, 1), out, 2e-4)
                end
            end
        end
    end)

    it("gives a row the same bits among many as alone", function()
        local x, exact = Float(200, 701):normal():cols(1, 701), Float(700, 600):normal()
        for _, packed in ipairs({
            panels.pack(exact, false),
            panels.pack(exact:to(nerv.MMatrixHalf):to(Float), false),
            panels.pack(exact:round(), false),
            panels.pack(exact, false, 1, "bf16"),
            panels.pack(exact, false, 1, "int8"),
        }) do
            local all = panels.multiply(Float(200, 600), x, packed)
            for _, row in ipairs({ 0, 101, 199 }) do
                local alone = panels.multiply(Float(1, 600), x:rows(row, row + 1), packed)
                assert.equal(0, (alone - all:rows(row, row + 1)):abs():max())
            end
        end
    end)

    it("keeps Float if Half would change one weight", function()
        for _, odd in ipairs({ 1 + 2 ^ -11, 1e5, 2 ^ -25, math.huge }) do
            assert.equal(Float, getmetatable(panels.pack(Float(40, 200):fill(1):set(39, 199, odd), false)))
        end
    end)

    it("keeps whole numbers beyond a Char", function()
        local weights = Float({ { -128, 127, 128, -129 } })
        support.near(weights, panels.multiply(Float(1, 4), Float({ { 1 } }), panels.pack(weights, false)))
    end)

    for precision, tolerance in pairs({ bf16 = 4e-3, int8 = 1.5e-2 }) do
        it("comes close in " .. precision .. ", whatever the scales of rows and columns, and passes NaN on", function()
            local shapes = { { 1, 64, 1 }, { 5, 67, 65 }, { 14, 1029, 130 }, { 17, 129, 33 }, { 97, 513, 64 } }
            for _, shape in ipairs(shapes) do
                local nrow, depth, ncol = unpack(shape)
                local rows, cols = (Float(nrow, 1):normal() * 5):exp(), (Float(1, ncol):normal() * 5):exp()
                local x, weights = Float(nrow, depth):normal(), Float(depth, ncol):normal()
                local packed = panels.pack(weights:mul_elem(cols):trans(), true, 1, precision)
                local out = panels.multiply(Float(nrow, ncol), x:mul_elem(rows), packed) / rows / cols
                assert.is_true((out - x * weights):norm() < 2 * tolerance * math.sqrt(depth * nrow * ncol))
                assert.equal(0, panels.multiply(out, x:create(), packed):abs():max())

                packed = panels.pack(weights:set(depth - 1, 0, 0 / 0), false, 1, precision)
                panels.multiply(out, x:set(0, depth - 1, 0 / 0), packed)
                assert.equal(nrow + ncol - 1, out:isnan():sum())
            end
        end)
    end

    it("is exact in bf16 on small whole numbers, around the sizes of a tile, whatever lies beside the rows", function()
        for _, nrow in ipairs({ 1, 15, 16, 17, 32, 33, 49 }) do
            for _, depth in ipairs({ 64, 65, 95, 97, 512, 545 }) do
                local x = Float(nrow, depth + 2):fill(0 / 0):cols(1, depth + 1)
                x:copy_from(Float(nrow, depth):normal(0, 9):round())
                local weights = Float(depth, 70):normal(0, 9):round()
                local out = panels.multiply(Float(nrow, 70), x, panels.pack(weights, false, 1, "bf16"))
                assert.equal(0, (out - x * weights):norm())
            end
        end
    end)

    it("refuses operands that do not fit", function()
        local packed = panels.pack(Float(4, 65), false)
        support.raises(function() panels.multiply(Float(1, 64), Float(1, 4), packed) end, "cannot go into")
        support.raises(function() panels.pack(nerv.MMatrixDouble(4, 4), false) end, "for MMatrixFloat")
    end)
end)

describe("a tall product with small weights", function()
    it("is exact on whole numbers, on each side of the sizes at which it leaves BLAS", function()
        local function whole(nrow, ncol) return Float(nrow, ncol + 1):normal(0, 3):round():cols(1, ncol + 1) end
        local Double = nerv.MMatrixDouble
        for _, shape in ipairs({
            { 1023, 9, 64 },
            { 1024, 1, 64 },
            { 1025, 513, 57 },
            { 1700, 20, 55 },
            { 3100, 7, 190 },
        }) do
            local nrow, depth, ncol = unpack(shape)
            local x, weights, out = whole(nrow, depth), whole(depth, ncol), Float(nrow + 1, ncol + 1)
            local expected, within = (x:to(Double) * weights:to(Double)):to(Float), out:rows(0, nrow):cols(0, ncol)
            within:fill(0 / 0):mul(x, weights)
            assert.equal(0, (out - expected:pad(0, 1, 0, 1)):norm())
            assert.equal(0, (x:mul(weights:trans(), "N", "T") - expected):norm())
            assert.equal(0, (out:create():rows(0, nrow):cols(0, ncol):mul(x, weights, -2, 0) + expected * 2):norm())
            assert.equal(0, (within:mul(x, weights, 2, 1) - expected * 3):norm())
        end
    end)
end)
