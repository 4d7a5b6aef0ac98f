local support = require("spec.support")

local near, speech = support.near, nerv.speech

support.on_each_device("a warp", function(device)
    it("moves one position to another, keeps both ends, and interpolates between", function()
        local ramp = device.Float({ { 0, 10, 20, 30, 40 } })
        near({ { 0, 5, 10, 25, 40 } }, speech.freq_warp(ramp, 1, 2))
        near({ { 0 }, { 5 }, { 10 }, { 25 }, { 40 } }, speech.time_warp(ramp:trans(), 1, 2))
        near(ramp, speech.freq_warp(ramp, 3, 3))
        near(ramp, speech.time_warp(ramp, 0, 0))
    end)

    it("keeps the class, and takes an empty matrix", function()
        assert.equal(device.Double, getmetatable(speech.time_warp(device.Double(4, 2), 1, 2)))
        near(0, speech.time_warp(device.Float(0, 40), 1, 2):nrow())
    end)

    it("refuses a position off the axis", function()
        for _, position in ipairs({ -1, 4.5, 0 / 0 }) do
            support.raises(function() speech.time_warp(device.Float(5, 9), position, 2) end, "from 0 to 4")
            support.raises(function() speech.freq_warp(device.Float(9, 5), 2, position) end, "from 0 to 4")
        end
    end)
end)

describe("a warp by the texture hardware #gpu", function()
    it("agrees with the host within its 8-bit weights", function()
        nerv.seed(1)
        local spectrogram = nerv.MMatrixFloat(3000, 80):uniform(0, 1)
        local texture = nerv.CuTexture(spectrogram)
        for _, case in ipairs({ { speech.time_warp, 1000, 1234.5 }, { speech.freq_warp, 50.3, 41 } }) do
            local warp, from, to = unpack(case)
            near(warp(spectrogram, from, to), warp(texture, from, to), 2 ^ -8)
            near(warp(texture, from, to), warp(spectrogram:to(nerv.CuMatrixFloat), from, to))
        end
    end)
end)
