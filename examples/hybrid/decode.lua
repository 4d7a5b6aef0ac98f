-- The Viterbi search for one spoken digit, over the log-likelihoods that `nerv forward` writes.
local words = nerv.include("words.lua")
local parser = require("argparse")("decode.lua", "Recognizes digits, and prints the word error rate.")
parser:argument("scores", "log-likelihoods, such as ark:-")
parser:argument("text", "what was said")
local args = parser:parse()

local function best_path_score(frames, digit)
    local best = { [0] = 0 }
    for state = 1, words.STATES do
        best[state] = -math.huge
    end
    for _, scores in ipairs(frames) do
        for state = words.STATES, 1, -1 do
            best[state] = math.max(best[state], best[state - 1]) + scores[digit * words.STATES + state]
        end
        best[0] = -math.huge
    end
    return best[words.STATES]
end

local function recognize(frames)
    local heard, best = nil, -math.huge
    for digit = 0, words.DIGITS - 1 do
        local score = best_path_score(frames, digit)
        if score > best then
            heard, best = digit, score
        end
    end
    return heard
end

local heard, wrong, total = {}, 0, 0
for key, scores in nerv.open(args.scores):each() do
    heard[key] = recognize(scores:totable()) or "nothing"
end
for key, digit in pairs(words.read_text(args.text)) do
    if not heard[key] then nerv.error("%s has no scores for %s", args.scores, key) end
    wrong, total = wrong + (heard[key] == digit and 0 or 1), total + 1
end
nerv.printf("%%WER %.2f [ %d / %d ]\n", 100 * wrong / total, wrong, total)
