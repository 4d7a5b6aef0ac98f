local reference = require("spec.speech.reference")
local signals = require("spec.speech.signals")
local support = require("spec.support")

local speech, near, raises = nerv.speech, support.near, support.raises

-- A single bin can nearly cancel, which a float's rounding then shows in its logarithm.
local TOLERANCES = { fbank = 2e-4, mfcc = 1e-3, spectrogram = 5e-3 }

local function at_8k(options)
    options = options or {}
    options.sample_frequency = 8000
    return options
end

support.on_each_device("features from samples", function(device)
    local function chirp(count, seed) return device.Float(signals.chirp(count, seed)) end

    for _, kind in ipairs({ "fbank", "mfcc", "spectrogram" }) do
        it(kind .. " follows its definition", function()
            for _, options in ipairs({
                { sample_frequency = 8000 },
                { sample_frequency = 16000, snip_edges = false },
                { sample_frequency = 8000, frame_length = 20.125, frame_shift = 7.125, snip_edges = false },
            }) do
                local features = speech[kind](chirp(1700), options)
                assert.equal(nerv.typename(device.Float(0, 0)), nerv.typename(features))
                near(reference[kind](signals.chirp(1700), options), features, TOLERANCES[kind])
            end
        end)

        it(kind .. " gives a batch the bits that it gives each utterance", function()
            local batch = {}
            for k, count in ipairs({ 10, 200, 1, 199, 9000, 280, 40, 3001, 120 }) do
                batch[k] = chirp(count, k)
            end
            for _, options in ipairs({ {}, { snip_edges = false }, { dither = 30 }, { subtract_mean = true } }) do
                nerv.seed(3)
                local together = speech[kind](batch, at_8k(options))
                assert.equal(#batch, #together)
                nerv.seed(3)
                for k, samples in ipairs(batch) do
                    near(speech[kind](samples, options), together[k])
                end
            end
            assert.same({}, speech[kind]({}))
        end)
    end

    it("transforms frames of any even length", function()
        for _, length in ipairs({ 4, 6, 8, 12, 18, 32, 50, 60, 98, 128, 194, 210, 400 }) do
            local options = at_8k({ frame_length = length / 8, round_to_power_of_two = false })
            local samples = signals.chirp(length + 100)
            near(reference.spectrogram(samples, options), speech.spectrogram(device.Float(samples), options), 5e-3)
        end
    end)

    it("transforms very long frames", function()
        local samples = signals.chirp(9000)
        for _, milliseconds in ipairs({ 500, 1100 }) do
            local options = at_8k({ frame_length = milliseconds, frame_shift = 20 })
            local features = speech.spectrogram(device.Float(samples), options)
            local last = features:nrow() - 1
            local tail = device.Float(samples):rows(160 * last, #samples):totable()
            near(reference.spectrogram(tail, options, 40)[1], features:cols(0, 40):totable()[last + 1], 2e-2)
        end
    end)

    it("mirrors a signal that is shorter than a frame", function()
        local options = at_8k({ snip_edges = false })
        near(reference.fbank(signals.chirp(45), options), speech.fbank(chirp(45), options), 1e-3)
    end)

    it("gives a 0x0 matrix for too few samples, as Kaldi does", function()
        for _, samples in ipairs({ chirp(199), device.Float(0, 1), device.Float(0, 0) }) do
            local features = speech.mfcc(samples, at_8k())
            assert.same({ 0, 0 }, { features:nrow(), features:ncol() })
        end
    end)

    it("floors the logarithm of silence", function()
        local features = speech.fbank(device.Float(400, 1), at_8k({ use_energy = true }))
        near({ math.log(2 ^ -23), math.log(2 ^ -23) }, { features:min(), features:max() }, 1e-5)
    end)

    it("reads views, and any floating type", function()
        local expected = speech.fbank(chirp(900), at_8k())
        near(expected, speech.fbank(signals.strided(device.Float, signals.chirp(900)), at_8k()))
        near(expected, speech.fbank(signals.strided(device.Double, signals.chirp(900)), at_8k()))
        local halves = chirp(900):to(device.Half)
        near(speech.fbank(halves:to(device.Float), at_8k()), speech.fbank(halves, at_8k()))
    end)

    it("takes the first channel, or the one asked for", function()
        local stereo = nerv.hcat({ chirp(500, 1), chirp(500, 2) })
        near(speech.fbank(chirp(500, 1), at_8k()), speech.fbank(stereo, at_8k()))
        near(speech.fbank(chirp(500, 2), at_8k()), speech.fbank(stereo, at_8k({ channel = 1 })))
        raises(function() speech.fbank(stereo, at_8k({ channel = 2 })) end, "500x2 has no channel 2")
    end)

    it("confines a sample that is not finite to the frames that hold it", function()
        local clean = speech.mfcc(chirp(1000), at_8k()):totable()
        for _, poison in ipairs({ 0 / 0, 1 / 0 }) do
            local samples = chirp(1000)
            samples:set(450, 0, poison)
            for t, row in ipairs(speech.mfcc(samples, at_8k()):totable()) do
                local holds_it = t >= 5 and t <= 6
                for j, x in ipairs(row) do
                    near(holds_it and 0 / 0 or clean[t][j], x)
                end
            end
        end
    end)

    it("dithers with normal noise of the given deviation, from the seed", function()
        local options = at_8k({ dither = 3, use_energy = true, use_log_fbank = false, remove_dc_offset = false })
        local function dithered(on, seed)
            nerv.seed(seed)
            return speech.fbank(on.Float(80000, 1), options):cols(0, 1)
        end
        -- A frame's energy over the variance is chi-squared, with a degree of freedom for each of its 200 samples.
        local energies = dithered(device, 1):exp() / 9
        near(200, energies:mean(), 2)
        near(20, (energies - 200):norm() / math.sqrt(energies:nrow()), 2)
        near(dithered(support.host, 1), dithered(device, 1), 1e-4)
        assert.are_not.same(dithered(device, 1):totable(), dithered(device, 2):totable())
    end)

    it("leaves the random stream alone without dither", function()
        nerv.seed(5)
        local expected = device.Float(1, 4):uniform(0, 1)
        nerv.seed(5)
        speech.fbank(chirp(400), at_8k())
        near(expected, device.Float(1, 4):uniform(0, 1))
    end)

    it("keeps the plans of different options apart", function()
        local samples, first = chirp(300), {}
        for _ = 1, 2 do
            for bins = 3, 20 do
                local features = speech.fbank(samples, at_8k({ num_mel_bins = bins }))
                first[bins] = first[bins] or features
                assert.equal(bins, features:ncol())
                near(first[bins], features)
            end
        end
    end)
end)

describe("features from a file", function()
    local path = "spec/fixtures/speech/chirp.wav"

    it("use its rate, and mix with samples in a batch", function()
        local samples = nerv.load(path)
        local expected = speech.mfcc(samples, at_8k())
        near(expected, speech.mfcc(path))
        near({ expected, expected }, speech.mfcc({ path, samples }, at_8k()))
    end)

    it("refuse another rate unless resampling is allowed", function()
        local function at(options)
            return function() speech.fbank(path, options) end
        end
        raises(at({ sample_frequency = 16000 }), "chirp.wav is sampled at 8000 Hz", "16000", "allow_upsample")
        raises(at({ sample_frequency = 4000, allow_upsample = true }), "allow_downsample")
    end)

    it("refuse what is missing or is not audio", function()
        local other = support.scratch_folder() .. "/m.npy"
        raises(function() speech.fbank(other) end, "m.npy")
        nerv.save(other, nerv.MMatrixFloat(400, 1))
        raises(function() speech.fbank(other) end, "fbank", "m.npy is not audio")
    end)
end)

describe("features refuse", function()
    local samples = nerv.MMatrixFloat(signals.chirp(400))

    it("what is not audio, at the caller's line", function()
        raises(function() speech.fbank() end, "features_spec.lua:", "fbank: audio must be a path or a matrix, not nil")
        raises(function() speech.mfcc({ samples, 3 }, at_8k()) end, "mfcc", "not 3")
        raises(function() speech.mfcc(at_8k()) end, "not a table")
        raises(function() speech.fbank(samples) end, "features_spec.lua:", "sample_frequency")
        raises(function() speech.fbank(samples:trans(), at_8k()) end, "1x400 has more channels than samples")
        raises(function() speech.fbank(samples:to(nerv.MMatrixShort), at_8k()) end, "floating type", "Short")
    end)

    it("a batch on two devices #gpu", function()
        raises(function() speech.fbank({ samples, samples:to(nerv.CuMatrixFloat) }, at_8k()) end, "differ in device")
    end)

    it("options that make no sense, by name", function()
        for name, values in pairs({
            num_mel_bins = { 2, 120, 2 ^ 40, 2.5, "23" },
            num_ceps = { 0, 24 },
            frame_length = { 0, 0.2, -25, 1e9 },
            frame_shift = { 0, 0.1, 1e30 },
            low_freq = { -1, 4000 },
            high_freq = { 10, 4001, -3990 },
            dither = { -1, 0 / 0, 1e300 },
            preemphasis_coefficient = { -0.1, 1.5 },
            window_type = { "hann", 1 },
            snip_edges = { "false", 0 },
            vtln_warp = { 0, -1, 100 },
            channel = { -2, 1 },
            use_power = { true },
            num_mel_bin = { 23 },
        }) do
            for _, value in ipairs(values) do
                raises(function() speech.mfcc(samples, at_8k({ [name] = value })) end, "mfcc: ", name)
            end
        end
        raises(function() speech.mfcc(samples, { sample_frequency = 0 }) end, "sample_frequency must be positive")
        raises(function() speech.mfcc(samples, at_8k({ vtln_warp = 1.1, vtln_low = 10 })) end, "vtln_low")
        raises(function() speech.mfcc(samples, { sample_frequency = 11025, round_to_power_of_two = false }) end, "even")
    end)

    it("any value of any option, or else give a whole matrix", function()
        local extremes = { 0, -1, 1, 0.5, 1e-30, 1e30, -1e30, 2 ^ 31, 2 ^ 53, 0 / 0, 1 / 0, "", true, {} }
        for kind, describe_options in pairs(require("nerv.native").speech_options) do
            for _, option in ipairs(describe_options()) do
                for _, value in ipairs(extremes) do
                    local options = at_8k({ snip_edges = false, vtln_warp = kind == "mfcc" and 0.9 or nil })
                    options[option.name] = value
                    local succeeded, result = pcall(speech[kind], samples, options)
                    assert.truthy(succeeded and result:totable() or result:find(kind .. ": ", 1, true))
                end
            end
        end
    end)
end)
