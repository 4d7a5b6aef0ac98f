-- What a model's tokens mean to the search: which start a transcript, which are barred, and which are times.
local checks = require("nerv.checks")
local errors = require("nerv.errors")
local nerv = require("nerv.namespace")

---@class nerv.WhisperRules
---@field special table<string, integer>
---@field languages string[] none for a model of English alone
---@field positions integer the most tokens in a sequence
---@field max_length number as in generation_config.json, or infinite
---@field max_new_tokens integer? likewise
---@field silence integer the label that says a window has no speech
---@field first_time integer the label of 0 s; each later one is a frame of the encoder later
---@field bars { first: nerv.Matrix, later: nerv.Matrix } rows to add to the scores
---@field timed_bars { first: nerv.Matrix, later: nerv.Matrix } those that leave the times
---@field alignment_heads integer[][] the block and the head, from 0, of those that follow the words

local rules = {}

local LEAST_MULTILINGUAL_LABELS = 51865

local function list_or_null(wanted, accepts)
    return checks.rule("a list of " .. wanted, function(list)
        for _, entry in ipairs(type(list) == "table" and list or {}) do
            if not accepts(entry) then return false end
        end
        return list == false or type(list) == "table"
    end)
end

local function is_below(x, stop) return checks.whole.accepts(x) and x < stop end

local function generation_settings(folder, config)
    local labels = list_or_null("labels", function(label) return is_below(label, config.vocab_size) end)
    local function is_head(pair)
        return type(pair) == "table"
            and is_below(pair[1], math.huge)
            and is_below(pair[2], config.decoder_attention_heads)
    end
    local limit = folder.or_null(checks.count)
    return folder:settings("generation_config.json", {
        max_length = limit,
        max_new_tokens = limit,
        suppress_tokens = labels,
        begin_suppress_tokens = labels,
        is_multilingual = checks.flag,
        max_initial_timestamp_index = checks.rule(
            "a whole number",
            function(x) return not x or is_below(x, 2 ^ 31) end
        ),
        alignment_heads = list_or_null("pairs of a layer and a head", is_head),
    }, {
        max_length = false,
        max_new_tokens = false,
        suppress_tokens = folder.config.suppress_tokens or false,
        begin_suppress_tokens = folder.config.begin_suppress_tokens or false,
        is_multilingual = config.vocab_size >= LEAST_MULTILINGUAL_LABELS,
        max_initial_timestamp_index = 50,
        alignment_heads = false,
    })
end

local function bars(settings, size, first_barred, stop, Float)
    local row = nerv.MMatrixFloat(1, size)
    local function barring(labels)
        for _, label in ipairs(labels or {}) do
            row:set(0, label, -math.huge)
        end
        return Float(1, size):copy_from(row)
    end
    row:cols(first_barred, stop):fill(-math.huge)
    local later = barring(settings.suppress_tokens)
    return { later = later, first = barring(settings.begin_suppress_tokens) }
end

-- The first token is a time, and no late one.
local function timed_bars(settings, size, first_barred, first_time, Float)
    local found = bars(settings, size, first_barred, first_time, Float)
    local too_late = math.min(first_time + (settings.max_initial_timestamp_index or size) + 1, size)
    found.first:cols(0, first_time):fill(-math.huge)
    found.first:cols(too_late, size):fill(-math.huge)
    return found
end

-- A distilled model may list its teacher's. Without a list that fits, those of the upper blocks serve.
local function alignment_heads(listed, config)
    local fits, heads = listed and #listed > 0, {}
    for _, pair in ipairs(listed or {}) do
        fits = fits and pair[1] < config.decoder_layers
    end
    for block = math.floor(config.decoder_layers / 2), config.decoder_layers - 1 do
        for head = 0, config.decoder_attention_heads - 1 do
            table.insert(heads, { block, head })
        end
    end
    return fits and listed or heads
end

---@param folder nerv.ModelFolder
---@param config table
---@param special table<string, integer>
---@param Float nerv.MatrixClass
---@return nerv.WhisperRules
function rules.read(folder, config, special, Float)
    local settings, size, languages = generation_settings(folder, config), config.vocab_size, {}
    for _, name in ipairs(settings.is_multilingual and checks.sorted_keys(special) or {}) do
        local is_language = special[name] > special.startoftranscript and special[name] < special.translate
        languages[#languages + 1] = is_language and name or nil
    end
    local first_time = special.notimestamps + 1
    if first_time <= special.endoftext or first_time >= size then folder:refuse("it has no tokens for times") end
    return {
        special = special,
        languages = languages,
        positions = config.max_target_positions,
        max_length = settings.max_length or math.huge,
        max_new_tokens = settings.max_new_tokens or nil,
        silence = special.nospeech or special.nocaptions or folder:refuse("the tokenizer lacks <|nospeech|>"),
        first_time = first_time,
        bars = bars(settings, size, special.endoftext + 1, size, Float),
        timed_bars = timed_bars(settings, size, special.endoftext + 1, first_time, Float),
        alignment_heads = alignment_heads(settings.alignment_heads, config),
    }
end

---Raises an error unless the model can do what the options ask.
---@param where string
---@param known nerv.WhisperRules
---@param options { language: string?, translate: boolean? }
function rules.require_possible(where, known, options)
    local languages = #known.languages > 0 and known.languages or { "en" }
    if options.language then checks.value(where, "language", options.language, checks.one_of(unpack(languages))) end
    if options.translate and #known.languages == 0 then
        errors.raise("%s: the model knows only English, and cannot translate", where)
    end
end

local function prompt_room(known) return math.floor(known.positions / 2) - 1 end

---The tokens that the decoder starts from.
---@param known nerv.WhisperRules
---@param task { language: string?, translate: boolean?, timestamps: boolean? }
---@param context integer[]? text that came before, of which the end is kept
---@return integer[]
function rules.prefix(known, task, context)
    local special, prefix = known.special, {}
    if context and #context > 0 then
        prefix = { special.startofprev, unpack(context, math.max(#context - prompt_room(known), 0) + 1) }
    end
    table.insert(prefix, special.startoftranscript)
    if #known.languages > 0 then
        table.insert(prefix, special[task.language])
        table.insert(prefix, task.translate and special.translate or special.transcribe)
    end
    prefix[#prefix + 1] = not task.timestamps and special.notimestamps or nil
    return prefix
end

---The most tokens that may follow a prefix. As in transformers, `max_length` counts only what the prefix has beyond
---the room for a prompt, and gives way to `max_new_tokens`.
---@param known nerv.WhisperRules
---@param length integer of the prefix
---@return integer
function rules.room_after(known, length)
    local most = known.max_new_tokens or known.max_length - math.max(length - prompt_room(known), 0)
    return math.max(math.min(most, known.positions - length), 1)
end

return rules
