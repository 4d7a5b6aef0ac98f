-- The values of a program: copies of a trace's nodes that the passes may change, and that hold none of its data.
local broadcast = require("nerv.engine.rules.broadcast")
local shapes = require("nerv.engine.rules.shapes")
local trace = require("nerv.engine.trace")

---@class nerv.Value
---@field op nerv.Op
---@field inputs nerv.Value[]
---@field settings any[]
---@field height integer not to be trusted if it has a layout
---@field width integer
---@field Class nerv.MatrixClass
---@field layout integer? the number of its layout
---@field starts nerv.Value? those of its layout, if that has a tail
---@field path string|false
---@field source integer? the node of the trace that supplies it
---@field is_parameter boolean?
---@field is_object boolean? it is an input that is not a matrix
---@field is_kept boolean? its memory is never used again
---@field cell nerv.Matrix? holds a number of the script's
---@field is_staged boolean? it has no matrix of its own, and is written into the program's memory
---@field within nerv.Value? the join that it is written into, from its column `col` on
---@field col integer?
---@field output integer? the matrix of the caller's that it is written to
---@field has_room boolean? that matrix is padded as products want
---@field is_root boolean? it is wanted for its own sake
---@field pads_cols boolean? its memory goes on, with zeros, to the size that products want; so does `pads_rows`
---@field pads_rows boolean?
---@field padded_rows boolean[]? of a product: whether it takes the padded rows of each factor, and of its result

local values = {}

local NONE = {}

---A value of the same shape.
---@param model nerv.Value
---@param op nerv.Op
---@param inputs nerv.Value[]
---@param Class nerv.MatrixClass
---@return nerv.Value
function values.like(model, op, inputs, Class)
    local height, width, layout, starts = model.height, model.width, model.layout, model.starts
    local value = { op = op, inputs = inputs, settings = NONE, Class = Class, path = model.path }
    value.height, value.width, value.layout, value.starts = height, width, layout, starts
    return value
end

---Has a value worked out in another way.
---@param value nerv.Value
---@param op nerv.Op
---@param inputs nerv.Value[]
function values.replace(value, op, inputs)
    value.op, value.inputs, value.settings = op, inputs, NONE
end

---What tells a value's rows from those of another shape.
---@param value nerv.Value
---@return integer
function values.rows_of(value) return value.layout and -value.layout or value.height end

---The value whose memory this one lies in.
---@param value nerv.Value
---@return nerv.Value
function values.base_of(value)
    while value.op.view or value.within do
        value = value.within or value.inputs[1]
    end
    return value
end

---@param order nerv.Value[]
---@return nerv.Value[] order without what no root needs
function values.needed(order)
    local is_needed, kept = {}, {}
    for k = #order, 1, -1 do
        local value = order[k]
        if value.is_root or is_needed[value] then
            is_needed[value], is_needed[value.op.fuses and value.starts or value] = true, true
            for _, input in ipairs(value.inputs) do
                is_needed[input] = true
            end
        end
    end
    for _, value in ipairs(order) do
        kept[#kept + 1] = is_needed[value] and value or nil
    end
    return kept
end

local function copy_of(node, copies)
    if node.op.is_identity and not node.value then return copies[node.inputs[1]] end
    local layout, is_leaf = node.layout, node.value or node.op == trace.INPUT or node.op == trace.NUMBER
    local value = { op = node.op, inputs = {}, settings = node.settings, Class = node.Class, path = node.path }
    value.height, value.width, value.layout = node.height, node.width, layout and layout.number or nil
    value.starts = layout and layout.has_tail and copies[layout:starts()] or nil
    if is_leaf then
        value.op, value.source = node.op == trace.NUMBER and trace.NUMBER or trace.INPUT, node.index
        value.is_parameter, value.is_staged = node.param and true, node.write and not node.value
        value.is_object = node.op.make and true
    end
    for k, input in ipairs(is_leaf and NONE or node.inputs) do
        value.inputs[k] = copies[input]
    end
    return value
end

---What a program is to do.
---@class nerv.Goal
---@field outputs nerv.Node[] each is written to a matrix of the caller's
---@field effects nerv.Node[]? are run for what they do
---@field is_inference boolean? no parameter changes as it runs, and a graph leaves the outputs in the arena
---@field notes table? what the program's maker wants to keep with it
---@field roomy table<integer, boolean>? the outputs whose matrices are padded as products want

---@param recorded nerv.Trace
---@param goal nerv.Goal
---@return nerv.Value[] order in which each follows its inputs
function values.of(recorded, goal)
    local copies, order = {}, {}
    for _, node in ipairs(recorded.nodes) do
        for _, part in ipairs(node.op.parts and not node.value and trace.parts_of(node) or { node }) do
            copies[part] = copy_of(part, copies)
            copies[node] = copies[part]
            if not part.op.is_identity or part.value then table.insert(order, copies[part]) end
        end
    end
    local copied = {}
    for k, node in ipairs(goal.outputs) do
        local value = copies[node]
        local holder = value.op == shapes.WRITTEN and value.inputs[1] or value
        if holder.output or not holder.op.run then
            holder = values.like(value, broadcast.EXPAND, { value }, value.Class)
            copied[value] = copied[value] or {}
            table.insert(copied[value], holder)
        end
        value.is_root, holder.is_root = true, true
        holder.output, holder.has_room = k, goal.roomy and goal.roomy[k]
    end
    for _, node in ipairs(goal.effects or NONE) do
        local effect = copies[node]
        effect.is_root = true
        -- What runs between graphs finds its inputs in the caller's matrices.
        for _, input in ipairs(effect.op.between_graphs and node.inputs or NONE) do
            for _, copy in ipairs(copied[copies[input]] or NONE) do
                table.insert(effect.inputs, copy)
            end
        end
    end
    local all = {}
    for _, value in ipairs(order) do
        table.insert(all, value)
        for _, copy in ipairs(copied[value] or NONE) do
            table.insert(all, copy)
        end
    end
    return values.needed(all)
end

return values
