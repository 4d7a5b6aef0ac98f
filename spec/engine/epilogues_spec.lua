-- Products that run within the chain that reads them.
local native = require("nerv.native")
local precision = require("nerv.engine.precision")
local support = require("spec.support")

local nn = nerv.nn

local can_multiply = native.chain.can_multiply

local function any(list) return list[math.random(#list)] end

local function whole_numbers(Class, nrow, ncol) return Class(nrow, ncol):uniform(-1.5, 1.5):round() end

local function in_bf16(f, ...) return nerv.cuda.with_precision("bf16", f, ...) end

-- The engine then moves every product that it can. A device without such a kernel runs the two in turn.
local function chain_products(does)
    native.chain.can_multiply = function() return does end
end

local function with_chained_products()
    before_each(function()
        nerv.seed(1)
        math.randomseed(1)
        precision.DEVICES.host = true
        chain_products(true)
    end)
    after_each(function()
        precision.DEVICES.host, native.chain.can_multiply = nil, can_multiply
    end)
end

support.on_each_device("a product within a chain", function(device)
    with_chained_products()

    it("is exact at any size, turned or not, with column sums and later readers", function()
        local function layer(x, w, bias, gate, is_turned, is_read_again)
            local product = x * (is_turned and w:trans() or w)
            local y = (product + bias):relu():mul_elem(gate)
            return y, y:colsum(), is_read_again and product:mul_elem(y:colsum():gt(0)) or y
        end
        local heights = device.name == "cuda" and { 2, 31, 33, 64, 700, 4500, 21000 } or { 2, 33 }
        for turn = 1, 24 do
            local nrow, is_turned, is_read_again = heights[turn % #heights + 1], turn % 2 == 0, turn % 3 == 0
            local depth, ncol = any({ 3, 100, 256, 300, 512 }), any({ 64, 130, 384, 1024 })
            local x, w = whole_numbers(device.Float, nrow, depth), whole_numbers(device.Float, depth, ncol)
            -- The products stay within 256, where BFloat16 has every whole number.
            local operands = { x, is_turned and w:trans() or w, whole_numbers(device.Float, 1, ncol) }
            local left = turn % 8 == 0 and 1 or 0
            operands[4] = whole_numbers(device.Float, nrow, ncol + left):cols(left, ncol + left)
            operands[5], operands[6] = is_turned, is_read_again
            local compiled, what = nerv.compile(layer), ("%d x %d x %d"):format(nrow, depth, ncol)
            local found = { in_bf16(compiled, unpack(operands)) }
            for k, expected in ipairs({ layer(unpack(operands)) }) do
                assert.equal(0, (found[k] - expected):abs():max(), what)
            end
            assert.matches("fused(mul ", nerv.explain(in_bf16, compiled, unpack(operands)), 1, true)
        end
    end)

    it("trains as it does apart, on utterances with dropout, in a captured step too", function()
        local function moved(chains)
            chain_products(chains)
            nerv.seed(2)
            local block = nn.residual({ nn.layer_norm(), nn.affine(300), nn.silu(), nn.dropout(0.2), nn.affine(72) })
            local net = nn.sequential({ nn.affine(72), block, nn.affine(5) }, { dim_in = 13, device = device.name })
            local optimizer = nerv.optim.sgd({ lrate = 0.1 })
            local trainer = nerv.Trainer(net, { loss = nn.mse(), optimizer = optimizer, precision = "bf16" })
            local x, targets, found = {}, {}, {}
            for k, length in ipairs({ 170, 1, 33 }) do
                x[k], targets[k] = device.Float(length, 13):normal(), device.Float(length, 5):normal()
            end
            for _, param in ipairs(net:params()) do
                found[param.id] = param.trans:clone()
            end
            local kernels = nerv.explain(function()
                for _ = 1, 3 do
                    trainer:step(x, targets)
                end
            end)
            assert.equal(chains, kernels:find("fused%(mul [^\n]*dropout") ~= nil)
            for _, param in ipairs(net:params()) do
                found[param.id] = found[param.id] - param.trans
            end
            return found
        end
        local chained = moved(true)
        for id, change in pairs(moved(false)) do
            support.near(0, (chained[id] - change):norm() / change:norm(), 2e-3, id)
        end
    end)
end)

describe("a product", function()
    with_chained_products()

    local Float = nerv.MMatrixFloat

    it("stays apart from a chain that reduces its rows", function()
        local f = nerv.compile(function(x, w) return ((x * w) + 1):rowsum() end)
        assert.not_matches("fused(mul", nerv.explain(in_bf16, f, Float(3, 8), Float(8, 64)), 1, true)
    end)

    it("within a chain compiles for Hopper", function()
        if not native.chain.can_compile(90) then support.skip("no NVRTC") end
        local new, chain = native.chain.new, nil
        finally(function() native.chain.new = new end)
        native.chain.new = function(Class, ncol, instructions, product)
            local made = new(Class, ncol, instructions, product)
            chain = product and made or chain
            return made
        end
        in_bf16(nerv.compile(function(x, w) return (x * w):gelu():colsum() end), Float(3, 512), Float(512, 70))
        assert.equal("\127ELF", native.chain.compile(chain, 90):sub(1, 4))
    end)
end)
