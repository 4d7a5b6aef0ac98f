local Layer = require("nerv.layers.layer")
local ParamRepo = require("nerv.params.repo")
local checks = require("nerv.checks")
local class = require("nerv.class")
local gradients = require("nerv.params.gradients")
local native = require("nerv.native")
local scratch = require("nerv.layers.scratch")
local support = require("nerv.layers.support")

---(x - mean) / sqrt(variance + epsilon) times gain, plus bias, along each row. `nn.layer_norm` makes it.
---```lua
---local net = nerv.nn.sequential({ nerv.nn.layer_norm() }, { dim_in = 4, device = "host" })
---print(net:layers()[1].gain.trans:sum()) --> 4
---```
---@class nerv.LayerNormLayer: nerv.Layer
---@field gain nerv.MatrixParam
---@field bias nerv.MatrixParam
---@field _epsilon number
local LayerNormLayer = class.define("nerv.LayerNormLayer", "nerv.Layer")

-- Padded rows are constant, so with an epsilon of 0 they would be NaN.
LayerNormLayer._RULES = {
    epsilon = checks.rule(
        "a number from 1e-30 to 1",
        function(x) return checks.finite.accepts(x) and x >= 1e-30 and x <= 1 end
    ),
}
LayerNormLayer._DEFAULTS = { epsilon = 1e-5 }

---@param id string
---@param gconf table
---@param conf table `dim_in`, `dim_out`, `gain`, `bias`, and perhaps `epsilon`
function LayerNormLayer:__init(id, gconf, conf)
    Layer.__init(self, id, gconf, conf)
    local width = support.require_one_width(self)
    self.gain = support.require_param(self, conf, "gain", 1, width)
    self.bias = support.require_param(self, conf, "bias", 1, width)
    self._epsilon = support.settings(self, conf).epsilon
end

function LayerNormLayer:init()
    self.gain:train_init()
    self.bias:train_init()
end

function LayerNormLayer:propagate(input, output)
    native.ops.layer_norm(output[1], input[1], self.gain.trans, self.bias.trans, self._epsilon)
end

function LayerNormLayer:back_propagate(bp_err, next_bp_err, input)
    if not next_bp_err[1] then return end
    native.ops.layer_norm_grad(next_bp_err[1], input[1], self.gain.trans, bp_err[1], self._epsilon)
end

function LayerNormLayer:update(bp_err, input)
    local x, gain, bias = input[1], self.gain, self.bias
    if not gain.frozen then
        local terms = scratch(self, "terms", getmetatable(x), x:nrow(), x:ncol())
        native.ops.layer_norm_gain_terms(terms, x, gain.trans, bp_err[1], self._epsilon)
        gain:update(gradients.buffer(gain):colsum(terms))
    end
    if not bias.frozen then bias:update(gradients.buffer(bias):colsum(bp_err[1])) end
end

function LayerNormLayer:get_params() return ParamRepo({ self.gain, self.bias }) end

function LayerNormLayer:_torch_tensors()
    return {
        { name = "weight", values = self.gain.trans, shape = self.dim_out },
        { name = "bias", values = self.bias.trans, shape = self.dim_out },
    }
end

return LayerNormLayer
