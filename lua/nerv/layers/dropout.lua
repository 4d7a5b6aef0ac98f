local Layer = require("nerv.layers.layer")
local checks = require("nerv.checks")
local class = require("nerv.class")
local native = require("nerv.native")
local scratch = require("nerv.layers.scratch")
local support = require("nerv.layers.support")

---While `gconf.training`, zeroes each element with probability `rate`, and divides the others by 1 - `rate`. Otherwise
---it copies. `nn.dropout` makes it.
---```lua
---local layer = nerv.DropoutLayer("drop", { training = true }, { dim_in = { 8 }, dim_out = { 8 }, rate = 0.5 })
---local y = nerv.MMatrixFloat(2, 8)
---layer:propagate({ nerv.MMatrixFloat(2, 8):fill(1) }, { y })
---print(y)
---```
---@class nerv.DropoutLayer: nerv.Layer
---@field _rate number
---@field _masks table<nerv.Ports, nerv.Matrix> for each list of inputs, since the layer may stand at several places
---@field _last nerv.Matrix
local DropoutLayer = class.define("nerv.DropoutLayer", "nerv.Layer")

---@param id string
---@param gconf table
---@param conf table `dim_in`, `dim_out` and `rate`
function DropoutLayer:__init(id, gconf, conf)
    Layer.__init(self, id, gconf, conf)
    support.require_one_width(self)
    self._rate = checks.value("layer " .. id, "rate", conf.rate, checks.fraction)
    self._masks = setmetatable({}, { __mode = "k" })
end

local function apply(layer, out, x, mask) return layer.gconf.training and out:mul_elem(x, mask) or out:copy_from(x) end

function DropoutLayer:propagate(input, output)
    local x = input[1]
    if self.gconf.training then
        self._last = scratch(input, "dropout", getmetatable(x), x:nrow(), x:ncol())
        self._masks[input] = native.ops.dropout_mask(self._last, self._rate, self.gconf._first_row or 0)
    end
    apply(self, output[1], x, self._last)
end

function DropoutLayer:back_propagate(bp_err, next_bp_err, input)
    if next_bp_err[1] then apply(self, next_bp_err[1], bp_err[1], self._masks[input] or self._last) end
end

return DropoutLayer
