-- The utterances of a table as a network takes them, one at a time and in their order, so that pipes keep moving.
local errors = require("nerv.errors")
local native = require("nerv.native")
local nerv = require("nerv.namespace")

---Calls `body(key, values, info)` for each entry, and names the entry in any error.
local function for_each(file, name, body)
    for key, values, info in file:each() do
        local succeeded, problem = pcall(body, key, values, info)
        if not succeeded then errors.raise('%s: key "%s": %s', name, key, errors.without_place(problem)) end
    end
end

---@class nerv.UtteranceSource: nerv.CorpusSource
---@field allow_commands boolean

---Calls `take(key, input)` for each utterance. Speakers' statistics that are not given take a pass of their own.
---@param source nerv.UtteranceSource
---@param transform nerv.Transform
---@param take fun(key: string, input: nerv.Matrix)
return function(source, transform, take)
    local file = nerv.open(source.input, { allow_commands = source.allow_commands })
    local steps, speaker_step = transform:_native(), transform:_find("speaker_cmvn")
    local speakers = speaker_step and native.speakers.open(source.utt2spk, source.speaker_stats, source.allow_commands)
    local function apply(count, values, info, stats)
        return errors.as("transform", native.transform.apply_to_entry, steps, count, values, stats, info.rate, "it")
    end
    local function stats_for(key, info, added)
        return errors.as("speaker_cmvn", native.speakers.stats, speakers, key, info.speaker, added)
    end

    if speaker_step and not source.speaker_stats then
        for_each(file, source.input, function(key, values, info)
            local features = apply(speaker_step - 1, values, info)
            if features:nrow() > 0 then stats_for(key, info, nerv.speech.cmvn_stats(features)) end
        end)
    end
    for_each(file, source.input, function(key, values, info)
        local stats = speakers and stats_for(key, info)
        take(key, apply(#transform.steps, values, info, stats))
    end)
end
