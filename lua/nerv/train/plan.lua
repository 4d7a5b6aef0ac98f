-- How the trainer will run a network: which layers it fuses, and whether a step can be captured as a graph.
local AffineLayer = require("nerv.layers.affine")
local Buckets = require("nerv.train.buckets")
local DropoutLayer = require("nerv.layers.dropout")
local SoftmaxCELayer = require("nerv.layers.softmax_ce")
local activations = require("nerv.layers.activations")
local class = require("nerv.class")
local cuda = require("nerv.cuda")
local dist = require("nerv.dist")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local params = require("nerv.params")
local placement = require("nerv.nn.placement")
local support = require("nerv.layers.support")

---A layer, or an affine layer fused with its update and with the activation after it.
---@class nerv.Unit
---@field layer nerv.Layer
---@field fused boolean?
---@field rides_along boolean? dropout after a fused layer: it works in that layer's class, and has nothing to update
---@field activation nerv.FusedActivation?
---@field weights nerv.Matrix[]? the value, the velocity and perhaps a twin; so is `bias`
---@field bias nerv.Matrix[]?
---@field factor nerv.Matrix? the weights as products read them
---@field addend nerv.Matrix? the bias, of the same class
---@field learns boolean?
---@field is_ours boolean? a step runs no user's code in it
---@field has_users_init boolean?
---@field may_lack_errors boolean? it need not be given a matrix for a gradient that nobody wants
---@field ignores_gradient boolean? nothing up to here learns, so the backward pass leaves it out
---@field ports table<string, nerv.Ports>?

---@class nerv.FusedActivation
---@field forward fun(y: nerv.Matrix, z: nerv.Matrix, bias: nerv.Matrix)
---@field backward fun(input_error: nerv.Matrix, output_error: nerv.Matrix, y: nerv.Matrix)

---@class nerv.Plan
---@field units nerv.Unit[] the network, and then the loss
---@field device nerv.Device
---@field precision string
---@field Fused nerv.MatrixClass what fused layers compute in
---@field optimizer nerv.Optimizer
---@field clip_norm number?
---@field buckets nerv.Buckets? holds the gradients, unless each update can be fused with its gradient
---@field sign number what the first column of a pass's scores is multiplied by to give losses
---@field counts_correct boolean the scores have a second column, of 1 for each row that was classified rightly
---@field gconfs table<table, true>
---@field sides nerv.cuda.Stream[]? where updates run beside the backward pass
---@field workspace nerv.Matrix? what the graphs of its passes over utterances share for their products
---@field uncapturable nerv.Layer? the first layer that keeps a step from being captured
---@field private assumed table[] for each parameter, what this plan takes for granted
---@field private settings table<string, number>
---@field twins { param: nerv.MatrixParam, copy: nerv.Matrix, version: number? }[]
---@overload fun(layers: nerv.Layer[], optimizer: nerv.Optimizer, device: nerv.Device, options: table): nerv.Plan
local Plan = class.internal("nerv.Plan")

local METHODS = { "propagate", "back_propagate", "update" }
local LIBRARY = debug.getinfo(1, "S").source:match("^(.*)train/plan%.lua$")

local function is_ours(method) return debug.getinfo(method, "S").source:sub(1, #LIBRARY) == LIBRARY end

local function runs_as(layer, Class)
    for _, name in ipairs(METHODS) do
        if not layer or layer[name] ~= Class[name] then return false end
    end
    return true
end

local function fused_activation(layer)
    if runs_as(layer, activations.SigmoidLayer) then
        return { forward = native.ops.sigmoid_sum, backward = native.matrix.sigmoid_grad }
    end
    return runs_as(layer, activations.ReluLayer) and { forward = native.ops.relu_sum, backward = native.ops.relu_grad }
        or nil
end

-- A graph would freeze whatever a user's Lua code counts or draws, so the user must say that there is nothing such.
local function find_uncapturable(layers)
    for _, layer in ipairs(layers) do
        if layer.capturable ~= true then
            for _, name in ipairs(METHODS) do
                if not is_ours(layer[name]) then return layer end
            end
            for _, param in pairs(layer:get_params().params) do
                if not is_ours(param.update) then return layer end
            end
        end
        local inner = find_uncapturable(support.sublayers(layer))
        if inner then return inner end
    end
end

local function is_all_ours(layer, methods)
    for _, inner in ipairs(support.sublayers(layer)) do
        if not is_all_ours(inner, methods) then return false end
    end
    for _, name in ipairs(methods) do
        if not is_ours(layer[name]) then return false end
    end
    return true
end

-- The last layer keeps its gradient, because a fused loss works in that matrix.
local function mark_shortcuts(units)
    local nothing_learns = true
    for k, unit in ipairs(units) do
        unit.is_ours, unit.has_users_init = is_all_ours(unit.layer, METHODS), not is_all_ours(unit.layer, { "init" })
        unit.may_lack_errors = unit.is_ours and #support.sublayers(unit.layer) == 0
        nothing_learns = nothing_learns and unit.is_ours and next(unit.layer:get_params().params) == nil
        unit.ignores_gradient = nothing_learns and k < #units - 1
    end
end

local function is_plain(param, uses, Float)
    local updates_plainly = param.update == params.MatrixParam.update or param.update == params.LinearTransParam.update
    return updates_plainly and uses[param.trans] == 1 and getmetatable(param.trans) == Float
end

---The width that products see. cuBLAS uses its quick tensor-core kernels only on rows of whole 16-byte units, and
---zeros in the added columns change no result.
---@param width integer
---@return integer
function Plan:padded(width) return self.precision == "fp32" and width or math.ceil(width / 8) * 8 end

---A parameter's operands for its update, and the matrix that the forward and backward passes read. That is a twin if
---the parameter itself has the wrong type or shape.
---@private
---@return nerv.Matrix[], nerv.Matrix
function Plan:operands_of(param, nrow, ncol)
    local trans = param.trans
    local operands = { trans, self.optimizer:_state_of(param).mean }
    if self.precision ~= "bf16" and nrow == trans:nrow() and ncol == trans:ncol() then return operands, trans end
    local whole = self.Fused(nrow, ncol)
    operands[3] = whole:rows(0, trans:nrow()):cols(0, trans:ncol())
    table.insert(self.twins, { param = param, copy = operands[3] })
    return operands, whole
end

---@private
---@return nerv.Unit
function Plan:unit_for(layer, following, uses)
    local Float = matrix.class(self.device, "Float")
    local fusable = runs_as(layer, AffineLayer)
        and is_plain(layer.ltp, uses, Float)
        and is_plain(layer.bp, uses, Float)
        and not layer.ltp.frozen == not layer.bp.frozen
    if not fusable then
        local before = self.units[#self.units]
        return { layer = layer, rides_along = before and before.fused and runs_as(layer, DropoutLayer) }
    end
    local unit = { layer = layer, fused = true, activation = fused_activation(following) }
    local dim_in, dim_out = layer.dim_in[1], layer.dim_out[1]
    unit.weights, unit.factor = self:operands_of(layer.ltp, self:padded(dim_in), self:padded(dim_out))
    unit.bias, unit.addend = self:operands_of(layer.bp, 1, dim_out)
    unit.learns = not layer.ltp.frozen
    return unit
end

-- Only for fused layers. A user's could fail halfway back, and then no parameter may have changed yet.
local function side_streams(device, units)
    for _, unit in ipairs(units) do
        if not (unit.fused or unit.rides_along) then return nil end
    end
    return device == "cuda" and { cuda.Stream({ background = true }), cuda.Stream({ background = true }) } or nil
end

---@param layers nerv.Layer[] the network's, and then the loss
---@param options { precision: string, clip_norm: number?, weight_varies: boolean? }
function Plan:__init(layers, optimizer, device, options)
    self.optimizer, self.device, self.clip_norm = optimizer, device, options.clip_norm
    self.precision = device == "cuda" and options.precision or "fp32"
    self.Fused = matrix.class(device, self.precision == "bf16" and "BFloat16" or "Float")
    self.gconfs, self.uncapturable = placement.gconfs(layers), find_uncapturable(layers)
    self.units, self.assumed, self.twins = {}, {}, {}
    self.settings = optimizer:_settings()

    local uses = {}
    for _, layer in ipairs(layers) do
        local own = layer:get_params().params --[[@as table<string, nerv.MatrixParam>]]
        for _, param in pairs(own) do
            if param.trans then uses[param.trans] = (uses[param.trans] or 0) + 1 end
            table.insert(self.assumed, { param = param, trans = param.trans, frozen = param.frozen })
        end
    end

    local k, loss = 1, layers[#layers] --[[@as nerv.SoftmaxCELayer]]
    while k < #layers do
        local unit = self:unit_for(layers[k], layers[k + 1], uses)
        table.insert(self.units, unit)
        k = k + (unit.activation and 2 or 1)
    end
    table.insert(self.units, { layer = loss, fused = runs_as(loss, SoftmaxCELayer) and loss.compressed })
    mark_shortcuts(self.units)
    self.sign = class.is_built_in_type(loss, "nerv.SoftmaxCELayer") and -1 or 1
    self.counts_correct = self.units[#self.units].fused or false
    if optimizer._kind == "sgd" and not (self.clip_norm or options.weight_varies) and dist.size() == 1 then
        self.sides = side_streams(device, self.units)
    else
        self.buckets = Buckets(self)
    end
end

---Whether the script has left alone all that this plan takes for granted.
---@param optimizer nerv.Optimizer
---@return boolean
function Plan:holds(optimizer)
    if optimizer ~= self.optimizer then return false end
    for name, value in pairs(self.settings) do
        if optimizer[name] ~= value then return false end
    end
    for _, assumed in ipairs(self.assumed) do
        local param = assumed.param
        if param.frozen ~= assumed.frozen or not rawequal(param.trans, assumed.trans) then return false end
    end
    for _, unit in ipairs(self.units) do
        local layer = unit.layer --[[@as nerv.AffineLayer]]
        if unit.weights and (layer.ltp.trans ~= unit.weights[1] or layer.bp.trans ~= unit.bias[1]) then return false end
    end
    return true
end

---Copies anew to its twin each parameter that anything but a step has touched.
function Plan:refresh_twins()
    for _, twin in ipairs(self.twins) do
        local trans = twin.param.trans
        -- A script's own graph is replayed without this check, so it must always copy.
        if twin.version ~= native.core.version(trans) or native.cuda.is_capturing() then twin.copy:copy_from(trans) end
    end
end

---Notes that a step has kept the twins up to date.
function Plan:mark_twins()
    for _, twin in ipairs(self.twins) do
        twin.version = native.core.version(twin.param.trans)
    end
end

return Plan
