-- The statistics in a network's transform. Weights that were trained with some are wrong with others, so a checkpoint
-- keeps them to compare.
local checks = require("nerv.checks")

local normalization = {}

-- Of a standard deviation. Statistics that are gathered anew differ a little with the machine and the dither.
local TOLERANCE = 0.01

local function finite_or_zero(x) return checks.finite.accepts(x) and x or 0 end

---@param transform nerv.Transform?
---@return number[][] columns the mean and the standard deviation of each, step after step
function normalization.of(transform)
    local columns = {}
    for _, step in ipairs(transform and transform.steps or {}) do
        local stats = type(step[2]) == "table" and step[2].stats
        local sums, squares = unpack(stats and stats:totable() or { {}, {} })
        for j = 1, #sums - 1 do
            local mean = sums[j] / sums[#sums]
            local variance = math.max(squares[j] / sums[#sums] - mean ^ 2, 0)
            table.insert(columns, { finite_or_zero(mean), finite_or_zero(math.sqrt(variance)) })
        end
    end
    return columns
end

---@param there number[][]
---@param here number[][]
---@return boolean
function normalization.agree(there, here)
    if #there ~= #here then return false end
    for j, column in ipairs(here) do
        local mean, deviation = column[1], column[2]
        -- A constant column has only its rounding for a deviation.
        local allowed = TOLERANCE * deviation + 1e-5 * math.abs(mean)
        if math.abs(there[j][1] - mean) > allowed or math.abs(there[j][2] - deviation) > allowed then return false end
    end
    return true
end

return normalization
