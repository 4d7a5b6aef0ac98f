-- Times features of an hour of 16 kHz noise that is already on the device.
--
--     ./nerv bench/features.lua [host|cuda]
local RATE, SECONDS, RUNS = 16000, 3600, 11

local device = arg[1] or (nerv.cuda.available() and "cuda" or "host")
local class = assert(({ host = nerv.MMatrixFloat, cuda = nerv.CuMatrixFloat })[device], "the device is host or cuda")
local speech = nerv.speech

local function now()
    if device == "cuda" then nerv.cuda.synchronize() end
    return nerv.clock()
end

local function report(title, operation, input, options)
    local times = {}
    for run = 0, RUNS do
        -- The last result is freed outside the timing. Run 0 warms up.
        collectgarbage()
        local start = now()
        operation(input, options)
        times[run] = 1000 * (now() - start)
    end
    table.sort(times)
    nerv.printf("%-44s %9.2f ms  (%.2f to %.2f)\n", title, times[(RUNS + 1) / 2], times[1], times[RUNS])
end

local hour = class(RATE * SECONDS, 1):uniform(-0.5, 0.5)
local utterances = {}
for first = 0, hour:nrow() - 1, 10 * RATE do
    utterances[#utterances + 1] = hour:rows(first, first + 10 * RATE)
end
local options = { sample_frequency = RATE, num_mel_bins = 80 }
local features = speech.fbank(utterances, options)

nerv.printf("an hour of audio on the %s: the median of %d runs, and their range\n", device, RUNS)
report("fbank, 80 bins, one recording", speech.fbank, hour, options)
report("fbank, 80 bins, 360 utterances", speech.fbank, utterances, options)
report("fbank, 80 bins, dithered", speech.fbank, hour, { sample_frequency = RATE, num_mel_bins = 80, dither = 1 })
report("mfcc", speech.mfcc, hour, { sample_frequency = RATE })
report("cmvn with variances, 360 utterances", speech.cmvn, features, { norm_vars = true })
report("cmvn with variances, one recording", speech.cmvn, nerv.vcat(features), { norm_vars = true })
report("deltas, 360 utterances", speech.deltas, features)
