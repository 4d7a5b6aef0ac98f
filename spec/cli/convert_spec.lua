local kit = require("spec.files.kit")
local support = require("spec.support")

local ARCHIVE = "m  [\n  1 2\n  3 4 ]\nv  [ 0.5 6 ]\nali  7 8\n"

local function converted(input, name, ...)
    local output = kit.path(name)
    assert.same({ status = 0, out = "", err = "" }, support.nerv("convert", input, output, ...))
    return output
end

describe("nerv convert", function()
    it("keeps matrices, vectors and alignments through a pipe of formats", function()
        local pipe = "cat %s | ./nerv convert ark:- - --to npz | ./nerv convert - ark:- | ./nerv convert - ark,t:-"
        assert.same({ status = 0, out = ARCHIVE, err = "" }, support.shell(pipe:format(kit.file(ARCHIVE))))
    end)

    it("takes one entry of a table, and names a single matrix after its file", function()
        local single = converted(kit.file(ARCHIVE), "chosen.csv", "--key", "m")
        assert.equal("1,2\n3,4\n", support.read_file(single))
        assert.same({ { "chosen", { { 1, 2 }, { 3, 4 } } } }, kit.entries(converted(single, "a.safetensors")))
    end)

    it("carries over what both formats can say", function()
        local m = nerv.MMatrixFloat { { 2 ^ -23 } }
        local samples, audio = nerv.load(converted(kit.saved("a.wav", m, { rate = 22050, stored = "pcm24" }), "a.flac"))
        assert.same({ 2 ^ -23, 22050 }, { samples:get(0, 0), audio.rate })
        local _, htk = nerv.load(converted(kit.saved("a.htk", m, { kind = "PLP_0" }), "b.htk", "--period", "50000"))
        assert.same({ "PLP_0", 50000 }, { htk.kind, htk.period })
        local model = kit.saved("a.safetensors", { m = m }, { metadata = { a = "b" } })
        assert.same({ a = "b" }, nerv.open(converted(model, "b.safetensors")):metadata())
    end)

    it("fails with one line, and leaves the output as it was", function()
        for _, case in ipairs {
            { ARCHIVE .. "bad [ 1", "a.ark", 'key "bad": cut short' },
            { ARCHIVE, "a.npy", "choose it with --key" },
            { "1 2\n", "a.wav", "needs the option rate" },
            { "a cat x |\n", "a.ark", "--allow-commands" },
        } do
            local output = kit.file("old", case[2])
            local result = support.nerv("convert", kit.file(case[1]), output)
            assert.equal(1, result.status)
            assert.matches("^nerv convert: /[^\n]*\n$", result.err)
            assert.matches(case[3], result.err, 1, true)
            assert.equal("old", support.read_file(output))
        end
        assert.equal(2, support.nerv("convert", "only-one").status)
    end)
end)
