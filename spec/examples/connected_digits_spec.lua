local support = require("spec.support")

local function train(folder, device)
    local model = support.scratch_folder() .. "/model.safetensors"
    local result = support.nerv("examples/connected_digits.lua", folder, "--device", device.name, "--model", model)
    assert.equal(0, result.status, result.err)
    local errors, words = result.out:match("\ntest WER: %d+%.%d%% %((%d+)/(%d+)%)\n$")
    return model, tonumber(errors), tonumber(words)
end

---One speaker, whose digit d is a short tone of 300 (d + 1) Hz.
local function tone_corpus()
    local folder = support.scratch_folder()
    nerv.seed(1)
    for digit = 0, 2 do
        for take = 4, 12 do
            local turn = 2 * math.pi * (300 * (digit + 1) + take) / 8000
            local samples = nerv.MMatrixFloat(640, 1)
                :generate(function(i) return i < 320 and 0 or 0.3 * math.sin(turn * i) end)
            local path = ("%s/%d_tone_%d.wav"):format(folder, digit, take)
            nerv.save(path, samples + samples:create():normal(0, 0.01), { rate = 8000 })
        end
    end
    return folder
end

support.on_each_device("the connected digits example", function(device)
    it("tests on takes 0 to 4, and saves a model that takes recordings", function()
        local folder = tone_corpus()
        local model, _, words = train(folder, device)
        assert.equal(3, words)
        local net = nerv.nn.load(model, { device = device.name })
        local scores = net:forward(net.transform(folder .. "/2_tone_4.wav"))
        assert.same({ 2, 11, 10 }, { scores:nrow(), scores:ncol(), net.metadata.blank })
    end)
end)

describe("the connected digits example", function()
    it("gets at most 3% of the words wrong on the #gpu #slow", function()
        local _, errors, words = train(support.data("data/fsdd/recordings"), support.cuda)
        assert.is_true(words == 1500 and errors <= 45)
    end)

    it("gives one clear line for a folder without recordings", function()
        local result = support.nerv("examples/connected_digits.lua", support.scratch_folder(), "--device", "host")
        assert.equal(1, result.status)
        assert.matches("^[^\n]+needs DIGIT_SPEAKER_TAKE.wav files[^\n]+\n$", result.err)
    end)
end)
