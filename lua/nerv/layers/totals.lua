-- Running totals that a loss layer keeps on its device, in double precision. They read and write as plain fields, and
-- only a read waits for the GPU.
local matrix = require("nerv.matrix")
local native = require("nerv.native")

local totals = {}

---Adds the sum of each column of `scores` to a 1 x n Double matrix, which it makes if `sums` is nil.
---@param sums nerv.Matrix?
---@param scores nerv.Matrix
---@return nerv.Matrix sums
function totals.accumulate(sums, scores)
    local Double = matrix.class(matrix.device_of(scores), "Double")
    return native.ops.accumulate_colsums(sums and matrix.brought_to(sums, Double) or Double(1, scores:ncol()), scores)
end

---Adds a batch to a layer's totals.
---@param layer table
---@param scores nerv.Matrix a row for each frame, and a column for each total
function totals.add(layer, scores)
    layer._sums = totals.accumulate(layer._sums, scores)
    layer.total_frames = (layer.total_frames or 0) + scores:nrow()
end

---@param layer table
function totals.reset(layer)
    -- In place, because a captured graph may add to them.
    if layer._sums then layer._sums:fill(0) end
    layer._starts, layer.total_frames = nil, 0
end

---Calls `body(layer, ...)`, which may reset the layer, and returns its result. The totals stay as they were.
---@param layer table
---@param body function
---@param ... any
---@return any
function totals.keeping(layer, body, ...)
    local sums, starts, frames = rawget(layer, "_sums"), rawget(layer, "_starts"), rawget(layer, "total_frames")
    if not sums then return body(layer, ...) end
    layer._sums = nil
    local result = body(layer, ...)
    layer._sums, layer._starts, layer.total_frames = sums, starts, frames
    return result
end

---Gives a class the fields that show its totals.
---@param Class table
---@param fields table<string, { column: integer, sign: number }>
function totals.expose(Class, fields)
    function Class.__index__(layer, name)
        local field = fields[name]
        if not field then return nil end
        local start = layer._starts and layer._starts[name] or 0
        return start + (layer._sums and field.sign * layer._sums:get(0, field.column) or 0)
    end

    function Class.__newindex__(layer, name, value)
        if not fields[name] then return rawset(layer, name, value) end
        if layer._sums then layer._sums:set(0, fields[name].column, 0) end
        layer._starts = layer._starts or {}
        layer._starts[name] = value
    end
end

return totals
