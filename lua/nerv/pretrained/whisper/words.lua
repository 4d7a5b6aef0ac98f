-- The times of words. Some heads of the decoder listen where the next token is spoken, and the best path through what
-- they hear gives each token its frames.
local Decoder = require("nerv.pretrained.whisper.decoder")
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local rules_of = require("nerv.pretrained.whisper.rules")
local search = require("nerv.pretrained.whisper.search")

local words = {}

local MEDIAN_FRAMES = 7
local LONGEST_WORD_SECONDS = 2
local UNSPACED = { zh = true, yue = true, ja = true, th = true, lo = true, my = true }

---Of each row's neighbours. It sorts shifted copies by exchanges, with the ends repeated.
local function running_median(x)
    local count, shifted = x:nrow(), {}
    local frames = nerv.MMatrixInt.range(0, count)
    for k = 1, MEDIAN_FRAMES do
        shifted[k] = x:gather_rows((frames + (k - math.ceil(MEDIAN_FRAMES / 2))):clamp(0, count - 1))
    end
    for round = 1, MEDIAN_FRAMES do
        for k = 1 + round % 2, MEDIAN_FRAMES - 1, 2 do
            shifted[k], shifted[k + 1] = shifted[k]:min_elem(shifted[k + 1]), shifted[k]:max_elem(shifted[k + 1])
        end
    end
    return shifted[math.ceil(MEDIAN_FRAMES / 2)]
end

---A row for each frame, and a column for each token.
local function closeness(weights, rules, memory, queries, frames)
    local width, total = weights.width / weights.heads, nil
    for _, pair in ipairs(rules.alignment_heads) do
        local function of_head(all)
            return all[pair[1] + 1]:cols(pair[2] * width, (pair[2] + 1) * width):to(weights.Float)
        end
        local scores = of_head(queries):mul(of_head(memory.keys):rows(0, frames), "N", "T") * width ^ -0.5
        local heard = scores:softmax():trans():to(nerv.MMatrixFloat)
        local smooth = running_median((heard - heard:rowmean()) / heard:rowstd():max_elem(1e-20))
        total = total and total + smooth or smooth
    end
    return total
end

---The frame at which each token starts, and then that at which the last ends; and the tokens' probabilities.
local function follow(weights, rules, memory, task, labels, frames)
    local tokens = rules_of.prefix(rules, { language = task.language, translate = task.translate })
    local first, count = #tokens - 1, #labels
    for _, label in ipairs(labels) do
        table.insert(tokens, label)
    end
    local states, queries = Decoder(weights, memory, 1, #tokens):feed(tokens)
    local scores = search.scores_of(weights, states:rows(first, first + count)):cols(0, rules.special.endoftext)
    local probabilities = (scores:pick(weights.Int({ labels })) - scores:rowlogsumexp()):exp():trans():totable()[1]
    local costs = -closeness(weights, rules, memory, queries, frames):cols(first, #tokens):trans()
    local starts = {}
    for _, cell in ipairs(select(2, nerv.speech.dtw(costs)):totable()) do
        starts[cell[1] + 1] = starts[cell[1] + 1] or cell[2]
    end
    return starts, probabilities
end

---The first and the last token of each word.
---@param tokenizer nerv.WhisperTokenizer
---@param labels integer[]
---@param language string?
---@return { first: integer, last: integer, is_joined: boolean? }[]
function words.spans(tokenizer, labels, language)
    local spans, text = {}, ""
    for k, label in ipairs(labels) do
        local bytes = tokenizer:_bytes(label)
        local kinds = native.words.kinds(bytes)
        local is_break = kinds:find("^[ S]")
            or UNSPACED[language] and not (bytes:find("^[\128-\191]") or kinds:find("^O"))
        if k == 1 or is_break and text:find("%S") then
            spans[#spans + 1], text = { first = k, is_joined = k > 1 and not kinds:find("^[ S]") or nil }, ""
        end
        spans[#spans].last, text = k, text .. bytes
    end
    return spans
end

---@param model nerv.Whisper
---@param memory nerv.WhisperMemory of one window
---@param task { language: string?, translate: boolean? }
---@param labels integer[] of text, few enough for the decoder
---@param start number the seconds before the window
---@param seconds number of the window, within which the text is spoken
---@return nerv.Word[]
function words.timed(model, memory, task, labels, start, seconds)
    if #labels == 0 then return {} end
    local step, found = model._frame_seconds, {}
    local frames = math.min(math.max(math.floor(seconds / step), 1), memory.frames)
    local starts, probabilities = follow(model:_weights(), model._rules, memory, task, labels, frames)
    for _, span in ipairs(words.spans(model.tokenizer, labels, task.language)) do
        local text, sum = model:_text({ unpack(labels, span.first, span.last) }), 0
        for k = span.first, span.last do
            sum = sum + probabilities[k]
        end
        local word = { word = text, confidence = sum / (span.last - span.first + 1), _is_joined = span.is_joined }
        word.start, word.stop = start + starts[span.first] * step, start + starts[span.last + 1] * step
        -- A longer one has taken in a pause, which is likelier before a sentence than within one.
        local opens = not found[1] or found[#found].word:find("%p$") and not text:find("%p$")
        if opens then word.start = math.max(word.start, word.stop - LONGEST_WORD_SECONDS) end
        word.stop = math.min(word.stop, word.start + LONGEST_WORD_SECONDS)
        found[#found + 1] = text ~= "" and word or nil
    end
    return found
end

return words
