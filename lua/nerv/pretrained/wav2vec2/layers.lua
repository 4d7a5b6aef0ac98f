-- The layers of wav2vec2, which are also HuBERT's. They use nothing that a script could not.
local nn = require("nerv.nn")

local layers = {}

local function norm(self, name) return self:layer(name, nn.layer_norm({ epsilon = self.conf.epsilon })) end

layers.normalize = nn.define("wav2vec2.normalize", function(_, samples)
    local centred = samples - samples:colmean()
    return centred / (centred:pow(2):colmean() + 1e-7):sqrt()
end, { pure = true })

layers.features = nn.define("wav2vec2.features", function(self, x)
    local conf = self.conf
    for k, width in ipairs(conf.widths) do
        local options = { kernel = conf.kernels[k], stride = conf.strides[k], padding = "valid", bias = conf.bias }
        x = self:layer("conv" .. k, nn.tdnn(width, options))(x)
        if conf.norm == "layer" or k == 1 then
            x = self:layer("norm" .. k, conf.norm == "layer" and nn.layer_norm() or nn.group_norm(width))(x)
        end
        x = x:gelu()
    end
    return x
end, { pure = true })

layers.projection = nn.define("wav2vec2.projection", function(self, x)
    if self.conf.norm then x = norm(self, "norm")(x) end
    return nn.dropout(self.conf.dropout)(self:layer("affine", nn.affine(self.conf.width))(x))
end, { pure = true })

layers.positions = nn.define("wav2vec2.positions", function(self, x)
    local conf = self.conf
    local padding = { math.floor(conf.kernel / 2), math.floor((conf.kernel - 1) / 2) }
    local conv = nn.tdnn(x:ncol(), { kernel = conf.kernel, groups = conf.groups, padding = padding })
    x = x + self:layer("conv", conv)(x):gelu()
    return nn.dropout(conf.dropout)(conf.norm_first and x or norm(self, "norm")(x))
end, { pure = true })

layers.block = nn.define("wav2vec2.block", function(self, x)
    local conf, drop = self.conf, nn.dropout(self.conf.dropout)
    local function feed_forward(y)
        y = nn.dropout(conf.inner_dropout)(self:layer("up", nn.affine(conf.inner_width))(y):gelu())
        return self:layer("down", nn.affine(x:ncol()))(y)
    end
    for k, part in ipairs({ self:layer("attention", nn.attention({ heads = conf.heads })), feed_forward }) do
        local normalized = norm(self, "norm" .. k)
        x = conf.norm_first and x + drop(part(normalized(x))) or normalized(x + drop(part(x)))
    end
    return x
end, { pure = true })

layers.head = nn.define(
    "wav2vec2.head",
    function(self, x) return self:layer("affine", nn.affine(self.conf.classes))(nn.dropout(self.conf.dropout)(x)) end,
    { pure = true }
)

return layers
