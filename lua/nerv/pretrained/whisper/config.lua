-- The settings of a Whisper model that nerv uses, or must refuse.
local checks = require("nerv.checks")

local SIZES = {
    d_model = 384,
    num_mel_bins = 80,
    vocab_size = 51865,
    max_source_positions = 1500,
    max_target_positions = 448,
    encoder_layers = 4,
    decoder_layers = 4,
    encoder_attention_heads = 6,
    decoder_attention_heads = 6,
    encoder_ffn_dim = 1536,
    decoder_ffn_dim = 1536,
}

---@param folder nerv.ModelFolder
---@return table config with transformers' names and defaults
return function(folder)
    folder:architecture("WhisperForConditionalGeneration", "WhisperModel")
    local rules, defaults = {}, {}
    local function add(name, default, rule)
        rules[name], defaults[name] = rule or folder.only(default), default
    end
    for name, default in pairs(SIZES) do
        add(name, default, checks.count)
    end
    add("dropout", 0, checks.fraction)
    add("activation_dropout", 0, checks.fraction)
    add("activation_function", "gelu")
    add("scale_embedding", false)
    add("tie_word_embeddings", true)
    local config = folder:settings("config.json", rules, defaults)
    for _, name in ipairs({ "encoder_attention_heads", "decoder_attention_heads" }) do
        if config.d_model % config[name] ~= 0 then
            folder:refuse("config.json: %s, %d, does not divide d_model, %d", name, config[name], config.d_model)
        end
    end
    -- Half must hold a prompt, and the other half the four tokens that start a transcript and some text.
    if config.max_target_positions < 16 then folder:refuse("config.json: max_target_positions must be at least 16") end

    rules, defaults = {}, {}
    add("sampling_rate", 16000)
    add("n_fft", 400)
    add("hop_length", 160)
    -- Each of the encoder's positions is two hops.
    add("chunk_length", config.max_source_positions * 2 * defaults.hop_length / defaults.sampling_rate)
    add("feature_size", config.num_mel_bins)
    folder:settings(folder:audio_file(), rules, defaults)
    return config
end
