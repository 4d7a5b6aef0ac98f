-- How many values fall in each of some equal bins.
local Axis = require("nerv.plot.axis")
local class = require("nerv.class")
local nerv = require("nerv.namespace")
local samples = require("nerv.plot.samples")
local ticks = require("nerv.plot.ticks")

---@class nerv.HistogramChart: nerv.Chart
---@field counts integer[]
---@field heights number[] of the bars, from 0 to 1
---@overload fun(m: nerv.Matrix, options: nerv.HistOptions): nerv.HistogramChart
local HistogramChart = class.internal("nerv.HistogramChart")

HistogramChart.kind = "histogram"

local FEWEST_BINS, MOST_BINS = 8, 60

---Bins with round edges. Whole numbers get a bin each if they are few, and else bins that hold equally many of them.
---@return number low, number high, integer bins
local function round_bins(seen)
    if seen.count > 0 and seen.whole and seen.high - seen.low < MOST_BINS and math.abs(seen.low) < 1e12 then
        return seen.low - 0.5, seen.high + 0.5, seen.high - seen.low + 1
    end
    local range = Axis(seen.low, seen.high, {})
    local wanted = math.min(math.max(4 * seen.count ^ (1 / 3), FEWEST_BINS), MOST_BINS)
    local step = ticks.step(range.low, range.high, wanted)
    local first = math.floor(range.low / step)
    local stop = seen.whole and math.floor(range.high / step) + 1 or math.ceil(range.high / step)
    local low, high = math.min(first * step, range.low), math.max(stop * step, range.high)
    if low == -math.huge or high == math.huge then return range.low, range.high, stop - first end
    return low, high, stop - first
end

local function edge(axis, k, bins)
    local offset = (axis.high - axis.low) * k / bins
    if offset - offset == 0 then return axis.low + offset end
    return axis.low * (1 - k / bins) + axis.high * (k / bins)
end

---A bin holds its lower edge, and the last one its upper edge too.
local function count_in_bins(m, axis, bins)
    local edges = nerv.MMatrixDouble(1, bins):generate(function(_, k) return edge(axis, k, bins) end):ptr()
    local counts, low, high = nerv.MMatrixDouble(1, bins), axis.low, axis.high
    local totals = counts:ptr()
    samples.each_block(m, function(cells, nrow, ncol)
        for k = 0, nrow * ncol - 1 do
            local value = cells[k]
            if value >= low and value <= high then
                -- Rounding may put a value next to its bin, so the edges have the last word.
                local bin = math.min(math.floor(axis:position(value) * bins) + 1, bins - 1)
                if value < edges[bin] then bin = bin - 1 end
                if value < edges[bin] then bin = bin - 1 end
                totals[bin] = totals[bin] + 1
            end
        end
    end)
    return counts
end

function HistogramChart:__init(m, options)
    local seen = samples.survey({ m })
    local low, high, bins = round_bins(seen)
    if options.range then
        low, high, bins = options.range[1], options.range[2], options.bins or 20
    elseif options.bins then
        low, high, bins = seen.low, seen.high, options.bins
    end
    self.title, self.notes = options.title, samples.notes(seen)
    self.x = Axis(low, high, { label = options.xlabel, whole = seen.whole and high - low >= 1 })

    local counts = count_in_bins(m, self.x, bins)
    local outside, most = seen.count - counts:sum(), math.max(counts:max(), 1)
    if outside > 0 then table.insert(self.notes, ("%d outside the range"):format(outside)) end
    local settings = { label = options.ylabel or "count", log = options.log, whole = true }
    self.y = options.log and Axis(0.6, 1.5 * most, settings) or Axis(0, 1.04 * most, settings)
    self.counts, self.heights = counts:totable()[1], {}
    for k, count in ipairs(self.counts) do
        self.heights[k] = count > 0 and self.y:position(count) or 0
    end
end

---The tallest bar in each of `columns` equal parts of the axis, so that no bin is lost where bins outnumber them.
---@param columns integer
---@return number[] heights
function HistogramChart:tallest(columns)
    local heights, bins = {}, #self.heights
    for column = 1, columns do
        local first = math.floor((column - 1) * bins / columns) + 1
        heights[column] = 0
        for bin = first, math.max(first, math.floor(column * bins / columns)) do
            heights[column] = math.max(heights[column], self.heights[bin])
        end
    end
    return heights
end

return HistogramChart
