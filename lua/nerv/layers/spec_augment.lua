local Layer = require("nerv.layers.layer")
local checks = require("nerv.checks")
local class = require("nerv.class")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local scratch = require("nerv.layers.scratch")
local support = require("nerv.layers.support")

---While training, zeroes random bands of frames and of columns in each utterance. `nn.spec_augment` makes it.
---```lua
---local gconf = { training = true }
---local layer = nerv.SpecAugmentLayer("masks", gconf, { dim_in = { 40 }, dim_out = { 40 }, freq_width = 8 })
---local y = nerv.MMatrixFloat(100, 40)
---layer:propagate({ nerv.MMatrixFloat(100, 40):fill(1) }, { y })
---print(y:mean())
---```
---@class nerv.SpecAugmentLayer: nerv.Layer
---@field _masks nerv.SpecAugmentOptions
---@field _draws table<nerv.Ports, nerv.Matrix> what placed the bands, for each list of inputs
local SpecAugmentLayer = class.define("nerv.SpecAugmentLayer", "nerv.Layer")

SpecAugmentLayer.spans_frames = true

local MASKS = checks.rule("a whole number from 0 to 100", function(n) return checks.whole.accepts(n) and n <= 100 end)

SpecAugmentLayer._RULES = {
    time_masks = MASKS,
    time_width = checks.whole,
    time_share = checks.rule("a number from 0 to 1", function(x) return checks.nonnegative.accepts(x) and x <= 1 end),
    freq_masks = MASKS,
    freq_width = checks.whole,
}
SpecAugmentLayer._DEFAULTS = { time_masks = 2, time_width = 70, time_share = 0.2, freq_masks = 2, freq_width = 15 }

---@param id string
---@param gconf table
---@param conf table `dim_in`, `dim_out`, and the options of `nn.spec_augment`
function SpecAugmentLayer:__init(id, gconf, conf)
    Layer.__init(self, id, gconf, conf)
    support.require_one_width(self)
    self._masks, self._draws = support.settings(self, conf), setmetatable({}, { __mode = "k" })
end

local function apply(layer, out, x, draws)
    local masks, lengths = layer._masks, layer.gconf.lengths
    if not layer.gconf.training then return native.ops.zero_padding(out, x, lengths) end
    local frames, share, columns = masks.time_width, masks.time_share, masks.freq_width
    native.ops.mask_bands(out, x, lengths, draws, masks.time_masks, frames, share, columns)
end

function SpecAugmentLayer:propagate(input, output)
    local x, masks = input[1], self._masks
    if self.gconf.training then
        local Float, bands = matrix.class(matrix.device_of(x), "Float"), masks.time_masks + masks.freq_masks
        self._last = scratch(input, "draws", Float, support.utterance_count(self), 2 * bands):uniform(0, 1)
        self._draws[input] = self._last
    end
    apply(self, output[1], x, self._last)
end

function SpecAugmentLayer:back_propagate(bp_err, next_bp_err, input)
    if next_bp_err[1] then apply(self, next_bp_err[1], bp_err[1], self._draws[input] or self._last) end
end

return SpecAugmentLayer
