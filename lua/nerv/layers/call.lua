-- Applies layers to traced values.
local Runner = require("nerv.engine.runner")
local batching = require("nerv.engine.batching")
local errors = require("nerv.errors")
local opaque = require("nerv.layers.opaque")
local support = require("nerv.layers.support")
local trace = require("nerv.engine.trace")

local call = {}

local function checked_input(layer, port, given)
    local x = trace.operand("the call", given, "an input")
    if x.width == layer.dim_in[port] then return x end
    trace.refuse({ x }, "it takes %d columns, but is given %s", layer.dim_in[port], trace.describe(x))
end

local function checked_inputs(layer, ...)
    local count = select("#", ...)
    if count ~= #layer.dim_in then errors.raise("it takes %d inputs, not %d", #layer.dim_in, count) end
    if count == 1 then return checked_input(layer, 1, ...) end
    local inputs = { ... }
    -- A loss checks its own target.
    for port = 1, layer._is_loss and 1 or count do
        inputs[port] = checked_input(layer, port, inputs[port])
    end
    return unpack(inputs, 1, count)
end

local function forward(layer, ...)
    if layer._is_defined then return layer:_forward(...) end
    if support.is_traceable(layer) then return layer:_forward(checked_inputs(layer, ...)) end
    return opaque.record(layer, checked_inputs(layer, ...))
end

local function leave(layer, path, succeeded, went_apart, ...)
    trace.current.path = path
    if not succeeded then error(errors.in_layer(tostring(layer.id), went_apart), 0) end
    if went_apart and layer._note_apart then layer:_note_apart() end
    return ...
end

---Records a layer in the current trace. An error gains the layer's id, and so in a nested network the path to it.
---@param layer nerv.Layer
---@param ... any its inputs
---@return any ... its outputs
function call.layer(layer, ...)
    local current = trace.current
    local path = current.path
    current.path = path and path .. "/" .. tostring(layer.id) or tostring(layer.id)
    return leave(layer, path, pcall(batching.call, layer._is_apart, forward, layer, ...))
end

---Records layers in a row.
---@param layers nerv.Layer[]
---@param x any
---@return any
function call.in_turn(layers, x)
    for _, layer in ipairs(layers) do
        x = call.layer(layer, x)
    end
    return x
end

local function in_mode_again(training, succeeded, ...)
    trace.current.training = training
    if not succeeded then error(..., 0) end
    return ...
end

---Calls `body(...)` with the current trace in evaluation mode.
---@param body function
---@param ... any
---@return any ...
function call.evaluating(body, ...)
    local training = trace.current.training
    trace.current.training = false
    return in_mode_again(training, pcall(body, ...))
end

local runner

---Calls `body(...)` in the current trace, or else in one of its own, whose results it works out.
---@param body function
---@param ... any
---@return any ...
function call.directly(body, ...)
    if trace.current then return body(...) end
    runner = runner or Runner()
    return runner:call({}, body, ...)
end

return call
