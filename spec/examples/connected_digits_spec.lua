local support = require("spec.support")
local tone_corpus = require("spec.support.tones")

local function train(folder, device)
    local model = support.scratch_folder() .. "/model.safetensors"
    local result = support.nerv("examples/connected_digits.lua", folder, "--device", device.name, "--model", model)
    assert.equal(0, result.status, result.err)
    local errors, words = result.out:match("\ntest WER: %d+%.%d%% %((%d+)/(%d+)%)\n$")
    return model, tonumber(errors), tonumber(words)
end

support.on_each_device("the connected digits example", function(device)
    it("tests on takes 0 to 4, and saves a model that takes recordings", function()
        local folder = tone_corpus(240)
        local model, _, words = train(folder, device)
        -- The strings that five shuffles of the ten test recordings have room for.
        assert.equal(3 + 4 + 5 + 6 + 7 + 3 + 4 + 5, words)
        local net = nerv.nn.load(model, { device = device.name })
        local scores = net:forward(net.transform(folder .. "/2_tone_4.wav"))
        assert.same({ 1, 11, 10 }, { scores:nrow(), scores:ncol(), net.metadata.blank })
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
