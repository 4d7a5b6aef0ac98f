-- The Conformer and the Transformer. They use nothing that a script could not, so copy what you would like to change:
-- `nn` is then `nerv.nn`, and `define` is `nn.define`. encoder_makers.lua checks their options.
local define = require("nerv.nn.define")
local nerv = require("nerv.namespace")
local nn = require("nerv.nn.all_makers")

local feed_forward = define("nn.feed_forward", function(self, x)
    local conf, width = self.conf, x:ncol()
    x = self:layer("norm", nn.layer_norm())(x)
    x = self:layer("up", nn.affine(4 * width))(x)
    x = nn.dropout(conf.dropout)(x[conf.activation](x))
    return self:layer("down", nn.affine(width))(x)
end, { pure = true })

local self_attention = define("nn.self_attention", function(self, x)
    local conf = self.conf
    local options = { heads = conf.heads, positions = conf.positions or nil }
    options.causal, options.window, options.chunk = conf.causal, conf.window, conf.chunk
    x = self:layer("norm", nn.layer_norm())(x)
    return self:layer("heads", nn.attention(options))(x)
end, { pure = true })

-- Where attention does not wait for later frames, neither do the convolutions.
local function padding(conf) return (conf.causal or conf.chunk) and "causal" or "same" end

local convolution = define("nn.convolution", function(self, x)
    local conf, width = self.conf, x:ncol()
    x = self:layer("norm", nn.layer_norm())(x)
    x = nn.glu()(self:layer("widen", nn.affine(2 * width))(x))
    x = self:layer("depthwise", nn.tdnn(width, { kernel = conf.kernel, groups = width, padding = padding(conf) }))(x)
    x = self:layer("inner_norm", nn.layer_norm())(x):silu()
    return self:layer("narrow", nn.affine(width))(x)
end, { pure = true })

local conformer_block = define("nn.conformer_block", function(self, x)
    local conf, drop = self.conf, nn.dropout(self.conf.dropout)
    local half_step = feed_forward({ activation = "silu", dropout = conf.dropout })
    x = x + 0.5 * drop(self:layer("first", half_step)(x))
    x = x + drop(self:layer("attention", self_attention(conf))(x))
    x = x + drop(self:layer("convolution", convolution(conf))(x))
    x = x + 0.5 * drop(self:layer("second", half_step)(x))
    return self:layer("norm", nn.layer_norm())(x)
end, { pure = true })

local transformer_block = define("nn.transformer_block", function(self, x)
    local conf, drop = self.conf, nn.dropout(self.conf.dropout)
    x = x + drop(self:layer("attention", self_attention(conf))(x))
    return x + drop(self:layer("feed_forward", feed_forward({ activation = "gelu", dropout = conf.dropout }))(x))
end, { pure = true })

local function through_blocks(self, kind, x)
    for k = 1, self.conf.blocks do
        local block = self:layer("block" .. k, kind(self.conf))
        x = (self.conf.recompute and nerv.recompute(block) or block)(x)
    end
    return x
end

local function conformer(self, x)
    local conf = self.conf
    for k = 1, 2 do
        x = self:layer("front" .. k, nn.tdnn(conf.width, { stride = 2, padding = padding(conf) }))(x):silu()
    end
    return through_blocks(self, conformer_block, x)
end

local function transformer(self, x)
    local conf = self.conf
    if x:ncol() ~= conf.width then x = self:layer("front", nn.affine(conf.width))(x) end
    return self:layer("norm", nn.layer_norm())(through_blocks(self, transformer_block, x))
end

return { conformer = conformer, transformer = transformer }
