-- The files of transformers' Wav2Vec2CTCTokenizer, as a tokenizer of nerv's.
local Folder = require("nerv.pretrained.folder")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local native = require("nerv.native")
local nerv = require("nerv.namespace")
require("nerv.tokenizer")

local function content_of(token) return type(token) == "table" and token.content or token end

local TOKEN = checks.rule("a token", function(token) return not token or type(content_of(token)) == "string" end)
local RULES = {
    tokenizer_class = Folder.only("Wav2Vec2CTCTokenizer", "Wav2Vec2Tokenizer"),
    target_lang = Folder.only(false),
    do_lower_case = checks.flag,
    added_tokens_decoder = checks.table,
    pad_token = TOKEN,
    unk_token = TOKEN,
    word_delimiter_token = TOKEN,
}
local DEFAULTS = {
    tokenizer_class = "Wav2Vec2CTCTokenizer",
    target_lang = false,
    do_lower_case = false,
    added_tokens_decoder = {},
    pad_token = "<pad>",
    unk_token = "<unk>",
    word_delimiter_token = "|",
}

local function tokens_by_label(folder, settings)
    local tokens = {}
    for label, token in pairs(settings.added_tokens_decoder) do
        tokens[tonumber(label) or label] = content_of(token)
    end
    for _, file in ipairs({ "added_tokens.json", "vocab.json" }) do
        local labels = folder:optional_json(file) or {}
        for _, token in ipairs(checks.sorted_keys(labels)) do
            local where = ("pretrained: %s: %s"):format(folder.name, file)
            tokens[checks.value(where, "the label of " .. errors.describe(token), labels[token], checks.whole)] = token
        end
    end
    return tokens
end

---@param folder nerv.ModelFolder
---@param classes integer that the head scores
---@return nerv.Tokenizer? tokenizer nil without vocab.json
---@return integer? blank the label of the token for padding, if there is one
return function(folder, classes)
    if not folder:find("vocab.json") then return nil end
    local settings = folder:settings("tokenizer_config.json", RULES, DEFAULTS)
    local tokens, lines, blank = tokens_by_label(folder, settings), {}, nil
    -- A list of tokens knows these three by their usual names.
    local usual = {}
    for _, role in ipairs({ "pad_token", "unk_token", "word_delimiter_token" }) do
        usual[content_of(settings[role])] = DEFAULTS[role]
    end
    local unnamed = 0
    for label = 0, classes - 1 do
        unnamed = unnamed + (type(tokens[label]) == "string" and 0 or 1)
        local token = type(tokens[label]) == "string" and tokens[label] or ("<unused%d>"):format(label)
        token = usual[token] or settings.do_lower_case and native.words.lower(token) or token
        blank = token == DEFAULTS.pad_token and label or blank
        lines[label + 1] = ("%s %d\n"):format(token, label)
    end
    local where = ("pretrained: %s: vocab.json"):format(folder.name)
    if unnamed > 0 then nerv.warning("%s has no token for %d of the model's %d labels", where, unnamed, classes) end
    return errors.as(where, class.built_in("nerv.Tokenizer")._parse, table.concat(lines), "characters"), blank
end
