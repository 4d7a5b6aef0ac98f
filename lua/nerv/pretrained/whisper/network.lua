-- Whisper's encoder and decoder. They use nothing that a script could not.
local nn = require("nerv.nn")

local network = {}

-- A layer of its own, because `rows` takes one utterance at a time.
local positions = nn.define(
    "whisper.positions",
    function(self, x) return x + self:param("weight", self.conf.count, x:ncol(), 0):rows(0, x:nrow()) end,
    { pure = true }
)

-- With `memory`, the encoder's output, it is a block of the decoder.
local block = nn.define("whisper.block", function(self, x, memory)
    local conf, drop = self.conf, nn.dropout(self.conf.dropout)
    local function normed(name) return self:layer(name .. "_norm", nn.layer_norm())(x) end
    local attention = nn.attention({ heads = conf.heads, causal = memory ~= nil })
    x = x + drop(self:layer("attention", attention)(normed("attention")))
    if memory then x = x + drop(self:layer("cross", nn.attention({ heads = conf.heads }))(normed("cross"), memory)) end
    local hidden = self:layer("up", nn.affine(conf.hidden))(normed("up")):gelu()
    return x + drop(self:layer("down", nn.affine(x:ncol()))(nn.dropout(conf.hidden_dropout)(hidden)))
end, { pure = true })

local listen = nn.define(
    "whisper.listen",
    function(self, x) return { memory = self:layer("encoder", self.conf.encoder)(x.features), tokens = x.tokens } end,
    { pure = true }
)

local decoder = nn.define("whisper.decoder", function(self, input)
    local conf = self.conf
    local embedding = self:param("embedding", conf.labels, input.memory:ncol())
    local x = self:layer("positions", positions({ count = conf.positions }))(embedding:gather_rows(input.tokens))
    x = nn.dropout(conf.block.dropout)(x)
    for k = 1, conf.blocks do
        x = self:layer("block" .. k, block(conf.block))(x, input.memory)
    end
    return self:layer("norm", nn.layer_norm())(x) * embedding:trans()
end, { pure = true })

local function block_conf(config, side, id)
    return {
        id = id,
        heads = config[side .. "_attention_heads"],
        hidden = config[side .. "_ffn_dim"],
        dropout = config.dropout,
        hidden_dropout = config.activation_dropout,
    }
end

---@param config table the settings of config.json
---@param device nerv.Device
---@return nerv.Network net from `features` and `tokens` to the scores of each token's successor
---@return nerv.Network encoder a part of it
function network.build(config, device)
    local layers = {
        nn.tdnn(config.d_model, { padding = 1, id = "encoder.conv1" }),
        nn.gelu(),
        nn.tdnn(config.d_model, { padding = 1, stride = 2, id = "encoder.conv2" }),
        nn.gelu(),
        positions({ count = config.max_source_positions, id = "encoder.positions" }),
        nn.dropout(config.dropout),
    }
    for k = 1, config.encoder_layers do
        table.insert(layers, block(block_conf(config, "encoder", "encoder.block" .. k)))
    end
    table.insert(layers, nn.layer_norm({ id = "encoder.norm" }))
    local encoder = nn.sequential(layers, { dim_in = config.num_mel_bins, device = device })
    local speller = decoder({
        id = "decoder",
        labels = config.vocab_size,
        positions = config.max_target_positions,
        blocks = config.decoder_layers,
        block = block_conf(config, "decoder"),
    })
    local dim_in = { features = config.num_mel_bins, tokens = 1 }
    return nn.sequential(
        { listen({ id = "encoder", encoder = encoder }), speller },
        { dim_in = dim_in, device = device }
    ),
        encoder
end

return network
