-- Viterbi's search over the states of a transcript: its labels, at the odd numbers, with blanks around them.
local ffi = require("ffi")
local interrupt = require("nerv.interrupt")
local matrix = require("nerv.matrix")

local IMPOSSIBLE = -math.huge

---Fills `moves` with how many states back the best path to each frame and state comes from. Returns the last scores.
local function search(log_probs, symbols, states, moves)
    -- Two states before the first save a test in the loop.
    local before, now = ffi.new("double[?]", states + 2, IMPOSSIBLE), ffi.new("double[?]", states + 2, IMPOSSIBLE)
    before[2] = 0
    local all_scores, all_moves = log_probs:ptr(), moves:ptr()
    for t = 0, log_probs:nrow() - 1 do
        interrupt.check()
        local scores, row = all_scores + t * log_probs:stride(), all_moves + t * moves:stride()
        for state = 0, states - 1 do
            local best, move = before[state + 2], 0
            if before[state + 1] > best then
                best, move = before[state + 1], 1
            end
            if before[state] > best and symbols[state] ~= symbols[state - 2] then
                best, move = before[state], 2
            end
            now[state + 2], row[state] = best + scores[symbols[state]], move
        end
        before, now = now, before
    end
    return before[states + 1], before[states]
end

---@param log_probs nerv.Matrix Double, on the host
---@param labels integer[]
---@param blank integer
---@return nerv.Alignment?
---@return string? reason
return function(log_probs, labels, blank)
    local frames, states, symbols, segments = log_probs:nrow(), 2 * #labels + 1, { [0] = blank }, {}
    for k, label in ipairs(labels) do
        symbols[2 * k - 1], symbols[2 * k], segments[k] = label, blank, { label = label, score = 0 }
    end
    local moves, path = matrix.class("host", "Byte")(frames, states), matrix.class("host", "Int")(frames, 1)
    local in_blank, in_label = search(log_probs, symbols, states, moves)
    local state, score = in_label > in_blank and states - 2 or states - 1, math.max(in_blank, in_label)
    if score == IMPOSSIBLE then return nil, "every path that spells the transcript has a score of -inf" end

    for t = frames - 1, 0, -1 do
        path:set(t, 0, symbols[state])
        local segment = state % 2 == 1 and segments[(state + 1) / 2]
        if segment then
            segment.start, segment.stop = t, segment.stop or t + 1
            segment.score = segment.score + log_probs:get(t, segment.label)
        end
        state = state - moves:get(t, state)
    end
    return { segments = segments, path = path, score = score }
end
