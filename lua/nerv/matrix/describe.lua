-- m:describe(). It works where the matrix is, a block at a time, so that it needs little memory.
local checks = require("nerv.checks")
local class = require("nerv.class")
local interrupt = require("nerv.interrupt")
local matrix = require("nerv.matrix")

local BLOCK_CELLS = { host = 2 ^ 16, cuda = 2 ^ 22 }

---What `m:describe()` found. The range, mean and deviation are of the finite elements, and NaN if there is none.
---```lua
---local summary = nerv.MMatrixFloat{{1, 3, 1 / 0}}:describe()
---print(summary.mean, summary.infinite) --> 2 1
---```
---@class nerv.Summary
---@field min number
---@field max number
---@field mean number
---@field deviation number the root of the mean squared distance from the mean
---@field finite integer how many elements are
---@field nan integer
---@field infinite integer
---@field _title string
local Summary = class.internal("nerv.Summary")

function Summary:__tostring__()
    local line = "%s  min %.6g  max %.6g  mean %.6g  deviation %.6g  non-finite %d"
    local others = self.nan + self.infinite
    local kinds = others > 0 and (" (%d NaN, %d infinite)"):format(self.nan, self.infinite) or ""
    return line:format(self._title, self.min, self.max, self.mean, self.deviation, others) .. kinds
end

---Calls `visit(values, finite)` for each block, with its Double copy and a mask.
local function each_block(m, visit)
    local device = matrix.device_of(m)
    local cols = math.max(1, math.min(m:ncol(), BLOCK_CELLS[device]))
    local rows = math.floor(BLOCK_CELLS[device] / cols)
    for top = 0, m:ncol() > 0 and m:nrow() - 1 or -1, rows do
        for left = 0, m:ncol() - 1, cols do
            local view = m:rows(top, math.min(top + rows, m:nrow())):cols(left, math.min(left + cols, m:ncol()))
            local values = view:to(matrix.class(device, "Double"))
            local finite = values:abs()
            visit(values, finite:lt(finite, math.huge))
            values:free()
            finite:free()
            interrupt.check()
        end
    end
end

---@param m nerv.Matrix
---@return nerv.Summary
return function(m)
    checks.receiver("describe", m, checks.matrix)
    local low, high, count, nan = math.huge, -math.huge, 0, 0
    each_block(m, function(values, finite)
        count, nan = count + finite:sum(), nan + values:nrow() * values:ncol() - values:eq(values):sum()
        low = math.min(low, values:where(finite, values, math.huge):min())
        high = math.max(high, values:where(finite, values, -math.huge):max())
    end)
    -- In units of the largest element no sum or square overflows, and a power of two rounds nothing.
    local unit = count > 0 and 2 ^ (select(2, math.frexp(math.max(-low, high))) - 1) or 1
    local sum, squares = 0, 0
    each_block(m, function(values, finite) sum = sum + values:div_elem(values:where(finite, values, 0), unit):sum() end)
    each_block(m, function(values, finite)
        values:add(values:div_elem(values, unit), -sum / count)
        squares = squares + values:where(finite, values, 0):norm() ^ 2
    end)
    return setmetatable({
        min = count > 0 and low or 0 / 0,
        max = count > 0 and high or 0 / 0,
        mean = sum / count * unit,
        deviation = math.sqrt(squares / count) * unit,
        finite = count,
        nan = nan,
        infinite = m:nrow() * m:ncol() - count - nan,
        _title = ("[%s %d x %d]"):format(m.__typename, m:nrow(), m:ncol()),
    }, Summary)
end
