-- What nerv reads of a wav2vec2's or a HuBERT's settings. The defaults are those of transformers.
local Folder = require("nerv.pretrained.folder")
local checks = require("nerv.checks")

local COUNTS = checks.rule("a list of whole numbers of at least 1", function(list)
    if type(list) ~= "table" then return false end
    for _, value in ipairs(list) do
        if not checks.count.accepts(value) then return false end
    end
    return #list > 0
end)

local MODEL = {
    conv_dim = { COUNTS, { 512, 512, 512, 512, 512, 512, 512 } },
    conv_kernel = { COUNTS, { 10, 3, 3, 3, 3, 2, 2 } },
    conv_stride = { COUNTS, { 5, 2, 2, 2, 2, 2, 2 } },
    conv_bias = { checks.flag, false },
    feat_extract_norm = { Folder.only("group", "layer"), "group" },
    feat_extract_activation = { Folder.only("gelu"), "gelu" },
    feat_proj_layer_norm = { checks.flag, true },
    num_conv_pos_embeddings = { checks.count, 128 },
    num_conv_pos_embedding_groups = { checks.count, 16 },
    conv_pos_batch_norm = { Folder.only(false), false },
    hidden_size = { checks.count, 768 },
    hidden_act = { Folder.only("gelu"), "gelu" },
    intermediate_size = { checks.count, 3072 },
    num_hidden_layers = { checks.count, 12 },
    num_attention_heads = { checks.count, 12 },
    do_stable_layer_norm = { checks.flag, false },
    layer_norm_eps = { checks.positive, 1e-5 },
    add_adapter = { Folder.only(false), false },
    adapter_attn_dim = { Folder.only(false), false },
    feat_proj_dropout = { checks.fraction, 0 },
    hidden_dropout = { checks.fraction, 0.1 },
    activation_dropout = { checks.fraction, 0.1 },
    final_dropout = { checks.fraction, 0.1 },
}
local CLASSES = checks.rule(
    "a whole number from 1 to 2^20",
    function(n) return checks.count.accepts(n) and n <= 2 ^ 20 end
)
local HEAD = { vocab_size = { CLASSES, 32 }, pad_token_id = { checks.whole, 0 } }
local AUDIO = {
    do_normalize = { checks.flag, true },
    sampling_rate = { checks.count, 16000 },
    feature_size = { Folder.only(1), 1 },
}

local function read(folder, file, settings, found)
    local rules, defaults = {}, {}
    for key, setting in pairs(settings) do
        rules[key], defaults[key] = setting[1], setting[2]
    end
    for key, value in pairs(folder:settings(file, rules, defaults)) do
        found[key] = value
    end
    return found
end

---@param folder nerv.ModelFolder
---@return table config the settings under their own names, and `has_head`
return function(folder)
    local config = read(folder, "config.json", MODEL, {})
    if #config.conv_kernel ~= #config.conv_dim or #config.conv_stride ~= #config.conv_dim then
        folder:refuse("config.json: conv_dim, conv_kernel and conv_stride must be equally long")
    end
    for _, parts in ipairs({ "num_attention_heads", "num_conv_pos_embedding_groups" }) do
        if config.hidden_size % config[parts] ~= 0 then
            folder:refuse("config.json: %s must divide hidden_size", parts)
        end
    end
    local family = folder.config.model_type == "hubert" and "Hubert" or "Wav2Vec2"
    local architecture = folder:architecture(family .. "ForCTC", family .. "Model", family .. "ForPreTraining")
    config.has_head = architecture == family .. "ForCTC" or architecture == nil and folder:has("lm_head.weight")
    return read(
        folder,
        folder:audio_file(),
        AUDIO,
        config.has_head and read(folder, "config.json", HEAD, config) or config
    )
end
