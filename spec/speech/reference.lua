-- Speech features from their definitions, slowly and in double precision. Matrices are lists of rows.
local reference = {}

local EPSILON = 2 ^ -23

local function list(count, entry)
    local entries = {}
    for k = 0, count - 1 do
        entries[k + 1] = entry(k)
    end
    return entries
end

local function sum(first, last, term)
    local total = 0
    for k = first, last do
        total = total + term(k)
    end
    return total
end

local function floored_log(x) return math.log(math.max(x, EPSILON)) end
local function mel(hertz) return 1127 * math.log(1 + hertz / 700) end

---@return number[][] frames on the 16-bit scale, less their means
local function cut_frames(samples, options)
    local count = #samples
    local length = math.floor(options.sample_frequency * (options.frame_length or 25) / 1000)
    local shift = math.floor(options.sample_frequency * (options.frame_shift or 10) / 1000)
    local frames, offset = math.floor((count - length) / shift) + 1, 0
    if options.snip_edges == false then
        frames, offset = math.floor(count / shift + 0.5), math.floor(shift / 2) - math.floor(length / 2)
    end
    return list(frames, function(t)
        local frame = list(length, function(i)
            local at = (t * shift + offset + i) % (2 * count)
            return 32768 * samples[math.min(at, 2 * count - 1 - at) + 1][1]
        end)
        local mean = sum(1, length, function(i) return frame[i] end) / length
        return list(length, function(i) return frame[i + 1] - mean end)
    end)
end

local function fft_size(frame, options)
    local size = 2
    while size < #frame do
        size = 2 * size
    end
    return options.round_to_power_of_two == false and #frame or size
end

local function log_energy(frame)
    return floored_log(sum(1, #frame, function(i) return frame[i] ^ 2 end))
end

---The power in one bin of a frame's spectrum, after pre-emphasis and Povey's window.
local function power_in(frame, size)
    local shaped = list(#frame, function(i)
        local window = (0.5 - 0.5 * math.cos(2 * math.pi * i / (#frame - 1))) ^ 0.85
        return window * (frame[i + 1] - 0.97 * frame[math.max(i, 1)])
    end)
    return function(bin)
        local re, im = 0, 0
        for i, x in ipairs(shaped) do
            local angle = 2 * math.pi * bin * (i - 1) / size
            re, im = re + x * math.cos(angle), im - x * math.sin(angle)
        end
        return re * re + im * im
    end
end

local function log_mel(frame, options)
    local size, count, rate = fft_size(frame, options), options.num_mel_bins or 23, options.sample_frequency
    local power = list(size / 2, power_in(frame, size))
    local step = (mel(rate / 2) - mel(20)) / (count + 1)
    return list(count, function(filter)
        local centre = mel(20) + (filter + 1) * step
        local function weight(bin) return math.max(0, 1 - math.abs(mel(bin * rate / size) - centre) / step) end
        return floored_log(sum(0, size / 2 - 1, function(bin) return weight(bin) * power[bin + 1] end))
    end)
end

local function of_each_frame(features)
    return function(samples, options)
        local frames = cut_frames(samples, options)
        return list(#frames, function(t) return features(frames[t + 1], options) end)
    end
end

reference.fbank = of_each_frame(log_mel)

reference.mfcc = of_each_frame(function(frame, options)
    local energies = log_mel(frame, options)
    return list(options.num_ceps or 13, function(k)
        if k == 0 then return log_energy(frame) end
        local n = #energies
        local cepstrum = sum(1, n, function(i) return energies[i] * math.cos(math.pi * k * (i - 0.5) / n) end)
        return cepstrum * math.sqrt(2 / n) * (1 + 11 * math.sin(math.pi * k / 22))
    end)
end)

---Only the first `bins` columns, if that is given.
function reference.spectrogram(samples, options, bins)
    return of_each_frame(function(frame)
        local size = fft_size(frame, options)
        local power = power_in(frame, size)
        return list(bins or size / 2 + 1, function(k) return k == 0 and log_energy(frame) or floored_log(power(k)) end)
    end)(samples, options)
end

function reference.deltas(rows, order, window)
    local norm = sum(-window, window, function(lag) return lag * lag end)
    local function derivative(depth, t, j)
        if depth == 0 then return rows[math.min(math.max(t, 1), #rows)][j] end
        return sum(-window, window, function(lag) return lag * derivative(depth - 1, t + lag, j) end) / norm
    end
    local ncol = #rows[1]
    return list(#rows, function(t)
        return list((order + 1) * ncol, function(k) return derivative(math.floor(k / ncol), t + 1, k % ncol + 1) end)
    end)
end

function reference.cmvn_stats(rows)
    local ncol = #rows[1]
    local stats = list(2, function(moment)
        return list(ncol, function(j)
            return sum(1, #rows, function(t) return rows[t][j + 1] ^ (moment + 1) end)
        end)
    end)
    stats[1][ncol + 1], stats[2][ncol + 1] = #rows, 0
    return stats
end

---Normalizes `rows` by the mean and deviation of `population`.
function reference.cmvn(rows, norm_vars, population)
    local results = list(#rows, function() return {} end)
    for j = 1, #rows[1] do
        local mean = sum(1, #population, function(t) return population[t][j] end) / #population
        local variance = sum(1, #population, function(t) return (population[t][j] - mean) ^ 2 end) / #population
        for t, row in ipairs(rows) do
            results[t][j] = (row[j] - mean) / (norm_vars and math.sqrt(variance) or 1)
        end
    end
    return results
end

return reference
