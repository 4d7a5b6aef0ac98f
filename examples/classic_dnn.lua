-- Trains a recogniser of spoken digits in the classic style alone, and tests it on takes 0 to 4.
local parser = require("argparse")("classic_dnn.lua", "Trains and tests a digit recogniser through the classic API.")
parser:argument("dir", "a folder of DIGIT_SPEAKER_TAKE.wav files")
parser:option("--device", "where to train", "auto"):choices({ "auto", "host", "cuda" })
parser:option("--model", "where to save the parameters", "digits.nerv")
local args = parser:parse()

local BINS, CONTEXT, HIDDEN, DIGITS, EPOCHS = 40, 5, 256, 10, 6
local WIDTH = (2 * CONTEXT + 1) * BINS
local on_gpu = args.device == "cuda" or args.device == "auto" and nerv.cuda.available()
local gconf = {
    lrate = 0.5,
    momentum = 0.9,
    wcost = 1e-6,
    batch_size = 128,
    cumat_type = on_gpu and nerv.CuMatrixFloat or nerv.MMatrixFloat,
    mmat_type = nerv.MMatrixFloat,
}
nerv.seed(1)

local DigitReader = nerv.class("nerv.DigitReader", "nerv.DataReader")

function DigitReader:__init(recordings)
    self.recordings, self.order, self.done = recordings, nerv.MMatrixInt.perm_gen(#recordings), 0
end

function DigitReader:get_data()
    if self.done == #self.recordings then return nil end
    local recording = self.recordings[1 + self.order[0][self.done]]
    self.done = self.done + 1
    local frames = gconf.mmat_type(recording.features:nrow(), WIDTH):expand_frm(recording.features, CONTEXT)
    return { frames = frames, digit = gconf.mmat_type(frames:nrow(), 1):fill(recording.digit) }
end

local function read_recordings()
    local training, test = {}, {}
    for _, name in ipairs(nerv.list_folder(args.dir)) do
        local digit, take = name:lower():match("^(%d)_.+_(%d+)%.wav$")
        if digit then
            local features = nerv.speech.cmvn(nerv.speech.fbank(args.dir .. "/" .. name, { num_mel_bins = BINS })) / 3
            table.insert(tonumber(take) < 5 and test or training, { features = features, digit = tonumber(digit) })
        end
    end
    if #training == 0 or #test == 0 then
        nerv.error("%s needs DIGIT_SPEAKER_TAKE.wav files: takes 0 to 4 to test on, later ones to train on", args.dir)
    end
    return training, test
end

local function random_params()
    local params, widths = nerv.ParamRepo(), { WIDTH, HIDDEN, HIDDEN, DIGITS }
    for k = 1, #widths - 1 do
        local weights, bias = nerv.LinearTransParam("w" .. k, gconf), nerv.BiasParam("b" .. k, gconf)
        weights.trans = gconf.cumat_type(widths[k], widths[k + 1]):normal(0, 0.1)
        bias.trans = gconf.cumat_type(1, widths[k + 1])
        params:add(weights.id, weights)
        params:add(bias.id, bias)
    end
    return params
end

local function make_layers(params)
    local layers = nerv.LayerRepo({
        ["nerv.AffineLayer"] = {
            affine1 = { { ltp = "w1", bp = "b1" }, { dim_in = { WIDTH }, dim_out = { HIDDEN } } },
            affine2 = { { ltp = "w2", bp = "b2" }, { dim_in = { HIDDEN }, dim_out = { HIDDEN } } },
            affine3 = { { ltp = "w3", bp = "b3" }, { dim_in = { HIDDEN }, dim_out = { DIGITS } } },
        },
        ["nerv.SigmoidLayer"] = {
            sigmoid1 = { {}, { dim_in = { HIDDEN }, dim_out = { HIDDEN } } },
            sigmoid2 = { {}, { dim_in = { HIDDEN }, dim_out = { HIDDEN } } },
        },
        ["nerv.SoftmaxCELayer"] = { ce = { {}, { dim_in = { DIGITS, 1 }, dim_out = {}, compressed = true } } },
    }, params, gconf)
    local function dag(dim_in, dim_out, connections)
        return { {}, { dim_in = dim_in, dim_out = dim_out, sub_layers = layers, connections = connections } }
    end
    local scorer = dag({ WIDTH }, { DIGITS }, {
        ["<input>[1]"] = "affine1[1]",
        ["affine1[1]"] = "sigmoid1[1]",
        ["sigmoid1[1]"] = "affine2[1]",
        ["affine2[1]"] = "sigmoid2[1]",
        ["sigmoid2[1]"] = "affine3[1]",
        ["affine3[1]"] = "<output>[1]",
    })
    local learner = dag(
        { WIDTH, 1 },
        {},
        { ["<input>[1]"] = "scorer[1]", ["scorer[1]"] = "ce[1]", ["<input>[2]"] = "ce[2]" }
    )
    layers:add_layers({ ["nerv.DAGLayer"] = { scorer = scorer, learner = learner } }, params, gconf)
    return layers
end

local function train(layers, recordings)
    local net, ce = layers:get_layer("learner"), layers:get_layer("ce")
    for epoch = 1, EPOCHS do
        local readers = { { reader = DigitReader(recordings), data = { frames = WIDTH, digit = 1 } } }
        local buffer = nerv.SGDBuffer(gconf, { buffer_size = 32768, randomize = true, readers = readers })
        net:init(gconf.batch_size)
        for data in buffer.get_data, buffer do
            local input = { data.frames, data.digit }
            net:propagate(input, {})
            net:back_propagate({}, {}, input, {})
            net:update({}, input, {})
        end
        local loss, accuracy = ce.total_ce / ce.total_frames, 100 * ce.total_correct / ce.total_frames
        nerv.info("epoch %d: cross-entropy %.4f, frame accuracy %.1f%%", epoch, loss, accuracy)
        if epoch >= EPOCHS / 2 then gconf.lrate = gconf.lrate / 2 end
    end
end

local function count_correct(scorer, recordings)
    local reader, correct = DigitReader(recordings), 0
    for data in reader.get_data, reader do
        local scores = gconf.cumat_type(data.frames:nrow(), DIGITS)
        scorer:init(scores:nrow())
        scorer:propagate({ gconf.cumat_type.new_from_host(data.frames) }, { scores })
        local _, heard = scores:colsum():rowmax_idx()
        if heard[0][0] == data.digit[0][0] then correct = correct + 1 end
    end
    return correct
end

local training, test = read_recordings()
local params = random_params()
train(make_layers(params), training)
params:export(args.model)

local saved = nerv.ParamRepo()
saved:import({ args.model }, nil, gconf)
local correct = count_correct(make_layers(saved):get_layer("scorer"), test)
nerv.printf("test accuracy: %.1f%% (%d/%d)\n", 100 * correct / #test, correct, #test)
