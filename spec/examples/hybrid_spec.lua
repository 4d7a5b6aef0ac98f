local support = require("spec.support")
local tone_corpus = require("spec.support.tones")

local quote = support.quote

support.on_each_device("the hybrid recipe", function(device)
    it("goes from recordings to a word error rate", function()
        local work = support.scratch_folder() .. "/it's work"
        local command = "examples/hybrid/run.sh %s %s --layers 1 --width 64 --epochs 4 --device %s"
        local result = support.shell(command:format(quote(tone_corpus()), quote(work), device.name))
        assert.same({ 0, "%WER 0.00 [ 0 / 10 ]\n" }, { result.status, result.out }, result.err)

        support.write_file(work .. "/wrong", "tone-3-4 8\ntone-8-4 8\n")
        assert.equal(
            0,
            support.nerv("forward", work .. "/dnn/final.safetensors", work .. "/test", work .. "/a.ark").status
        )
        local scored = support.nerv("examples/hybrid/decode.lua", work .. "/a.ark", work .. "/wrong")
        assert.equal("%WER 50.00 [ 1 / 2 ]\n", scored.out)
    end)
end)
