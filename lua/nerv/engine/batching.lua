-- Runs a function of one utterance on a batch: on all utterances at once if each of its ops can, else on one at a time.
local errors = require("nerv.errors")
local layouts = require("nerv.engine.layout")
local shapes = require("nerv.engine.rules.shapes")
local trace = require("nerv.engine.trace")
local tree = require("nerv.engine.tree")

local batching = {}

local NONE = {}

local function layout_among(...)
    local first = ...
    if getmetatable(first) == trace.Value and first.layout then return first.layout end
    for k = 1, select("#", ...) do
        local value = select(k, ...)
        for _, leaf in ipairs(tree.is_branch(value) and tree.leaves(value) or NONE) do
            if trace.node_of(leaf) and trace.node_of(leaf).layout then return trace.node_of(leaf).layout end
        end
        local node = trace.node_of(value)
        if node and node.layout then return node.layout end
    end
end

---The layout whose rows a value has, if `nn.across` gave them. The first operand of an op decides.
local function origin_of(node)
    local waiting, is_seen = { node }, {}
    while waiting[1] do
        local own = table.remove(waiting)
        if own.came_across and own.height == node.height then return own.came_across end
        for k = is_seen[own] and 0 or #own.inputs, 1, -1 do
            waiting[#waiting + 1] = not own.inputs[k].layout and own.inputs[k] or nil
        end
        is_seen[own] = true
    end
end

-- Rows of the whole batch, which `nn.across` gave, go back to their utterances. Any other value without a layout would
-- be each utterance's whole result.
local function as_batch(results, layout, went_across)
    return tree.map(results, function(result)
        local node = trace.node_of(result)
        if not node or node.layout then return result end
        if not went_across then trace.unbatched() end
        node = trace.operand("its result", node)
        local rows = origin_of(node) or node.height == layout:total() and layout
        return rows and shapes.joined({ node }, rows) or result
    end)
end

-- It gives the one value, or else all the results in a table.
local function checked_together(layout, crossings, ...)
    local current, first = trace.current, ...
    if current.is_unbatched then error(trace.UNBATCHED) end
    if select("#", ...) == 1 and getmetatable(first) == trace.Value and first.layout then return first end
    return as_batch(tree.pack(...), layout, current.crossings ~= crossings)
end

local function together(layout, f, ...) return checked_together(layout, trace.current.crossings, f(...)) end

local function join(each, device)
    local leaves = {}
    for b, results in ipairs(each) do
        leaves[b] = tree.leaves(results)
        if #leaves[b] ~= #leaves[1] then errors.raise("it must give the same results for every utterance") end
    end
    local joined = {}
    for place, first in ipairs(leaves[1]) do
        local parts, lengths, model = {}, {}, trace.node_of(first)
        for b = 1, model and #each or 0 do
            parts[b] = trace.operand("its result", leaves[b][place])
            lengths[b] = parts[b].height
            if parts[b].width ~= parts[1].width or parts[b].Class ~= parts[1].Class then
                local message =
                    "its result must be equally wide for all utterances, but is %s for one and %s for another"
                errors.raise(message, trace.describe(parts[1]), trace.describe(parts[b]))
            end
        end
        joined[place] = model and shapes.joined(parts, layouts.of(lengths, device)) or first
    end
    return tree.filled(each[1], joined)
end

local function one_at_a_time(f, arguments, layout)
    local current, next_row, each, draws = trace.current, {}, {}, {}
    if current.stays_batched then errors.raise("it needs the whole utterance") end
    batching.note_spanning(true)
    for b = 1, layout.count do
        local wholes = {}
        local own = tree.map(arguments, function(argument)
            local node = trace.node_of(argument)
            if not (node and node.layout) then return argument end
            local length, first = node.layout:list()[b], next_row[node] and next_row[node][b] or 0
            next_row[node] = next_row[node] or {}
            next_row[node][b + 1] = first + length
            local part = shapes.slice(node, first, 0, length, node.width)
            wholes[part] = node
            return part
        end)
        current.utterance, current.turn = wholes, { place = b - 1, count = layout.count, draws = draws, drawn = 0 }
        local results = tree.pack(pcall(f, tree.unpack(own)))
        current.utterance, current.turn = nil, nil
        if not results[1] then error(results[2], 0) end
        each[b] = tree.pack(unpack(results, 2, results.n))
    end
    return join(each, layout.device)
end

---Notes that the op being recorded looks across the frames of an utterance.
---@param needs_all boolean? of them at once, so that it cannot run in chunks
function batching.note_spanning(needs_all)
    local current = trace.current
    current.spans, current.wholes = current.spans + 1, current.wholes + (needs_all and 1 or 0)
end

---Calls `f` on arguments that may hold the utterances of a batch, and gives its results likewise.
---@param is_apart boolean? it is known to need one utterance at a time
---@param f function its matrices' results must be traced values
---@param ... any
---@return boolean went_apart
---@return any ...
function batching.call(is_apart, f, ...)
    local layout, current = layout_among(...), trace.current
    if not layout then return false, f(...) end
    if current.utterance or current.is_unbatched then trace.unbatched() end
    if not is_apart then
        local first, path = #current.nodes + 1, current.path
        local succeeded, result = pcall(together, layout, f, ...)
        if succeeded and getmetatable(result) then return false, result end
        if succeeded then return false, tree.unpack(result) end
        if not current.is_unbatched then error(result, 0) end
        current.is_unbatched, current.path = nil, path
        for k = first, #current.nodes do
            current.nodes[k].is_abandoned = true
        end
    end
    return true, tree.unpack(one_at_a_time(f, tree.pack(...), layout))
end

---The rows of a whole batch as one matrix.
---@param x any
---@return any
function batching.across(x)
    local current, node = trace.current, trace.node_of(x)
    if not node then return x end
    local wholes = current and current.utterance
    if wholes and not (wholes[node] or node.layout) then
        local message = "nn.across: this function runs on one utterance at a time, so it takes only the function's own "
        errors.raise(message .. "arguments; work out the others in a layer before it")
    end
    node = wholes and (wholes[node] or node) or trace.operand("nn.across", x)
    if current.stays_batched then errors.raise("nn.across: a stream has no batch") end
    current.crossings = (current.crossings or 0) + 1
    if not node.layout then return node end
    local rows = shapes.slice(node, 0, 0, node.layout:total(), node.width)
    rows.came_across = node.layout
    return rows
end

return batching
