-- The steps that turn a recording into a network's input. They are data, so a model can carry them.
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local nerv = require("nerv.namespace")
local speech = require("nerv.speech")

---@class nerv.Transform
---@field steps table[]
---@overload fun(input: any): any
local Transform = class.internal("nerv.Transform")

---One channel at this rate, from a file of any rate and number of channels. Samples pass unchanged.
local function audio(input, rate)
    if type(input) ~= "string" then return input end
    local samples, info = nerv.load(input, { format = "audio" })
    if samples:ncol() > 1 then samples = samples:rowmean() end
    return info.rate == rate and samples or speech.resample(samples, info.rate, rate)
end

local function scale(features, factor) return checks.value("scale", "the input", features, checks.matrix) * factor end

local OPTIONS = checks.rule("a table of options", function(value) return value == nil or type(value) == "table" end)

-- Each step's function, and the rules for the arguments that follow its name.
local STEPS = {
    audio = { audio, checks.count },
    fbank = { speech.fbank, OPTIONS },
    mfcc = { speech.mfcc, OPTIONS },
    deltas = { speech.deltas, OPTIONS },
    cmvn = { speech.cmvn, OPTIONS },
    scale = { scale, checks.finite },
    splice = { speech.splice, checks.whole, checks.whole },
}
local STEP_NAME = checks.one_of(unpack(checks.sorted_keys(STEPS)))
local STEP = checks.rule('a list such as {"splice", 5, 5}', checks.table.accepts)

-- A copy, so that a table which the script reuses cannot make the saved transform differ from the one it trained with.
local function copy(value)
    if type(value) ~= "table" then return checks.matrix.accepts(value) and value:clone() or value end
    local result = {}
    for key, entry in pairs(value) do
        result[key] = type(entry) == "table" and entry or copy(entry)
    end
    return result
end

local function checked_step(step)
    local name =
        checks.value("nn.transform", "a step's name", checks.value("nn.transform", "a step", step, STEP)[1], STEP_NAME)
    local rules, kept = STEPS[name], { name }
    for _, key in ipairs(checks.sorted_keys(step)) do
        if not rules[key] then
            errors.raise("nn.transform: %s does not take an argument at %s", name, errors.describe(key))
        end
    end
    for k = 2, #rules do
        kept[k] = copy(checks.value("nn.transform", ("argument %d of %s"):format(k - 1, name), step[k], rules[k]))
    end
    return kept
end

---@param steps table[] each a name and its arguments, as in `{"splice", 5, 5}`
function Transform:__init(steps)
    self.steps = {}
    for k = 1, #checks.sorted_keys(checks.value("nn.transform", "the steps", steps, checks.table)) do
        if steps[k] == nil then errors.raise('nn.transform: the steps must be a list, as in {{"fbank"}, {"cmvn"}}') end
        self.steps[k] = checked_step(steps[k])
    end
end

---@param input string|nerv.Matrix a path, or whatever the first step takes
---@return nerv.Matrix
function Transform:__call__(input)
    for _, step in ipairs(self.steps) do
        input = STEPS[step[1]][1](input, unpack(step, 2))
    end
    return input --[[@as nerv.Matrix]]
end

return Transform
