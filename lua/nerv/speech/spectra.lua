-- The short-time Fourier transform, its inverse, and mel spectra. They are matrix ops around framing.lua's two maps.
local checks = require("nerv.checks")
local errors = require("nerv.errors")
local framing = require("nerv.speech.framing")
local nerv = require("nerv.namespace")
local operands = require("nerv.linalg.operands")

local spectra = {}

-- PyTorch's bound, on the sum of squared windows.
local LEAST_ENVELOPE = 1e-11
local LEAST_POWER = 1e-10

local function joined(first, second)
    local both = {}
    for _, part in ipairs({ first, second }) do
        for key, value in pairs(part) do
            both[key] = value
        end
    end
    return both
end

local DEFAULTS = { fft_size = 512, window = "hann", center = true, pad = "reflect" }
local INVERSE_RULES = joined(framing.RULES, { length = checks.whole })
local MEL_RULES = joined(framing.RULES, {
    style = checks.one_of("librosa", "whisper"),
    sample_frequency = checks.positive,
    num_mel_bins = checks.rule(
        "a whole number from 1 to 2048",
        function(n) return checks.count.accepts(n) and n <= 2048 end
    ),
    low_freq = checks.nonnegative,
    high_freq = checks.positive,
    top_db = checks.rule("a number of at least 0", function(x) return type(x) == "number" and x >= 0 end),
})
local MEL_DEFAULTS = {
    librosa = joined(DEFAULTS, { fft_size = 2048, hop = 512, pad = "zeros", num_mel_bins = 128 }),
    whisper = joined(DEFAULTS, { fft_size = 400, hop = 160, num_mel_bins = 80, sample_frequency = 16000 }),
}

local function padded(where, signal, margin, how)
    if how == "zeros" or margin == 0 then return signal:pad(margin, margin) end
    local count = signal:nrow()
    if count <= margin then
        errors.raise('%s: %d samples are too few to reflect %d at each end; try pad = "zeros"', where, count, margin)
    end
    local before, after = signal:rows(1, margin + 1), signal:rows(count - margin - 1, count - 1)
    return nerv.vcat({ before:flip_rows(), signal, after:flip_rows() })
end

---The spectra, as Float or Double.
local function transform(where, samples, options)
    local Class = operands.working_class(where, "the audio", samples)
    if samples:nrow() ~= 1 and samples:ncol() ~= 1 then
        operands.refuse(where, "the audio", samples, "must be one channel, as a row or a column")
    end
    local cut = framing.of(where, Class, options)
    local signal = operands.working(samples:ncol() == 1 and samples or samples:trans(), Class)
    if options.center then signal = padded(where, signal, math.floor(cut.size / 2), options.pad) end
    return framing.analyze(cut, signal)
end

---@param samples nerv.Matrix
---@param options nerv.StftOptions?
---@return nerv.Matrix re
---@return nerv.Matrix im
function spectra.stft(samples, options)
    return operands.results(
        samples,
        transform("stft", samples, checks.options("stft", options, framing.RULES, DEFAULTS))
    )
end

-- A bin stands for its mirror image too, unless it is its own.
local function bin_weights(Class, size)
    return framing.table_for(Class, "bin weights " .. size, function()
        local bins = nerv.MMatrixDouble.range(0, math.floor(size / 2) + 1)
        return (2 - bins:eq(0) - bins:eq(size / 2)) / size
    end)
end

---@param re nerv.Matrix
---@param im nerv.Matrix
---@param given nerv.IstftOptions?
---@return nerv.Matrix
function spectra.istft(re, im, given)
    local Class = operands.working_class("istft", "re", re)
    operands.working_class("istft", "im", im, re)
    local options =
        checks.options("istft", given, INVERSE_RULES, joined(DEFAULTS, { fft_size = math.max(1, 2 * re:ncol() - 2) }))
    local cut, count = framing.of("istft", Class, options), re:nrow()
    for k, part in ipairs({ re, im }) do
        if part:nrow() ~= count or part:ncol() ~= cut.bins then
            operands.refuse(
                "istft",
                k == 1 and "re" or "im",
                part,
                ("must be %dx%d for an fft_size of %d"):format(count, cut.bins, cut.size)
            )
        end
    end

    local first = options.center and math.floor(cut.size / 2) or 0
    local total = count == 0 and 2 * first or cut.size + (count - 1) * cut.hop
    local length = options.length or total - 2 * first
    local stop = count == 0 and first or math.min(total, first + length)
    local envelope = framing.envelope(cut, count, total):rows(first, stop)
    local has_weight = envelope:ge(LEAST_ENVELOPE)
    if stop > first and has_weight:min() == 0 then
        local message = "istft: the window cannot be inverted at a hop of %d, since no frame gives weight to sample %d"
        errors.raise(message, cut.hop, has_weight:trans():argmin():get(0, 0))
    end
    local weights = bin_weights(Class, cut.size)
    local sums = framing.synthesize(
        cut,
        operands.working(re, Class):mul_elem(weights),
        operands.working(im, Class):mul_elem(weights),
        total
    )
    local signal = sums:rows(first, stop) / envelope
    return (operands.results(re, stop - first < length and signal:pad(0, length - (stop - first)) or signal))
end

-- Slaney's scale: linear up to 1 kHz, which is 15 mel, and logarithmic from there.
local LOG_STEP = math.log(6.4) / 27
local function to_mel(hertz) return hertz < 1000 and hertz * 0.015 or 15 + math.log(hertz / 1000) / LOG_STEP end

---A column of weights on the bins for each filter. They are triangles of equal area.
local function mel_filters(Class, rate, size, count, low, high)
    return framing.table_for(Class, ("mel %a %d %d %a %a"):format(rate, size, count, low, high), function()
        local Double = nerv.MMatrixDouble
        local mels = Double.linspace(to_mel(low), to_mel(high), count + 2)
        local edges = mels:lt(15):where(mels / 0.015, ((mels - 15) * LOG_STEP):exp() * 1000)
        local left, middle, right = edges:cols(0, count), edges:cols(1, count + 1), edges:cols(2, count + 2)
        local bins = Double.range(0, math.floor(size / 2) + 1):trans()
        local hertz = Double(bins:nrow(), count) + bins * (rate / size)
        return ((hertz - left) / (middle - left)):min_elem((right - hertz) / (right - middle)):relu()
            * 2
            / (right - left)
    end)
end

---@param samples nerv.Matrix
---@param given nerv.LogMelOptions?
---@param file_rate number? of the file that the samples come from
---@return nerv.Matrix
function spectra.log_mel(samples, given, file_rate)
    local style = checks.options("log_mel", given, MEL_RULES).style or "librosa"
    local options = checks.options("log_mel", given, MEL_RULES, MEL_DEFAULTS[style])
    local rate = options.sample_frequency or file_rate
    if not rate then errors.raise("log_mel: samples need the option sample_frequency") end
    if rate ~= (file_rate or rate) then
        errors.raise("log_mel: the file is at %g Hz, not %g; see speech.resample", file_rate, rate)
    end
    local low, high = options.low_freq or 0, options.high_freq or rate / 2
    if low >= high or high > rate / 2 then
        errors.raise("log_mel: %g to %g Hz is not a range within 0 to %g", low, high, rate / 2)
    end

    local re, im = transform("log_mel", samples, options)
    local power = re ^ 2 + im ^ 2
    if style == "whisper" then power = power:rows(0, math.max(0, power:nrow() - 1)) end
    local filters = mel_filters(operands.class_of(power), rate, options.fft_size, options.num_mel_bins, low, high)
    local decibels = (power * filters):max_elem(LEAST_POWER):log() * (10 / math.log(10))
    local depth = options.top_db or 80
    if depth < math.huge and decibels:nrow() > 0 then
        decibels = decibels:max_elem(decibels:colmax():rowmax() - depth)
    end
    return (operands.results(samples, style == "whisper" and decibels / 40 + 1 or decibels))
end

return spectra
