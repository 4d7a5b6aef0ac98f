local Layer = require("nerv.layers.layer")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local scratch = require("nerv.layers.scratch")
local support = require("nerv.layers.support")
local windows = require("nerv.layers.windows")

---x plus what a row of layers makes of x. `nn.residual` makes it.
---```lua
---local relu = nerv.ReluLayer("relu", {}, { dim_in = { 2 }, dim_out = { 2 } })
---local block = nerv.ResidualLayer("block", {}, { dim_in = { 2 }, dim_out = { 2 }, layers = { relu } })
---local y = nerv.MMatrixFloat(1, 2)
---block:propagate({ nerv.MMatrixFloat({ { 3, -1 } }) }, { y })
---print(y:get(0, 0)) --> 6
---```
---@class nerv.ResidualLayer: nerv.Layer
---@field _sublayers nerv.Layer[]
---@field _flow nerv.ResidualFlow for callers that have not asked for one of their own
---@field _flows table<nerv.Ports, nerv.ResidualFlow>
local ResidualLayer = class.define("nerv.ResidualLayer", "nerv.Layer")

---The matrices after each layer, and at 0 those before the first.
---@alias nerv.ResidualFlow { values: table<integer, nerv.Ports>, gradients: table<integer, nerv.Ports> }

local function new_flow(layers)
    local flow = { values = { [0] = {} }, gradients = { [0] = {} } }
    for k, layer in ipairs(layers) do
        flow.values[k], flow.gradients[k] = {}, {}
        if layer._keep_apart then layer:_keep_apart(flow.values[k - 1]) end
    end
    return flow
end

---@param id string
---@param gconf table
---@param conf table `dim_in`, `dim_out`, and `layers`, a list that keeps the width and the number of frames
function ResidualLayer:__init(id, gconf, conf)
    Layer.__init(self, id, gconf, conf)
    local where, width, layers = "layer " .. id, support.require_one_width(self), {}
    for k = 1, math.max(1, #checks.value(where, "layers", conf.layers, checks.table)) do
        layers[k] = checks.value(where, ("layers[%d]"):format(k), conf.layers[k], class.rule("nerv.Layer"))
        if not windows.keeps_frames(layers[k]._window) then
            errors.raise("%s: its layers must keep the number of frames, but %s does not", where, layers[k].id)
        end
    end
    support.require_chain(layers)
    local takes, gives = layers[1].dim_in[1], layers[#layers].dim_out[1]
    if takes ~= width or gives ~= width then
        errors.raise("%s: its layers must take and give %d columns, not %d and %d", where, width, takes, gives)
    end
    self._sublayers, self._flow, self._flows = layers, new_flow(layers), setmetatable({}, { __mode = "k" })
end

---Gives the calls that come with this very list matrices of their own between the layers.
---@param input nerv.Ports
function ResidualLayer:_keep_apart(input) self._flows[input] = new_flow(self._sublayers) end

function ResidualLayer:init(batch_size)
    for _, layer in ipairs(self._sublayers) do
        support.call(layer, "init", batch_size)
    end
end

local function fit(ports, like, width) ports[1] = scratch(ports, 1, getmetatable(like), like:nrow(), width) end

function ResidualLayer:propagate(input, output)
    local x, values = input[1], (self._flows[input] or self._flow).values
    values[0][1] = x
    for k, layer in ipairs(self._sublayers) do
        fit(values[k], x, layer.dim_out[1])
        support.call(layer, "propagate", values[k - 1], values[k])
        support.clear_padding(self, values[k])
    end
    output[1]:add(x, values[#values][1])
end

function ResidualLayer:back_propagate(bp_err, next_bp_err, input)
    local flow, dy = self._flows[input] or self._flow, bp_err[1]
    local values, gradients = flow.values, flow.gradients
    if not values[0][1] then errors.raise("layer %s: back_propagate must follow propagate", self.id) end
    gradients[#gradients][1] = dy
    for k = #self._sublayers, 1, -1 do
        local layer = self._sublayers[k]
        fit(gradients[k - 1], dy, layer.dim_in[1])
        support.call(layer, "back_propagate", gradients[k], gradients[k - 1], values[k - 1], values[k])
        support.clear_padding(self, gradients[k - 1])
    end
    if next_bp_err[1] then next_bp_err[1]:add(dy, gradients[0][1]) end
end

function ResidualLayer:update(_, input)
    local flow = self._flows[input] or self._flow
    if not flow.gradients[0][1] then errors.raise("layer %s: update must follow back_propagate", self.id) end
    for k, layer in ipairs(self._sublayers) do
        support.call(layer, "update", flow.gradients[k], flow.values[k - 1], flow.values[k])
    end
end

function ResidualLayer:get_params() return support.params_of(self._sublayers) end

return ResidualLayer
