local kit = require("spec.files.kit")
local support = require("spec.support")

local little = kit.little

local function npy(descr, shape, data, order)
    local header = ("{'descr': %s, 'fortran_order': %s, 'shape': %s, }\n"):format(descr, order or "False", shape)
    return "\147NUMPY\1\0" .. little("uint16_t", #header) .. header .. data
end

describe("an npy file", function()
    it("folds its leading dimensions into rows", function()
        local m, info = kit.load(npy("'|u1'", "(2L, 1L, 2L)", "\1\2\3\4"))
        support.near({ { 1, 2 }, { 3, 4 } }, m)
        assert.same({ format = "npy", shape = { 2, 1, 2 }, stored = "|u1" }, info)
        support.near({ { 9 } }, kit.load(npy("'|i1'", "()", "\9")))
    end)

    it("may be in Fortran's order, in any number of dimensions", function()
        local values = {}
        for at = 0, 23 do
            values[at + 1] = at % 2 * 100 + math.floor(at / 2) % 3 * 10 + math.floor(at / 6)
        end
        local expected = nerv.MMatrixInt(6, 4)
            :generate(function(i, k) return math.floor(i / 3) * 100 + i % 3 * 10 + k end)
        support.near(expected, kit.load(npy("'<i4'", "(2, 1, 3, 4)", little("int32_t", unpack(values)), "True")))
    end)

    it("widens unsigned integers, of either byte order", function()
        local m = kit.load(npy("'>u2'", "(1,)", "\255\254"))
        assert.same({ "nerv.MMatrixInt", 65534 }, { m.__typename, m:get(0, 0) })
        assert.equal(2 ^ 32 - 1, kit.load(npy("'<u4'", "(1,)", "\255\255\255\255")):get(0, 0))
        kit.refuses(nerv.load, npy("'<u8'", "(1,)", ("\255"):rep(8)), "18446744073709551615, which is too large")
    end)

    it("is refused if it is not plain numbers, or not whole", function()
        for content, cause in pairs {
            [npy("'|O'", "(1,)", "")] = "pickled",
            [npy("'<c8'", "(1,)", "")] = "complex",
            [npy("[('a', '<f4')]", "(1,)", "")] = "records",
            [npy("os.system('x')", "(1,)", "")] = "the header is damaged",
            [npy("'<f4'", "(1000000, 1000000)", "")] = "cut short",
            [npy("'<f4'", "(4294967296, 4294967296, 2)", "")] = "too large",
            [npy("'<f4'", "(" .. ("1,"):rep(65) .. ")", "")] = "limit of 64 dimensions",
            [npy("'|u1'", "(1,)", "ab")] = "more follows",
            ["\147NUMPY\2\0\255\255\255\127"] = "the limit is 1 MiB",
        } do
            kit.refuses(nerv.load, content, cause)
        end
        kit.refuses_every_cut(nerv.load, npy("'<f4'", "(2,)", little("float", 1, 2)))
    end)

    it("is written in the shape asked for, with its data aligned", function()
        local path = kit.saved("a.npy", nerv.MMatrixShort { { 1 }, { 2 } }, { shape = { 2 } })
        local written = support.read_file(path)
        assert.matches("{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }", written, 1, true)
        assert.equal("\n\1\0\2\0", written:sub(128))
        support.raises(
            function() nerv.save(path, nerv.MMatrixShort(2, 2), { shape = { 3 } }) end,
            "the shape 3 does not hold"
        )
    end)
end)

describe("an npz file", function()
    local function archive() return support.read_file(kit.saved("a.npz", { a = nerv.MMatrixByte { { 201, 202 } } })) end

    it("is refused if it is cut or damaged", function()
        kit.refuses_every_cut(kit.entries, archive(), { format = "npz" })
        kit.refuses(kit.entries, archive():gsub("\201\202", "\201\203"), 'key "a": damaged: CRC error')
    end)

    it("is refused if its directory claims more than it holds", function()
        local content = archive()
        local size_at = content:find("PK\1\2", 1, true) + 24
        kit.refuses(
            kit.entries,
            content:sub(1, size_at - 1) .. "\0\0\0\127" .. content:sub(size_at + 4),
            "more than the archive can hold"
        )
    end)

    it(
        "is told from other zip archives",
        function() kit.refuses(nerv.open, archive():gsub("a%.npy", "a.xml"), "holds no npy files") end
    )
end)
