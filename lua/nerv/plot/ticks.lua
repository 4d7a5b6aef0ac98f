-- Round numbers within a range, and their texts.
local ticks = {}

local function magnitude(x) return math.floor(math.log10(x) + 1e-12) end
local function power_of_ten(exponent) return tonumber("1e" .. exponent) end

---The least of 1, 2 or 5 times a power of ten that crosses the range in at most `count` steps.
---@param low number
---@param high number
---@param count number
---@return number
function ticks.step(low, high, count)
    local least = math.min(high / count - low / count, 1e308)
    for _, factor in ipairs({ 1, 2, 5 }) do
        local step = factor * power_of_ten(magnitude(least))
        if step >= least * (1 - 1e-9) then return step end
    end
    return power_of_ten(magnitude(least) + 1)
end

---A multiple of `step`, with the digits that tell it from its neighbours, in the style that suits `largest`.
local function text_of(value, step, largest)
    if largest < 1e6 and largest >= 1e-3 then return ("%%.%df"):format(math.max(0, -magnitude(step))):format(value) end
    if value == 0 then return "0" end
    local digits = math.max(0, magnitude(largest) - magnitude(step))
    local fraction, exponent = ("%%.%de"):format(digits):format(value):match("^(.*)e(.*)$")
    return (digits > 0 and fraction:gsub("%.?0*$", "") or fraction) .. "e" .. tonumber(exponent)
end

---@param low number
---@param high number
---@param count number the most steps
---@param whole boolean? only whole numbers
---@return { value: number, text: string }[]
function ticks.linear(low, high, count, whole)
    local step, found = math.max(ticks.step(low, high, count), whole and 1 or 0), {}
    local first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    local largest = math.max(-first, last, 1) * step
    for k = first, last do
        local value = k == 0 and 0 or k * step
        found[#found + 1] = { value = value, text = text_of(value, step, largest) }
    end
    return found
end

---@param low number
---@param high number
---@param count number the most steps
---@return { value: number, text: string }[]
function ticks.logarithmic(low, high, count)
    local decades, found = math.log10(high) - math.log10(low), {}
    local stride, factors = math.ceil(decades / count), 3 * decades <= count and { 1, 2, 5 } or { 1 }
    local is_plain = low >= 1e-4 and high <= 1e6
    for exponent = math.ceil(magnitude(low) / stride) * stride, magnitude(high), stride do
        for _, factor in ipairs(factors) do
            local text = ("%de%d"):format(factor, exponent)
            local value = tonumber(text)
            if value >= low and value <= high then
                found[#found + 1] = { value = value, text = is_plain and ("%g"):format(value) or text }
            end
        end
    end
    return found
end

return ticks
