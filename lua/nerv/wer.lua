-- Word error rate.
local checks = require("nerv.checks")
local errors = require("nerv.errors")
local ffi = require("ffi")
local interrupt = require("nerv.interrupt")

local WORD = checks.rule(
    "a string or a number",
    function(word) return type(word) == "string" or checks.finite.accepts(word) end
)

-- An error costs this much, and a substitution 1 more. The least cost then has the fewest errors, and among such
-- alignments the most words right.
local ERROR = 2 ^ 26

local function words_of(name, transcript)
    local words = {}
    if type(transcript) == "string" then
        for word in transcript:gmatch("%S+") do
            table.insert(words, word)
        end
        return words
    end
    for k, word in ipairs(checks.list("wer", name, transcript)) do
        words[k] = tostring(checks.value("wer", "a word of " .. name, word, WORD))
    end
    return words
end

local function least_cost(spoken, heard)
    local costs = ffi.new("double[?]", #heard + 1)
    for j = 0, #heard do
        costs[j] = j * ERROR
    end
    for i, word in ipairs(spoken) do
        interrupt.check()
        local diagonal = costs[0]
        costs[0] = i * ERROR
        for j = 1, #heard do
            local paired = diagonal + (word == heard[j] and 0 or ERROR + 1)
            diagonal = costs[j]
            costs[j] = math.min(paired, diagonal + ERROR, costs[j - 1] + ERROR)
        end
    end
    return costs[#heard]
end

local function transcripts_of(name, given)
    return type(given) == "string" and { given } or checks.list("wer", name, given)
end

---@class nerv.WordErrors
---@field rate number errors / words; inf if there are errors but no words
---@field errors integer the sum of the three kinds
---@field substitutions integer
---@field insertions integer
---@field deletions integer
---@field words integer in the references

---The word error rate: the fewest substitutions, insertions and deletions that turn references into hypotheses.
---A transcript is a string, which is split at white space, or a list of words or labels. Case and punctuation count.
---```lua
---local result = nerv.wer({ "one two three", "four" }, { "one three", "four" })
---print(result.rate, result.deletions) --> 0.25
---```
---@param references string|(string|any[])[] a list of transcripts, or one string
---@param hypotheses string|(string|any[])[] as many
---@return nerv.WordErrors
local function wer(references, hypotheses)
    local all_spoken, all_heard =
        transcripts_of("the references", references), transcripts_of("the hypotheses", hypotheses)
    if #all_spoken ~= #all_heard then
        errors.raise("wer: there are %d references, but %d hypotheses", #all_spoken, #all_heard)
    end
    local wrong, substitutions, words, surplus = 0, 0, 0, 0
    for k = 1, #all_spoken do
        local spoken, heard = words_of("reference " .. k, all_spoken[k]), words_of("hypothesis " .. k, all_heard[k])
        local cost = least_cost(spoken, heard)
        wrong, substitutions = wrong + math.floor(cost / ERROR), substitutions + cost % ERROR
        words, surplus = words + #spoken, surplus + #heard - #spoken
    end
    return {
        rate = wrong == 0 and 0 or wrong / words,
        errors = wrong,
        substitutions = substitutions,
        insertions = (wrong - substitutions + surplus) / 2,
        deletions = (wrong - substitutions - surplus) / 2,
        words = words,
    }
end

return wer
