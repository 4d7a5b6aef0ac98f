-- Transcripts as text: Kaldi's, CTM, JSON Lines, subtitles and Praat's TextGrid. No word is ever taken for markup.
local json = require("nerv.json")
local style = require("nerv.style")

---@class nerv.TranscriptFormat
---@field extension string
---@field is_single boolean? whether a file can hold only one recording
---@field write fun(key: string, transcript: nerv.Transcript): string

local function milliseconds(seconds) return math.floor(1000 * seconds + 0.5) end
local function rounded(value) return milliseconds(value) / 1000 end

local function write_text(key, transcript)
    return key .. (transcript.text == "" and "" or " ") .. transcript.text .. "\n"
end

local function write_ctm(key, transcript)
    local lines = {}
    for k, word in ipairs(transcript.words) do
        local start, stop = rounded(word.start), rounded(word.stop)
        lines[k] = ("%s 1 %.3f %.3f %s %.3f\n"):format(key, start, stop - start, word.word, word.confidence)
    end
    return table.concat(lines)
end

local function write_jsonl(key, transcript)
    local words = {}
    for k, word in ipairs(transcript.words) do
        words[k] = {
            word = word.word,
            start = rounded(word.start),
            stop = rounded(word.stop),
            confidence = rounded(word.confidence),
        }
    end
    return json.encode({ key = key, text = transcript.text, duration = rounded(transcript.seconds), words = words })
        .. "\n"
end

-- Subtitlers' usual limits.
local LINE_CHARACTERS, CUE_LINES, CUE_SECONDS, PAUSE_SECONDS, LINGER_SECONDS = 42, 2, 7, 0.7, 0.5

local function cues_of(transcript)
    local cues, usual_space = {}, transcript.text:find(" ") and " " or ""
    for _, word in ipairs(transcript.words) do
        local cue, space = cues[#cues], word._is_joined and "" or usual_space
        local goes_on = cue and word.start - cue.stop < PAUSE_SECONDS and word.stop - cue.start <= CUE_SECONDS
        if goes_on and style.length(cue[#cue] .. space .. word.word) <= LINE_CHARACTERS then
            cue[#cue] = cue[#cue] .. space .. word.word
        elseif goes_on and #cue < CUE_LINES then
            table.insert(cue, word.word)
        else
            table.insert(cues, { word.word, start = word.start })
        end
        cues[#cues].stop = word.stop
    end
    for k, cue in ipairs(cues) do
        cue.stop = math.min(cue.stop + LINGER_SECONDS, cues[k + 1] and cues[k + 1].start or transcript.seconds)
    end
    return cues
end

local function clock(seconds, mark)
    local all = milliseconds(seconds)
    local hours, minutes = math.floor(all / 3600000), math.floor(all / 60000) % 60
    return ("%02d:%02d:%02d%s%03d"):format(hours, minutes, math.floor(all / 1000) % 60, mark, all % 1000)
end

local function subtitles(transcript, mark, escape)
    local blocks = {}
    for k, cue in ipairs(cues_of(transcript)) do
        local text = escape(table.concat(cue, "\n"))
        blocks[k] = ("%d\n%s --> %s\n%s\n\n"):format(k, clock(cue.start, mark), clock(cue.stop, mark), text)
    end
    return table.concat(blocks)
end

-- SRT has no escapes, so a word joiner, which does not show, breaks up what a player would take for a tag or a time.
local JOINER = "\226\129\160"
local function escape_srt(text) return (text:gsub("[<{\\]", "%0" .. JOINER):gsub("%-%->", "--" .. JOINER .. ">")) end

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;" }
local function escape_vtt(text) return (text:gsub("[&<>]", ENTITIES)) end

local function write_srt(_, transcript) return subtitles(transcript, ",", escape_srt) end
local function write_vtt(_, transcript) return "WEBVTT\n\n" .. subtitles(transcript, ".", escape_vtt) end

local GRID = [[
File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = %.3f
tiers? <exists>
size = 1
item []:
    item [1]:
        class = "IntervalTier"
        name = "words"
        xmin = 0
        xmax = %.3f
        intervals: size = %d
]]
local INTERVAL = [[
        intervals [%d]:
            xmin = %.3f
            xmax = %.3f
            text = "%s"
]]

-- Praat's intervals cover the recording, and none may be without length: such a word joins its neighbour.
local function intervals_of(words, total)
    local intervals, reached, waiting = {}, 0, {}
    local function add(stop, text)
        intervals[#intervals + 1], reached = { start = reached, stop = stop, text = text }, stop
    end
    for _, word in ipairs(words) do
        table.insert(waiting, word.word)
        local start, stop = math.max(rounded(word.start), reached), rounded(word.stop)
        if stop > start then
            if start > reached then add(start, "") end
            add(stop, table.concat(waiting, " "))
            waiting = {}
        end
    end
    if total > reached then
        add(total, table.concat(waiting, " "))
    elseif #waiting > 0 then
        intervals[#intervals].text = intervals[#intervals].text .. " " .. table.concat(waiting, " ")
    end
    return intervals
end

local function write_textgrid(_, transcript)
    local total = math.max(rounded(transcript.seconds), 0.001)
    local intervals = intervals_of(transcript.words, total)
    local parts = { GRID:format(total, total, #intervals) }
    for k, interval in ipairs(intervals) do
        parts[k + 1] = INTERVAL:format(k, interval.start, interval.stop, (interval.text:gsub('"', '""')))
    end
    return table.concat(parts)
end

---@type table<string, nerv.TranscriptFormat>
return {
    text = { extension = "txt", write = write_text },
    ctm = { extension = "ctm", write = write_ctm },
    jsonl = { extension = "jsonl", write = write_jsonl },
    srt = { extension = "srt", write = write_srt, is_single = true },
    vtt = { extension = "vtt", write = write_vtt, is_single = true },
    textgrid = { extension = "TextGrid", write = write_textgrid, is_single = true },
}
