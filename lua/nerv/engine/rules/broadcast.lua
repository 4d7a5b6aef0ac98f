-- Broadcasting, and its transpose, which sums.
local layouts = require("nerv.engine.layout")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local trace = require("nerv.engine.trace")

local broadcast = {}

local EXPAND = {
    name = "assign",
    fuses = "map",
    formula = "assign",
    run = function(out, inputs) native.ops.assign(out, inputs[1]) end,
    gradient = function(g, _, x) return broadcast.reduced(g, x) end,
}
broadcast.EXPAND = EXPAND

broadcast.SPREAD = {
    name = "spread",
    fuses = "take",
    reads_little = true,
    run = function(out, inputs) native.packed.take_rows(out, inputs[1], inputs[2]) end,
    gradient = function(g) return broadcast.utterance_sums(g) end,
}

local function expanded_gradient(g, _, x) return broadcast.expanded(g, x) end

broadcast.ROW_SUMS = {
    name = "rowsum",
    fuses = "reduce_rows",
    formula = "sum",
    run = function(out, inputs) out:rowsum(inputs[1]) end,
    gradient = expanded_gradient,
}

-- Of a batch too, where it sums over all utterances.
broadcast.COLUMN_SUMS = {
    name = "colsum",
    fuses = "column_sums",
    run = function(out, inputs) out:colsum(inputs[1]) end,
    gradient = expanded_gradient,
}

broadcast.UTTERANCE_SUMS = {
    name = "utterance_sum",
    run = function(out, inputs) native.packed.utterance_sum(out, inputs[1], inputs[2]) end,
    gradient = expanded_gradient,
}

---Records an op that turns each utterance of `x` into one row.
---@param op nerv.Op
---@param x nerv.Node
---@return nerv.Node
function broadcast.by_utterance(op, x)
    local layout = x.layout --[[@as nerv.Layout]]
    local rows = layouts.per_utterance(layout.count, matrix.device_of(x.Class))
    return trace.node(op, { x, layout:starts() }, rows, x.width, x.Class)
end

---@param x nerv.Node a batch
---@return nerv.Node
function broadcast.utterance_sums(x) return broadcast.by_utterance(broadcast.UTTERANCE_SUMS, x) end

---`x`, or if it has a row for each utterance, that row at each of the utterance's frames.
---@param x nerv.Node
---@param rows integer|nerv.Layout
---@return nerv.Node
function broadcast.spread(x, rows)
    if not x.layout or x.layout == rows then return x end
    ---@cast rows nerv.Layout
    return trace.node(broadcast.SPREAD, { x, rows:row_map("owners", rows) }, rows, x.width, x.Class)
end

---@param x nerv.Node
---@param model nerv.Node
---@return nerv.Node x in the shape of `model`
function broadcast.expanded(x, model)
    local rows = trace.rows_of(model)
    x = broadcast.spread(x, rows)
    if trace.rows_of(x) == rows and x.width == model.width then return x end
    return trace.node(EXPAND, { x }, rows, model.width, x.Class)
end

---@param number number
---@param model nerv.Node
---@return nerv.Node
function broadcast.filled(number, model) return trace.like(model, EXPAND, { trace.number(number, model.Class) }) end

---@param x nerv.Node
---@return nerv.Node x with zeros in its tail
function broadcast.cleared(x) return x.layout and x.layout.has_tail and trace.like(x, EXPAND, { x }) or x end

---A gradient, summed over all the places that `x` was broadcast to.
---@param g nerv.Node
---@param x nerv.Node
---@return nerv.Node
function broadcast.reduced(g, x)
    if g.width ~= x.width then g = trace.node(broadcast.ROW_SUMS, { g }, trace.rows_of(g), 1, g.Class) end
    if trace.rows_of(g) == trace.rows_of(x) then return g end
    return trace.node(broadcast.COLUMN_SUMS, { g }, 1, g.width, g.Class)
end

return broadcast
