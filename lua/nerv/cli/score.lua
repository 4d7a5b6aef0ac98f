-- nerv score: the error rate of a system's transcripts.
local argparse = require("argparse")
local checks = require("nerv.checks")
local command = require("nerv.cli.file_command")
local errors = require("nerv.errors")
local files = require("nerv.score.files")
local interrupt = require("nerv.interrupt")
local json = require("nerv.json")
local style = require("nerv.style")
local wer = require("nerv.score.wer")

local score = {}

local UNKNOWN_SPEAKER, GAP = "(unknown)", "***"

local function make_parser()
    local parser =
        argparse("nerv score", "Compares transcripts by key, and ends with the error rate."):help_max_width(100)
    parser:argument("REFERENCE", "Kaldi's text, sclite's trn, CTM, JSON Lines, or a corpus."):target("reference")
    parser:argument("HYPOTHESIS", "Likewise; - is standard input."):target("hypothesis")
    parser:flag("--characters", "Count characters, without the spaces, in place of words.")
    parser:flag("--ignore-case", "Fold letter case.")
    parser:flag("--ignore-punctuation", "Take punctuation for spaces, but for apostrophes within words.")
    parser:flag("--by-speaker", "List each speaker's rate. A key up to its first - or _ is the speaker by default.")
    parser:option("--utt2spk", "Each utterance's speaker, for --by-speaker."):argname("FILE")
    parser:flag("--pairs", "Show the alignment of each utterance that has errors.")
    command.number(parser, "--confusions", "List the N commonest errors.", checks.count):argname("N")
    parser:option("--baseline", "Another system's transcripts, for a paired test."):argname("FILE")
    command.number(parser, "--resamples", "Of the interval and the test; 1000 by default.", checks.count):argname("N")
    parser:flag("--json", "Write the result as one line of JSON instead.")
    return parser
end

local function say(format, ...) io.stdout:write(format:format(...), "\n") end

local function percent(rate) return ("%.2f%%"):format(100 * rate) end

local function rate_with_counts(own) return ("%s (%d/%d)"):format(percent(own.rate), own.errors, own.words) end

local function padded(text, width) return text .. (" "):rep(width - style.length(text)) end

local function speakers_of(arguments, reference, sides)
    local listed, speakers = arguments.utt2spk and files.read(arguments.utt2spk).texts, {}
    for _, texts in ipairs(sides) do
        for key in pairs(texts) do
            local by_default = reference.speakers[key] or key:match("^[^-_]+")
            speakers[key] = (listed or {})[key] or not listed and by_default or UNKNOWN_SPEAKER
        end
    end
    return speakers
end

local function show_pairs(utterance)
    local rows = { { "REF:" }, { "HYP:" }, { "    " } }
    for k, pair in ipairs(utterance.pairs) do
        local spoken, heard = pair.reference, pair.hypothesis
        local edit = spoken == heard and "" or not spoken and "I" or not heard and "D" or "S"
        local width = math.max(style.length(spoken or GAP), style.length(heard or GAP))
        for row, cell in ipairs({ spoken or GAP, heard or GAP, edit }) do
            rows[row][k + 1] = padded(cell, width)
        end
    end
    say("%s: %s", utterance.key, rate_with_counts(utterance))
    for _, row in ipairs(rows) do
        say("%s", (table.concat(row, " "):gsub(" +$", "")))
    end
    say("")
end

local function show_confusions(confusions, most)
    say("commonest errors:")
    for k = 1, math.min(most, #confusions) do
        say("%7d  %s -> %s", confusions[k].count, confusions[k].reference or GAP, confusions[k].hypothesis or GAP)
    end
    say("")
end

local function show_speakers(speakers, unit)
    local names, width = checks.sorted_keys(speakers), #"speaker"
    for _, name in ipairs(names) do
        width = math.max(width, style.length(name))
    end
    local function row(name, ...) say("%s %10s %7s %7s %7s %9s", padded(name, width), ...) end
    row("speaker", unit, "sub", "del", "ins", "rate")
    for _, name in ipairs(names) do
        local own = speakers[name]
        row(name, own.words, own.substitutions, own.deletions, own.insertions, percent(own.rate))
    end
    say("")
end

local function show_unpaired(result, whose)
    local function show(keys, lack, edits)
        if #keys == 0 then return end
        local verb = #keys == 1 and "key has" or "keys have"
        say("%s%d %s no %s, counted as %s: %s", whose, #keys, verb, lack, edits, table.concat(keys, " "))
    end
    show(result.missing, "hypothesis", "deletions")
    show(result.extra, "reference", "insertions")
end

local function show_comparison(comparison)
    show_unpaired(comparison.baseline, "baseline: ")
    say("baseline: %s", rate_with_counts(comparison.baseline))
    local difference, low, high = comparison.difference, unpack(comparison.interval)
    local line = "difference: %+.2f points, 95%% interval %+.2f to %+.2f, p = %.3g"
    say(line, 100 * difference, 100 * low, 100 * high, comparison.p_value)
end

local function show(result, arguments, unit)
    for _, utterance in ipairs(arguments.pairs and result.utterances or {}) do
        if utterance.errors > 0 then show_pairs(utterance) end
    end
    if arguments.confusions then show_confusions(result.confusions, arguments.confusions) end
    if result.speakers then show_speakers(result.speakers, unit) end
    show_unpaired(result, "")
    if result.comparison then show_comparison(result.comparison) end
    say("substitutions %d, deletions %d, insertions %d", result.substitutions, result.deletions, result.insertions)
    if result.interval then say("95%% interval: %s to %s", percent(result.interval[1]), percent(result.interval[2])) end
    say("%s: %s", arguments.characters and "CER" or "WER", rate_with_counts(result))
end

-- JSON has no infinity, which is the rate of errors without words.
local function for_json(value)
    if type(value) ~= "table" then return (value == math.huge or value == -math.huge) and tostring(value) or value end
    for key, entry in pairs(value) do
        value[key] = for_json(entry)
    end
    return value
end

---@param words string[] what follows `nerv score`
---@return integer status 2 for a mistake in the words
function score.run(words)
    local arguments = command.parse(make_parser(), words)
    if not arguments then return 2 end
    interrupt.make_fatal()
    local reference, hypotheses = files.read(arguments.reference), files.read(arguments.hypothesis).texts
    if next(reference.texts) == nil then errors.raise("%s holds no transcripts", arguments.reference) end
    local baseline = arguments.baseline and files.read(arguments.baseline).texts
    local unit, by_speaker = arguments.characters and "characters" or "words", arguments.by_speaker or arguments.utt2spk
    -- Resampling a single utterance would show no doubt at all.
    local has_several = next(reference.texts, (next(reference.texts))) ~= nil
    if baseline and not has_several then errors.raise("a paired test needs more than one utterance") end
    local result = wer(reference.texts, hypotheses, {
        keyed = true,
        unit = unit,
        ignore_case = arguments.ignore_case,
        ignore_punctuation = arguments.ignore_punctuation,
        speakers = by_speaker and speakers_of(arguments, reference, { reference.texts, hypotheses, baseline }),
        details = arguments.pairs or arguments.confusions ~= nil,
        resamples = has_several and (arguments.resamples or 1000) or nil,
        baseline = baseline,
    })
    if arguments.json then
        say("%s", json.encode(for_json(result)))
    else
        show(result, arguments, unit)
    end
    return 0
end

return score
