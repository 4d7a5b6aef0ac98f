-- nerv.speech: Kaldi's features, spectra as PyTorch and librosa have them, and time warping.
local errors = require("nerv.errors")
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local spectra = require("nerv.speech.spectra")

---A path, or samples in [-1, 1) with a column for each channel.
---@alias nerv.Audio string|nerv.Matrix

---The most used of Kaldi's options. docs/speech.md lists them all.
---@class nerv.FeatureOptions
---@field sample_frequency number? required with samples, and checked with a path
---@field frame_length number? 25 ms by default
---@field frame_shift number? 10 ms by default
---@field num_mel_bins integer? fbank and mfcc: 23 by default
---@field low_freq number? fbank and mfcc: 20 Hz by default
---@field high_freq number? fbank and mfcc: 0, the default, and less count from half the sample frequency
---@field num_ceps integer? mfcc: 13 by default
---@field use_energy boolean? fbank: add the log energy; mfcc, where it is the default: put it in place of C0
---@field dither number? 0 by default
---@field [string] any

---@alias nerv.Extractor
---| fun(audio: nerv.Audio, options: nerv.FeatureOptions?): nerv.Matrix
---| fun(recordings: nerv.Audio[], options: nerv.FeatureOptions?): nerv.Matrix[]

---Features and spectra, on either device. Kaldi's features take one utterance, or a list of them as one batch.
---docs/speech.md lists their options, and docs/spectra.md those of `stft` and `log_mel`.
---```lua
---local speech = nerv.speech
---local features = speech.fbank("seven.wav")
---```
local speech = {}

local function is_list(value)
    return type(value) == "table" and not getmetatable(value) and (value[1] ~= nil or next(value) == nil)
end

---@return any[]
local function as_list(where, features)
    if is_list(features) then return features end
    if not (native.core.is_matrix(features) or type(features) == "table" and features.__typename) then
        errors.raise("%s: expected a matrix or a list of them, not %s", where, errors.describe(features))
    end
    return { features }
end

---Lets a function from list to list take a single matrix too.
local function batched(where, transform)
    return function(input, ...)
        local results = transform(as_list(where, input), ...)
        return is_list(input) and results or results[1]
    end
end

local function read_audio(where, path)
    local samples, info = nerv.load(path)
    if not info.rate then errors.raise("%s: %s is not audio", where, path) end
    return samples, info.rate
end

local function extractor(kind)
    return function(audio, options)
        local list = is_list(audio) and audio or { audio }
        local samples, rates = {}, {}
        for k = 1, is_list(audio) and #audio or 1 do
            if type(list[k]) == "string" then
                samples[k], rates[k] = read_audio(kind, list[k])
            elseif native.core.is_matrix(list[k]) then
                samples[k] = list[k]
            else
                errors.raise("%s: audio must be a path or a matrix, not %s", kind, errors.describe(list[k]))
            end
        end
        local results = native.speech[kind](samples, options, rates, list)
        return is_list(audio) and results or results[1]
    end
end

---Log mel filter-bank energies: log(mel filters x |FFT(frame)|^2), a Float row for each frame. Kaldi's options are
---spelled with `_`; `nerv features fbank --help` describes them all.
---```lua
---print(speech.fbank("seven.wav", {num_mel_bins = 40})) --> 98 x 40
---```
---@type nerv.Extractor
speech.fbank = extractor("fbank")

---Mel cepstra: the liftered DCT of the log mel energies, a Float row for each frame. Kaldi's options are spelled with
---`_`; `nerv features mfcc --help` describes them all.
---```lua
---local samples, info = nerv.load("seven.wav")
---print(speech.mfcc(samples, {sample_frequency = info.rate})) --> 98 x 13
---```
---@type nerv.Extractor
speech.mfcc = extractor("mfcc")

---Log power spectra, with the log energy in column 0: a Float row for each frame.
---```lua
---print(speech.spectrogram("seven.wav")) --> 98 x 129
---```
---@type nerv.Extractor
speech.spectrogram = extractor("spectrogram")

---@class nerv.DeltaOptions
---@field delta_order integer? 2 by default
---@field delta_window integer? the frames on each side that one derivative looks at; 2 by default
---@field truncate integer? use only this many columns

---Each row beside its derivatives in time: d[t] = sum of k (x[t + k] - x[t - k]) / (2 sum of k^2), for k from 1 to
---`delta_window`.
---```lua
---print(speech.deltas(features)) --> 98 x 69
---```
---@type fun(features: nerv.Matrix|nerv.Matrix[], options: nerv.DeltaOptions?): any
speech.deltas = batched("deltas", native.speech.deltas)

---@class nerv.CmvnOptions
---@field stats nerv.Matrix? as `cmvn_stats` gives them; each utterance's own by default
---@field norm_means boolean? true by default
---@field norm_vars boolean? false by default
---@field reverse boolean? undo the normalization
---@field skip_dims integer[]? columns to leave as they are

---Features less their mean, and with `norm_vars` divided by their deviation.
---```lua
---print(speech.cmvn(features, {norm_vars = true}):describe()) --> deviation 1
---```
---@type fun(features: nerv.Matrix|nerv.Matrix[], options: nerv.CmvnOptions?): any
speech.cmvn = batched("cmvn", native.speech.cmvn)

---Kaldi's statistics of all the frames given: 2 x (ncol + 1), Double. Those of two sets add up.
---```lua
---local stats = speech.cmvn_stats({features, features})
---print(stats:get(0, 23)) --> 196
---```
---@param features nerv.Matrix|nerv.Matrix[]
---@return nerv.Matrix
function speech.cmvn_stats(features) return native.speech.cmvn_stats(as_list("cmvn_stats", features)) end

---Each row beside `left` rows before it and `right` after, with the end rows repeated.
---```lua
---print(speech.splice(features, 5, 5)) --> 98 x 253
---```
---@type fun(features: nerv.Matrix|nerv.Matrix[], left: integer, right: integer): any
speech.splice = batched("splice", function(list, left, right)
    local results = {}
    for k = 1, #list do
        results[k] = native.speech.splice(list[k], left, right)
    end
    return results
end)

---Samples at another rate.
---```lua
---print(speech.resample(nerv.load("seven.wav"), 8000, 16000)) --> 16000 x 1
---```
---@type fun(samples: nerv.Matrix|nerv.Matrix[], from: number, to: number): any
speech.resample = batched("resample", native.speech.resample)

---Stretches a spectrogram in two straight pieces, so that frame `from` lands on `to` and both ends stay.
---```lua
---print(speech.time_warp(features, 40, 50)) --> 98 x 23
---```
---@type fun(spectrogram: nerv.Matrix|nerv.CuTexture, from: number, to: number): nerv.Matrix
speech.time_warp = native.speech.time_warp

---As `time_warp`, for the columns.
---```lua
---print(speech.freq_warp(features, 10, 12)) --> 98 x 23
---```
---@type fun(spectrogram: nerv.Matrix|nerv.CuTexture, from: number, to: number): nerv.Matrix
speech.freq_warp = native.speech.freq_warp

---@class nerv.StftOptions
---@field fft_size integer? any; 512 by default, and in `istft` the even size that the bins imply
---@field hop integer? a quarter of `fft_size` by default
---@field window (string|nerv.Matrix)? weights, or "hann" (default), "sqrt_hann", "hamming", "blackman", "rectangular"
---@field window_size integer? of a named window; a shorter one than `fft_size` lies in the middle of the frame
---@field center boolean? frame t is centred on sample t * hop, the default, and does not start there
---@field pad ("reflect"|"zeros")? what a centred frame finds beyond the ends; "reflect" by default

---@class nerv.IstftOptions: nerv.StftOptions
---@field length integer? how many samples to give; by default as many as the frames reach

---The short-time Fourier transform of one channel, as `torch.stft` gives it, but with a row for each frame.
---```lua
---local re, im = speech.stft("seven.wav", {fft_size = 400, hop = 160})
---print(re) --> 51 x 201
---```
---@param audio nerv.Audio
---@param options nerv.StftOptions?
---@return nerv.Matrix re
---@return nerv.Matrix im
function speech.stft(audio, options)
    return spectra.stft(type(audio) == "string" and read_audio("stft", audio) or audio --[[@as nerv.Matrix]], options)
end

---The column of samples whose `stft`, with the same options, is nearest to a spectrum.
---```lua
---local re, im = speech.stft("seven.wav", {fft_size = 400, hop = 160})
---print(speech.istft(re, im, {fft_size = 400, hop = 160})) --> 8000 x 1
---```
---@param re nerv.Matrix
---@param im nerv.Matrix
---@param options nerv.IstftOptions?
---@return nerv.Matrix
function speech.istft(re, im, options) return spectra.istft(re, im, options) end

---@class nerv.LogMelOptions: nerv.StftOptions
---@field style ("librosa"|"whisper")? whose defaults and scale to take; "librosa" by default
---@field sample_frequency number? required with samples, unless the style is "whisper"
---@field num_mel_bins integer? 128, or Whisper's 80
---@field low_freq number? 0 Hz by default
---@field high_freq number? half the sample frequency by default
---@field top_db number? how far below the peak a value may lie: 80 by default
---@field fft_size integer? 2048, or Whisper's 400
---@field hop integer? 512, or Whisper's 160
---@field pad ("reflect"|"zeros")? what a centred frame finds beyond the ends: "zeros", or Whisper's "reflect"

---Log mel spectra, with a row for each frame: librosa's `power_to_db(melspectrogram(y))`, or Whisper's input.
---```lua
---print(speech.log_mel("seven.wav", {fft_size = 200, hop = 80, num_mel_bins = 40})) --> 101 x 40
---```
---@param audio nerv.Audio
---@param options nerv.LogMelOptions?
---@return nerv.Matrix
function speech.log_mel(audio, options)
    if type(audio) ~= "string" then return spectra.log_mel(audio, options) end
    local samples, rate = read_audio("log_mel", audio)
    return spectra.log_mel(samples, options, rate)
end

---Dynamic time warping: the cheapest path from the first cell of a matrix of costs to its last, by steps down, along or
---both. Of equal steps, both is preferred, and then along.
---```lua
---local total, path = speech.dtw(nerv.linalg.distances(features, features:rows(10, 98)))
---print(path[0]) --> 0 0
---```
---@param costs nerv.Matrix a cost of inf bars a cell
---@return number total the sum of the costs on the path
---@return nerv.Matrix path Int, with the row and the column of each cell
function speech.dtw(costs) return require("nerv.speech.dtw")(costs) end

return speech
