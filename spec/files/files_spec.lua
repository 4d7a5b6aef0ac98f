-- What holds for every format: finding it, refusing foreign files, and replacing a file whole or not at all.
local kit = require("spec.files.kit")
local lfs = require("lfs")
local support = require("spec.support")

local function small() return nerv.MMatrixFloat { { 0.5, 0.25 } } end
local function folder_of(path) return path:match("^(.*)/") end

describe("finding a format", function()
    it("goes by the content, not the name", function()
        for extension, format in pairs {
            wav = "audio",
            flac = "audio",
            htk = "htk",
            mat = "kaldi-file",
            npy = "npy",
            csv = "text",
        } do
            local content = support.read_file(kit.saved("a." .. extension, small(), { rate = 8000 }))
            assert.equal(format, select(2, nerv.load(kit.file(content, "misleading.npz"))).format)
        end
        for extension, format in pairs { ark = "kaldi-ark", npz = "npz", safetensors = "safetensors" } do
            local content = support.read_file(kit.saved("a." .. extension, { RIFF = small() }))
            assert.equal(format, select(2, nerv.open(kit.file(content, "misleading.wav")):get("RIFF")).format)
        end
    end)

    it("calls a stand-in what it is, whichever format is expected", function()
        for content, cause in pairs {
            ["\n<!DOCTYPE HTML>\n<title>404</title>"] = "an HTML page",
            ["version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"] = "a Git LFS pointer",
            ["\137HDF\r\n\26\n"] = "an HDF5 file",
            [""] = "the file is empty",
        } do
            kit.refuses(nerv.load, content, cause)
            kit.refuses(nerv.load, content, cause, { format = "npy" })
            kit.refuses(nerv.open, content, cause)
            kit.refuses(nerv.open, content, cause, { format = "safetensors" })
            kit.refuses(nerv.read_mlf, content, cause)
        end
        kit.refuses(nerv.load, ("\1\200\3\255"):rep(9), "no format that nerv knows")
    end)

    it("points to the function that reads the file", function()
        support.raises(function() nerv.load(kit.saved("a.npz", {})) end, "use nerv.open")
        support.raises(function() nerv.open(kit.saved("a.npy", small())) end, "use nerv.load")
        support.raises(function() nerv.load(kit.file("#!MLF!#\n")) end, "nerv.read_mlf")
        support.raises(function() kit.saved("a.npz", small()) end, "give a table")
        support.raises(function() kit.saved("a.npy", { a = small() }) end, "holds one matrix")
        support.raises(function() kit.saved("a.bin", small()) end, "give the option format")
        support.raises(function() kit.saved("a.npz", {}, { metadata = {} }) end, "no place for metadata")
    end)

    it("never takes a plain path for a command", function()
        local witness = kit.path()
        support.raises(function() nerv.load("touch " .. witness .. " |") end, "No such file")
        support.raises(function() nerv.open("touch " .. witness .. " |") end, "No such file")
        assert.is_nil(io.open(witness))
    end)
end)

describe("saving", function()
    it("leaves the old file and no litter when the disk fills", function()
        for _, name in ipairs { "a.npy", "a.ark", "a.safetensors" } do
            local path = kit.file("old", name)
            local code = ("m = nerv.MMatrixFloat(999, 999) nerv.save(%q, %s)"):format(
                path,
                name == "a.npy" and "m" or "{a = m}"
            )
            local result = support.shell("trap '' XFSZ; ulimit -f 8; ./nerv -e " .. support.quote(code))
            assert.matches(path .. ": .*cannot write: File too large", result.err)
            assert.equal("old", support.read_file(path))
            assert.same({ name }, nerv.list_folder(folder_of(path)))
        end
    end)

    it("shows nothing of a writer until it is closed", function()
        local path = kit.file("old", "a.ark")
        nerv.writer(path):write("a", nerv.MMatrixFloat(999, 999))
        collectgarbage()
        assert.equal("old", support.read_file(path))
        assert.same({ "a.ark" }, nerv.list_folder(folder_of(path)))
    end)

    it("cannot finish a writer that has failed", function()
        local writer = nerv.writer("ark:/dev/full")
        support.raises(function() writer:write("a", small()) end, "No space left")
        support.raises(function() writer:close() end, "was not written")
    end)

    it("follows a symbolic link, and keeps permissions", function()
        local target, link = kit.file("old"), kit.path("link.npy")
        support.shell(("chmod 600 %s; ln -s %s %s"):format(target, target, link))
        nerv.save(link, small())
        support.near(small(), nerv.load(target))
        assert.same(
            { "link", "rw-------" },
            { lfs.symlinkattributes(link, "mode"), lfs.attributes(target, "permissions") }
        )
    end)

    it("names a path that cannot be written", function()
        support.raises(
            function() nerv.save("/no/such/a.npy", small()) end,
            "/no/such/a.npy: cannot write: No such file"
        )
        support.raises(
            function() nerv.save(support.scratch_folder(), small(), { format = "npy" }) end,
            "Is a directory"
        )
    end)

    it("may replace a file that is being read", function()
        local path = kit.saved("a.ark", { a = small(), b = small() })
        local writer = nerv.writer(path)
        for key, m in nerv.open(path):each() do
            writer:write(key, m * 2)
        end
        writer:close()
        assert.same({ { "a", { { 1, 0.5 } } }, { "b", { { 1, 0.5 } } } }, kit.entries(path))
    end)
end)

describe("a table or a writer", function()
    it("refuses use after it is closed, even within a loop", function()
        local path = kit.saved("a.npz", { a = small() })
        local file, writer = nerv.open(path), nerv.writer(path)
        local next_entry = file:each()
        for _ = 1, 2 do
            file:close()
            writer:close()
        end
        support.raises(next_entry, path .. " has been closed")
        support.raises(function() file:keys() end, "has been closed")
        support.raises(function() writer:write("a", small()) end, "has been closed")
    end)

    it("need not be closed to free its descriptor", function()
        if os.getenv("NERV_SANITIZED") then support.skip("UBSan needs spare descriptors to check an object") end
        local code = ("collectgarbage('stop') for _ = 1, 200 do nerv.open(%q) end"):format(kit.saved("a.npz", {}))
        assert.same(
            { status = 0, out = "", err = "" },
            support.shell("ulimit -n 32; ./nerv -e " .. support.quote(code))
        )
    end)
end)

describe("wrong arguments", function()
    local home = lfs.currentdir()
    before_each(function() lfs.chdir(support.scratch_folder()) end)
    after_each(function() lfs.chdir(home) end)

    local function awkward_values()
        local freed = small()
        freed:free()
        nerv.save("a.npz", { a = small() })
        return {
            false,
            -1,
            0.5,
            0 / 0,
            2 ^ 53,
            "",
            "a",
            "a\0b",
            "a.npz",
            "b.npy",
            "b.wav",
            "ark:b.ark",
            "a:1[",
            print,
            io.stdout,
            small(),
            freed,
            nerv.MMatrixInt(0, 3),
            {},
            { small() },
            { a = 1 },
            { a = freed },
            nerv.open("a.npz"),
            nerv.writer("c.ark"),
        }
    end

    local function assert_clear(succeeded, message)
        assert(succeeded or message:find("files_spec.lua:%d+: %a") and not message:find("attempt to"), message)
    end

    it("raise a clear error in every function and method", function()
        local values = awkward_values()
        local file, writer = values[#values - 1], values[#values]
        for _, call in ipairs {
            nerv.load,
            nerv.open,
            nerv.read_mlf,
            nerv.save,
            nerv.writer,
            file.get,
            file.has,
            file.keys,
            file.each,
            file.metadata,
            writer.write,
            writer.close,
            file.close,
        } do
            for a = 0, #values do
                for b = 0, #values do
                    assert_clear(pcall(call, values[a], values[b]))
                    assert_clear(pcall(call, values[a], values[b], values[(a + b) % #values]))
                end
            end
        end
    end)

    it("raise a clear error in every option", function()
        support.write_file("a.txt", "1 2\n")
        for _, value in ipairs(awkward_values()) do
            for _, given in ipairs { value, { value } } do
                for _, name in ipairs { "format", "allow_commands", "decimal", "skip" } do
                    assert_clear(pcall(nerv.load, "a.txt", { [name] = given }))
                end
                for _, name in ipairs { "shape", "rate", "stored", "kind", "period", "columns" } do
                    for _, path in ipairs { "b.wav", "b.htk", "b.csv" } do
                        assert_clear(pcall(nerv.save, path, nerv.MMatrixFloat(0, 1), { [name] = given }))
                    end
                end
                assert_clear(pcall(nerv.writer, "b.safetensors", { metadata = given }))
            end
        end
        support.raises(function() nerv.load("a.txt", { formt = "text" }) end, 'unknown option "formt"')
        support.raises(function() nerv.load("a.txt", { format = "xls" }) end, 'unknown format "xls"', "kaldi-ark")
    end)
end)
