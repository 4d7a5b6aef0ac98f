local support = require("spec.support")
local training = require("spec.support.training")

local nn, near, raises = nerv.nn, support.near, support.raises

local function scratch_model() return support.scratch_folder() .. "/model.safetensors" end

support.on_each_device("a saved model", function(device)
    it("comes back with its weights, its transform and the user's metadata", function()
        local steps = { { "fbank", { sample_frequency = 8000, num_mel_bins = 4 } }, { "cmvn" }, { "splice", 1, 0 } }
        local metadata =
            { words = { "zéro", 'o"ne\n' }, ["$param"] = math.huge, priors = device.Double({ { 0.1, 0.9 } }) }
        local layers = training.network(device, { 8, 6, 2 }):layers()
        local net, path =
            nn.sequential(layers, { transform = nn.transform(steps), metadata = metadata }), scratch_model()
        steps[1][2].num_mel_bins = 99
        net:params()[2].frozen = true
        net:save(path)

        local samples = nerv.MMatrixFloat(800, 1):uniform(-0.5, 0.5)
        for _, name in ipairs({ "host", device.name }) do
            local loaded = nn.load(path, { device = name })
            near(training.weights(net), training.weights(loaded))
            near(net:forward(net.transform(samples)), loaded:forward(loaded.transform(samples)), 1e-5)
            assert.same(
                { name, metadata.words, math.huge },
                { loaded.device, loaded.metadata.words, loaded.metadata["$param"] }
            )
            near(metadata.priors, loaded.metadata.priors)
            assert.same({ true }, { loaded:params()[2].frozen, loaded:params()[1].frozen })
        end
    end)

    it("keeps a shared layer shared", function()
        local layer, path = training.network(device, { 3, 3 }):layers()[1], scratch_model()
        nn.sequential({ layer, nn.relu(), layer }):save(path)
        local layers = nn.load(path, { device = device.name }):layers()
        assert.equal(layers[1], layers[3])
    end)

    it("of format 1 still opens", function()
        local net = nn.load("spec/fixtures/models/format-1.safetensors", { device = device.name })
        assert.same({ labels = { "no", "yes" } }, net.metadata)
        -- Twice the input, beside the frame before; a ReLU over {{1, -1}, {2, 0}} and {0.5, 0}; then {{1}, {3}} and -1.
        near({ { 5.5 }, { 0.5 } }, net:forward(net.transform(nerv.MMatrixFloat({ { 1 }, { -0.25 } }))))
    end)
end)

describe("a model file", function()
    local function saved_with(change)
        local path = scratch_model()
        training.network(support.host, { 3, 2 }):save(path)
        local file = nerv.open(path)
        local tensors = { ["affine1.weight"] = file:get("affine1.weight"), ["affine1.bias"] = file:get("affine1.bias") }
        local header = file:metadata()
        change(header, tensors)
        nerv.save(path, tensors, { metadata = header })
        return path
    end

    it("that is damaged, foreign or newer is refused by name", function()
        local function edit(from, to)
            return function(header) header["nerv.model"] = header["nerv.model"]:gsub(from, to) end
        end
        for cause, change in pairs({
            ["no nerv model"] = function(header) header["nerv.format_version"] = nil end,
            ['format "2"'] = function(header) header["nerv.format_version"] = "2" end,
            ["damaged"] = function(header) header["nerv.model"] = "[]" end,
            ["affine1.bias"] = function(_, tensors) tensors["affine1.bias"] = nil end,
            ["must be 3x2"] = function(_, tensors) tensors["affine1.weight"] = nerv.MMatrixFloat(2, 2) end,
            ["define that first"] = edit("nerv.AffineLayer", "nerv.Trainer"),
        }) do
            local path = saved_with(change)
            raises(function() nn.load(path, { device = "host" }) end, "model_file_spec.lua", path, cause)
        end
    end)

    it("is left whole by a save that fails", function()
        local path, net = saved_with(function() end), training.network(support.host, { 4, 2 })
        net.metadata.callback = print
        raises(function() net:save(path) end, "metadata", "a function")
        net.metadata = {}
        net.metadata.loop = net.metadata
        raises(function() net:save(path) end, "loop")
        assert.equal(3, nn.load(path, { device = "host" }).dim_in)
    end)
end)

describe("a transform", function()
    it("brings a file to its rate and to one channel", function()
        local path = support.scratch_folder() .. "/stereo.wav"
        nerv.save(path, nerv.MMatrixFloat(1600, 2):generate(function(_, j) return j / 2 end), { rate = 16000 })
        local samples = nn.transform({ { "audio", 8000 } })(path)
        near({ 800, 1, 0.25 }, { samples:nrow(), samples:ncol(), samples:get(400, 0) }, 1e-3)
    end)

    it("takes samples to be at its rate", function()
        local samples, transform =
            nerv.MMatrixFloat(800, 1):normal(0, 0.1), nn.transform({ { "audio", 8000 }, { "mfcc" } })
        near(nerv.speech.mfcc(samples, { sample_frequency = 8000 }), transform(samples))
        raises(function() transform(samples:trans()) end, "transform: audio: ", "trans()")
    end)

    it("refuses steps that it does not know", function()
        raises(function() nn.transform({ { "fft" } }) end, '"fbank"', 'not "fft"')
        raises(function() nn.transform({ { "splice", 5 } }) end, "argument 2 of splice")
        raises(function() nn.transform({ { "fbank", num_mel_bins = 40 } }) end, "does not take")
        raises(function() nn.transform({ fbank = {} }) end, "must be a list")
        raises(function() nn.transform({ { "fbank" }, nil, { "cmvn" } }) end, "must be a list")
    end)
end)
