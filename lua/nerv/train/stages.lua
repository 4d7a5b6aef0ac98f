-- The kinds of stage in a training pass. Each reads `x` and writes `y`, and then turns `dy` into `dx`.
local class = require("nerv.class")
local native = require("nerv.native")
local placement = require("nerv.nn.placement")
local support = require("nerv.layers.support")

---@class nerv.Stage
---@field unit nerv.Unit
---@field x nerv.Matrix
---@field y nerv.Matrix
---@field dx nerv.Matrix? nil if nothing before it wants a gradient
---@field dy nerv.Matrix nil if its unit ignores that
---@field padded table<"x"|"y"|"dx"|"dy", nerv.Matrix> those four with the columns of zeros that products want
---@field target nerv.Matrix? for the loss
---@field target_error nerv.Matrix?
---@field lengths nerv.Matrix? of the utterances in `x`, if it holds any; `lengths_after` are those in `y`
---@field lengths_after nerv.Matrix?
---@field gconfs table<table, true> where a layer is told the lengths
---@field forward fun(self: nerv.Stage)
---@field backward fun(self: nerv.Stage)
local Stage = class.internal("nerv.Stage")

---Whatever small work on `dy` must come before `backward`.
function Stage:begin_backward() end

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

-- Padding that is finite on the way forward, and zero on the way back, adds nothing to any gradient. Our layers keep it
-- so; a loss and a user's layer need not.
local function clear_padding(m, lengths)
    if m and lengths then native.ops.zero_padding(m, m, lengths) end
end

---Any layer, through its own methods.
---@class nerv.LayerStage: nerv.Stage
local LayerStage = class.internal("nerv.LayerStage", Stage)

---The unit's lists of ports, holding this stage's matrices. The lists tell a layer with others inside it which of its
---places in the network this is, and all passes use the same ones, so that they share its inner matrices.
---@private
function LayerStage:ports()
    local unit = self.unit
    if not unit.ports then
        unit.ports = { input = {}, output = {}, input_error = {}, output_error = {} }
        if unit.layer._keep_apart then unit.layer:_keep_apart(unit.ports.input) end
    end
    local ports = assert(unit.ports)
    ports.input[1], ports.input[2], ports.output[1] = self.x, self.target, self.y
    ports.input_error[1], ports.input_error[2], ports.output_error[1] = self.dx, self.target_error, self.dy
    if self.lengths then placement.set_batch(self.gconfs, self.x:nrow(), self.lengths) end
    return ports
end

function LayerStage:forward()
    local ports = self:ports()
    support.call(self.unit.layer, "propagate", ports.input, ports.output)
    if self.target or not self.unit.is_ours then clear_padding(self.y, self.lengths_after) end
end

function LayerStage:backward()
    if self.unit.ignores_gradient then return end
    local ports = self:ports()
    support.call(self.unit.layer, "back_propagate", ports.output_error, ports.input_error, ports.input, ports.output)
    if not self.unit.is_ours then clear_padding(self.dx, self.lengths) end
end

function LayerStage:collect()
    if self.unit.ignores_gradient then return end
    local ports = self:ports()
    support.call(self.unit.layer, "update", ports.output_error, ports.input, ports.output)
end

---An affine layer, with its activation and its update.
---@class nerv.DenseStage: nerv.Stage
local DenseStage = class.internal("nerv.DenseStage", Stage)

function DenseStage:forward()
    local unit, y = self.unit, self.y
    self.padded.y:mul(self.padded.x, unit.factor)
    local add_bias = unit.activation and unit.activation.forward or y.add
    add_bias(y, y, unit.addend)
end

function DenseStage:begin_backward()
    local activation = self.unit.activation
    if activation then activation.backward(self.dy, self.dy, self.y) end
end

function DenseStage:backward()
    if self.dx then self.padded.dx:mul(self.padded.dy, self.unit.factor, "N", "T") end
end

function DenseStage:store(buckets)
    if not self.unit.learns then return end
    local layer = self.unit.layer --[[@as nerv.AffineLayer]]
    local padded = self.padded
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

function CrossEntropyStage:forward()
    native.ops.softmax_ce(self.dx, self.y, self.x, self.target)
    clear_padding(self.dx, self.lengths)
    clear_padding(self.y, self.lengths)
end

function CrossEntropyStage:backward() end

---The border between Float and BFloat16.
---@class nerv.CastStage: nerv.Stage
local CastStage = class.internal("nerv.CastStage", Stage)

function CastStage:forward() self.y:copy_from(self.x) end

function CastStage:backward()
    if self.dx then self.dx:copy_from(self.dy) end
end

return { Layer = LayerStage, Dense = DenseStage, CrossEntropy = CrossEntropyStage, Cast = CastStage }
