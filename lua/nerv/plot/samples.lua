-- Reads a matrix of any size, type and device a block at a time, so that a picture needs little memory.
local interrupt = require("nerv.interrupt")
local nerv = require("nerv.namespace")

local samples = {}

local BLOCK_ELEMENTS = 2 ^ 18

---Calls `body(cells, nrow, ncol, row, col)` for each block, in row-major order. `cells` points to packed doubles.
---@param m nerv.Matrix
---@param body fun(cells: ffi.cdata*, nrow: integer, ncol: integer, row: integer, col: integer)
function samples.each_block(m, body)
    if m:nrow() == 0 or m:ncol() == 0 then return end
    local width = math.min(m:ncol(), BLOCK_ELEMENTS)
    local height = math.floor(BLOCK_ELEMENTS / width)
    for row = 0, m:nrow() - 1, height do
        for col = 0, m:ncol() - 1, width do
            interrupt.check()
            local part = m:rows(row, math.min(row + height, m:nrow())):cols(col, math.min(col + width, m:ncol()))
            local block = part:to(nerv.MMatrixDouble)
            body(block:ptr(), block:nrow(), block:ncol(), row, col)
            block:free()
        end
    end
end

---What values have been seen. With no finite one, `low` is above `high`.
---@class nerv.Survey
---@field low number
---@field high number
---@field whole boolean
---@field count integer of the values that can be drawn
---@field nan integer
---@field infinite integer
---@field not_positive integer counted only for a logarithmic axis

---@param matrices nerv.Matrix[]
---@param log boolean? whether only positive values can be drawn
---@return nerv.Survey
function samples.survey(matrices, log)
    local seen =
        { low = math.huge, high = -math.huge, whole = true, count = 0, nan = 0, infinite = 0, not_positive = 0 }
    local function add_block(cells, nrow, ncol)
        local low, high, fraction, count = seen.low, seen.high, 0, 0
        for k = 0, nrow * ncol - 1 do
            local value = cells[k]
            if value - value ~= 0 or log and value <= 0 then
                local kind = value ~= value and "nan" or value - value ~= 0 and "infinite" or "not_positive"
                seen[kind] = seen[kind] + 1
            else
                low, high = math.min(low, value), math.max(high, value)
                fraction, count = fraction + (value - math.floor(value)), count + 1
            end
        end
        seen.low, seen.high, seen.whole, seen.count = low, high, seen.whole and fraction == 0, seen.count + count
    end
    for _, m in ipairs(matrices) do
        samples.each_block(m, add_block)
    end
    return seen
end

---What a picture says of the values that it cannot show as they are.
---@param ... nerv.Survey
---@return string[]
function samples.notes(...)
    local notes = {}
    for _, kind in ipairs({ "nan", "infinite", "not_positive" }) do
        local count = 0
        for _, seen in ipairs({ ... }) do
            count = count + seen[kind]
        end
        if count > 0 then
            notes[#notes + 1] = ("%d %s"):format(count, kind == "nan" and "NaN" or kind:gsub("_", " "))
        end
    end
    if #notes == 0 and (...).count == 0 then notes[1] = "no data" end
    return notes
end

return samples
