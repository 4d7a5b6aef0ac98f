-- Whisper. docs/whisper.md describes it.
local Recognizer = require("nerv.pretrained.whisper.recognizer")
local Tokenizer = require("nerv.pretrained.whisper.tokenizer")
local Transform = require("nerv.nn.transform")
local Weights = require("nerv.pretrained.whisper.weights")
local audio = require("nerv.pretrained.audio")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local network = require("nerv.pretrained.whisper.network")
local parameters = require("nerv.nn.parameters")
local read_config = require("nerv.pretrained.whisper.config")
local rules_of = require("nerv.pretrained.whisper.rules")
local search = require("nerv.pretrained.whisper.search")
local sublayers = require("nerv.layers.support").sublayers
local task_of = require("nerv.pretrained.whisper.task")
local tensors = require("nerv.pretrained.whisper.tensors")

---@class nerv.Whisper: nerv.PretrainedModel
---@field encoder nerv.Network a part of `net`
---@field tokenizer nerv.WhisperTokenizer
---@field languages string[]
---@field _folder nerv.ModelFolder
---@field _config table
---@field _rules nerv.WhisperRules
---@field _precision string of the products over many rows, where 8 bits would cost words
---@field _step_precision string of a step of the decoder
---@field _frame_seconds number between the encoder's frames
---@field _window_seconds number
---@field _defaults table the options that its folder sets
---@field _layers nerv.Layer[] of `net`
---@field _ids string[] of its parameters
---@field _packed nerv.WhisperWeights?
---@overload fun(folder: nerv.ModelFolder, options: nerv.PretrainedOptions): nerv.Whisper
local Whisper = class.internal("nerv.Whisper")

local WHISPER = class.rule("nerv.Whisper")
local RATE, FRAME_SAMPLES = 16000, 320
local BATCH, MOST_BEAM = { host = 4, cuda = 16 }, 64
local BEAM = checks.rule(
    "a whole number from 1 to " .. MOST_BEAM,
    function(beam) return checks.count.accepts(beam) and beam <= MOST_BEAM end
)

-- A script may have given a layer another parameter. `net:params` would see that too, but is too slow for every window.
local function gather_matrices(matrices, layers)
    for _, layer in ipairs(layers) do
        for _, part in pairs(layer._parts or layer) do
            if type(part) == "table" and rawget(part, "trans") then matrices[part.id] = part.trans end
        end
        gather_matrices(matrices, sublayers(layer))
    end
    return matrices
end

local function matrices_of(model)
    local matrices = gather_matrices({}, model._layers)
    for _, id in ipairs(model._ids) do
        if not matrices[id] then
            errors.raise("the network lacks %s; a new parameter must keep the old one's id", id)
        end
    end
    return matrices
end

function Whisper:__init(folder, options)
    local config = read_config(folder)
    -- First, so that sizes which the tensors do not bear out allocate nothing.
    local fill = tensors.read(folder, config)
    self.net, self.encoder = parameters.left_blank(network.build, config, options.device)
    self._layers, self._ids = self.net:layers(), {}
    local params = self.net:params()
    fill(params)
    for k, param in ipairs(params) do
        self._ids[k] = param.id
        if param.id == "encoder.positions.weight" then param.frozen = true end
    end
    self.tokenizer = Tokenizer(folder, config.vocab_size)
    self._rules = rules_of.read(folder, config, self.tokenizer.special, matrix.class(options.device, "Float"))
    self._defaults = task_of(folder, self._rules, BEAM)
    self.languages = #self._rules.languages > 0 and { unpack(self._rules.languages) } or { "en" }
    self._folder, self._config, self._step_precision = folder, config, options.precision or "fp32"
    self._precision = self._step_precision == "int8" and "bf16" or self._step_precision
    self._frame_seconds = FRAME_SAMPLES / RATE
    self._window_seconds = config.max_source_positions * FRAME_SAMPLES / RATE
end

---The decoder's weights. They are packed anew if anything has touched the originals, as training does.
---@return nerv.WhisperWeights
function Whisper:_weights()
    local packed, matrices = self._packed, matrices_of(self)
    if packed and packed:are_of(matrices) then return packed end
    self._packed = Weights(matrices, self._config, self._step_precision)
    return self._packed
end

local TO_MONO = Transform({ { "audio", RATE } })

---@param excerpt nerv.Excerpt
---@return nerv.Matrix samples a column, at Whisper's rate
function Whisper._samples(_, excerpt)
    local values = excerpt.values
    if values:nrow() == 0 then return nerv.MMatrixFloat(0, 1) end
    if values:ncol() == 0 or values:isfinite():min() == 0 then errors.raise("the samples must be finite numbers") end
    return errors.as(
        "transform",
        native.transform.apply_to_entry,
        TO_MONO:_native(),
        1,
        values,
        nil,
        excerpt.rate,
        "it"
    )
end

---@param samples nerv.Matrix
---@return nerv.Matrix features of a whole window
function Whisper:_features(samples)
    local window = nerv.MMatrixFloat(self._config.max_source_positions * FRAME_SAMPLES, 1)
    local count = math.min(samples:nrow(), window:nrow())
    window:rows(0, count):copy_from(samples:rows(0, count))
    local features = nerv.speech.log_mel(window, { style = "whisper", num_mel_bins = self._config.num_mel_bins })
    if features:isfinite():min() == 0 then errors.raise("the samples must lie near the range from -1 to 1") end
    return features
end

---@param windows { features: nerv.Matrix }[]
---@return nerv.WhisperMemory
function Whisper:_listen(windows)
    local features = {}
    for k, window in ipairs(windows) do
        features[k] = window.features
    end
    return self:_weights():remember(self.encoder:forward(features, { precision = self._precision }))
end

---@param memory nerv.WhisperMemory
---@return { best: string, probabilities: table<string, number> }[] for each window
function Whisper:_languages(memory)
    local found = {}
    for k, row in ipairs(search.languages(self:_weights(), self._rules, memory)) do
        local probabilities, best = {}, 1
        for place, language in ipairs(self._rules.languages) do
            probabilities[language], best = row[place], row[place] > row[best] and place or best
        end
        found[k] = { best = self._rules.languages[best], probabilities = probabilities }
    end
    return found
end

-- A transcript is one line.
local function tidied(text) return (text:gsub("[%z\1-\32]+", " "):gsub("^ ", ""):gsub(" $", "")) end

---@param labels integer[]
---@return string
function Whisper:_text(labels) return tidied(self.tokenizer:decode(labels)) end

---Whisper starts a text with a space.
---@param text string
---@return integer[]
function Whisper:_labels(text) return tidied(text) == "" and {} or self.tokenizer:encode(" " .. tidied(text)) end

---@param what string
---@param count integer
function Whisper:_require_room(what, count)
    local most = self._rules.positions
    if count > most then errors.raise("%s makes %d tokens, but the decoder takes %d", what, count, most) end
end

---@class nerv.WhisperOptions
---@field rate integer? of samples in a matrix; 16000 by default
---@field language string? such as "de"; detected by default
---@field translate boolean? into English
---@field prompt string? text that seems to come before
---@field timestamps boolean? a short recording is cut into segments too
---@field words boolean? finds the times of words
---@field beam integer? 1, the default, is greedy search
---@field guards boolean? false turns off those against silence and repetition
---@field carry_text boolean? each window of a long recording is prompted with the text before it
---@field batch integer? the short recordings that are heard at once

local TASK = { rate = checks.count, language = checks.string, translate = checks.flag }
local OPTIONS = { prompt = checks.string, beam = BEAM, batch = checks.count }
for _, name in ipairs({ "timestamps", "words", "guards", "carry_text" }) do
    OPTIONS[name] = checks.flag
end
for name, rule in pairs(TASK) do
    OPTIONS[name] = rule
end

local function checked_options(model, given)
    local defaults = { rate = RATE, guards = true, batch = BATCH[model.net.device] }
    for name, value in pairs(model._defaults) do
        defaults[name] = value
    end
    local options = checks.options("transcribe", given, OPTIONS, defaults)
    rules_of.require_possible("transcribe", model._rules, options)
    return options
end

---@param given string|nerv.Matrix|(string|nerv.Matrix)[] a path or samples, or a list of them
---@param options nerv.WhisperOptions?
---@return nerv.WhisperTranscript|nerv.WhisperTranscript[]
function Whisper:transcribe(given, options)
    local settings = checked_options(checks.receiver("transcribe", self, WHISPER), options)
    return audio.transcribe(Recognizer(self, settings), given, settings.rate)
end

function Whisper:_recognizer(settings)
    local options = { beam = settings.decoder.beam, words = settings.needs_words }
    for _, name in ipairs(checks.sorted_keys(settings.decoder)) do
        if name ~= "beam" then errors.raise("--%s is for a model with a CTC head, not Whisper", name:gsub("_", "-")) end
    end
    if settings.frame_shift then errors.raise("Whisper computes its own features, so it takes no --frame-shift") end
    if settings.window ~= 30 then errors.raise("Whisper's --window cannot be changed") end
    options.batch = settings.batch_seconds and math.max(math.floor(settings.batch_seconds / self._window_seconds), 1)
    options.language, options.translate, options.prompt = settings.language, settings.translate, settings.prompt
    return Recognizer(self, checked_options(self, options))
end

local function first_window(where, model, given, rate)
    local excerpt = audio.recording(where, given, rate):read(0, model._window_seconds)
    return model:_features(errors.as(where, model._samples, model, excerpt)), excerpt.is_last
end

---The language of a recording's first window.
---@param given string|nerv.Matrix
---@param options { rate: integer? }?
---@return string language
---@return table<string, number> probabilities
function Whisper:detect_language(given, options)
    checks.receiver("detect_language", self, WHISPER)
    local rate = checks.options("detect_language", options, { rate = TASK.rate }, { rate = RATE }).rate
    local features = first_window("detect_language", self, given, rate)
    if #self._rules.languages == 0 then return "en", { en = 1 } end
    local found = self:_languages(self:_listen({ { features = features } }))[1]
    return found.best, found.probabilities
end

---What `net` takes for a recording and its text, and what it should give.
---@param given string|nerv.Matrix at most a window
---@param text string
---@param options { rate: integer?, language: string?, translate: boolean? }?
---@return { features: nerv.Matrix, tokens: nerv.Matrix } input
---@return nerv.Matrix target a column: the label that follows each token
function Whisper:example(given, text, options)
    checks.receiver("example", self, WHISPER)
    local task = checks.options("example", options, TASK, { rate = RATE })
    rules_of.require_possible("example", self._rules, task)
    if not task.language and #self._rules.languages > 0 then errors.raise("example: the option language is needed") end
    local features, is_whole = first_window("example", self, given, task.rate)
    if not is_whole then errors.raise("example: the audio is longer than %g s", self._window_seconds) end
    local tokens = rules_of.prefix(self._rules, task)
    for _, label in ipairs(self:_labels(checks.value("example", "the text", text, checks.string))) do
        table.insert(tokens, label)
    end
    self:_require_room("example: the text", #tokens)
    table.insert(tokens, self._rules.special.endoftext)
    local column = nerv.MMatrixFloat({ tokens }):trans()
    return { features = features, tokens = column:rows(0, #tokens - 1) }, column:rows(1, #tokens)
end

---Writes the model with its present weights, as a folder that `nerv.pretrained`, the commands and transformers read.
---@param path string
function Whisper:save(path)
    checks.receiver("save", self, WHISPER)
    local function write(file) tensors.write(file, self._config, matrices_of(self)) end
    errors.as(
        "save",
        self._folder.save_with,
        self._folder,
        checks.value("save", "the path", path, checks.string),
        write
    )
end

function Whisper:__tostring__() return ("%s\n%s"):format(self._folder.name, self.net) end

return function(folder, options) return Whisper(folder, options) end
