-- The hypotheses of some windows, on the model's device. Greedy search and sampling are a beam of one.
-- kernels/beams.h describes the matrices.
local class = require("nerv.class")
local errors = require("nerv.errors")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local nerv = require("nerv.namespace")

---@class nerv.WhisperHypothesis
---@field tokens integer[] without the prefix and the end
---@field score number their log probability, with that of the end
---@field is_ended boolean? it did not merely run out of room
---@field silence number? the probability that the window has no speech

---@class nerv.WhisperBeams
---@field scores nerv.Matrix of each row's next label, for `extend`
---@field parents nerv.Matrix
---@field progress nerv.Matrix
---@field private [string] any
---@overload fun(decoder: nerv.WhisperDecoder, labels: integer, rules: table, settings: table): nerv.WhisperBeams
local Beams = class.internal("nerv.WhisperBeams")

local BARRED = -math.huge
local STEPS, ENDED, STATE = 0, 1, 2
local SEARCHING, MET_NAN = 0, 2
local LABEL, PARENT, SCORE = 0, 1, 2

function Beams:__init(decoder, labels, rules, settings)
    local device, rows = matrix.device_of(decoder.tokens), decoder.sequences
    local function new(element, nrow, ncol) return matrix.class(device, element)(nrow, ncol) end
    self.beam, self.end_label, self.first_time = settings.beam, rules.special.endoftext, rules.first_time
    self.scores, self.totals, self.best = new("Float", rows, labels), new("Float", rows, 1), new("Int", rows, 1)
    self.tokens, self.parents, self.limits = decoder.tokens, new("Int", rows, 1), new("Float", rows, 2)
    self.progress = new("Int", rows / self.beam, 3)
    self.trail, self.endings = new("Double", decoder.capacity * rows, 4), new("Double", rows, 3)
    if settings.timestamps then
        self.times = getmetatable(self.scores).range(self.first_time, labels)
        self.is_early, self.is_due = new("Float", rows, self.times:ncol()), new("Float", rows, 1)
    end
    if settings.temperature > 0 then
        self.noise, self.ranked, self.temperature = self.scores:create(), self.scores:create(), self.totals:create()
    end
end

---@param temperature number
function Beams:restart(temperature)
    self.progress:fill(0)
    self.limits:fill(0)
    if self.temperature then self.temperature:fill(temperature) end
end

---@private
function Beams:keep_to_times()
    local scores, limits, is_due = self.scores, self.limits, self.is_due
    local words, texts = scores:cols(0, self.end_label), scores:cols(0, self.first_time)
    local times = scores:cols(self.first_time, scores:ncol())
    words:add(words, limits:cols(0, 1))
    times:where(self.is_early:lt(self.times, limits:cols(1, 2)), BARRED, times)
    -- No single time may be likely, though it is time for one.
    texts:where(is_due:gt(is_due:rowlogsumexp(times), self.totals:rowmax(texts)), BARRED, texts)
end

---@private
function Beams:best_labels()
    local scores, noise = self.scores, self.noise
    -- One of them may end the sequence.
    if self.beam > 1 then return (select(2, scores:rowtopk(self.beam + 1))) end
    if not noise then return self.best:argmax(scores) end
    -- The largest score after Gumbel's noise is a sample.
    noise:log(noise:abs(noise:log(noise:uniform(1e-30, 1))))
    return self.best:argmax(self.ranked:add(self.ranked:div_elem(scores, self.temperature), noise, 1, -1))
end

---Extends the hypotheses by `scores`, and gives the decoder its next tokens. It reads no value.
function Beams:extend()
    if self.times then self:keep_to_times() end
    native.beams.extend_beams(self, self.scores, self.totals:rowlogsumexp(self.scores), self:best_labels())
end

---@param progress nerv.Matrix a copy of that field on the host
---@return boolean
function Beams.are_finished(progress) return progress:cols(STATE, STATE + 1):min() ~= SEARCHING end

local function mean_score(hypothesis) return hypothesis.score / math.max(hypothesis.length, 1) end

---Those of a window that ended, or else those that ran out of room.
local function finalists(progress, trail, endings, window, beam)
    local found, steps, ended = {}, progress:get(window, STEPS), progress:get(window, ENDED)
    for k = 1, ended > 0 and ended or beam do
        local row = window * beam + k - 1
        if ended > 0 then
            found[k] = { length = endings:get(row, STEPS), row = endings:get(row, PARENT), is_ended = true }
            found[k].score = endings:get(row, SCORE)
        else
            found[k] = { length = steps, row = row, score = trail:get((steps - 1) * endings:nrow() + row, SCORE) }
        end
    end
    return found
end

---It waits for the device.
---@return nerv.WhisperHypothesis[] best for each window
function Beams:results()
    local progress, endings = self.progress:to(nerv.MMatrixInt), self.endings:to(nerv.MMatrixDouble)
    if progress:cols(STATE, STATE + 1):max() == MET_NAN then errors.raise("the model gives NaN") end
    local rows, results = endings:nrow(), {}
    local trail = self.trail:rows(0, progress:cols(STEPS, STEPS + 1):max() * rows):to(nerv.MMatrixDouble)
    for window = 0, progress:nrow() - 1 do
        local best
        for _, hypothesis in ipairs(finalists(progress, trail, endings, window, self.beam)) do
            if not best or mean_score(hypothesis) > mean_score(best) then best = hypothesis end
        end
        local tokens, row = {}, best.row
        for step = best.length - 1, 0, -1 do
            tokens[step + 1], row = trail:get(step * rows + row, LABEL), trail:get(step * rows + row, PARENT)
        end
        results[window + 1] = { tokens = tokens, score = best.score, is_ended = best.is_ended }
    end
    return results
end

return Beams
