-- The kinds of stage in a training pass. Each reads `x` and writes `y`, and then turns `dy` into `dx`.
local class = require("nerv.class")
local native = require("nerv.native")
local support = require("nerv.layers.support")

---@class nerv.Stage
---@field unit nerv.Unit
---@field x nerv.Matrix
---@field y nerv.Matrix
---@field dx nerv.Matrix? nobody wants the gradient of the network's input
---@field dy nerv.Matrix
---@field padded table<"x"|"y"|"dx"|"dy", nerv.Matrix> those four with the columns of zeros that products want
---@field target nerv.Matrix? for the loss
---@field forward fun(self: nerv.Stage)
---@field backward fun(self: nerv.Stage)
local Stage = class.internal("nerv.Stage")

---Hands gradients to `param:update`.
function Stage:collect() end

---Writes its gradients straight into the buckets.
---@param _buckets nerv.Buckets
function Stage:store(_buckets) end

---Changes parameters itself.
---@param _rate nerv.Matrix
---@param _scale number turns a sum over the batch into the mean
---@param _sgd nerv.Optimizer
function Stage:descend(_rate, _scale, _sgd) end

---Any layer, through its own methods.
---@class nerv.LayerStage: nerv.Stage
---@field private input nerv.Ports
---@field private output nerv.Ports
---@field private input_error nerv.Ports
---@field private output_error nerv.Ports
local LayerStage = class.internal("nerv.LayerStage", Stage)

function LayerStage:forward()
    if not self.input then
        -- A user's layer may write the gradient of each input, wanted or not.
        self.input, self.input_error =
            { self.x, self.target }, { self.dx or self.x:create(), self.target and self.target:create() }
        self.output, self.output_error = { self.y }, { self.dy }
        -- One DAG may stand at several places in a network, and each needs its own inner matrices.
        local dag = self.unit.layer --[[@as nerv.DAGLayer]]
        if dag._keep_apart then dag:_keep_apart(self.input) end
    end
    support.call(self.unit.layer, "propagate", self.input, self.output)
end

function LayerStage:backward()
    support.call(self.unit.layer, "back_propagate", self.output_error, self.input_error, self.input, self.output)
end

function LayerStage:collect() support.call(self.unit.layer, "update", self.output_error, self.input, self.output) end

---An affine layer, with its activation and its update.
---@class nerv.DenseStage: nerv.Stage
local DenseStage = class.internal("nerv.DenseStage", Stage)

function DenseStage:forward()
    local unit, y = self.unit, self.y
    self.padded.y:mul(self.padded.x, unit.factor)
    local add_bias = unit.activation and unit.activation.forward or y.add
    add_bias(y, y, unit.addend)
end

function DenseStage:backward()
    local unit = self.unit
    if unit.activation then unit.activation.backward(self.dy, self.dy, self.y) end
    if self.dx then self.padded.dx:mul(self.padded.dy, unit.factor, "N", "T") end
end

function DenseStage:store(buckets)
    if not self.unit.learns then return end
    local layer, padded =
        self.unit.layer, --[[@as nerv.AffineLayer]]
        self.padded
    native.optim.affine_gradients(buckets:claim(layer.ltp), buckets:claim(layer.bp), padded.x, padded.dy)
end

function DenseStage:descend(rate, scale, sgd)
    local unit = self.unit
    if not unit.learns then return end
    native.ops.descend(self.x, self.dy, unit.weights, unit.bias, rate, scale, sgd.momentum, sgd.weight_decay)
end

---Softmax, loss, accuracy and gradient in one pass. `y` gets each row's log-likelihood, and 1 if it is right.
---@class nerv.CrossEntropyStage: nerv.Stage
local CrossEntropyStage = class.internal("nerv.CrossEntropyStage", Stage)

function CrossEntropyStage:forward() native.ops.softmax_ce(self.dx, self.y, self.x, self.target) end
function CrossEntropyStage:backward() end

---The border between Float and BFloat16.
---@class nerv.CastStage: nerv.Stage
local CastStage = class.internal("nerv.CastStage", Stage)

function CastStage:forward() self.y:copy_from(self.x) end
function CastStage:backward() assert(self.dx):copy_from(self.dy) end

return { Layer = LayerStage, Dense = DenseStage, CrossEntropy = CrossEntropyStage, Cast = CastStage }
