-- From recordings to text. Those that fit a window are batched. A longer one is heard window by window, each from where
-- the last whole segment of the one before ended.
local Decoder = require("nerv.pretrained.whisper.decoder")
local Script = require("nerv.pretrained.whisper.script")
local class = require("nerv.class")
local cuda = require("nerv.cuda")
local errors = require("nerv.errors")
local native = require("nerv.native")
local report = require("nerv.transcribe.report")
local rules_of = require("nerv.pretrained.whisper.rules")
local search = require("nerv.pretrained.whisper.search")
local words = require("nerv.pretrained.whisper.words")

---@class nerv.WhisperSegment
---@field text string
---@field start number in seconds
---@field stop number

---@class nerv.WhisperTranscript: nerv.Transcript
---@field segments nerv.WhisperSegment[]
---@field language string? nil if none was given, and the recording is silent

---@class nerv.WhisperRecognizer: nerv.Recognizer
---@field private model nerv.Whisper
---@field private options nerv.WhisperOptions
---@field private prompt integer[]
---@overload fun(model: nerv.Whisper, options: nerv.WhisperOptions): nerv.WhisperRecognizer
local Recognizer = class.internal("nerv.WhisperRecognizer")

-- The guards' bounds are those of Whisper's paper.
local TEMPERATURES, MOST_COMPRESSION, LEAST_SCORE, MOST_SILENCE = { 0.2, 0.4, 0.6, 0.8, 1 }, 2.4, -1, 0.6
-- The model hears a word in digital silence, and is sure of it. This is three steps of 16 bits.
local LEAST_PEAK = 1e-4
-- It does so in a faint hiss too. Its level deviates by fewer decibels than this, and that of speech by more.
local LEAST_DEVIATION, DECIBELS_A_UNIT = 1.5, 40

function Recognizer:__init(model, options)
    self.model, self.options, self.prompt = model, options, model:_labels(options.prompt or "")
end

function Recognizer.prepare() end

local function mean_score(hypothesis) return hypothesis.score / (#hypothesis.tokens + 1) end

local function is_silence(window, hypothesis)
    return hypothesis.silence > MOST_SILENCE and (window.is_steady or mean_score(hypothesis) < LEAST_SCORE)
end

---@private
function Recognizer:needs_retry(window, hypothesis, is_long)
    local text = self.model:_text(hypothesis.tokens)
    if is_silence(window, hypothesis) then return false end
    if not hypothesis.is_ended or #text > MOST_COMPRESSION * native.words.compressed_size(text) then return true end
    -- Sampling seldom mends mere doubt, but a long recording may have lost its place.
    return is_long and mean_score(hypothesis) < LEAST_SCORE
end

---A window to be heard, or one without `features` if there is nothing to hear.
---@private
function Recognizer:window_of(excerpt, start, job)
    local samples = self.model:_samples(excerpt)
    local is_audible = samples:nrow() > 0 and (not self.options.guards or samples:abs():max() >= LEAST_PEAK)
    local window = { job = job, start = start, seconds = excerpt.seconds, is_last = excerpt.is_last }
    if not is_audible then return window end
    window.features = self.model:_features(samples)
    local frames = math.max(math.floor(window.features:nrow() * excerpt.seconds / self.model._window_seconds), 1)
    local levels = window.features:rows(0, math.min(frames, window.features:nrow())):rowmean() * DECIBELS_A_UNIT
    window.is_steady = levels:std() < LEAST_DEVIATION
    return window
end

---Gives each window its `memory` and `hypothesis`, and its job a language. Several windows must have no context.
---@private
function Recognizer:hear(windows, is_long)
    local model, options, prefixes = self.model, self.options, {}
    local weights, rules, memory = model:_weights(), model._rules, model:_listen(windows)
    local likely = windows[1].job.language and {} or model:_languages(memory)
    local settings = { beam = options.beam, temperature = 0, timestamps = is_long or options.timestamps }
    for k, window in ipairs(windows) do
        local job = window.job
        job.language = job.language or likely[k].best
        local task = { language = job.language, translate = options.translate, timestamps = settings.timestamps }
        prefixes[k], window.memory = rules_of.prefix(rules, task, job.context), Decoder.only(memory, k)
    end
    for k, hypothesis in ipairs(search.run(weights, rules, memory, prefixes, settings)) do
        local window = windows[k]
        for _, temperature in ipairs(options.guards and TEMPERATURES or {}) do
            if not self:needs_retry(window, hypothesis, is_long) then break end
            local hotter = { beam = 1, temperature = temperature, timestamps = settings.timestamps }
            hypothesis, window.temperature =
                search.run(weights, rules, window.memory, { prefixes[k] }, hotter)[1], temperature
        end
        window.hypothesis = not (options.guards and is_silence(window, hypothesis)) and hypothesis or nil
    end
end

---The runs of text between times, each with its `start`, and with its `stop` if a time follows.
local function runs_of(tokens, first_time, step)
    local runs, time = {}, 0
    for k, token in ipairs(tokens) do
        local follows_text = k > 1 and tokens[k - 1] < first_time
        if token >= first_time then
            time = (token - first_time) * step
            if follows_text then runs[#runs].stop = time end
        elseif follows_text then
            table.insert(runs[#runs], token)
        else
            table.insert(runs, { token, start = time })
        end
    end
    return runs
end

---The runs to keep, and the seconds of the window that they settle. One that the window's end may have cut is left.
local function settled(window, first_time, step, is_long)
    local tokens = window.hypothesis and window.hypothesis.tokens or {}
    local runs = runs_of(tokens, first_time, step)
    local last = runs[#runs]
    if not (is_long and last) or last.stop and tokens[#tokens - 1] < first_time then return runs, window.seconds end
    local whole = last.stop and last or runs[#runs - 1]
    if not whole or whole.stop >= window.seconds then return runs, window.seconds end
    runs[#runs] = last.stop and last or nil
    return runs, whole.stop
end

local function append(list, more) table.move(more, 1, #more, #list + 1, list) end

---Adds a window that has been heard to its job, and gives the seconds that it settles.
---@private
function Recognizer:take(window, is_long)
    local model, job, labels = self.model, window.job, {}
    local runs, seconds = settled(window, model._rules.first_time, model._frame_seconds, is_long)
    for _, run in ipairs(runs) do
        local segment = { text = model:_text({ unpack(run) }), start = window.start + math.min(run.start, seconds) }
        segment.stop = window.start + math.min(run.stop or seconds, seconds)
        job.segments[#job.segments + 1] = segment.text ~= "" and segment or nil
        append(labels, run)
    end
    if self.options.words then
        local task = { language = job.language, translate = self.options.translate }
        append(job.words, words.timed(model, window.memory, task, labels, window.start, seconds))
    end
    append(job.labels, labels)
    if self.options.carry_text then
        -- Text that had to be sampled is a poor guide.
        local is_sound = (window.temperature or 0) <= 0.5
        job.context = is_sound and { unpack(job.context, math.max(#job.context - model._rules.positions, 1)) } or {}
        append(job.context, is_sound and labels or self.prompt)
    end
    return seconds
end

---@private
function Recognizer:new_job(recording)
    local language = self.options.language or #self.model.languages == 1 and self.model.languages[1] or nil
    return { recording = recording, language = language, context = self.prompt, labels = {}, segments = {}, words = {} }
end

---@private
---@return nerv.WhisperTranscript
function Recognizer:transcript_of(job, seconds)
    local text = self.model:_text(job.labels)
    return { text = text, segments = job.segments, words = job.words, language = job.language, seconds = seconds }
end

---@private
function Recognizer:transcribe_long(window, listener)
    local job, length = window.job, self.model._window_seconds
    while true do
        if window.features then self:hear({ window }, true) end
        local seconds = self:take(window, true)
        local start = window.start + seconds
        if window.is_last and seconds == window.seconds then return self:transcript_of(job, start) end
        listener.advanced(job.recording, start)
        window = self:window_of(job.recording:read(start, length), start, job)
    end
end

---@private
function Recognizer:transcribe_batch(windows)
    local audible, transcripts = {}, {}
    for _, window in ipairs(windows) do
        audible[#audible + 1] = window.features and window or nil
    end
    if audible[1] then self:hear(audible, false) end
    for k, window in ipairs(windows) do
        self:take(window, false)
        transcripts[k] = self:transcript_of(window.job, window.seconds)
    end
    return transcripts
end

---Calls a method with the model's precision, and tells whether that succeeded.
---@private
function Recognizer:try(method, ...) return pcall(cuda.with_precision, self.model._precision, method, self, ...) end

function Recognizer:transcribe(all, listener)
    local batch = {}
    local function drain()
        local succeeded, results = self:try(self.transcribe_batch, batch)
        for k, window in ipairs(batch) do
            report(listener, window.job.recording, succeeded, succeeded and results[k] or results)
        end
        batch = {}
    end
    local function begin(recording)
        return self:window_of(recording:read(0, self.model._window_seconds), 0, self:new_job(recording))
    end
    for recording in all.each() do
        local succeeded, window = pcall(begin, recording)
        if not succeeded then
            listener.failed(recording, window --[[@as string]])
        elseif window.is_last then
            table.insert(batch, window)
            if #batch >= self.options.batch then drain() end
        else
            drain()
            report(listener, recording, self:try(self.transcribe_long, window, listener))
        end
    end
    drain()
end

---Hears a window that is not the last, and gives its share of the script, and the seconds that it settles.
---@private
function Recognizer:share_of_script(window, script_of)
    if not window.features then return {}, window.seconds end
    local model, job, heard = self.model, window.job, {}
    self:hear({ window }, true)
    local runs, seconds = settled(window, model._rules.first_time, model._frame_seconds, true)
    for _, run in ipairs(runs) do
        append(heard, run)
    end
    local room = model._rules.positions - #rules_of.prefix(model._rules, job)
    return script_of():take(model:_text(heard), room), seconds
end

---@private
function Recognizer:find_times(recording, text, listener)
    local model, job, start, script = self.model, self:new_job(recording), 0, nil
    -- Only once the language is known.
    local function script_of()
        script = script or Script(model, model:_labels(text), job.language)
        return script
    end
    local excerpt = recording:read(0, model._window_seconds)
    while not excerpt.is_last do
        local window = self:window_of(excerpt, start, job)
        local labels, seconds = self:share_of_script(window, script_of)
        append(job.words, words.timed(model, window.memory, job, labels, start, seconds))
        start = start + seconds
        listener.advanced(recording, start)
        excerpt = recording:read(start, model._window_seconds)
    end
    local memory = model:_listen({ { features = model:_features(model:_samples(excerpt)) } })
    job.language = job.language or model:_languages(memory)[1].best
    local labels = script_of():take_rest()
    if labels[1] and start + excerpt.seconds == 0 then
        errors.raise("the recording is empty, but the transcript is not")
    end
    local what = start == 0 and "the transcript" or "what is left of the transcript for the last window"
    model:_require_room(what, #rules_of.prefix(model._rules, job) + #labels)
    append(job.words, words.timed(model, memory, job, labels, start, excerpt.seconds))
    return { text = text, words = job.words, seconds = start + excerpt.seconds }
end

function Recognizer:align(recording, text, listener)
    report(listener, recording, self:try(self.find_times, recording, text, listener))
end

return Recognizer
