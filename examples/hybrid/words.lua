-- Each digit is a left-to-right HMM. State s of digit d is the network's class d * STATES + s.
local words = { DIGITS = 10, STATES = 5 }

---The digit of each utterance in a data folder's `text`.
---@param path string
---@return table<string, integer>
function words.read_text(path)
    local digits = {}
    for line in io.lines(path) do
        local key, digit = line:match("(%S+)%s+(%d)")
        if key then digits[key] = tonumber(digit) end
    end
    return digits
end

return words
