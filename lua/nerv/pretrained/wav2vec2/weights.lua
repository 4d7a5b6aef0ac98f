-- The tensors of transformers' wav2vec2 and HuBERT, under the ids and in the layouts of nerv's parameters.
local Folder = require("nerv.pretrained.folder")
local nerv = require("nerv.namespace")

-- Each of these reads the module `key` into the parameters of the layer `id`.

local function norm(from, to, id, key, width)
    to(id .. ".weight", from(key .. ".weight", width))
    to(id .. ".bias", from(key .. ".bias", width))
end

local function linear(from, to, id, key, outputs, inputs)
    to(id .. ".weight", from(key .. ".weight", outputs, inputs):trans())
    to(id .. ".bias", from(key .. ".bias", outputs))
end

local function features(from, to, config)
    for k, width in ipairs(config.conv_dim) do
        local id, key = "features.conv" .. k, "feature_extractor.conv_layers." .. k - 1
        local weight = from(key .. ".conv.weight", width, config.conv_dim[k - 1] or 1, config.conv_kernel[k])
        to(id .. ".weight", Folder.as_tdnn(weight, width))
        if config.conv_bias then to(id .. ".bias", from(key .. ".conv.bias", width)) end
        if config.feat_extract_norm == "layer" or k == 1 then
            norm(from, to, "features.norm" .. k, key .. ".layer_norm", width)
        end
    end
end

local POSITIONS = "encoder.pos_conv_embed.conv."

-- The kernel is stored as a direction, and a length for each of its frames. PyTorch has had two names for those.
local function positions(from, to, config, has_old_names)
    local width, kernel = config.hidden_size, config.num_conv_pos_embeddings
    local length_key = has_old_names and "weight_g" or "parametrizations.weight.original0"
    local direction_key = has_old_names and "weight_v" or "parametrizations.weight.original1"
    local direction = from(POSITIONS .. direction_key, width, width / config.num_conv_pos_embedding_groups, kernel)
    local scale = from(POSITIONS .. length_key, 1, 1, kernel) / direction:pow(2):colsum():sqrt()
    to("positions.conv.weight", Folder.as_tdnn(direction:mul_elem(scale), width))
    to("positions.conv.bias", from(POSITIONS .. "bias", width))
end

local function block(from, to, id, key, config)
    local width, weights, biases = config.hidden_size, {}, {}
    for k, name in ipairs({ "q", "k", "v" }) do
        local projection = ("%s.attention.%s_proj"):format(key, name)
        weights[k], biases[k] = from(projection .. ".weight", width, width), from(projection .. ".bias", width)
    end
    to(id .. ".attention.qkv.weight", nerv.vcat(weights):trans())
    to(id .. ".attention.qkv.bias", nerv.hcat(biases))
    linear(from, to, id .. ".attention.mix", key .. ".attention.out_proj", width, width)
    norm(from, to, id .. ".norm1", key .. ".layer_norm", width)
    linear(from, to, id .. ".up", key .. ".feed_forward.intermediate_dense", config.intermediate_size, width)
    linear(from, to, id .. ".down", key .. ".feed_forward.output_dense", width, config.intermediate_size)
    norm(from, to, id .. ".norm2", key .. ".final_layer_norm", width)
end

---Calls `to(id, values)` for each parameter.
---@param folder nerv.ModelFolder
---@param config table
---@param to fun(id: string, values: nerv.Matrix)
return function(folder, config, to)
    local prefix = folder.config.model_type .. "."
    if not (config.has_head or folder:has(prefix .. POSITIONS .. "bias")) then prefix = "" end
    local function from(key, ...) return folder:tensor(key:find("^lm_head") and key or prefix .. key, { ... }) end
    local width, channels = config.hidden_size, config.conv_dim[#config.conv_dim]

    features(from, to, config)
    if config.feat_proj_layer_norm then norm(from, to, "projection.norm", "feature_projection.layer_norm", channels) end
    linear(from, to, "projection.affine", "feature_projection.projection", width, channels)
    positions(from, to, config, folder:has(prefix .. POSITIONS .. "weight_g"))
    norm(from, to, config.do_stable_layer_norm and "norm" or "positions.norm", "encoder.layer_norm", width)
    for k = 1, config.num_hidden_layers do
        block(from, to, "block" .. k, "encoder.layers." .. k - 1, config)
    end
    local further = ("%sencoder.layers.%d.final_layer_norm.weight"):format(prefix, config.num_hidden_layers)
    folder:warn_of_further_layers(further, "num_hidden_layers")
    if config.has_head then linear(from, to, "head.affine", "lm_head", config.vocab_size, width) end
end
