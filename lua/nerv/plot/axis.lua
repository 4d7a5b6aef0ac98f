-- An axis maps values to positions from 0 to 1, rightwards or upwards, and chooses ticks that fit.
local class = require("nerv.class")
local ticks = require("nerv.plot.ticks")

---@class nerv.AxisSettings
---@field label string?
---@field log boolean?
---@field whole boolean? only whole numbers get ticks
---@field reversed boolean?
---@field names (string|number)[]? of equal parts of the axis, shown in place of numbers

---@alias nerv.Tick { at: number, text: string }

---@class nerv.Axis: nerv.AxisSettings
---@field low number
---@field high number
---@field private origin number
---@field private span number
---@overload fun(low: number, high: number, settings: nerv.AxisSettings): nerv.Axis
local Axis = class.internal("nerv.Axis")

local LARGEST, SMALLEST = 1.7976931348623157e308, 2 ^ -1074

---Constant data, or none, still needs a range with two ends that doubles tell well apart.
local function spread_out(low, high, log)
    if low > high then return log and 1 or 0, log and 10 or 1 end
    local size = math.max(math.abs(low), math.abs(high))
    if high - low > size * 1e-13 and size > 1e-290 then return low, high end
    if log then return math.max(low / 10, SMALLEST), math.min(high * 10, LARGEST) end
    local margin = size > 1e-290 and size / 10 or 1
    return math.max(low - margin, -LARGEST), math.min(high + margin, LARGEST)
end

-- Halved, so that no difference overflows.
local function transformed(value, log) return log and math.log10(value) or value / 2 end

function Axis:__init(low, high, settings)
    for key, value in pairs(settings) do
        self[key] = value
    end
    self.low, self.high = spread_out(low, high, self.log)
    self.origin = transformed(self.low, self.log)
    self.span = transformed(self.high, self.log) - self.origin
end

---@param value number
---@return number position
function Axis:position(value)
    local position = (transformed(value, self.log) - self.origin) / self.span
    return self.reversed and 1 - position or position
end

---The same axis, with a share of its length added at each end.
---@param share number
---@return nerv.Axis
function Axis:padded(share)
    local low, high = self.origin - share * self.span, self.origin + (1 + share) * self.span
    low, high = self.log and math.max(10 ^ low, SMALLEST) or 2 * low, self.log and 10 ^ high or 2 * high
    local settings = { label = self.label, log = self.log, whole = self.whole }
    return Axis(math.max(low, -LARGEST), math.min(high, LARGEST), settings)
end

local function named_ticks(axis, stride)
    local found = {}
    for k = 1, #axis.names, stride do
        local at = (k - 0.5) / #axis.names
        found[#found + 1] = { at = axis.reversed and 1 - at or at, text = tostring(axis.names[k]) }
    end
    return found
end

local function numbered_ticks(axis, count)
    local found = axis.log and axis.high / axis.low >= 10 and ticks.logarithmic(axis.low, axis.high, count)
        or ticks.linear(axis.low, axis.high, count, axis.whole)
    local placed = {}
    for k, tick in ipairs(found) do
        placed[k] = { at = math.min(math.max(axis:position(tick.value), 0), 1), text = tick.text }
    end
    return placed
end

local function keep_apart(found, length, size_of)
    for k = 2, #found do
        local needed = (size_of(found[k - 1].text) + size_of(found[k].text)) / 2
        if math.abs(found[k].at - found[k - 1].at) * length < needed - 1e-6 then return false end
    end
    return true
end

---Ticks whose texts do not touch.
---@param length number of the axis, in any unit
---@param spacing number the least distance between numbers that looks well
---@param size_of fun(text: string): number a text's size along the axis
---@return nerv.Tick[]
function Axis:ticks(length, spacing, size_of)
    if self.names then
        for stride = math.max(1, math.floor(#self.names * size_of("") / length)), math.huge do
            local found = named_ticks(self, stride)
            if keep_apart(found, length, size_of) then return found end
        end
    end
    -- Five steps always hold two round numbers, and one number alone gives no scale.
    local count = math.max(2, length / spacing)
    if #numbered_ticks(self, count) < 2 then count = math.max(count, 5) end
    local found = numbered_ticks(self, count)
    while count > 1 and not keep_apart(found, length, size_of) do
        count = math.max(1, count * 0.8)
        found = numbered_ticks(self, count)
    end
    return keep_apart(found, length, size_of) and found or { found[1] }
end

return Axis
