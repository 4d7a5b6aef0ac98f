-- The steps that turn a recording into a network's input. They are data, so a model can carry them.
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local json = require("nerv.json")
local native = require("nerv.native")
local nerv = require("nerv.namespace")

---The steps that turn an utterance into a network's input. Call it on a path or a matrix; a `speaker_cmvn` step also
---needs the option `speaker_stats`.
---```lua
---local transform = nerv.nn.transform({ { "cmvn" }, { "splice", 1, 1 } })
---print(transform(nerv.MMatrixFloat(7, 40)):ncol()) --> 120
---```
---@class nerv.Transform
---@field steps table[]
---@overload fun(input: any, options: { speaker_stats: nerv.Matrix? }?): any
local Transform = class.internal("nerv.Transform")

local OPTIONS = checks.rule("a table of options", function(value) return value == nil or type(value) == "table" end)

-- The rules for the arguments that follow each step's name. matrix/speech/transform.cc does the work.
local STEPS = {
    audio = { checks.count },
    fbank = { OPTIONS },
    mfcc = { OPTIONS },
    deltas = { OPTIONS },
    cmvn = { OPTIONS },
    speaker_cmvn = { OPTIONS },
    global_cmvn = { OPTIONS },
    scale = { checks.finite },
    splice = { checks.whole, checks.whole },
}
local STEP_NAME = checks.one_of(unpack(checks.sorted_keys(STEPS)))
local STEP = checks.rule('a list such as {"splice", 5, 5}', checks.table.accepts)

-- A copy, so that a table which the script reuses cannot make the saved transform differ from the one it trained with.
local function copy(value, is_inner)
    if checks.matrix.accepts(value) then return value:to(nerv.MMatrixDouble) end
    if type(value) ~= "table" then return value end
    local result = {}
    for key, entry in pairs(value) do
        result[key] = is_inner and entry or copy(entry, true)
    end
    return result
end

local function checked_step(step)
    local name =
        checks.value("nn.transform", "a step's name", checks.value("nn.transform", "a step", step, STEP)[1], STEP_NAME)
    local rules, kept = STEPS[name], { name }
    for _, key in ipairs(checks.sorted_keys(step)) do
        if key ~= 1 and not (type(key) == "number" and rules[key - 1]) then
            errors.raise("nn.transform: %s does not take an argument at %s", name, errors.describe(key))
        end
    end
    for k, rule in ipairs(rules) do
        kept[k + 1] = copy(checks.value("nn.transform", ("argument %d of %s"):format(k, name), step[k + 1], rule))
    end
    return kept
end

-- Statistics are gathered from frames, and a speaker's before any that are global.
local STAGE = { audio = 1, fbank = 1, mfcc = 1, speaker_cmvn = 2, global_cmvn = 3 }

local function require_gatherable(steps)
    local last
    for _, step in ipairs(steps) do
        local name = step[1]
        if last and STAGE[name] and (STAGE[name] < STAGE[last] or name == "speaker_cmvn" and last == name) then
            errors.raise("nn.transform: %s cannot come after %s", name, last)
        end
        if name == "speaker_cmvn" and step[2] and step[2].stats then
            errors.raise("nn.transform: speaker_cmvn takes no stats, since each speaker has their own")
        end
        last = STAGE[name] and name or last
    end
end

---@param steps table[] each a name and its arguments, as in `{"splice", 5, 5}`
function Transform:__init(steps)
    self.steps = {}
    for k = 1, #checks.sorted_keys(checks.value("nn.transform", "the steps", steps, checks.table)) do
        if steps[k] == nil then errors.raise('nn.transform: the steps must be a list, as in {{"fbank"}, {"cmvn"}}') end
        self.steps[k] = checked_step(steps[k])
    end
    require_gatherable(self.steps)
    -- Refuses unknown options now.
    self:_native()
end

---@return userdata
function Transform:_native()
    local steps = native.transform.new()
    for _, step in ipairs(self.steps) do
        errors.as("nn.transform", native.transform.add_step, steps, unpack(step, 1, 3))
    end
    return steps
end

---@param name string
---@return integer? number of the first step of that name
function Transform:_find(name)
    for k, step in ipairs(self.steps) do
        if step[1] == name then return k end
    end
    return nil
end

---@return boolean
function Transform:_takes_audio() return (self:_find("audio") or self:_find("fbank") or self:_find("mfcc")) ~= nil end

---Otherwise each file would be analysed at its own rate, in training and again in recognition.
---@param where string
function Transform:_require_known_rate(where)
    local step = self.steps[self:_find("fbank") or self:_find("mfcc")]
    if step and not self:_find("audio") and not (step[2] and step[2].sample_frequency) then
        errors.raise("%s: the transform's %s step needs the option sample_frequency", where, step[1])
    end
end

local INPUT = checks.rule("a path or a matrix", function(x) return type(x) == "string" or checks.matrix.accepts(x) end)

function Transform:__call__(input, options)
    local stats = checks.options("transform", options, { speaker_stats = checks.matrix }).speaker_stats
    local values, info = checks.value("transform", "the input", input, INPUT), {}
    if type(input) == "string" then
        values, info = nerv.load(input, { format = self:_takes_audio() and "audio" or nil })
    end
    return errors.as("transform", native.transform.apply, self:_native(), #self.steps, values, stats, info.rate, input)
end

local function spelled(value)
    if type(value) ~= "table" then return errors.describe(value) end
    local parts = {}
    for k, entry in ipairs(value) do
        parts[k] = spelled(entry)
    end
    for _, key in ipairs(checks.sorted_keys(value)) do
        if type(key) == "string" then table.insert(parts, key .. " = " .. spelled(value[key])) end
    end
    return "{" .. table.concat(parts, ", ") .. "}"
end

function Transform:__tostring__() return spelled(self.steps) end

local function is_default(value, default)
    if type(value) == "table" then return next(value) == nil end
    -- Options are floats, as Kaldi's are.
    return (type(value) == "number" and nerv.MMatrixFloat({ { value } }):get(0, 0) or value) == default
end

local function unusual_options(name, options)
    local defaults, kept = native.transform.defaults(name), {}
    for key, value in pairs(options) do
        if not is_default(value, defaults[key]) then kept[key] = key == "stats" and value:ncol() or value end
    end
    return next(kept) and kept or nil
end

---The steps as text that is the same however they were spelled. Statistics give only their width.
---Checkpoints store it.
---@return string
function Transform:_signature()
    local steps = {}
    for k, step in ipairs(self.steps) do
        steps[k] = type(step[2]) == "table" and { step[1], unusual_options(step[1], step[2]) } or step
    end
    return json.encode(steps)
end

---Whether it has the same steps, and the same statistics in them.
---@param other nerv.Transform
---@return boolean
function Transform:_equals(other)
    if self:_signature() ~= other:_signature() then return false end
    for k, step in ipairs(self.steps) do
        local stats = type(step[2]) == "table" and step[2].stats
        if stats and stats:eq(other.steps[k][2].stats):min() == 0 then return false end
    end
    return true
end

return Transform
