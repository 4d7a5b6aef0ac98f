local kit = require("spec.files.kit")
local support = require("spec.support")

local function file(header, data) return kit.little("uint64_t", #header) .. header .. (data or "") end

local function tensor(dtype, shape, offsets)
    return ('{"dtype":"%s","shape":%s,"data_offsets":%s}'):format(dtype, shape, offsets)
end

describe("a safetensors file", function()
    it("is written with its header padded, wide types first, and its metadata", function()
        local values = { a = nerv.MMatrixByte { { 7 } }, b = nerv.MMatrixFloat { { 1 } } }
        local path = kit.saved("model", values, { format = "safetensors", metadata = { note = "two\nlines" } })
        local header = ('{"__metadata__":{"note":"two\\nlines"},"a":%s,"b":%s}'):format(
            '{"data_offsets":[4,5],"dtype":"U8","shape":[1,1]}',
            '{"data_offsets":[0,4],"dtype":"F32","shape":[1,1]}'
        )
        assert.equal(file(header .. (" "):rep(-#header % 8), kit.little("float", 1) .. "\7"), support.read_file(path))
        assert.same({ note = "two\nlines" }, nerv.open(path):metadata())
    end)

    it("keeps its other tensors readable beside one of an unknown dtype", function()
        local header = ('{"a":%s,"b":%s}'):format(tensor("F8_E4M3", "[1]", "[0,1]"), tensor("U16", "[]", "[1,3]"))
        local tensors = nerv.open(kit.file(file(header, "x\255\255")))
        assert.equal(65535, tensors:get("b"):get(0, 0))
        support.raises(function() tensors:get("a") end, 'key "a"', "F8_E4M3")
    end)

    it("is checked as a whole when it is opened", function()
        local function one(...) return '{"a":' .. tensor(...) .. "}" end
        for content, cause in pairs {
            [file(one("U8", "[3]", "[0,2]"), "ab")] = 'key "a": the shape 3 in U8 needs 3 bytes',
            [file(one("U8", "[1]", "[1,2]"), "ab")] = "its data starts at 1",
            [file(one("U8", "[1]", "[0,1]"), "ab")] = "1 bytes follow the last tensor",
            [file(one("U8", "[-1]", "[0,1]"), "a")] = "whole numbers",
            [file(one("U8", "[1000000000000]", "[0,1000000000000]"))] = "cut short",
            [file('{"a":5}')] = "no dtype",
            [file('{"__metadata__":{"a":1}}')] = "names to strings",
            [file('{"a":' .. ("["):rep(100000))] = "nested more deeply",
            [file('{"a"')] = "not valid JSON",
            [kit.little("uint64_t", 2 ^ 31) .. "{"] = "the limit is 100 MiB",
        } do
            kit.refuses(nerv.open, content, cause)
        end
        kit.refuses_every_cut(nerv.open, file(one("U8", "[2]", "[0,2]"), "ab"), { format = "safetensors" })
    end)

    it("cannot hold a key or metadata that is not UTF-8", function()
        local m = nerv.MMatrixFloat(1, 1)
        support.raises(function() kit.saved("a.safetensors", { ["\255"] = m }) end, "UTF-8")
        support.raises(
            function() kit.saved("a.safetensors", {}, { metadata = { a = "\255" } }) end,
            "the metadata",
            "UTF-8"
        )
        support.raises(function() kit.saved("a.safetensors", { __metadata__ = m }) end, "keeps that name")
    end)
end)
