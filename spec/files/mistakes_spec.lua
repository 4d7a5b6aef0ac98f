local kit = require("spec.files.kit")
local support = require("spec.support")

describe("files that are easily mixed up", function()
    it("refuses a script file before its archive", function()
        support.raises(function() nerv.writer("scp,ark:" .. kit.path() .. "," .. kit.path()) end, "ark must come")
    end)

    it("appends to the file behind a descriptor", function()
        local archive = kit.file("u 1 2\n")
        for name, number in pairs { ["/dev/stdout"] = 1, ["/dev/stderr"] = 2, ["/dev/fd/5"] = 5 } do
            local log = kit.file("before\n")
            support.shell(("(./nerv convert ark:%s ark,t:%s %d>> %s)"):format(archive, name, number, log))
            assert.matches("^before\nu +1 2", support.read_file(log))
        end
    end)

    it("converts an empty entry after a vector to a vector", function()
        local path = kit.path("a.ark")
        support.shell(("./nerv convert ark:%s ark:%s"):format(kit.file("u1 [ 1 2 3 ]\nu2 [ ]\n"), path))
        assert.equal("FV " .. kit.kaldi_int(0), support.read_file(path):sub(-8))
    end)

    it("names a chunk file, and what stands in for one", function()
        kit.refuses(nerv.load, "[0000000000019]\n{}\n", "it is a chunk file")
        local function open(path) return nerv.ChunkFile(path, "r") end
        kit.refuses(open, "<!DOCTYPE html><html>", "an HTML page")
        kit.refuses(open, "version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer")
        kit.refuses(open, kit.gzip("[0000000000019]\n{}\n"), "gzip")
    end)

    it("takes the transcriptions with the extension that TNetReader is given", function()
        require("htk_io")
        local mlf = kit.file('#!MLF!#\n"*/v.lab"\n0 100000 a\n.\n"*/v.rec"\n0 100000 b\n.\n')
        local list = kit.file(kit.saved("v.fea", nerv.MMatrixFloat(1, 1)) .. "\n")
        for ext, number in pairs { lab = 0, rec = 1 } do
            local ref = { file = mlf, format = "map", format_arg = kit.file("a\nb\n"), ext = ext }
            local reader = nerv.TNetReader({}, { id = "x", scp_file = list, mlfs = { ref = ref } })
            support.near({ { number } }, reader:get_data().ref)
        end
    end)
end)
