local ffi = require("ffi")
local support = require("spec.support")

local FIXTURE = "spec/fixtures/classic/small.nerv"

-- Stores a list of matrices, and their classes' names as its info.
local Bundle = nerv.class("nerv.Bundle")

function Bundle:__init(id, matrices)
    self.id, self.matrices = id, matrices or {}
end

function Bundle:get_info()
    local names = {}
    for k, m in ipairs(self.matrices) do
        names[k] = m.__typename
    end
    return names
end

function Bundle:set_info(names) self.names = names end

function Bundle:write(handle)
    self.handle = handle
    for _, m in ipairs(self.matrices) do
        m:save(handle)
    end
end

function Bundle:read(handle)
    self.handle = handle
    for k, name in ipairs(self.names) do
        self.matrices[k] = nerv.get_type(name).load(handle)
    end
end

local function new_path() return support.scratch_folder() .. "/model.nerv" end

local function through_file(object)
    local path = new_path()
    local file = nerv.ChunkFile(path, "w")
    file:write_chunk(object)
    file:close()
    return nerv.ChunkFile(path, "r"):read_chunk(object.id)
end

local function bias(id, info)
    local param = nerv.BiasParam(id)
    param.trans, param.info = nerv.MMatrixFloat({ { 1, 2 } }), info
    return param
end

support.on_each_device("a chunk", function(device)
    it("holds several matrices, of any type and shape, exactly", function()
        nerv.seed(1)
        local matrices = { device.Float(0, 3), device.Float(3, 0) }
        for _, element_type in ipairs(support.TYPES) do
            table.insert(matrices, device.Double(5, 9):normal(0, 100):to(device[element_type]):cols(1, 8))
        end
        local read = through_file(Bundle("all", matrices)).matrices
        support.near(matrices, read)
        for k, m in ipairs(matrices) do
            assert.same({ m.__typename, m:ncol() }, { read[k].__typename, read[k]:ncol() })
        end
    end)
end)

describe("a chunk file", function()
    it("keeps every bit of any finite Float, Double or Long, in rows longer than the reader's window", function()
        math.randomseed(1)
        for name, size in pairs({ MMatrixFloat = 4, MMatrixDouble = 8, MMatrixLong = 8 }) do
            local m = nerv[name](2, 30000)
            local halves, count = ffi.cast("uint16_t*", m:ptr()), 60000 * size / 2
            for k = 0, count - 1 do
                repeat
                    halves[k] = math.random(0, 0xFFFF)
                until bit.band(halves[k], 0x7F80) ~= 0x7F80
            end
            local read = through_file(Bundle("bits", { m })).matrices[1]
            assert.is_true(ffi.string(m:ptr(), 2 * count) == ffi.string(read:ptr(), 2 * count), name)
        end
    end)

    it("keeps weights of the usual size exactly", function()
        local weights = nerv.MMatrixFloat(200, 1000):normal(0, 0.1)
        assert.equal(200000, through_file(Bundle("w", { weights })).matrices[1]:eq(weights):sum())
    end)

    it("keeps infinities, NaN and the sign of zero", function()
        local read = through_file(Bundle("odd", { nerv.MMatrixFloat({ { 1 / 0, -1 / 0, 0 / 0, -1 / math.huge } }) }))
        support.near({ { 1 / 0, -1 / 0, 0 / 0, 0 } }, read.matrices[1])
        assert.equal(-math.huge, 1 / read.matrices[1]:get(0, 3))
    end)

    it("keeps any info that is data", function()
        local info =
            { 0.1, 2 ^ 53, -math.huge, { {} }, [7] = false, [true] = 1, ["end"] = 'a"\\\n\r\0001\255', ["a b"] = "" }
        assert.same(info, through_file(bias("a\nb", info)).info)
        info.loop = info
        support.raises(function() through_file(bias("b", info)) end, 'chunk "b"', "in a loop")
        support.raises(function() through_file(bias("b", { print })) end, "holds a function, which is not data")
    end)

    it("opens what an earlier release wrote, and writes the same again", function()
        local repo, path = nerv.ParamRepo(), new_path()
        repo:import({ FIXTURE })
        support.near(
            nerv.MMatrixFloat({ { 0.1, -2, 1e-30 }, { 3.4028234e38, 1 / 3, 1 / 0 } }),
            repo.params.weights.trans
        )
        support.near({ { 0, 1.5, -0.25 } }, repo.params.bias.trans)
        local info = { epoch = 7, rate = 0.1, note = 'line "one"\nline two', tied = true, context = { 5, 5 } }
        info["input kind"] = "fbank"
        assert.same({
            weights = { id = "weights", type = "nerv.LinearTransParam", info = info },
            bias = { id = "bias", type = "nerv.BiasParam" },
        }, nerv.ChunkFile(FIXTURE, "r").metadata)
        repo:export(path)
        assert.equal(support.read_file(FIXTURE), support.read_file(path))
    end)

    it("leaves out a chunk that is refused, and keeps the rest", function()
        local path = new_path()
        local file = nerv.ChunkFile(path, "w")
        file:write_chunk(bias("a"))
        support.raises(function() file:write_chunk(bias("a")) end, path, "already holds that id")
        support.raises(function() file:write_chunk(Bundle("b", { nerv.MMatrixFloat(1, 1), {} })) end, "save")
        support.raises(function() file:write_chunk({ id = "c" }) end, "an object with an id, get_info and write")
        file:write_chunk(bias("b"))
        assert.is_nil(io.open(path))
        file:close()
        local repo = nerv.ParamRepo()
        repo:import(path)
        assert.same({ "a", "b" }, repo:ids())
    end)

    it("that is never closed is saved, but replaces nothing", function()
        local path = new_path()
        local script = 'p = nerv.BiasParam(%q) p.trans = nerv.MMatrixFloat(1, 1) nerv.ChunkFile(%q, "w"):write_chunk(p)'
        assert.equal("", support.nerv("-e", script:format("first", path)).err)
        assert.matches("never closed", support.nerv("-e", script:format("second", path)).err)
        assert.equal("first", (next(nerv.ChunkFile(path, "r").metadata)))
    end)

    it("refuses misuse", function()
        local path, bundle = new_path(), Bundle("a", { nerv.MMatrixFloat(1, 1) })
        local output = nerv.ChunkFile(path, "w")
        output:write_chunk(bundle)
        support.raises(function() output:read_chunk("a") end, 'was opened with "w"')
        support.raises(function() bundle.matrices[1]:save(bundle.handle) end, "already been written")
        support.raises(function() nerv.MMatrixFloat.load(bundle.handle) end, "the handle must be")
        output:close()
        output:close()
        support.raises(function() output:write_chunk(bundle) end, "is closed")

        local input = nerv.ChunkFile(path, "r")
        local handle = input:read_chunk("a").handle
        support.raises(function() input:read_chunk("b") end, 'has no chunk "b"')
        support.raises(function() nerv.MMatrixFloat.load(handle) end, path, "no further matrix")
        support.raises(function() bundle.matrices[1]:save(io.stdout) end, "the handle must be")
        input:close()
        support.raises(function() nerv.MMatrixFloat.load(handle) end, "has been closed")
        support.raises(function() nerv.ChunkFile(path, "a") end, 'the mode must be "r" or "w"')
        support.raises(function() nerv.ChunkFile("spec", "r") end, "spec: it is a folder")
    end)
end)
