local kit = require("spec.files.kit")
local support = require("spec.support")

local function squeezed(result) return (result.out:gsub(" +", " ")) end

describe("nerv info", function()
    it("lists a table's metadata, keys, shapes and ranges", function()
        local values = { ["w\27[2J"] = nerv.MMatrixFloat { { -1.5, 2 }, { 0, 1 } }, none = nerv.MMatrixByte(0, 3) }
        local path = kit.saved("a.safetensors", values, { metadata = { note = "hello" } })
        local result = support.nerv("info", path)
        assert.equal(0, result.status)
        assert.equal(
            table.concat({
                path .. ": safetensors",
                " metadata note: hello",
                " key shape type min max notes",
                " w\\x1B[2J 2x2 Float -1.5 2 stored as F32",
                " none 0x3 Byte - - stored as U8",
                " 2 matrices, 2 rows\n",
            }, "\n"),
            squeezed(result)
        )
    end)

    it("describes audio from standard input, and labels", function()
        local wav = kit.saved("a.wav", nerv.MMatrixFloat(4000, 1), { rate = 8000 })
        local mlf = kit.file('#!MLF!#\n"a.lab"\n0 2500000 x\n.\n')
        local out = squeezed(support.shell(("cat %s | ./nerv info - %s"):format(wav, mlf)))
        assert.matches("4000x1 Float 0 0 stored as pcm16, 8000 Hz, 0.500 s", out, 1, true)
        assert.matches(": mlf\n a 1 label, 0.250 s", out, 1, true)
    end)

    it("goes on after what it cannot read, with one line for each, and fails", function()
        local script = kit.file(("gone /no/such.ark:2\nhere %s\n"):format(kit.file("[ 1 ]")))
        local result = support.nerv("info", "/no/such", script)
        assert.equal(1, result.status)
        assert.matches(" here 1 Float 1 1", squeezed(result), 1, true)
        assert.equal(
            "nerv info: /no/such: cannot open: No such file or directory\n"
                .. ('nerv info: %s: key "gone": "/no/such.ark:2": cannot open: No such file or directory\n'):format(
                    script
                ),
            result.err
        )
    end)

    it("explains its use", function()
        assert.same(
            { status = 2, out = "", err = "nerv info: missing argument 'FILE'; try nerv info --help\n" },
            support.nerv("info")
        )
        assert.matches("--allow-commands", support.nerv("info", "--help").out, 1, true)
    end)
end)
