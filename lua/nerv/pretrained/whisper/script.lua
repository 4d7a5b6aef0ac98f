-- The transcript of a long recording, dealt out to its windows. Each gets as many words as best match what the model
-- itself heard there.
local class = require("nerv.class")
local native = require("nerv.native")
local words = require("nerv.pretrained.whisper.words")

---@class nerv.WhisperScript
---@field private labels integer[]
---@field private spans { first: integer, last: integer, letters: string[] }[] of the words
---@field private taken integer of the words
---@overload fun(model: nerv.Whisper, labels: integer[], language: string): nerv.WhisperScript
local Script = class.internal("nerv.WhisperScript")

-- Of a letter. Unrelated texts score below 0. Skipping is cheap, since the model may have missed what came before.
local MATCHED, CHANGED, UNPAIRED, SKIPPED = 1, -0.75, -1, -0.1

local function letters_of(text)
    local letters = {}
    for letter in native.words.without_punctuation(native.words.folded(text)):gmatch("[^%s\128-\191][\128-\191]*") do
        table.insert(letters, letter)
    end
    return letters
end

function Script:__init(model, labels, language)
    self.labels, self.spans, self.taken = labels, words.spans(model.tokenizer, labels, language), 0
    for _, span in ipairs(self.spans) do
        span.letters = letters_of(model:_text({ unpack(labels, span.first, span.last) }))
    end
end

---@private
function Script:take_until(last)
    local first = self.taken + 1
    self.taken = last
    if last < first then return {} end
    return table.move(self.labels, self.spans[first].first, self.spans[last].last, 1, {})
end

---@return integer[] labels
function Script:take_rest() return self:take_until(#self.spans) end

---@param text string that was heard in the next window
---@param most integer of the labels
---@return integer[] labels of the next words, which may be none
function Script:take(text, most)
    -- scores[j] is that of the letters so far against the first j that were heard.
    local heard, scores, best, best_score = letters_of(text), {}, self.taken, 0
    for j = 0, #heard do
        scores[j] = j * UNPAIRED
    end
    for number = self.taken + 1, #self.spans do
        local span = self.spans[number]
        if span.last - self.spans[self.taken + 1].first >= most then break end
        for _, letter in ipairs(span.letters) do
            local diagonal = scores[0]
            scores[0] = diagonal + SKIPPED
            for j = 1, #heard do
                local paired = diagonal + (letter == heard[j] and MATCHED or CHANGED)
                diagonal, scores[j] = scores[j], math.max(paired, scores[j] + UNPAIRED, scores[j - 1] + UNPAIRED)
            end
        end
        if scores[#heard] > best_score then
            best, best_score = number, scores[#heard]
        end
    end
    return self:take_until(best)
end

return Script
