local few_rows = require("nerv.native").few_rows
local support = require("spec.support")

local Double, GUARD = nerv.MMatrixDouble, 7

-- Numbers that BFloat16 holds exactly.
local function random(nrow, ncol, mean, spread)
    return Double(nrow, ncol):normal(mean, spread):to(nerv.MMatrixBFloat16):to(Double)
end

local function compare(Factor, Out, nrow, depth, ncol, options, tolerance)
    local cuda = support.cuda
    local x, weights, bias = random(nrow, depth, 0.5, 1), random(ncol, depth, 0, depth ^ -0.5), random(1, ncol, 0, 1)
    local plan, factor = { bias = bias:to(cuda.Float), gelu = options.gelu, adds = options.adds }, x
    if options.normalizes then
        plan.normalizes, plan.epsilon = true, 0.01
        factor = x / (x:rowvar() + 0.01):sqrt()
    end
    local expected = factor:mul(weights, "N", "T") + bias
    expected = (options.gelu and expected:gelu() or expected) + (options.adds and GUARD or 0)
    local guarded, cached = Out(nrow + 1, ncol + 1):fill(GUARD), math.ceil(ncol / 2)
    plan.cache, plan.rounded = Out(2 * nrow, cached), cuda.BFloat16(nrow, ncol)
    plan.places = nerv.MMatrixInt(nrow, 1):generate(function(i) return i == 1 and 2 * nrow or 2 * i end):to(cuda.Int)
    local out = guarded:rows(0, nrow):cols(0, ncol)
    local settled = weights:to(Factor)
    nerv.cuda.synchronize()
    few_rows.affine(out, x:to(Factor), settled, plan)

    local what, in_cache = ("%dx%d by %d"):format(nrow, depth, ncol), Double(2 * nrow, cached)
    local found = out:to(Double)
    assert((expected - found):abs():max() <= tolerance, what)
    for i = 0, nrow - 1 do
        if i ~= 1 then in_cache[2 * i]:copy_from(found[i]:cols(ncol - cached, ncol)) end
    end
    assert.equal(0, in_cache:ne(plan.cache:to(Double)):sum(), what)
    assert.equal(0, out:to(cuda.BFloat16):ne(plan.rounded):to(Double):sum(), what)
    out:fill(GUARD)
    assert.equal(0, guarded:to(Double):ne(GUARD):sum(), what)
end

describe("an affine map of few rows on the #gpu", function()
    local SHAPES =
        { { 1, 8, 1 }, { 3, 104, 13 }, { 16, 768, 2304 }, { 17, 1280, 1001 }, { 9, 2048, 40 }, { 128, 16, 500 } }

    it("is the plain formula, and fills a cache and a rounded copy, for any shape", function()
        local cuda = support.cuda
        nerv.seed(1)
        for k, shape in ipairs(SHAPES) do
            local nrow, depth, ncol = unpack(shape)
            local plain, normalizing = { adds = k % 2 == 0 }, { normalizes = true, gelu = k % 2 == 1 }
            compare(cuda.Float, cuda.Float, nrow, 3 * depth, ncol, plain, 1e-5)
            compare(cuda.Float, cuda.Float, nrow, depth, ncol, normalizing, 1e-5)
            compare(cuda.BFloat16, cuda.Float, nrow, 3 * depth, ncol, plain, 2e-5)
            compare(cuda.BFloat16, cuda.Float, nrow, depth, ncol, normalizing, 2e-5)
            compare(cuda.BFloat16, cuda.BFloat16, nrow, depth, ncol, normalizing, 3e-2)
        end
    end)

    it("refuses what it cannot take", function()
        local Float = support.cuda.Float
        assert.is_false(few_rows.suits(Float(4, 12), 1))
        assert.is_false(few_rows.suits(Float(4, 8), 1000))
        support.raises(function() few_rows.affine(Float(1, 4), Float(1, 9):cols(1, 9), Float(4, 8)) end, "not aligned")
        support.raises(function() few_rows.affine(Float(1, 5), Float(1, 8), Float(4, 8)) end, "the weights must be")
    end)
end)
