local kit = require("spec.files.kit")
local support = require("spec.support")

local big, header = kit.big, kit.htk_header
local WAVEFORM, MFCC, USER, DISCRETE = 0, 6, 9, 10
local ENERGY, DELTA, COMPRESSED, CHECKSUM = 0x40, 0x100, 0x400, 0x1000

local FRAMES = header(3, 8, MFCC + ENERGY) .. big("float", 1, 2, 3, 4, 5, 6)
local PACKED = header(6, 4, MFCC + COMPRESSED) .. big("float", 2, 4, 10, -8) .. big("int16_t", 0, 0, -4, 16)

describe("an HTK file", function()
    it("gives its frames, kind and period", function()
        local m, info = kit.load(FRAMES)
        support.near({ { 1, 2 }, { 3, 4 }, { 5, 6 } }, m)
        assert.same({ format = "htk", shape = { 3, 2 }, kind = "MFCC_E", period = 100000 }, info)
    end)

    it("may be little-endian", function()
        local start = kit.little("int32_t", 1, 100000) .. kit.little("int16_t", 8, USER)
        support.near({ { 1, 2 } }, kit.load(start .. kit.little("float", 1, 2)))
    end)

    it(
        "counts its scales as four frames if it is compressed",
        function() support.near({ { 5, -2 }, { 3, 2 } }, kit.load(PACKED)) end
    )

    it("has its checksum tested", function()
        local start, sum = header(1, 4, USER + CHECKSUM), 0x3F800000 % 36897
        support.near({ { 1 } }, kit.load(start .. big("float", 1) .. big("uint16_t", sum)))
        kit.refuses(nerv.load, start .. big("float", 2) .. big("uint16_t", sum), "checksum does not match")
    end)

    it("may hold samples or symbols", function()
        local samples, info = kit.load(header(2, 2, WAVEFORM, 625) .. big("int16_t", -32768, 16384))
        assert.same({ { { -1 }, { 0.5 } }, 16000 }, { samples:totable(), info.rate })
        assert.equal("nerv.MMatrixShort", kit.load(header(1, 2, DISCRETE) .. big("int16_t", 7)).__typename)
    end)

    it("must be as long as its header says", function()
        kit.refuses_every_cut(nerv.load, FRAMES, { format = "htk" })
        kit.refuses_every_cut(nerv.load, PACKED, { format = "htk" })
        kit.refuses(nerv.load, header(2 ^ 31 - 1, 4000, USER), "cut short")
        kit.refuses(nerv.load, FRAMES .. "more", "more follows")
    end)

    it("is written with the kind and period given, and never compressed", function()
        local path = kit.saved("a.htk", nerv.MMatrixDouble { { 1, 2 } }, { kind = "MFCC_D_C_K", period = 50000 })
        assert.equal(header(1, 8, MFCC + DELTA, 50000) .. big("float", 1, 2), support.read_file(path))
        support.raises(
            function() kit.saved("a.htk", nerv.MMatrixFloat(1, 1), { kind = "MFCC_Q" }) end,
            "parameter kind"
        )
        support.raises(function() kit.saved("a.htk", nerv.MMatrixFloat(1, 8192)) end, "1 to 8191 columns")
    end)
end)

describe("an HTK script list", function()
    it("takes names, ranges, quotes and backslashes", function()
        local plain, packed = kit.file(FRAMES, "plain.v2.fea"), kit.file(PACKED, "with space.fea")
        local list = ('%s\r\n\r\nmiddle.fea=%s[1,1]\r\n"last=%s[1,1]"\r\n'):format(plain:gsub("/", "\\"), plain, packed)
        assert.same(
            { { "plain.v2", { { 1, 2 }, { 3, 4 }, { 5, 6 } } }, { "middle", { { 3, 4 } } }, { "last", { { 3, 2 } } } },
            kit.entries(kit.file(list))
        )
    end)

    it(
        "keeps the folders of names that would collide",
        function()
            assert.same(
                { "ann/sa1", "bob/sa1", "sx2" },
                nerv.open(kit.file("ann/sa1.mfc\nbob/sa1.mfc\nbob/sx2.mfc\n")):keys()
            )
        end
    )

    it("refuses a bad range", function()
        kit.refuses(kit.entries, "a=" .. kit.file(FRAMES) .. "[1,3]", "goes past the end: there are 3 frames")
        kit.refuses(nerv.open, "a=b[1,2]\na=b[3]", 'line 2: "[3]" is not a range')
    end)
end)

describe("nerv.read_mlf", function()
    local function read(body) return nerv.read_mlf(kit.file("#!MLF!#\n" .. body)) end

    it(
        "gives times and scores where there are any",
        function()
            assert.same({
                a = {
                    { label = "sil" },
                    { label = "x", start = 0 },
                    { label = "12", start = 0, stop = 100 },
                    { label = "s[2]", start = 100, stop = 3e9, score = -1.5 },
                    { label = "y", start = 3e9, stop = 3e9 },
                },
                empty = {},
            }, read(
                '"*/a.lab"\nsil\n0 x\n0 100 12\n100 3e9 s[2] -1.5 s -9 word\n3e9 3e9 y nan\n.\n"empty.rec"\n.'
            ))
        end
    )

    it("undoes HTK's quotes and escapes", function()
        local labels = read('"a.lab"\n"two words"\n\\\'em\n\'cause\n\\344\\270\\200\n"."\n.\n').a
        assert.same(
            { "two words", "'em", "'cause", "一", "." },
            { labels[1].label, labels[2].label, labels[3].label, labels[4].label, labels[5].label }
        )
    end)

    it(
        "takes the first alternative, files that were joined, and Windows paths",
        function()
            assert.same(
                { a = { { label = "x" } }, b = {} },
                read('"a.rec"\nx\n///\ny\n.\n#!MLF!#\n"C:\\data\\b.lab"\n.\n')
            )
        end
    )

    it("keeps the folders of names that would collide", function()
        local labels = read('"*/ann/sa1.lab"\n.\n"*/bob/sa1.lab"\n.\n')
        assert.same({ ["ann/sa1"] = {}, ["bob/sa1"] = {} }, labels)
    end)

    it("names the place and the cause of a fault", function()
        for body, cause in pairs {
            ['"a.lab"\nx\n'] = 'cut short: the line "." is missing after "a.lab"',
            ['"a.lab"\nx\n"b.lab"\n.\n'] = 'line 4: the line "." is missing',
            ['"a.lab"\n5 2 x\n.\n'] = 'line 3: the label "x" stops before it starts',
            ['"a.lab"\n.\n"a.lab"\n.\n'] = "more than one transcription",
            ['"*" -> "labels"\n'] = "pointers to folders",
        } do
            kit.refuses(nerv.read_mlf, "#!MLF!#\n" .. body, cause)
        end
        kit.refuses(nerv.read_mlf, "0 100 sil\n", "not an MLF")
    end)
end)
