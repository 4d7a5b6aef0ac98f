local support = require("spec.support")
local tone_corpus = require("spec.support.tones")

local function run(train, test, device, ...)
    local model = support.scratch_folder() .. "/model.safetensors"
    local result = support.nerv("examples/conformer.lua", train, test, "--device", device.name, "--model", model, ...)
    assert.equal(0, result.status, result.err)
    local errors, words = result.out:match("\ntest WER: %d+%.%d%% %((%d+)/(%d+)%)\n$")
    return model, tonumber(errors), tonumber(words)
end

local function manifest(folder, takes, texts)
    local lines = {}
    for _, take in ipairs(takes) do
        for digit, text in pairs(texts) do
            local path = ("%s/%d_tone_%d.wav"):format(folder, digit, take)
            table.insert(lines, nerv.json.encode({ audio_filepath = path, text = text }) .. "\n")
        end
    end
    table.sort(lines)
    return support.write_file(("%s/take%d.jsonl"):format(folder, takes[1]), table.concat(lines))
end

support.on_each_device("the Conformer example", function(device)
    it("learns tones, counts words that it cannot spell as errors, and saves a model for recordings #slow", function()
        -- In longer recordings CTC takes many more steps to settle on a frame for the label.
        local folder = tone_corpus(400)
        local train = manifest(folder, { 4, 5, 6, 7 }, { [1] = "a", [8] = "b" })
        local test = manifest(folder, { 8 }, { [1] = "a", [4] = "x y", [8] = "b" })
        local model, errors, words = run(train, test, device, "--epochs", "150")
        assert.same({ 2, 4 }, { errors, words })
        local net = nerv.nn.load(model, { device = device.name })
        assert.equal("b", net.tokenizer:decode(nerv.ctc.greedy(net:forward(net.transform(folder .. "/8_tone_9.wav")))))
    end)
end)

describe("prepare_an4.sh", function()
    it("makes manifests of transcripts with and without sentence marks", function()
        local folder = support.scratch_folder()
        assert.equal(0, support.shell(("mkdir %s/etc %s/wav"):format(folder, folder)).status)
        nerv.save(folder .. "/wav/one.wav", nerv.MMatrixFloat(160, 1), { rate = 16000 })
        for part, line in pairs({ train = "<s> GO B </s> (one)\n", test = "GO B (one)\n" }) do
            support.write_file(("%s/etc/an4_%s.fileids"):format(folder, part), "one\n")
            support.write_file(("%s/etc/an4_%s.transcription"):format(folder, part), line)
        end
        assert.equal(0, support.shell("examples/prepare_an4.sh " .. folder).status)
        for _, part in ipairs({ "train", "test" }) do
            local samples, info = nerv.open(("%s/%s.jsonl"):format(folder, part)):get("one")
            assert.same({ 160, "GO B" }, { samples:nrow(), info.text })
        end
    end)
end)
