-- Prefix beam search. Prefixes are the nodes of a tree, so extending one and finding its parent cost nothing.
local interrupt = require("nerv.interrupt")

local IMPOSSIBLE = -math.huge
local WEAK_VALUES = { __mode = "v" }

---@class nerv.Prefix
---@field parent nerv.Prefix?
---@field label integer its last
---@field children table<integer, nerv.Prefix> those that are in the beam, or lead to one that is

---A prefix with the log-probability of its paths that end in a blank, of those that end in its last label, and of all.
---@class nerv.BeamEntry
---@field prefix nerv.Prefix
---@field added integer? a label that is still to be put after `prefix`
---@field in_blank number
---@field in_label number
---@field score number
---@field order integer? breaks ties

local function log_add(a, b)
    local high, low = math.max(a, b), math.min(a, b)
    return low == IMPOSSIBLE and high or high + math.log(1 + math.exp(low - high))
end

local function new_prefix(parent, label)
    return { parent = parent, label = label, children = setmetatable({}, WEAK_VALUES) }
end

local function is_better(a, b) return a.score > b.score or a.score == b.score and a.order < b.order end

---Keeps the best `size` entries, and returns the score that another must beat.
local function prune(entries, size)
    for k, entry in ipairs(entries) do
        entry.order = k
    end
    table.sort(entries, is_better)
    for k = #entries, size + 1, -1 do
        entries[k] = nil
    end
    return entries[size] and entries[size].score or IMPOSSIBLE
end

-- A label that repeats the last one is a new one only after a blank.
local function extended(entry, label, log_probs)
    return (label == entry.prefix.label and entry.in_blank or entry.score) + log_probs[label]
end

local function advance(beam, log_probs, classes, blank, size)
    local entry_of, following = {}, {}
    for _, entry in ipairs(beam) do
        entry_of[entry.prefix] = entry
    end
    for _, entry in ipairs(beam) do
        local prefix = entry.prefix
        local in_blank, in_label = entry.score + log_probs[blank], entry.in_label + log_probs[prefix.label]
        local shorter = entry_of[prefix.parent]
        if shorter then in_label = log_add(in_label, extended(shorter, prefix.label, log_probs)) end
        local score = log_add(in_blank, in_label)
        if score > IMPOSSIBLE then
            table.insert(following, { prefix = prefix, in_blank = in_blank, in_label = in_label, score = score })
        end
    end

    local floor = prune(following, size)
    for _, entry in ipairs(beam) do
        local prefix = entry.prefix
        for label = 0, classes - 1 do
            local score = extended(entry, label, log_probs)
            if score > floor and label ~= blank and not entry_of[prefix.children[label]] then
                local longer =
                    { prefix = prefix, added = label, in_blank = IMPOSSIBLE, in_label = score, score = score }
                table.insert(following, longer)
                if #following >= 2 * size then floor = prune(following, size) end
            end
        end
    end
    prune(following, size)

    for _, entry in ipairs(following) do
        if entry.added then
            local parent = entry.prefix
            entry.prefix = parent.children[entry.added] or new_prefix(parent, entry.added)
            parent.children[entry.added] = entry.prefix
        end
    end
    return following
end

local function labels_of(prefix)
    local backwards, labels = {}, {}
    while prefix.parent do
        table.insert(backwards, prefix.label)
        prefix = prefix.parent
    end
    for k = 1, #backwards do
        labels[k] = backwards[#backwards + 1 - k]
    end
    return labels
end

---@param log_probs nerv.Matrix Double, on the host
---@param blank integer
---@param size integer of the beam
---@return { labels: integer[], score: number }[]
return function(log_probs, blank, size)
    ---@type nerv.BeamEntry[]
    local beam = { { prefix = new_prefix(nil, blank), in_blank = 0, in_label = IMPOSSIBLE, score = 0 } }
    local cells = log_probs:ptr()
    for t = 0, log_probs:nrow() - 1 do
        interrupt.check()
        beam = advance(beam, cells + t * log_probs:stride(), log_probs:ncol(), blank, size)
    end
    local hypotheses = {}
    for k, entry in ipairs(beam) do
        hypotheses[k] = { labels = labels_of(entry.prefix), score = entry.score }
    end
    return hypotheses
end
