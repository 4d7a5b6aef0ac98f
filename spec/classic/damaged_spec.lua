-- Chunk files that were damaged, edited or made to do harm.
local support = require("spec.support")

local function chunk(metadata, data, length_error)
    local body = metadata .. "\n" .. data
    return ("[%013d]\n%s"):format(16 + #body + (length_error or 0), body)
end

local function bias(id, data, length_error)
    return chunk(('{id="%s",type="nerv.BiasParam"}'):format(id), data or "1 2\n0.50000000 -1.00000000 \n", length_error)
end

describe("importing a chunk file", function()
    local path
    setup(function() path = support.scratch_folder() .. "/model.nerv" end)

    local function import(content)
        local repo = nerv.ParamRepo()
        repo:import({ support.write_file(path, content) })
        return repo.params
    end

    local function refuses(content, ...)
        support.raises(function() import(content) end, "damaged_spec.lua:", path .. ": chunk ", ...)
    end

    it("refuses one that is cut short anywhere within a chunk", function()
        local first, second = bias("a"), bias("b")
        for kept = 1, #second - 1 do
            refuses(first .. second:sub(1, kept), "chunk 2", "cut short")
        end
        refuses(first .. second:sub(1, -5), 'id="b"', "lacks 4 of its")
    end)

    it("tells an empty file from one of no chunks", function()
        support.raises(function() import("") end, path .. ": the file is empty")
        nerv.ParamRepo():export(path)
        assert.same({}, import(support.read_file(path)))
    end)

    it("refuses every wrong length", function()
        local size = #bias("a")
        for length_error = -size, size + 5 do
            if length_error ~= 0 then
                refuses(bias("a", nil, length_error) .. bias("b"), "chunk 1", 'id="a"')
                refuses(bias("a") .. bias("b", nil, length_error), "chunk 2", 'id="b"', "length is wrong")
            end
        end
    end)

    it("refuses a repeated id", function()
        local content = bias("a") .. bias("b") .. bias("a")
        refuses(content, "chunk 3", 'id="a"', "its id is also that of chunk 1")
    end)

    it("refuses a class that is unknown, and does not call one that cannot read", function()
        refuses(chunk('{id="a",type="nerv.Mystery"}', ""), 'id="a"', 'there is no class "nerv.Mystery"')
        refuses(chunk('{id="a",type="os.exit"}', ""), 'there is no class "os.exit"')
        nerv.class("nerv.NotStorable").__init = function() error("it was called") end
        refuses(chunk('{id="a",type="nerv.NotStorable"}', ""), "lacks set_info or read")
    end)

    it("runs no code from the metadata", function()
        local runs = 0
        rawset(_G, "trap", function() runs = runs + 1 end)
        finally(function() rawset(_G, "trap", nil) end)
        for _, metadata in ipairs({
            '{id="a",type="nerv.BiasParam",info=trap()}',
            '{id="a",type="nerv.BiasParam",info=(function() trap() end)()}',
            '{id="a",type="nerv.BiasParam",[trap()]=1}',
            '{id="a",type="nerv.BiasParam"}, trap()',
            '{id="a".."b",type="nerv.BiasParam"}',
            '{id="a",type="nerv.BiasParam",info=1+1}',
            '{id="a",type="nerv.BiasParam',
            '{id="\\999",type="nerv.BiasParam"}',
            '{id="a",[nan]=1}',
            "trap()",
            ("{"):rep(100000),
        }) do
            refuses(chunk(metadata, "1 1\n1\n"), "chunk 1", "its metadata is not plain data")
        end
        assert.equal(0, runs)
        refuses(chunk('{type="nerv.BiasParam"}', ""), "id must be a string")
    end)

    it("reads metadata however a literal is spelled", function()
        local metadata = [[ { ["id"] = 'a\x41\066' ; type = "nerv.BiasParam", info = { 1e3, nil, -0x10, k = .5, }, } ]]
        assert.same({ 1000, nil, -16, k = 0.5 }, import(chunk(metadata, "0 0\n")).aAB.info)
    end)

    it("names the row of a damaged matrix", function()
        refuses(bias("a", "2 2\n1.0 2.0\n3.0\n"), 'id="a"', "row 1 of a 2x2 matrix: it has 1 numbers, not 2")
        refuses(bias("a", "2 2\n1 2 3\n4\n"), "row 0", "more than 2 numbers")
        refuses(bias("a", "1 2\n1,5 2\n"), '"1,5" is not a number')
        refuses(bias("a", "1 1\n" .. ("1"):rep(5000) .. "\n"), "too long")
        refuses(bias("a", "1 2\n1 2\n3 4\n"), "4 bytes more than its class reads")
        refuses(bias("a", "-1 2\n"), 'starts with a line "nrow ncol"')
        refuses(bias("a", "9000000000 9000000000\n1\n"), "cannot fit in the 3 bytes")
        refuses(bias("a", ""), "no further matrix")
    end)

    it("reads numbers in every usual spelling", function()
        local read = import(bias("a", "1 7\n+1\t-.5  1E2 1e-60 1e60 -nan INF\n")).a.trans
        support.near({ { 1, -0.5, 100, 0, math.huge, 0 / 0, math.huge } }, read)
    end)

    it("rounds each decimal to the nearest float", function()
        -- The nearest double to the last lies exactly between two floats, and would round to the farther.
        local words = "0.1 -7.65432109 16777219.0 1. 0.00000000000001 0.123456789012345678 8.00000524520874"
        local read = import(bias("a", "1 7\n" .. words .. (" "):rep(20) .. "\n")).a.trans
        local nearest = { 0.1, -7.65432109, 2 ^ 24 + 4, 1, 1e-14, 0.123456789012345678, 8 + 5 * 2 ^ -20 }
        support.near(nerv.MMatrixFloat({ nearest }), read)
    end)

    it("loads one that went through a Windows editor", function()
        local params = import("\239\187\191" .. (bias("a") .. bias("b") .. " \n"):gsub("\n", "\r\n"))
        support.near({ { { 0.5, -1 } }, { { 0.5, -1 } } }, { params.a.trans, params.b.trans })
    end)

    it("names line ends and encodings that it cannot follow", function()
        refuses((bias("a"):gsub("\n", "\r")), "line ends must be LF or CRLF")
        refuses((bias("a", nil, 4) .. bias("b", nil, 4)):gsub("\n", "\r\n") .. "", "line ends are Windows'")
        refuses("\255\254" .. bias("a"):gsub(".", "%0\0"), "UTF-16")
        refuses("weights 1 2 3\n", "a chunk starts with its length")
    end)

    it("refuses or loads one with any single byte changed", function()
        local content = bias("a") .. bias("b")
        for at = 1, #content do
            for _, byte in ipairs({ "\0", "\n", "9", "[", "\255" }) do
                local loaded, problem = pcall(import, content:sub(1, at - 1) .. byte .. content:sub(at + 1))
                assert.is_true(loaded or problem:find(path .. ": chunk ", 1, true) ~= nil, problem)
            end
        end
    end)
end)
