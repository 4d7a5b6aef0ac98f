local kit = require("spec.corpus.kit")
local support = require("spec.support")

local nn, raises, write_file = nerv.nn, support.raises, support.write_file

local function holds(corpus, features, labels, tolerance)
    local inputs, targets = kit.contents(corpus)
    kit.same_matrices(features, inputs, tolerance)
    kit.same_matrices(labels, targets)
end

describe("a corpus of Kaldi features", function()
    it("reads lists, archives, text, compressed files, pipes, folders and other tables alike", function()
        local data = kit.write(kit.lengths(12, 9))
        local at = data.folder .. "/"
        for _, name in ipairs({ "feats.ark.gz", "feats.npz" }) do
            nerv.save(at .. name, data.features)
        end
        nerv.save("ark,t:" .. at .. "feats.txt", data.features)
        nerv.save("ark,t:" .. at .. "ali.txt", data.labels)
        nerv.save(at .. "ali.safetensors", data.labels)
        write_file(at .. "wav.scp", "utt001 /not/read.wav\n")
        for _, files in ipairs({
            { data.input, data.target },
            { at .. "feats.ark", at .. "ali.ark" },
            { "ark,t:" .. at .. "feats.txt", "ark,t:" .. at .. "ali.txt" },
            { at .. "feats.ark.gz", at .. "ali.safetensors" },
            { "ark:cat " .. at .. "feats.ark |", "ark:cat " .. at .. "ali.ark |" },
            { at .. "feats.npz", data.target },
            { data.folder, data.target },
        }) do
            local corpus = kit.open(data, { input = files[1], target = files[2] })
            holds(corpus, data.features, data.labels, 1e-6)
            assert.equal(corpus.frames, #kit.deal(kit.feed(corpus), 1))
        end
    end)

    it("says what it holds", function()
        local corpus = kit.open(kit.write({ 2, 1 }), { transform = nn.transform({ { "deltas" }, { "splice", 1, 0 } }) })
        assert.equal("[nerv.Corpus: 2 utterances, 0 skipped, 3 frames of 18 columns, 3 classes]", tostring(corpus))
    end)

    it("skips, counts and names utterances without labels or frames, or with other lengths", function()
        local data = kit.write({ 4, 5, 6, 7, 8, 9 })
        data.labels.utt002, data.labels.utt004 = nil, data.labels.utt004:cols(0, 5)
        data.features.utt005, data.labels.unused = nerv.MMatrixFloat(0, 0), nerv.MMatrixInt(1, 3):fill(99)
        kit.save(data)
        local corpus, warnings = kit.open(data)
        assert.same({
            { key = "utt002", reason = "it has no labels" },
            { key = "utt004", reason = "it has 7 frames, but 5 labels" },
            { key = "utt005", reason = "it has no frames" },
        }, corpus.skipped)
        assert.same({ 3, 19, 5 }, { corpus.utterances, corpus.frames, corpus.classes })
        assert.equal("utt002 is skipped: it has no labels", warnings[1])
        assert.equal(data.input .. ": 3 of 6 utterances are skipped", warnings[4])

        data.labels.utt001 = nil
        kit.save(data)
        raises(function() kit.open(data) end, '4 of its 6 utterances cannot be used; "utt001": it has no labels')
    end)

    it("cuts the longer of features and labels within length_tolerance", function()
        local data = kit.write({ 6, 6, 6 })
        local transform = nn.transform({ { "splice", 0, 3 } })
        local short, long = data.labels.utt001:cols(0, 4), data.labels.utt002
        data.labels.utt001, data.labels.utt003 = short, data.labels.utt003:cols(0, 3)
        data.features.utt002 = data.features.utt002:rows(0, 5)
        kit.save(data)
        local corpus = kit.open(data, { length_tolerance = 2, transform = transform })
        local first, second = transform(data.features.utt001):rows(0, 4), transform(data.features.utt002)
        holds(corpus, { utt001 = first, utt002 = second }, { utt001 = short, utt002 = long:cols(0, 5) })
        local rows = kit.add_rows(kit.add_rows({}, first, short:trans()), second, long:trans())
        assert.same(rows, kit.deal(kit.feed(corpus, { shuffle = false }), 1))
    end)

    it("refuses damage and mistakes when it is opened", function()
        local function refuses(message, change, options)
            local data = kit.write({ 4, 5, 6 })
            if change then change(data, data.folder .. "/") end
            raises(function() kit.open(data, options) end, "corpus: ", message)
        end
        local function replace(part, key, m)
            return function(data)
                data[part][key] = m
                kit.save(data)
            end
        end
        local function rewrite(name, edit)
            return function(_, at) write_file(at .. name, edit(support.read_file(at .. name))) end
        end
        local function doubled(text) return text .. text end
        refuses(
            '"utt002": it has 4 columns, but those before it have 3',
            replace("features", "utt002", nerv.MMatrixFloat(5, 4))
        )
        refuses('"utt002": a label must be a whole number', replace("labels", "utt002", nerv.MMatrixInt({ { 0, -1 } })))
        refuses("not 0.5", replace("labels", "utt002", nerv.MMatrixFloat({ { 0.5 } })))
        refuses("an alignment is a row or a column", replace("labels", "utt002", nerv.MMatrixFloat(2, 2)))
        refuses("cut short", rewrite("feats.ark", function(bytes) return bytes:sub(1, -2) end))
        refuses('feats.scp: the key "utt001" is there more than once', rewrite("feats.scp", doubled))
        refuses('ali.ark: the key "utt001" is there more than once', rewrite("ali.ark", doubled))
        refuses("it holds no utterances", rewrite("feats.scp", function() return "" end))
        refuses("allow_commands", rewrite("feats.scp", function() return "utt001 echo |" end))
        refuses("failed with status 3", nil, { target = "ark:exit 3 |" })
        refuses("No such file", nil, { target = "/no/such/ali.ark" })
        refuses("buffer_bytes must be at least 240", nil, { buffer_bytes = 239 })
        refuses("label_list is only for an MLF", nil, { label_list = "states" })
        refuses("has no speaker_cmvn step", nil, { utt2spk = "utt2spk" })
        refuses("it is not audio", nil, { transform = nn.transform({ { "mfcc", { sample_frequency = 8000 } } }) })
        refuses("needs the option sample_frequency", nil, { transform = nn.transform({ { "mfcc" } }) })
        refuses("threads must be a whole number from 1 to 256", nil, { threads = 257 })
        refuses('unknown option "buffer"', nil, { buffer = 100 })
        raises(function() nerv.corpus({ input = "feats.ark" }) end, "corpus: target must be a string")
    end)

    it("can be interrupted while it is opened", function()
        local data, interrupt = kit.write({ 4, 5 }), require("nerv.interrupt")
        local pending = interrupt.pending
        finally(function() interrupt.pending = pending end)
        for polls = 1, 4 do
            interrupt.pending = function()
                polls = polls - 1
                return polls == 0
            end
            raises(function() kit.open(data, { transform = nn.transform({ { "global_cmvn" } }) }) end, "interrupted")
        end
    end)

    it("names the folder where it cannot keep its labels", function()
        local data = kit.write({ 2 })
        local code = ("nerv.corpus{input = %q, target = %q}"):format(data.input, data.target)
        local result = support.shell("TMPDIR=/no/such ./nerv -e " .. support.quote(code))
        assert.matches("corpus: cannot create a temporary file in /no/such (TMPDIR)", result.err, 1, true)
    end)
end)

describe("a corpus of HTK features", function()
    local function open(transcriptions, options)
        local data, lines = kit.write({ 4, 3, 4 }), {}
        for u, name in ipairs({ "dr1/sa1", "sx2", "sx3" }) do
            local path = ("%s/%d.fea"):format(data.folder, u)
            nerv.save(path, data.features[data.keys[u]], { period = 50000 })
            lines[u] = name .. ".fea=" .. path
        end
        local mlf = '#!MLF!#\n"*/dr2/sa1.lab"\n0 200000 a\n.\n"*/dr1/sa1.lab"\n0 50000 b\n50000 50000 sp\n'
            .. '50000 200000 sil -3.5\n.\n"*/sx2.lab"\n0 150000 a\n.\n"*/sx3.lab"\n'
        data.input = write_file(data.folder .. "/train.scp", table.concat(lines, "\n"))
        data.target = write_file(data.folder .. "/train.mlf", mlf .. transcriptions .. "\n.\n")
        local list = write_file(data.folder .. "/states", "\239\187\191sil\r\na\r\nb\r\nunseen\r\n")
        return kit.open(data, options or { label_list = list }), data
    end

    it("takes each frame's label from an MLF, at the features' period", function()
        local corpus, data = open("0 100000 a\n100000 199999 b")
        local features = { sa1 = data.features.utt001, sx2 = data.features.utt002, sx3 = data.features.utt003 }
        holds(corpus, features, { sa1 = { { 2, 0, 0, 0 } }, sx2 = { { 1, 1, 1 } }, sx3 = { { 1, 1, 2, 2 } } })
        assert.equal(4, corpus.classes)
    end)

    it("skips a transcription that does not give each frame one known label", function()
        for transcription, reason in pairs({
            ["0 50000 a\n100000 200000 b"] = "its frame 1 has no label",
            ["0 150000 a\n100000 200000 b"] = "its frame 2 has two labels",
            ["0 200000 zh"] = 'its label "zh" is not in the list',
            ["a\nb"] = 'its label "a" has no times',
            ["0 1e30 a"] = 'its label "a" ends too late to be true',
            ["0 250000 a"] = "it has 4 frames, but 5 labels",
        }) do
            assert.same({ { key = "sx3", reason = reason } }, open(transcription).skipped)
        end
        raises(function() open("0 200000 a", {}) end, "needs label_list")
    end)
end)

describe("a corpus of audio", function()
    local steps = { { "audio", 8000 }, { "mfcc", { frame_shift = 20 } }, { "cmvn" }, { "splice", 1, 1 } }

    it("gives what the transform makes of each file, at any rate", function()
        local data, transform = kit.write({ 9, 4, 1 }), nn.transform(steps)
        local expected, lines, mlf = {}, {}, "#!MLF!#\n"
        for u, shape in ipairs({ { 1600, 8000 }, { 1600, 16000 }, { 100, 8000 } }) do
            local key = data.keys[u]
            local path = kit.write_tone(("%s/%s.wav"):format(data.folder, key), shape[1], shape[2], 4000)
            expected[key], lines[u] = transform(path), ("%s cat %s |\n"):format(key, path)
            mlf = mlf .. ('"%s.lab"\n0 %d a\n.\n'):format(key, 200000 * data.labels[key]:ncol())
        end
        data.input = "scp:" .. write_file(data.folder .. "/wav.scp", table.concat(lines))
        expected.utt003, data.labels.utt003 = nil, nil
        local corpus = kit.open(data, { transform = transform, allow_commands = true })
        holds(corpus, expected, data.labels)
        assert.same({ { key = "utt003", reason = "it has no frames" } }, corpus.skipped)

        data.target = write_file(data.folder .. "/train.mlf", mlf)
        local list = write_file(data.folder .. "/states", "a\n")
        assert.equal(13, kit.open(data, { transform = transform, allow_commands = true, label_list = list }).frames)
        raises(
            function() kit.open(data, { target = "ark:" .. data.folder .. "/ali.ark", allow_commands = true }) end,
            "it is audio"
        )
    end)

    it("cuts a data folder's segments, and reads a recording once for its neighbouring ones", function()
        local data, transform = kit.write({ 4, 4, 4, 4, 4, 4 }), nn.transform(steps)
        local at, segments, expected = data.folder .. "/", {}, {}
        for u, key in ipairs(data.keys) do
            segments[u] = ("%s %s %.1f %.1f\n"):format(key, u <= 3 and "a" or "b", u / 10, u / 10 + 0.1)
        end
        local line = "%s echo >>" .. at .. "reads; cat %s |\n"
        local first, second =
            kit.write_tone(at .. "a.wav", 8000, 8000, 900), kit.write_tone(at .. "b.wav", 8000, 8000, 5000)
        write_file(at .. "wav.scp", line:format("a", first) .. line:format("b", second))
        write_file(at .. "segments", table.concat(segments))
        local steps_of_samples = { { "mfcc", { frame_shift = 20, sample_frequency = 8000 } }, unpack(steps, 3) }
        for key, samples in nerv.open(data.folder, { allow_commands = true }):each() do
            expected[key] = nn.transform(steps_of_samples)(samples)
        end
        local corpus =
            kit.open(data, { input = data.folder, transform = transform, allow_commands = true, threads = 3 })
        holds(corpus, expected, data.labels)

        write_file(at .. "reads", "")
        assert.equal(24, #kit.deal(kit.feed(corpus), 1))
        assert.equal("\n\n", support.read_file(at .. "reads"))
    end)
end)
