-- The kinds of published model, by config.json's model_type. The module `model` returns `function(folder, options)`,
-- which gives a `nerv.PretrainedModel`. The module `layers` defines the layers that are named KIND.NAME.
return {
    wav2vec2 = { model = "nerv.pretrained.wav2vec2", layers = "nerv.pretrained.wav2vec2.layers" },
    hubert = { model = "nerv.pretrained.wav2vec2" },
    whisper = { model = "nerv.pretrained.whisper", layers = "nerv.pretrained.whisper.network" },
}
