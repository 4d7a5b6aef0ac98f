-- What a picture makes of its data, before anything is drawn.
local Axis = require("nerv.plot.axis")
local colours = require("nerv.plot.colours")
local kit = require("spec.plot.kit")
local support = require("spec.support")

local INF, NAN, near = math.huge, 0 / 0, support.near

local function levels(grid) return nerv.MMatrixDouble(grid.nrow, grid.ncol):generate(grid.level) end

local function paths(data, options, columns)
    local chart = kit.chart("line", data, options)
    return chart:paths(chart.curves[1], columns or 100)
end

support.on_each_device("a chart", function(device)
    it("reads a view of any element type", function()
        for _, element_type in ipairs(support.TYPES) do
            local m = device[element_type]({ { 1, 1, 0 }, { 1, 0, 0 } }):cols(1, 3)
            near({ { 1, 0 }, { 0, 0 } }, levels(kit.chart("image", m):grid(9, 9)))
            assert.same({ 3, 1 }, kit.chart("hist", m).counts)
            near({ { 0, 1, 1, 0 } }, paths(m:cols(0, 1), { yrange = { 0, 1 } }))
        end
    end)

    it("averages a matrix of many blocks, and keeps its one NaN", function()
        for _, shape in ipairs({ { 900, 700 }, { 2, 600000 } }) do
            local nrow, ncol = unpack(shape)
            local m = device.Float(nrow, ncol)
            m:rows(0, nrow / 2):cols(ncol / 4, ncol):fill(4)
            m:set(nrow - 1, ncol - 1, NAN)
            local grid = kit.chart("image", m, { range = { 0, 8 } }):grid(2, 2)
            near({ { 0.25, 0.5 }, { 0, NAN } }, levels(grid), 1e-9)
            assert.same({ "1 NaN", ("%d x %d cells averaged to 2 x 2"):format(nrow, ncol) }, grid.notes)
        end
    end)

    it("keeps the extremes of a long curve, with x in step across blocks", function()
        local y, x = device.Float(600001, 1), device.Double(1, 600001):generate(function(_, j) return 2 * j end)
        y:set(300000, 0, 1):set(450000, 0, -1)
        local path, extremes = paths(y, { x = x, yrange = { -1, 1 } }, 9)[1], {}
        for k = 1, #path, 2 do
            if path[k + 1] ~= 0.5 then table.insert(extremes, { path[k], path[k + 1] }) end
        end
        near({ { 0.5, 1 }, { 0.75, 0 } }, extremes, 1e-9)
        assert.is_true(#path <= 2 * 4 * 10)
    end)
end)

describe("an image", function()
    it("puts row 0 on top, or frame 0 and bin 0 at the bottom left", function()
        local m = nerv.MMatrixFloat({ { 0, 1, 2 }, { 3, 4, 8 } })
        near(m / 8, levels(kit.chart("image", m):grid(9, 9)))
        near({ { 2, 8 }, { 1, 4 }, { 0, 3 } }, levels(kit.chart("image", m, { transpose = true }):grid(9, 9)) * 8)
        near({ { 3, 4, 8 }, { 0, 1, 2 } }, levels(kit.chart("image", m, { origin = "bottom" }):grid(9, 9)) * 8)
    end)

    it("scales to the finite values, and gives infinities the ends", function()
        local grid = kit.chart("image", { -INF, 2, 3, 4, INF, NAN }):grid(9, 9)
        near({ { 0, 0, 0.5, 1, 1, NAN } }, levels(grid))
        assert.same({ "1 NaN", "2 infinite" }, grid.notes)
        near({ { 0.25, 0.5, 1 } }, levels(kit.chart("image", { -1, 0, 2 }, { palette = "signed" }):grid(9, 9)))
    end)

    it("shows constant data in one colour, however unevenly it is averaged", function()
        local grid = kit.chart("image", nerv.MMatrixDouble(701, 503):fill(0.1)):grid(3, 4)
        near(nerv.MMatrixDouble(3, 4):fill(0.5), levels(grid), 1e-6)
    end)

    it("grows steadily lighter in the usual palette", function()
        local before = -1
        for k = 0, 64 do
            local red, green, blue = colours.channels(colours.of_level("heat", k / 64))
            local luminance = 0.21 * red ^ 2.2 + 0.72 * green ^ 2.2 + 0.07 * blue ^ 2.2
            assert.is_true(luminance > before)
            before = luminance
        end
    end)
end)

describe("a line", function()
    it("takes columns, lists and named curves", function()
        local function names_and_values(...)
            local found = {}
            for k, curve in ipairs(kit.chart("line", ...).curves) do
                found[k] = { curve.name or false, curve.y:sum(), curve.x and curve.x:sum() }
            end
            return found
        end
        local m = nerv.MMatrixInt({ { 1, 10 }, { 2, 20 }, { 3, 30 } })
        assert.same({ { "a", 6 }, { "7", 60 } }, names_and_values(m, { names = { "a", 7 } }))
        assert.same({ { false, 11 } }, names_and_values(m[0]))
        assert.same({ { "b", 3, 9 } }, names_and_values({ y = { 1, 2 }, x = { 4, 5 }, name = "b" }))
        local mixed = { { 1, 2 }, { y = { 5 }, x = { 1 } } }
        assert.same({ { false, 3, 7 }, { false, 5, 1 } }, names_and_values(mixed, { x = { 3, 4 } }))
    end)

    it("leaves a gap for what cannot be drawn, and says so", function()
        near({ { 0, 0, 0.2, 1 }, { 0.6, 1 }, { 1, 0 } }, paths({ 0, 1, NAN, 1, INF, 0 }, { yrange = { 0, 1 } }))
        near({ { 0, 0 }, { 1, 0.5 } }, paths({ 1, 0, 10 }, { log = true, yrange = { 1, 100 } }))
        assert.same({ "2 not positive" }, kit.chart("line", { 1, 0, -1 }, { log = true }).notes)
        assert.same({ "no data" }, kit.chart("line", {}).notes)
    end)

    it("is cut where it leaves its range", function()
        near({ { 0, 0, 0.25, 1 }, { 0.75, 1, 1, 0 } }, paths({ 0, 2, 0 }, { yrange = { 0, 1 } }))
        near({ { 0, 0.25, 1, 0.5 } }, paths({ 0, 4 }, { xrange = { 0.25, 0.5 }, yrange = { 0, 4 } }))
        assert.same({}, paths({ 2, 3 }, { yrange = { 0, 1 } }))
    end)
end)

describe("a histogram", function()
    it("puts a value on an edge in the bin above, and the last edge in the last bin", function()
        for _, bins in ipairs({ 7, 10, 49, 100 }) do
            local edges = nerv.MMatrixDouble(1, bins + 1):generate(function(_, k) return k / bins end)
            local expected = nerv.MMatrixInt(1, bins):fill(1):set(0, bins - 1, 2):totable()[1]
            assert.same(expected, kit.chart("hist", edges, { bins = bins }).counts)
        end
    end)

    it("gives each bin equally many whole numbers", function()
        assert.same({ 1, 2, 0, 1 }, kit.chart("hist", { 3, 4, 4, 6 }).counts)
        local counts = nerv.MMatrixInt({ kit.chart("hist", nerv.MMatrixInt.perm_gen(1000)).counts })
        assert.equal(counts:min(), counts:max())
    end)

    it("counts what it leaves out", function()
        local chart = kit.chart("hist", { -1, 0.5, 0.6, 2, NAN, INF }, { range = { 0, 1 }, bins = 2 })
        assert.same({ { 0, 2 }, { "1 NaN", "1 infinite", "2 outside the range" } }, { chart.counts, chart.notes })
    end)

    it("loses no bin where bins outnumber columns", function()
        local heights = kit.chart("hist", { 517 }, { range = { 0, 1000 }, bins = 1000 }):tallest(7)
        assert.is_true(heights[4] > 0.9 and nerv.MMatrixDouble({ heights }):sum() == heights[4])
    end)
end)

describe("an axis", function()
    local function texts(low, high, settings)
        local found = {}
        for k, tick in ipairs(Axis(low, high, settings or {}):ticks(5, 1, function() return 0.5 end)) do
            found[k] = tick.text
        end
        return table.concat(found, " ")
    end

    it("has round ticks, with just the digits that tell them apart", function()
        assert.equal("-0.2 0.0 0.2 0.4 0.6", texts(-0.3, 0.7))
        assert.equal("0 1", texts(0, 1, { whole = true }))
        assert.equal("0 5e-7 1e-6 1.5e-6", texts(0, 1.6e-6))
        assert.equal("1e9 1.000000005e9 1.00000001e9", texts(1e9, 1e9 + 12))
        assert.equal("-1e308 0 1e308", texts(-1.7e308, 1.7e308))
        assert.equal("0.001 0.01 0.1 1", texts(1e-3, 2, { log = true }))
        assert.equal("1e-20 1e-15 1e-10 1e-5 1e0", texts(1e-22, 1, { log = true }))
    end)

    it(
        "leaves out names evenly when they do not fit",
        function()
            assert.equal(
                "a c e g i k",
                texts(0, 1, { names = { "a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k" } })
            )
        end
    )
end)
