-- Paths or matrices of samples, put through a recognizer as `nerv transcribe` would put them.
local checks = require("nerv.checks")
local errors = require("nerv.errors")
local nerv = require("nerv.namespace")
local recordings = require("nerv.transcribe.recordings")
local trace = require("nerv.engine.trace")

local audio = {}

local AUDIO = checks.rule("a path or a matrix", function(x) return type(x) == "string" or checks.matrix.accepts(x) end)

local function require_samples(where, samples)
    local described = errors.describe(samples)
    if not trace.is_floating(getmetatable(samples)) then
        errors.raise("%s: samples must be of a floating type and in [-1, 1), not %s", where, described)
    end
    if samples:nrow() > 0 and samples:ncol() > samples:nrow() then
        errors.raise("%s: %s has more channels than samples; samples go in rows, so use m:trans()", where, described)
    end
end

---@param where string
---@param given string|nerv.Matrix a path, or samples with a column for each channel
---@param rate integer of a matrix
---@return nerv.Recording
function audio.recording(where, given, rate)
    local is_path = type(checks.value(where, "the audio", given, AUDIO)) == "string"
    if not is_path then require_samples(where, given) end
    local all = is_path and errors.as(where, recordings.open, { given }, {})
        or recordings.of_samples(given --[[@as nerv.Matrix]], rate)
    if all.count ~= 1 then errors.raise("%s: %s holds %d recordings, not one", where, given, all.count) end
    return all.each()() --[[@as nerv.Recording]]
end

---@param recognizer nerv.Recognizer
---@param given any what `audio.recording` takes, or a list of such
---@param rate integer of a matrix
---@return any transcript or a list of them
function audio.transcribe(recognizer, given, rate)
    local is_list = type(given) == "table" and not getmetatable(given)
    local list, found = is_list and checks.list("transcribe", "the audio", given) or { given }, {}
    local all = { count = is_list and #list or 1 }
    function all.each()
        local k = 0
        return function()
            k = k + 1
            return k <= all.count and audio.recording("transcribe", list[k], rate) or nil
        end
    end
    recognizer:prepare(all)
    recognizer:transcribe(all, {
        advanced = function() end,
        finished = function(_, transcript) table.insert(found, transcript) end,
        failed = function(_, problem) errors.raise("transcribe: %s", errors.without_place(problem)) end,
        warn = function(_, message) nerv.warning("%s", message) end,
    })
    return is_list and found or found[1]
end

return audio
