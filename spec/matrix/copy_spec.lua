local ffi = require("ffi")
local reference = require("spec.support.reference")
local support = require("spec.support")

local host, cuda, near = support.host, support.cuda, support.near

local SIZES =
    { Bool = 1, Byte = 1, Char = 1, Short = 2, Int = 4, Long = 8, Half = 2, BFloat16 = 2, Float = 4, Double = 8 }

-- Limits, ties, subnormals, infinities and NaN, for every type.
local EDGES = { 0, 0 / 0, math.huge, 0.5, 0.999, 1, 1.5, 2.5, 2049, 2051, 257, 259, 65504, 65519, 65520, 5e-8 }
table.insert(EDGES, 1e-310)
local POWERS = { -150, -149, -134, -133, -126, -25, -24, -14, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64, 127, 128 }
for _, power in ipairs(POWERS) do
    for _, factor in ipairs({ 1, 1.5, 1 - 2 ^ -9, 1 - 2 ^ -25, 1 + 2 ^ -8, 1 + 2 ^ -24, 1 + 2 ^ -8 + 2 ^ -40 }) do
        table.insert(EDGES, factor * 2 ^ power)
    end
    table.insert(EDGES, 2 ^ power - 1)
    table.insert(EDGES, (1 + 2 ^ -11 + 2 ^ -30) * 2 ^ power)
end

local function edges_in(element_type)
    return reference.matrix(
        2,
        #EDGES,
        function(i, j) return reference.round(element_type, (i == 0 and 1 or -1) * EDGES[j + 1]) end
    )
end

local function bits(m, element_type)
    local copy = m:to(host[element_type])
    return ffi.string(copy:ptr(), copy:nrow() * copy:ncol() * SIZES[element_type])
end

for _, direction in ipairs({ { host, host }, { host, cuda }, { cuda, host }, { cuda, cuda } }) do
    local from, to = unpack(direction)
    local tag = (from == cuda or to == cuda) and " #gpu" or ""

    describe(("a copy from %s to %s%s"):format(from.name, to.name, tag), function()
        for _, source_type in ipairs(support.TYPES) do
            for _, target_type in ipairs(support.TYPES) do
                it(("rounds %s to %s"):format(source_type, target_type), function()
                    math.randomseed(#source_type + 16 * #target_type)
                    local values = edges_in(source_type)
                    local source = reference.guarded(from[source_type], values)
                    local target, check_guards = reference.guarded(to[target_type], edges_in("Bool"))
                    local actual = reference.of(target:copy_from(source))
                    for k = 0, 2 * #EDGES - 1 do
                        near(reference.round(target_type, values[k]), actual[k], 0, ("%.17g"):format(values[k]))
                    end
                    check_guards()
                    local on_host = source:to(host[source_type]):to(host[target_type])
                    assert(bits(on_host, target_type) == bits(target, target_type), "the host gives other bits")
                end)
            end
        end

        it("rounds to Half once, to nearest even", function()
            local source = from.Double({ { 2049, 2051, 65519, 65520, 5e-8, 1 + 2 ^ -11 + 2 ^ -30 } })
            near({ { 2048, 2052, 65504, math.huge, 2 ^ -24, 1 + 2 ^ -10 } }, source:to(to.Half))
        end)

        it("rounds a Long beyond 2^53 once", function()
            local source = host.Long(1, 2)
            local above_tie = ffi.new("int64_t", 2 ^ 60) + 1
            source:ptr()[0], source:ptr()[1] = above_tie + 2 ^ 52, -(above_tie + 2 ^ 36)
            near(2 ^ 60 + 2 ^ 53, source:to(from.Long):to(to.BFloat16):get(0, 0))
            near(-(2 ^ 60 + 2 ^ 37), source:to(from.Long):to(to.Float):get(0, 1))
        end)

        it("takes every Half and BFloat16 to Float and back", function()
            for _, element_type in ipairs({ "Half", "BFloat16" }) do
                local all = host[element_type](1, 65536)
                local patterns = all:ptr()
                for k = 0, 65535 do
                    patterns[k] = k
                end
                local wide = all:to(from[element_type]):to(to.Float)
                local back = wide:to(from[element_type]):to(host[element_type]):ptr()
                local values, plain_nan = wide:totable()[1], element_type == "Half" and 0x7E00 or 0x7FC0
                for k = 0, 65535 do
                    assert(back[k] == (values[k + 1] == values[k + 1] and k or plain_nan), "a bit pattern changed")
                end
            end
        end)

        it("takes a range of rows, under each of its names", function()
            local source = from.Int({ { 1 }, { 2 }, { 3 }, { 4 } })
            for _, suffix in ipairs({ "", "h", "d" }) do
                local pulled, pushed = to.Float(3, 1), to.Float(3, 1)
                assert.equal(pulled, pulled["copy_from" .. suffix](pulled, source, 2, 4, 1))
                assert.equal(source, source["copy_to" .. suffix](source, pushed, 1, 3))
                near({ { 0 }, { 3 }, { 4 } }, pulled)
                near({ { 2 }, { 3 }, { 0 } }, pushed)
            end
        end)

        it("refuses a shape that does not fit, and leaves the destination alone", function()
            local source, target = from.Float(2, 3):fill(1), to.Float(3, 2)
            support.raises(function() target:copy_from(source) end, "2x3", "3x2")
            support.raises(function() source:copy_to(target, 0, 2, 0) end, "2x3", "3x2")
            support.raises(function() to.Float(2, 3):copy_from(source, 0, 2, 1) end, "to row 1")
            support.raises(function() to.Float(9, 3):copy_from(source, 1, 3) end, "rows [1, 3)")
            near(0, target:sum())
        end)

        it("moves matrices that are larger than its buffers", function()
            nerv.seed(1)
            for _, shape in ipairs({ { 300000, 39 }, { 2, 1500001 } }) do
                local original = host.Float(shape[1], shape[2] + 1):uniform():cols(1, shape[2] + 1)
                local moved = original:to(from.Float):to(to.Double):to(host.Float)
                near(0, (moved - original):norm())
            end
        end)
    end)
end
