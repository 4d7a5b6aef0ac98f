-- The search for a window's tokens. On a GPU each step is one graph, which the host queues without waiting.
local Beams = require("nerv.pretrained.whisper.beams")
local Decoder = require("nerv.pretrained.whisper.decoder")
local cuda = require("nerv.cuda")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local rules_of = require("nerv.pretrained.whisper.rules")

local search = {}

---@class nerv.WhisperSearch
---@field beam integer
---@field temperature number above 0, tokens are sampled
---@field timestamps boolean

-- The host looks for the end after so many steps, in a copy that is as many steps old.
local STEPS_BETWEEN_LOOKS = 2

local function scores_of(weights, states)
    return weights.scores:apply(weights.Float(states:nrow(), weights.scores.width), states)
end

---Feeds the prefixes, and gives each sequence's last state, and each window's probability of silence.
local function begin(decoder, weights, rules, prefixes, beam)
    local tokens, lasts, starts = {}, {}, {}
    for sequence = 1, decoder.sequences do
        local window = math.ceil(sequence / beam)
        for _, token in ipairs(prefixes[window]) do
            if token == rules.special.startoftranscript then starts[window] = #tokens end
            tokens[#tokens + 1] = token
        end
        lasts[sequence] = #tokens - 1
    end
    local states = decoder:feed(tokens)
    local at_start = scores_of(weights, states:gather_rows(weights.Int({ starts }))):softmax()
    return states:gather_rows(weights.Int({ lasts })), at_start:cols(rules.silence, rules.silence + 1)
end

local function choose(weights, decoder, beams, states, bars)
    weights.scores:apply(beams.scores, states, { bias = bars })
    beams:extend()
    if beams.progress:nrow() < decoder.sequences then decoder:follow(beams.parents) end
end

local function step_on_host(kept, step, count)
    for _ = 1, count do
        if Beams.are_finished(kept.beams.progress) then return end
        step()
    end
end

local function step_on_gpu(kept, step, count)
    local progress = kept.beams.progress
    kept.seen = kept.seen or nerv.MMatrixInt(progress:nrow(), progress:ncol(), { pinned = true })
    for done = 0, count - 1 do
        if done % STEPS_BETWEEN_LOOKS == 0 then
            if done > 0 and Beams.are_finished(kept.seen) then return end
            kept.seen:copy_from(progress)
        end
        -- The first step makes whatever is made on first use.
        if kept.is_warm and not native.profile.is_on() then
            kept.graph = kept.graph or cuda.capture(step)
            kept.graph:replay()
        else
            step()
            kept.is_warm = true
        end
    end
end

---@param weights nerv.WhisperWeights
---@param rules nerv.WhisperRules
---@param memory nerv.WhisperMemory
---@param prefixes integer[][] for each window, all of one length
---@param settings nerv.WhisperSearch
---@return nerv.WhisperHypothesis[] best for each window
function search.run(weights, rules, memory, prefixes, settings)
    local decoder = Decoder.kept(weights, memory, settings.beam, rules.positions)
    local kind = (settings.timestamps and "timed" or "plain") .. (settings.temperature > 0 and " samples" or "")
    local kept = decoder.searches[kind] or { beams = Beams(decoder, weights.scores.width, rules, settings) }
    local beams, bars = kept.beams, settings.timestamps and rules.timed_bars or rules.bars
    decoder.searches[kind] = kept
    beams:restart(settings.temperature)
    local states, silences = begin(decoder, weights, rules, prefixes, settings.beam)
    choose(weights, decoder, beams, states, bars.first)
    local function step() choose(weights, decoder, beams, decoder:step(), bars.later) end
    local take_steps = matrix.device_of(states) == "host" and step_on_host or step_on_gpu
    take_steps(kept, step, rules_of.room_after(rules, #prefixes[1]) - 1)
    weights:mark()
    local best = beams:results()
    for window, row in ipairs(silences:totable()) do
        best[window].silence = row[1]
    end
    return best
end

---@param weights nerv.WhisperWeights
---@param rules nerv.WhisperRules
---@param memory nerv.WhisperMemory
---@return number[][] probabilities for each window, of each of `rules.languages`
function search.languages(weights, rules, memory)
    local starts, labels = {}, {}
    for window = 1, memory.count do
        starts[window] = rules.special.startoftranscript
    end
    for k, language in ipairs(rules.languages) do
        labels[k] = rules.special[language]
    end
    local scores = scores_of(weights, (Decoder(weights, memory, 1, 1):feed(starts)))
    return scores:gather_cols(weights.Int({ labels })):softmax():totable()
end

search.scores_of = scores_of

return search
