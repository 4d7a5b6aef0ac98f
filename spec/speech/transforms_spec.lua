local reference = require("spec.speech.reference")
local signals = require("spec.speech.signals")
local support = require("spec.support")

local speech, near, raises = nerv.speech, support.near, support.raises

local SHAPES = { { 2, 1 }, { 3, 13 }, { 70, 8 }, { 150, 37 } }
local TOLERANCES = { Half = 2e-2, BFloat16 = 0.1, Float = 2e-5, Double = 1e-11 }

---Calls `check(view, rows, tolerance)` for each shape and floating type, with the rows as that type holds them.
local function for_all_features(device, check)
    for _, name in ipairs(support.FLOATING) do
        for _, shape in ipairs(SHAPES) do
            local view = signals.strided(device[name], signals.features(shape[1], shape[2]))
            check(view, view:totable(), TOLERANCES[name])
        end
    end
end

local function uneven_batch(device)
    local batch = { device.Float(0, 0) }
    for k, nrow in ipairs({ 1, 5000, 2, 17, 0, 64 }) do
        batch[k + 1] = nrow > 0 and device.Float(signals.features(nrow, 19, k)) or device.Float(0, 19)
    end
    return batch
end

local function treats_a_batch_as_its_parts(device, transform, ...)
    local batch = uneven_batch(device)
    local together = transform(batch, ...)
    assert.equal(#batch, #together)
    for k, m in ipairs(batch) do
        assert.equal(m:nrow(), together[k]:nrow())
        near(transform(m, ...), together[k])
    end
    assert.same({}, transform({}, ...))
end

support.on_each_device("deltas", function(device)
    it("follow their definition, in the features' own type", function()
        for_all_features(device, function(m, rows, tolerance)
            local result = speech.deltas(m)
            assert.equal(nerv.typename(m), nerv.typename(result))
            near(reference.deltas(rows, 2, 2), result, tolerance)
        end)
    end)

    it("take any order and window", function()
        local rows = signals.features(9, 3)
        for order = 0, 3 do
            for _, window in ipairs({ 1, 5 }) do
                local result = speech.deltas(device.Double(rows), { delta_order = order, delta_window = window })
                near(reference.deltas(rows, order, window), result, 1e-12)
            end
        end
    end)

    it("can truncate the features first", function()
        local m = device.Float(signals.features(9, 5))
        near(speech.deltas(m:cols(0, 2)), speech.deltas(m, { truncate = 2 }))
    end)

    it("do not spread NaN through a weight of 0", function()
        local m = device.Float({ { 1 }, { 0 / 0 }, { 3 } })
        local result = speech.deltas(m, { delta_order = 1, delta_window = 1 })
        near({ { 1, 0 / 0 }, { 0 / 0, 1 }, { 3, 0 / 0 } }, result)
    end)

    it("treat a batch as its parts", function() treats_a_batch_as_its_parts(device, speech.deltas) end)

    it("refuse bad arguments", function()
        local m = device.Float(4, 3)
        raises(function() speech.deltas("m") end, "transforms_spec.lua:", "deltas: expected a matrix or a list")
        raises(function() speech.deltas({ m, 1 }) end, "entry 2")
        raises(function() speech.deltas({ m, device.Float(4, 2) }) end, "differ in width")
        raises(function() speech.deltas({ m, device.Double(4, 3) }) end, "differ in element type")
        raises(function() speech.deltas(device.Int(4, 3)) end, "floating")
        raises(function() speech.deltas(m, { order = 1 }) end, "unknown option", "delta_order")
        for _, name in ipairs({ "delta_order", "delta_window", "truncate" }) do
            for _, value in ipairs({ -1, 1.5, 2 ^ 40, 0 / 0 }) do
                raises(function() speech.deltas(m, { [name] = value }) end, name)
            end
        end
    end)
end)

support.on_each_device("cmvn", function(device)
    it("normalizes an utterance by its own statistics", function()
        for_all_features(device, function(m, rows, tolerance)
            near(reference.cmvn(rows, false, rows), speech.cmvn(m), tolerance)
            near(reference.cmvn(rows, true, rows), speech.cmvn(m, { norm_vars = true }), tolerance)
        end)
    end)

    it("gathers Kaldi's statistics, of an utterance or of a batch", function()
        for_all_features(device, function(m, rows) near(reference.cmvn_stats(rows), speech.cmvn_stats(m), 1e-9) end)
        local batch = uneven_batch(device)
        local all = nerv.vcat({ unpack(batch, 2) })
        near(reference.cmvn_stats(all:totable()), speech.cmvn_stats(batch), 1e-7)
    end)

    it("applies given statistics, from either device", function()
        local rows, population = signals.features(7, 9), signals.features(50, 9, 2)
        for _, class in ipairs({ device.Double, nerv.MMatrixDouble, device.Float }) do
            local stats = signals.strided(class, reference.cmvn_stats(population))
            local results = speech.cmvn({ device.Float(rows), device.Float(rows) }, { norm_vars = true, stats = stats })
            near({ reference.cmvn(rows, true, population), reference.cmvn(rows, true, population) }, results, 2e-5)
        end
    end)

    it("can be reversed", function()
        local m = device.Double(signals.features(20, 4))
        for _, norm_vars in ipairs({ false, true }) do
            local options = { norm_vars = norm_vars, stats = speech.cmvn_stats(m) }
            local normalized = speech.cmvn(m, options)
            options.reverse = true
            near(m, speech.cmvn(normalized, options), 1e-12)
        end
    end)

    it("skips the columns it is told to, or all without norm_means", function()
        local m = device.Float({ { 1, 2, 3 }, { 3, 6, 9 } })
        near({ { 1, -2, 3 }, { 3, 2, 9 } }, speech.cmvn(m, { skip_dims = { 0, 2 } }))
        near(m, speech.cmvn(m, { norm_means = false }))
    end)

    it(
        "makes a constant column 0",
        function() near(device.Float(3, 2), speech.cmvn(device.Float(3, 2):fill(-15.9), { norm_vars = true })) end
    )

    it(
        "treats a batch as its parts",
        function() treats_a_batch_as_its_parts(device, speech.cmvn, { norm_vars = true }) end
    )

    it("refuses bad arguments", function()
        local m = device.Float(4, 3)
        raises(function() speech.cmvn(m, { stats = m }) end, "cmvn: the stats for", "must be 2x4")
        raises(function() speech.cmvn(m, { stats = nerv.MMatrixDouble(2, 4) }) end, "count 0 frames")
        raises(function() speech.cmvn(m, { stats = "file" }) end, "stats must be a matrix")
        raises(function() speech.cmvn(m, { norm_vars = true, norm_means = false }) end, "norm_vars needs norm_means")
        raises(function() speech.cmvn(m, { reverse = true }) end, "reverse needs stats")
        raises(function() speech.cmvn(m, { skip_dims = { 3 } }) end, "skip_dims holds 3")
        raises(function() speech.cmvn(m, { skip_dims = "0:1" }) end, "skip_dims must be a list")
        raises(function() speech.cmvn(m, { skip_dims = { [2] = true } }) end, "skip_dims must be a list without gaps")
        raises(function() speech.cmvn_stats({}) end, "transforms_spec.lua:", "no frames")
    end)
end)

support.on_each_device("splice", function(device)
    it("puts each row beside its neighbours", function()
        local m = device.Float({ { 1 }, { 2 }, { 3 } })
        near({ { 1, 1, 1, 2 }, { 1, 1, 2, 3 }, { 1, 2, 3, 3 } }, speech.splice(m, 2, 1))
    end)

    it("treats a batch as its parts", function() treats_a_batch_as_its_parts(device, speech.splice, 1, 2) end)
end)

support.on_each_device("resample", function(device)
    local function tones(seconds, rate, ...)
        local rows = {}
        for i = 1, seconds * rate do
            rows[i] = {}
            for channel, hertz in ipairs({ ... }) do
                rows[i][channel] = 0.5 * math.sin(2 * math.pi * hertz * (i - 1) / rate)
            end
        end
        return rows
    end
    local function middle(m) return m:rows(math.floor(m:nrow() / 4), math.floor(m:nrow() * 3 / 4)) end

    it("keeps each channel's tone, in phase", function()
        for _, case in ipairs({ { "Float", 44100, 8000 }, { "Double", 8000, 22050 }, { "Half", 8000, 8000 } }) do
            local class, from, to = device[case[1]], unpack(case, 2)
            local result = speech.resample(signals.strided(class, tones(0.5, from, 440, 1500)), from, to)
            assert.equal(nerv.typename(class(0, 0)), nerv.typename(result))
            assert.equal(to / 2, result:nrow())
            near(middle(nerv.MMatrixDouble(tones(0.5, to, 440, 1500))), middle(result), 1e-3)
        end
    end)

    it(
        "removes what the new rate cannot hold",
        function()
            near(0, middle(speech.resample(device.Float(tones(0.5, 16000, 4400)), 16000, 8000)):abs():max(), 1e-5)
        end
    )

    it("takes a list, with short and empty recordings", function()
        local results = speech.resample({ device.Float(0, 1), device.Float(3, 1), device.Float(99, 2) }, 8000, 16000)
        near({ device.Float(0, 1), device.Float(6, 1), device.Float(198, 2) }, results)
    end)

    it("refuses absurd rates", function()
        for _, rate in ipairs({ 0, -8000, 0 / 0, 1 / 0, 1e12, 2 }) do
            raises(
                function() speech.resample(device.Float(9, 1), 8000, rate) end,
                "resample: cannot resample from 8000"
            )
        end
        raises(function() speech.resample(device.Float(9, 1), 8000) end, "the new rate must be a number")
    end)
end)
