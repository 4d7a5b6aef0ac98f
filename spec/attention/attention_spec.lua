local engine_kit = require("spec.engine.kit")
local kit = require("spec.attention.kit")
local support = require("spec.support")

local Double = nerv.MMatrixDouble

-- Operands that BFloat16 holds exactly.
local function random(nrow, ncol, spread)
    return Double(nrow, ncol):normal(0, spread or 1):to(nerv.MMatrixBFloat16):to(Double)
end

local function random_case(number, widths)
    local options, width = kit.random_options(), widths[number % #widths + 1]
    local keys = kit.pick({ 1, 17, 64, 65, 130, 200 })
    local queries = kit.pick({ keys, keys, keys, 1, 3, 70, 129 })
    local ncol, value_ncol = options.heads * width, options.heads * kit.pick({ width, width, kit.pick(widths) })
    local operands = { q = random(queries, ncol), k = random(keys, ncol), v = random(keys, value_ncol) }
    local kind = width % 2 == 0 and kit.pick({ "none", "rotary", "relative" }) or kit.pick({ "none", "relative" })
    if kind == "relative" then
        operands.weight, operands.bias = random(6, ncol, 0.4), random(1, ncol, 0.5)
    end
    options.positions = kind == "rotary" and kind or nil
    local what = ("%s, %dx%d by %d, %s:"):format(kind, queries, keys, width, kit.describe(options))
    return operands, options, random(queries, value_ncol), what
end

local function results(attend, operands, options, weights, Class)
    local function heard(w)
        local all = { positions = w.weight and { weight = w.weight, bias = w.bias } }
        for name, value in pairs(options) do
            all[name] = value
        end
        return attend(w.q, w.k, w.v, all)
    end
    local given = {}
    for name, m in pairs(operands) do
        given[name] = m:to(Class)
    end
    weights = weights:to(Class)
    local found = nerv.grad(function(w) return heard(w):mul_elem(weights):sum() end)(given)
    found.result = heard(given)
    return found
end

local function compare_cases(Class, count, widths, tolerance)
    nerv.seed(19)
    for number = 1, count do
        local operands, options, weights, what = random_case(number, widths)
        local found = results(nerv.attention, operands, options, weights, Class)
        for name, expected in pairs(results(kit.naive, operands, options, weights, Double)) do
            kit.close(expected, found[name], tolerance, what .. name)
        end
    end
end

support.on_each_device("nerv.attention", function(device)
    it(
        "matches the plain formula and its gradient in Double",
        function() compare_cases(device.Double, 30, { 1, 4, 7, 16, 36 }, 1e-11) end
    )

    it("matches them in Float", function() compare_cases(device.Float, 40, { 5, 16, 36, 64, 128, 136 }, 2e-5) end)

    it(
        "matches them in BFloat16",
        function()
            compare_cases(
                device.BFloat16,
                device.name == "cuda" and 120 or 8,
                { 5, 16, 36, 64, 64, 80, 128, 136 },
                3e-2
            )
        end
    )

    it("matches them in Half", function() compare_cases(device.Half, 4, { 16, 36 }, 5e-3) end)

    it("has the gradient that finite differences give", function()
        nerv.seed(1)
        local inputs = {}
        for k, shape in ipairs({ { 5, 12 }, { 2, 4 }, { 1, 4 } }) do
            inputs[k] = device.Double(unpack(shape)):normal()
        end
        local function loss(w)
            local q, k, v = w[1]:cols(0, 4), w[1]:cols(4, 8), w[1]:cols(8, 12)
            local rotary = nerv.attention(q, k, v, { heads = 2, positions = "rotary", causal = true, scale = 0.9 })
            return nerv.attention(rotary, k, v, { heads = 2, positions = { weight = w[2], bias = w[3] } }):sin():sum()
        end
        engine_kit.close(engine_kit.finite_differences(loss, inputs), nerv.grad(loss)(inputs), 1e-7, "the gradient")
    end)

    it("takes neighbouring views of one matrix, and joins no gradients for them", function()
        nerv.seed(2)
        local x, other, bias = random(70, 48), random(70, 32), random(1, 48)
        local function qkv(w) return w.x + w.bias end
        local ARRANGEMENTS = {
            function(_, all) return all:cols(0, 16), all:cols(16, 32), all:cols(32, 48) end,
            function(w) return w.x:cols(0, 16):rows(0, 9), w.other:cols(0, 16), w.other:cols(16, 32) end,
            function(w) return w.other:cols(0, 16), w.other:cols(16, 32), w.x end,
            function(_, all) return all:cols(16, 32), all:cols(0, 16), all:cols(32, 48) end,
            function(w) return w.x, w.x, w.x end,
        }
        for number, arranged in ipairs(ARRANGEMENTS) do
            local function gradient(attend)
                return nerv.grad(function(w)
                    local q, k, v = arranged(w, qkv(w))
                    return attend(q, k, v, { heads = 2, positions = "rotary" }):sin():sum()
                end)
            end
            local given = { x = x:to(device.Double), other = other:to(device.Double), bias = bias:to(device.Double) }
            local found = gradient(nerv.attention)(given)
            for name, expected in pairs(gradient(kit.naive)({ x = x, other = other, bias = bias })) do
                kit.close(expected, found[name], 1e-11, ("arrangement %d, %s"):format(number, name))
            end
            if number == 1 then assert.not_matches("join", nerv.explain(gradient(nerv.attention), given)) end
        end
    end)

    it("repeats its gradient to the bit", function()
        nerv.seed(3)
        local operands = { q = random(300, 128), k = random(300, 128), v = random(300, 128) }
        operands.weight, operands.bias = random(8, 128), random(1, 128)
        for _, Class in ipairs({ device.Float, device.BFloat16 }) do
            local first = results(nerv.attention, operands, { heads = 2 }, operands.v, Class)
            for name, again in pairs(results(nerv.attention, operands, { heads = 2 }, operands.v, Class)) do
                kit.close(first[name], again, 0, name)
            end
        end
    end)

    it("is stable for large scores, and lets a NaN through", function()
        for _, Class in ipairs({ device.Float, device.BFloat16 }) do
            local q, k = Class({ { 100, 0 }, { -100, 0 }, { 0 / 0, 0 } }), Class({ { 100, 0 }, { 200, 0 } })
            local heard = nerv.attention(q, k, Class({ { 3, 3 }, { 5, 5 } }))
            support.near({ { 5, 5 }, { 3, 3 }, { 0 / 0, 0 / 0 } }, heard)
        end
    end)

    it("takes no queries, or no keys", function()
        for _, Class in ipairs({ device.Float, device.BFloat16 }) do
            local none, some = Class(0, 4), Class(3, 4):fill(1)
            local function loss(w) return nerv.attention(w[1], w[2], w[2], { positions = "rotary" }):sum() end
            assert.equal(0, nerv.attention(none, some, some):nrow())
            support.near(some:create(), nerv.attention(some, none, none))
            support.near(some:create(), nerv.grad(loss)({ none, some })[2])
            support.near(some:create(), nerv.grad(loss)({ some, none })[1])
        end
    end)
end)

describe("nerv.attention", function()
    local x = nerv.MMatrixFloat(3, 6)
    local function refuses(q, k, v, options, ...)
        support.raises(function() nerv.attention(q, k, v, options) end, "attention_spec.lua", "attention: ", ...)
    end

    it("names a mistake in its operands", function()
        refuses(x, x:cols(0, 4), x, nil, "q is MMatrixFloat 3x6, so k cannot be MMatrixFloat 3x4")
        refuses(x, x, x:rows(0, 2), nil, "v must have a row for each of k")
        refuses(x, x, x, { heads = 4 }, "does not split into 4 heads")
        refuses(x, x, x:to(Double), nil, "differ in device or type")
        refuses(x:to(nerv.MMatrixInt), x, x, nil, "needs a floating type")
        refuses(x, x, nil, nil, "v must be a matrix")
    end)

    it("names a mistake in its options", function()
        refuses(x, x, x, { head = 2 }, "unknown option")
        refuses(x, x, x, { window = { 1 } }, "window must be")
        refuses(
            x,
            x,
            x,
            { causal = true, window = { 4, 2 } },
            "causal attention cannot have a window of 2 frames after"
        )
        refuses(x, x, x, { heads = 2, positions = "rotary" }, "even width, not 3")
        refuses(x, x, x, { positions = "relative" }, "a table with the weight and the bias")
        refuses(x, x, x, { positions = { weight = x, bias = x[0] } }, "an even number of rows")
        refuses(x, x, x, { positions = { weight = x:rows(0, 2), bias = x } }, "bias must be 1x6")
    end)

    it("has no second derivative", function()
        local slope = nerv.grad(function(w) return nerv.attention(w, w, w):sum() end)
        support.raises(function()
            nerv.grad(function(w) return slope(w):sum() end)(x)
        end, "attention_grad", "no gradient")
    end)
end)

describe("rotary positions on the host", function()
    it("reach every row of a narrow type, wherever it lies in memory", function()
        local rotary = require("nerv.native").attention.rotary
        local function rotated(x)
            local out = x:create()
            rotary({ out = out, x = x, lag = 0, width = x:ncol(), turned = x:ncol() })
            return out
        end
        for nrow = 1, 600 do
            local x = nerv.MMatrixHalf(nrow, 4 * (1 + nrow % 4)):normal()
            kit.close(rotated(x:to(Double)), rotated(x), 1e-3, nrow .. " rows")
        end
    end)
end)
