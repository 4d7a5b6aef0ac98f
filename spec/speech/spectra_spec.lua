local support = require("spec.support")

local speech, near, raises = nerv.speech, support.near, support.raises
local Exact = nerv.MMatrixDouble

-- Each kind of pass, odd and prime sizes, each length of chirp, and sizes for a block of the GPU and beyond its memory.
local SIZES = { 1, 2, 3, 4, 6, 10, 14, 15, 61, 67, 90, 166, 254, 400, 441, 512, 1103, 2048, 8192, 16384 }

support.on_each_device("spectra", function(device)
    it("are the discrete Fourier transform of each windowed frame, at any size", function()
        nerv.seed(1)
        for _, size in ipairs(SIZES) do
            local bins, hop = math.min(math.floor(size / 2) + 1, 50), math.ceil(size / 3)
            local x, window = Exact(size + 10 * hop + hop - 1, 1):normal(), Exact(size, 1):uniform()
            local some = Exact.linspace(0, math.floor(size / 2), bins):round()
            local angles = Exact(size, bins):generate(
                function(n, k) return -2 * math.pi * (n * some:get(0, k) % size) / size end
            )
            local frames = Exact(11, size):generate(function(t, n) return x:get(t * hop + n, 0) * window:get(n, 0) end)
            for _, Class in ipairs({ device.Float, device.Double }) do
                local allowed = Class == device.Float and 2e-6 or 1e-14
                local strided = Class(x:nrow(), 3):cols(1, 2):copy_from(x)
                local re, im = speech.stft(strided, { fft_size = size, hop = hop, window = window, center = false })
                near(frames * angles:cos(), re:gather_cols(some:to(Class)), allowed * math.sqrt(size), "re " .. size)
                near(frames * angles:sin(), im:gather_cols(some:to(Class)), allowed * math.sqrt(size), "im " .. size)
            end
        end
    end)

    it("are undone by istft", function()
        nerv.seed(2)
        for _, size in ipairs(SIZES) do
            for _, Class in ipairs({ device.Float, device.Double }) do
                local allowed = Class == device.Float and 1e-6 or 1e-14
                local x = Class(3 * size + 5, 1):uniform(-1, 1)
                for _, window in ipairs({ "hann", "sqrt_hann", "hamming", "blackman", "rectangular" }) do
                    local options =
                        { fft_size = size, window = window, pad = window == "hann" and "reflect" or "zeros" }
                    local re, im = speech.stft(x, options)
                    options.length = x:nrow()
                    near(0, (speech.istft(re, im, options) - x):abs():max(), allowed, window .. size)
                end
            end
        end
    end)

    it("match PyTorch's, librosa's and Whisper's", function()
        local recorded = {}
        for name, m in nerv.open("spec/fixtures/spectra/recorded.npz"):each() do
            recorded[name] = m:to(device.Float)
        end
        local x, options = recorded.x, { fft_size = 40, hop = 9, window = "hamming", window_size = 25 }
        local re, im = speech.stft(x:rows(900, 1200):trans(), options)
        near({ recorded.re, recorded.im }, { re, im }, 2e-6)
        options.length = 300
        near(recorded.masked, speech.istft(re:mul_elem(recorded.mask), im:mul_elem(recorded.mask), options), 1e-6)
        near(recorded.librosa, speech.log_mel(nerv.vcat({ x, x }), { sample_frequency = 22050 }), 1e-3)
        near(recorded.whisper, speech.log_mel(x, { style = "whisper" }), 1e-4)
    end)

    it("keep NaN to the frames that hold it, and have no rows for too short a signal", function()
        local options = { fft_size = 8, hop = 8, center = false, window = "rectangular" }
        near({ { 0 }, { 1 }, { 0 } }, speech.stft(device.Float(24, 1):set(9, 0, 0 / 0), options):isnan():rowmax())
        local re, im = speech.stft(device.Half(7, 1), options)
        assert.same({ device.Half, 0, 5 }, { getmetatable(re), re:nrow(), im:ncol() })
        near({}, speech.istft(re, im, options))
    end)

    it("refuse a window that cannot be inverted, and other mistakes", function()
        local x = device.Float(100, 1)
        local re, im = speech.stft(x, { fft_size = 16 })
        raises(function() speech.istft(re, im, { hop = 16 }) end, "istft: the window cannot be inverted", "sample 8")
        raises(function() speech.istft(re, im, { center = false }) end, "cannot be inverted", "sample 0")
        raises(function() speech.istft(re, im, { window = device.Float(1, 16):fill(0 / 0) }) end, "cannot be inverted")
        raises(function() speech.istft(re, im, { fft_size = 32 }) end, "re (", "26x17")
        raises(function() speech.istft(re, im:rows(0, 3)) end, "im (", "26x9")
        raises(function() speech.stft(x) end, "100 samples are too few to reflect 256")
        raises(function() speech.stft(x, { fft_size = 8, window_size = 9 }) end, "longer than fft_size")
        raises(function() speech.stft(device.Float(100, 2)) end, "one channel")
        raises(function() speech.stft(device.Short(100, 1)) end, "floating type")
        raises(function() speech.stft(x, { n_fft = 8 }) end, "n_fft", "fft_size")
        raises(function() speech.log_mel(x) end, "sample_frequency")
        raises(function() speech.log_mel(x, { sample_frequency = 8000, high_freq = 5000 }) end, "0 to 4000")
    end)
end)

support.on_each_device("time warping", function(device)
    local function least_total(costs, i, j)
        if i < 0 or j < 0 then return i + j == -2 and i == j and 0 or math.huge end
        local before =
            math.min(least_total(costs, i - 1, j - 1), least_total(costs, i, j - 1), least_total(costs, i - 1, j))
        return before + costs[i + 1][j + 1]
    end

    it("finds the cheapest of all paths", function()
        nerv.seed(3)
        for _, shape in ipairs({ { 1, 1 }, { 1, 4 }, { 5, 1 }, { 6, 7 }, { 7, 4 } }) do
            local costs = (device.Float(shape[1], shape[2] + 1):normal() * 3):round():cols(0, shape[2])
            local total, path = speech.dtw(costs)
            near(least_total(costs:totable(), shape[1] - 1, shape[2] - 1), total)
            near(total, costs:gather_rows(path:cols(0, 1)):pick(path:cols(1, 2)):sum())
            local whole = nerv.vcat({ device.Int({ { -1, -1 } }), path })
            near(device.Int(path:nrow(), 1):fill(1), (path - whole:rows(0, path:nrow())):abs():rowmax())
            near({ shape[1] - 1, shape[2] - 1 }, path:totable()[path:nrow()])
        end
    end)

    it("prefers the diagonal, goes round infinite costs, and says when it cannot", function()
        near({ { 0, 0 }, { 1, 1 }, { 2, 2 } }, select(2, speech.dtw(device.Int(3, 3))))
        near({ { 0, 0 }, { 1, 0 }, { 2, 1 } }, select(2, speech.dtw(device.Float(3, 2):set(1, 1, math.huge))))
        raises(function() speech.dtw(device.Float({ { 0, math.huge, 0 } })) end, "every path")
        raises(function() speech.dtw(device.Float({ { 0 / 0 } })) end, "NaN")
        raises(function() speech.dtw(device.Float(0, 3)) end, "no path")
    end)
end)

describe("stft on the host", function()
    it("gives a long signal, whose spectra bypass the cache, the bits of its parts", function()
        local signal, options = nerv.MMatrixFloat(600000, 1):normal(), { fft_size = 400, hop = 100, center = false }
        local whole = { nerv.speech.stft(signal, options) }
        for _, first in ipairs({ 0, 2990, 5977 }) do
            for k, part in ipairs({ nerv.speech.stft(signal:rows(100 * first, 100 * first + 2300), options) }) do
                assert.equal(0, (part - whole[k]:rows(first, first + 20)):norm())
            end
        end
    end)
end)
