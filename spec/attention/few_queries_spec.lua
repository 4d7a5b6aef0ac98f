local kit = require("spec.attention.kit")
local native = require("nerv.native")
local support = require("spec.support")

local HEADS, TAIL = 3, 2

local function starts_of(lengths, Int)
    local starts = nerv.MMatrixInt({ { 0, unpack(lengths) } }):rowcumsum():trans()
    return starts:to(Int), starts:max()
end

local function compare(device, Class, width, queries, keys, after, tolerance)
    local given =
        { heads = HEADS, scale = 3 * width ^ -0.5, zero = 0, lag = 0, before = 1400, after = after, chunk = 1 }
    local function filled(lengths)
        local starts, total = starts_of(lengths, device.Int)
        local m = Class(total + TAIL, 2 * HEADS * width):fill(0 / 0)
        m:rows(0, total):normal()
        return starts, m:cols(0, HEADS * width), m:cols(HEADS * width, m:ncol())
    end
    given.query_starts, given.q = filled(queries)
    given.key_starts, given.k, given.v = filled(keys)
    local function run(may_split_keys)
        given.may_split_keys = may_split_keys
        given.out, given.log_sums = given.q:create():fill(7), device.Float(given.q:nrow(), HEADS):fill(7)
        native.attention.attention(given)
        return given.out:to(nerv.MMatrixDouble), given.log_sums:to(nerv.MMatrixDouble)
    end
    local expected, found = { run(false) }, { run(true) }
    kit.close(expected[1], found[1], tolerance, "the result")
    kit.close(expected[2], found[2], 1e-4, "the sums")
end

describe("attention of Float queries on the host", function()
    it("takes keys and values in BFloat16, and gives what their Float copies give", function()
        local Float, keys = nerv.MMatrixFloat, 150
        for _, width in ipairs({ 5, 64, 80 }) do
            for _, queries in ipairs({ 1, 2, 70 }) do
                local q, cache = Float(queries, HEADS * width):normal(), nerv.MMatrixBFloat16(keys, 2 * HEADS * width)
                local given = { q = q, heads = HEADS, scale = width ^ -0.5, zero = 0, lag = 0, chunk = 1 }
                given.before, given.after, given.log_sums = keys, keys, Float(queries, HEADS)
                local function run(both)
                    given.out, given.k, given.v = q:create(), both:cols(0, q:ncol()), both:cols(q:ncol(), both:ncol())
                    native.attention.attention(given)
                    return given.out
                end
                local wide = cache:normal():to(Float)
                support.near(run(wide), run(cache), 0)
                local k, v = wide:cols(0, width), wide:cols(q:ncol(), q:ncol() + width)
                support.near((q:cols(0, width) * k:trans() * given.scale):softmax() * v, given.out:cols(0, width), 1e-5)
            end
        end
    end)
end)

describe("attention of few queries on the #gpu", function()
    for element_type, tolerance in pairs({ Float = 1e-5, BFloat16 = 2e-2 }) do
        it(("gives in %s what the kernels for many give"):format(element_type), function()
            local device = support.cuda
            nerv.seed(2)
            for _, width in ipairs({ 8, 40, 64, 128 }) do
                compare(device, device[element_type], width, { 1 }, { 1500 }, 0, tolerance)
                compare(device, device[element_type], width, { 4, 0, 1, 2, 3 }, { 9000, 50, 0, 1, 7 }, 0, tolerance)
                compare(device, device[element_type], width, { 1, 5 }, { 33, 70 }, 1000, tolerance)
            end
        end)
    end
end)
