-- One forward and backward pass through a network and its loss, for batches of one size. It owns the matrices
-- between the layers, so running it allocates nothing.
local AffineLayer = require("nerv.layers.affine")
local SoftmaxCELayer = require("nerv.layers.softmax_ce")
local class = require("nerv.class")
local placement = require("nerv.nn.placement")
local support = require("nerv.layers.support")

---@class nerv.Stage
---@field layer nerv.Layer
---@field input nerv.Ports
---@field output nerv.Ports
---@field input_error nerv.Ports
---@field output_error nerv.Ports

---@class nerv.Pass
---@field rows integer
---@field private stages nerv.Stage[] the layers, then the loss
---@field private scores_itself boolean the loss is the library's cross-entropy, which keeps each row's scores
---@overload fun(layers: nerv.Layer[], loss: nerv.Layer, Class: nerv.MatrixClass, rows: integer): nerv.Pass
local Pass = class.internal("nerv.Pass")

local function runs_as(layer, Class)
    return layer.propagate == Class.propagate and layer.back_propagate == Class.back_propagate
end

function Pass:__init(layers, loss, Class, rows)
    self.rows, self.stages, self.scores_itself = rows, {}, runs_as(loss, SoftmaxCELayer)
    -- Nobody wants the gradient of the input, but only our own layers are known to do without a place for it.
    local input, input_error = {}, { not runs_as(layers[1], AffineLayer) and Class(rows, layers[1].dim_in[1]) or nil }
    for k, layer in ipairs(layers) do
        local output, output_error = { Class(rows, layer.dim_out[1]) }, { Class(rows, layer.dim_out[1]) }
        self.stages[k] =
            { layer = layer, input = input, output = output, input_error = input_error, output_error = output_error }
        input, input_error = output, output_error
    end
    table.insert(self.stages, {
        layer = loss,
        input = { input[1] },
        output = self.scores_itself and {} or { Class(rows, 1) },
        input_error = { input_error[1], not self.scores_itself and Class(rows, loss.dim_in[2]) or nil },
        output_error = self.scores_itself and {} or { Class(rows, 1):fill(1) },
    })
end

---Leaves each parameter's gradient, summed over the batch, with `param:update`.
---@param x nerv.Matrix
---@param target nerv.Matrix
function Pass:run(x, target)
    local stages = self.stages
    stages[1].input[1], stages[#stages].input[2] = x, target
    for _, stage in ipairs(stages) do
        placement.prepare(stage.layer, self.rows)
        support.call(stage.layer, "propagate", stage.input, stage.output)
    end
    for k = #stages, 1, -1 do
        local stage = stages[k]
        support.call(stage.layer, "back_propagate", stage.output_error, stage.input_error, stage.input, stage.output)
    end
    for _, stage in ipairs(stages) do
        support.call(stage.layer, "update", stage.output_error, stage.input, stage.output)
    end
end

---For each row of the last batch: its loss times `sign`, and perhaps in a second column 1 if it was classified rightly.
---@return nerv.Matrix scores
---@return number sign
function Pass:scores()
    local stage = self.stages[#self.stages]
    local loss = stage.layer --[[@as nerv.SoftmaxCELayer]]
    if not self.scores_itself then return stage.output[1], class.is_type(loss, "nerv.SoftmaxCELayer") and -1 or 1 end
    return loss.compressed and loss._scores or loss._scores:cols(0, 1), -1
end

return Pass
