local support = require("spec.support")
local tones = require("spec.support.tones")

local BUILD = os.getenv("NERV_BUILD") or "build"

local function train(folder, device, ...)
    local model = support.scratch_folder() .. "/digits.safetensors"
    local result =
        support.nerv("examples/digits.lua", folder, "--device", device.name, "--seed", 2, "--model", model, ...)
    assert.equal(0, result.status, result.err)
    local correct, total = result.out:match("\ntest accuracy: %d+%.%d%% %((%d+)/(%d+)%)\n$")
    return model, tonumber(correct), tonumber(total)
end

support.on_each_device("the digit examples", function(device)
    it("train a model that recognize.lua and embed.c then use", function()
        local folder = tones()
        local model, correct, total = train(folder, device)
        assert.same({ 10, 10 }, { correct, total })

        local three, seven = folder .. "/3_tone_4.wav", folder .. "/7_tone_4.wav"
        assert.equal(
            ("%s: 3\n%s: 7\n"):format(three, seven),
            support.nerv("examples/recognize.lua", model, three, seven).out
        )
        local from_c =
            support.shell(("tail -c 6400 %s | %s/embed-example %s %s"):format(seven, BUILD, model, device.name))
        assert.equal("38 frames; the digit is 7\n", from_c.out, from_c.err)
    end)

    for _, precision in ipairs(device.name == "cuda" and { "fp32", "tf32", "bf16" } or { "fp32" }) do
        it(("reach 98%% on real recordings in %s #slow"):format(precision), function()
            local _, correct, total = train(support.data("data/fsdd/recordings"), device, "--precision", precision)
            assert.is_true(total == 300 and correct >= 294)
        end)
    end
end)

describe("the digit examples", function()
    it("give one clear line for a missing folder, an empty one and a file that is not audio", function()
        local spoilt = support.scratch_folder()
        support.write_file(spoilt .. "/1_text_7.wav", "one, spoken slowly\n")
        for folder, cause in pairs({
            ["/no/such/folder"] = "No such file",
            [support.scratch_folder()] = "needs DIGIT_SPEAKER_TAKE.wav files",
            [spoilt] = "1_text_7.wav",
        }) do
            local result = support.nerv("examples/digits.lua", folder, "--device", "host")
            assert.equal(1, result.status)
            assert.matches("^[^\n]+\n$", result.err)
            assert.is_truthy(result.err:find(folder, 1, true) and result.err:find(cause, 1, true), result.err)
        end
    end)

    it("synthesize a corpus, and say that it is synthetic", function()
        if support.shell("command -v espeak-ng").status ~= 0 then support.skip("no espeak-ng") end
        if os.getenv("NERV_SANITIZED") then support.skip("espeak-ng hangs with AddressSanitizer preloaded") end
        local folder = support.scratch_folder() .. "/it's new"
        local result = support.nerv("examples/synthesize_digits.lua", folder, "--takes", 1, "--voices", 2)
        assert.matches("Synthetic", result.out)
        local names = nerv.list_folder(folder)
        local samples, info = nerv.load(folder .. "/" .. names[1])
        assert.is_true(#names == 20 and info.rate == 8000 and samples:max() > 0.05)
    end)
end)
