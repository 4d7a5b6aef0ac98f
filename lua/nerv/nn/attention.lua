local attention = require("nerv.attention")
local checks = require("nerv.checks")
local define = require("nerv.nn.define")
local errors = require("nerv.errors")
local reach = require("nerv.attention.reach")

local affine = require("nerv.nn.row_makers").affine

local makers = {}

local function projections(self, x, memory)
    local width = x:ncol()
    if not memory then
        local qkv = self:layer("qkv", affine(3 * width))(x)
        return qkv:cols(0, width), qkv:cols(width, 2 * width), qkv:cols(2 * width, 3 * width)
    end
    local q, kv = self:layer("q", affine(width))(x), self:layer("kv", affine(2 * width))(memory)
    return q, kv:cols(0, width), kv:cols(width, 2 * width)
end

local attending = define("nn.attention", function(self, x, memory)
    local conf, width = self.conf, x:ncol()
    if width % conf.heads ~= 0 then errors.raise("%d columns do not split into %d heads", width, conf.heads) end
    local q, k, v = projections(self, x, memory)
    local positions = conf.positions
    if positions == "relative" then
        positions = {
            weight = self:param("position_weight", width + width % 2, width),
            bias = self:param("position_bias", 1, width, 0),
        }
    end
    local options =
        { heads = conf.heads, positions = positions, causal = conf.causal, window = conf.window, chunk = conf.chunk }
    return self:layer("mix", affine(width))(attention(q, k, v, options))
end, { pure = true })

---@class nerv.AttentionLayerOptions: nerv.MakerOptions, nerv.ReachOptions
---@field heads integer? 1 by default
---@field positions "rotary"|"relative"|nil

local RULES =
    reach.with_rules({ id = checks.string, heads = checks.count, positions = checks.one_of("rotary", "relative") })

---Attention with its projections, and an affine layer that mixes the heads. It keeps the input's width. Called with a
---second input inside another layer, it takes its keys and values from that. It streams if it sees only so far ahead.
---```lua
---local layer = nerv.nn.attention({ heads = 4, positions = "rotary" })
---local net = nerv.nn.sequential({ layer }, { dim_in = 64, device = "host" })
---print(net:forward(nerv.MMatrixFloat(100, 64))) --> 100 x 64
---```
---@param options nerv.AttentionLayerOptions?
---@return nerv.LayerMaker
function makers.attention(options)
    local conf = checks.options("nn.attention", options, RULES, { heads = 1 })
    reach.of("nn.attention", conf)
    local made = attending(conf)
    made._kind = "attention"
    return made
end

return makers
