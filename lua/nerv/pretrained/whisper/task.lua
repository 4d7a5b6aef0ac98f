-- The language, the task and the beam that a model's folder sets as defaults, as a fine-tuned one's often does.
local checks = require("nerv.checks")
local errors = require("nerv.errors")

local FILE = "generation_config.json"
local CODES = [[
afrikaans=af albanian=sq amharic=am arabic=ar armenian=hy assamese=as azerbaijani=az bashkir=ba basque=eu
belarusian=be bengali=bn bosnian=bs breton=br bulgarian=bg burmese=my cantonese=yue castilian=es catalan=ca chinese=zh
croatian=hr czech=cs danish=da dutch=nl english=en estonian=et faroese=fo finnish=fi flemish=nl french=fr galician=gl
georgian=ka german=de greek=el gujarati=gu haitian=ht haitian_creole=ht hausa=ha hawaiian=haw hebrew=he hindi=hi
hungarian=hu icelandic=is indonesian=id italian=it japanese=ja javanese=jw kannada=kn kazakh=kk khmer=km korean=ko
lao=lo latin=la latvian=lv letzeburgesch=lb lingala=ln lithuanian=lt luxembourgish=lb macedonian=mk malagasy=mg
malay=ms malayalam=ml maltese=mt mandarin=zh maori=mi marathi=mr moldavian=ro moldovan=ro mongolian=mn myanmar=my
nepali=ne norwegian=no nynorsk=nn occitan=oc panjabi=pa pashto=ps persian=fa polish=pl portuguese=pt punjabi=pa
pushto=ps romanian=ro russian=ru sanskrit=sa serbian=sr shona=sn sindhi=sd sinhala=si sinhalese=si slovak=sk
slovenian=sl somali=so spanish=es sundanese=su swahili=sw swedish=sv tagalog=tl tajik=tg tamil=ta tatar=tt telugu=te
thai=th tibetan=bo turkish=tr turkmen=tk ukrainian=uk urdu=ur uzbek=uz valencian=ca vietnamese=vi welsh=cy yiddish=yi
yoruba=yo
]]

-- A file may give the name, the code or the token.
local function code_of(language)
    local name = language:lower():gsub("^<|(.*)|>$", "%1"):gsub(" ", "_")
    for known, code in CODES:gmatch("(%S+)=(%S+)") do
        if known == name then return code end
    end
    return name
end

local NOTHING = checks.rule(
    "null (nerv implements nothing else)",
    function(value) return type(value) == "table" and next(value) == nil end
)

---@param folder nerv.ModelFolder
---@param known nerv.WhisperRules
---@param beam_rule nerv.Rule
---@return { language: string?, translate: boolean?, beam: integer } defaults of `transcribe`
return function(folder, known, beam_rule)
    local rules = {
        language = checks.string,
        task = checks.one_of("transcribe", "translate"),
        forced_decoder_ids = checks.table,
        num_beams = beam_rule,
        repetition_penalty = folder.only(1),
        no_repeat_ngram_size = folder.only(0),
        length_penalty = folder.only(1),
        min_length = folder.only(0),
        min_new_tokens = folder.only(0),
        bad_words_ids = NOTHING,
        sequence_bias = NOTHING,
    }
    local nulls = {}
    for name, rule in pairs(rules) do
        rules[name], nulls[name] = folder.or_null(rule), false
    end
    local given = folder:settings(FILE, rules, nulls)
    local defaults, is_forced = { beam = given.num_beams or 1 }, {}
    if not known.languages[1] then return defaults end

    -- Older files list the tokens to start from.
    for _, pair in ipairs(not (given.language or given.task) and given.forced_decoder_ids or {}) do
        if type(pair) == "table" and pair[2] then is_forced[pair[2]] = true end
    end
    local code = given.language and code_of(given.language)
    for _, language in ipairs(known.languages) do
        if language == code or is_forced[known.special[language]] then defaults.language = language end
    end
    if code and not defaults.language then
        folder:refuse("%s: the model has no token for the language %s", FILE, errors.describe(given.language))
    end
    defaults.translate = given.task == "translate" or is_forced[known.special.translate]
    return defaults
end
