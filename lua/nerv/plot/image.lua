-- A matrix as a grid of colours.
local Axis = require("nerv.plot.axis")
local class = require("nerv.class")
local colours = require("nerv.plot.colours")
local errors = require("nerv.errors")
local nerv = require("nerv.namespace")
local samples = require("nerv.plot.samples")

---@class nerv.ImageChart: nerv.Chart
---@field across integer the matrix's cells along x
---@field down integer along y
---@field private m nerv.Matrix
---@field private seen nerv.Survey
---@field private options nerv.ImageOptions
---@overload fun(m: nerv.Matrix, options: nerv.ImageOptions): nerv.ImageChart
local ImageChart = class.internal("nerv.ImageChart")

ImageChart.kind = "image"

local MOST_NUMBERS = 10000

local function cell_axis(side, count, options, reversed)
    local step, names = options[side .. "step"] or 1, options[side .. "names"]
    if names and #names ~= count then
        errors.raise("image: %snames has %d entries, but %d cells lie along %s", side, #names, count, side)
    end
    local label, whole = options[side .. "label"], step % 1 == 0
    local last = math.min((count - 0.5) * step, 1e308)
    return Axis(-0.5 * step, last, { label = label, names = names, whole = whole, reversed = reversed })
end

function ImageChart:__init(m, options)
    self.m, self.options, self.title = m, options, options.title
    self.across, self.down = m:ncol(), m:nrow()
    if options.transpose then
        self.across, self.down = self.down, self.across
    end
    self.x = cell_axis("x", self.across, options, false)
    self.y = cell_axis("y", self.down, options, options.origin == "top")
    self.seen = samples.survey({ m })
    self.notes = samples.notes(self.seen)
end

---How many of `count` elements fall in part `k` of `parts`.
local function part_size(k, count, parts) return math.ceil((k + 1) * count / parts) - math.ceil(k * count / parts) end

---The means of boxes that cover `m`. One NaN or infinity in a box shows.
local function box_means(m, nrow, ncol)
    local means, column_shares = nerv.MMatrixDouble(nrow, ncol), nerv.MMatrixDouble(1, ncol)
    local sums, shares, rows_in_all, cols_in_all = means:ptr(), column_shares:ptr(), m:nrow(), m:ncol()
    for j = 0, ncol - 1 do
        shares[j] = 1 / part_size(j, cols_in_all, ncol)
    end
    samples.each_block(m, function(cells, height, width, row, col)
        for i = 0, height - 1 do
            local box_row = math.floor((row + i) * nrow / rows_in_all)
            local row_share = 1 / part_size(box_row, rows_in_all, nrow)
            for j = 0, width - 1 do
                local box_col = math.floor((col + j) * ncol / cols_in_all)
                local at = box_row * ncol + box_col
                sums[at] = sums[at] + cells[i * width + j] * row_share * shares[box_col]
            end
        end
    end)
    return means
end

---@private
function ImageChart:colour_axis(means)
    local options, shown = self.options, self.seen.low == self.seen.high and self.seen or samples.survey({ means })
    local low, high = shown.low, shown.high
    if options.range then
        low, high = unpack(options.range)
    elseif options.palette == "signed" then
        high = math.max(-low, high, 0)
        low = -high
    end
    return Axis(low, high, { label = options.zlabel, whole = shown.whole and low < high and not options.range })
end

---The cells of an image as they are shown, counted from the top left.
---@class nerv.ImageGrid
---@field nrow integer
---@field ncol integer
---@field bar nerv.Axis
---@field palette string
---@field has_nan boolean
---@field notes string[] the chart's, and how far the matrix was reduced
---@field level fun(i: integer, j: integer): number from 0 to 1, or NaN
---@field colour fun(i: integer, j: integer): integer
---@field number fun(i: integer, j: integer): string a cell's value
---@field longest_number number in characters; infinite if none are to be written

local function longest_number(grid)
    local longest = 1
    for i = 0, grid.nrow - 1 do
        for j = 0, grid.ncol - 1 do
            longest = math.max(longest, #grid.number(i, j))
        end
    end
    return longest
end

---@param most_down integer
---@param most_across integer
---@return nerv.ImageGrid
function ImageChart:grid(most_down, most_across)
    local options, nrow, ncol = self.options, math.min(self.down, most_down), math.min(self.across, most_across)
    if nrow == 0 or ncol == 0 then
        nrow, ncol = 0, 0
    end
    local means = options.transpose and box_means(self.m, ncol, nrow):trans() or box_means(self.m, nrow, ncol)
    local cells, bar = means:ptr(), self:colour_axis(means)
    local function value(i, j) return cells[(options.origin == "top" and i or nrow - 1 - i) * ncol + j] end

    local grid = { nrow = nrow, ncol = ncol, bar = bar, palette = options.palette, notes = { unpack(self.notes) } }
    function grid.level(i, j)
        local level = bar:position(value(i, j))
        return level < 0 and 0 or level > 1 and 1 or level
    end
    function grid.colour(i, j) return colours.of_level(grid.palette, grid.level(i, j)) end
    function grid.number(i, j) return (self.seen.whole and "%.10g" or "%.3g"):format(value(i, j)) end

    grid.has_nan, grid.longest_number = self.seen.nan > 0, math.huge
    if nrow * ncol < self.down * self.across then
        table.insert(grid.notes, ("%d x %d cells averaged to %d x %d"):format(self.down, self.across, nrow, ncol))
    elseif nrow * ncol <= MOST_NUMBERS and (options.numbers or options.numbers == nil and self.seen.whole) then
        grid.longest_number = longest_number(grid)
    end
    return grid
end

return ImageChart
