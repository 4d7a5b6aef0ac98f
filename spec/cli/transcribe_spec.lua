-- The model hears a tone of its own for each token, so what is said and when is known exactly.
local formats = require("nerv.transcribe.formats")
local support = require("spec.support")

local nn = nerv.nn
local RATE, BINS, TONE, REST = 8000, 20, 0.08, 0.04
local PITCHES = { [" "] = 500, a = 1200, b = 2400 }
local FEATURES = { { "audio", RATE }, { "fbank", { num_mel_bins = BINS, dither = 0 } } }

local function spoken(text, rate)
    rate = rate or RATE
    return nerv.MMatrixFloat(math.floor(#text * (TONE + REST) * rate), 1):generate(function(i)
        local place, within = math.modf(i / rate / (TONE + REST))
        local pitch = within < TONE / (TONE + REST) and PITCHES[text:sub(place + 1, place + 1)] or 0
        return 0.3 * math.sin(2 * math.pi * pitch * i / rate)
    end)
end

---Its blank comes last, and it halves the rate of the frames.
local function save_model(path, steps)
    local net = nn.sequential({ nn.stack(2), nn.affine(5) }, { dim_in = BINS, device = "host" })
    local weight, bias = net:params()[1].trans:fill(0), net:params()[2].trans:fill(-22):set(0, 4, 0):set(0, 3, -99)
    for label, character in ipairs({ " ", "a", "b" }) do
        local bands = nn.transform(FEATURES)(spoken(character)):rows(2, 3)
        weight:set(bands:argmax():get(0, 0), label - 1, 2)
        bias:set(0, label - 1, 12 - 2 * bands:max())
    end
    net.transform = steps and nn.transform(steps)
    net.tokenizer = nerv.tokenizer(support.write_file(path .. ".tokens", "|\na\nb\n<\n"))
    net.metadata.ctc_blank = 4
    net:save(path)
    return path
end

local function run(...)
    local result = support.nerv(...)
    assert(result.status == 0, result.err)
    return result.out, result.err
end

local function require_times(text, ctm)
    local starts = text:gmatch("()%a+()")
    for start, duration in ctm:gmatch("%S+ 1 (%S+) (%S+) %S+ %S+\n") do
        local first, stop = starts()
        local expected = { (first - 1) * (TONE + REST), (stop - 1) * (TONE + REST) - REST }
        support.near(expected, { tonumber(start), start + duration }, 0.031)
    end
    assert.is_nil((starts()))
end

describe("the commands that hear recordings", function()
    local folder, model, long_text
    local function file(name, content) return support.write_file(folder .. "/" .. name, content) end
    local function audio(name, text, rate)
        nerv.save(folder .. "/" .. name, spoken(text, rate), { rate = rate or RATE })
        return folder .. "/" .. name
    end

    lazy_setup(function()
        folder, long_text = support.scratch_folder(), ("ab ba a b... abba "):rep(6) .. "b"
        model = save_model(folder .. "/model.safetensors", FEATURES)
        audio("long.flac", long_text)
        audio("one.wav", "ab a", 16000)
        audio("two.wav", "baa")
    end)

    describe("nerv transcribe", function()
        it("writes a line for each file in the order given, whatever the batches", function()
            local inputs = { audio("b.wav", "b"), folder .. "/one.wav", folder .. "/long.flac", audio("no ne.wav", "") }
            local expected = ("b b\none ab a\nlong %s\nno_ne\n"):format((long_text:gsub("%.", "")))
            assert.equal(expected, (run("transcribe", model, unpack(inputs))))
            assert.equal(expected, (run("transcribe", "--window=1.01", "--batch-seconds=3", model, unpack(inputs))))
            assert.equal(
                "stdin baa\n",
                support.shell(("cat %s/two.wav | ./nerv transcribe %s -"):format(folder, model)).out
            )
        end)

        it("joins windows without moving a frame", function()
            local whole = run("transcribe", model, folder .. "/long.flac", "--format=ctm")
            require_times(long_text, whole)
            assert.equal(whole, (run("transcribe", model, folder .. "/long.flac", "--format=ctm", "--window=0.7")))
        end)

        it("takes the segments of corpora, and goes on after one that fails", function()
            local lines = {
                '{"audio_filepath": "long.flac", "offset": 0.36, "duration": 1.2}',
                '{"audio_filepath": "lost.wav"}',
                '{"audio_filepath": "long.flac", "duration": 0.84}',
            }
            local result = support.nerv("transcribe", model, file("a.jsonl", table.concat(lines, "\n")), "--window=0.5")
            assert.same({ 1, "long-360 ba a b\nlong ab ba a\n" }, { result.status, result.out })
            assert.matches('key "lost": .*cannot open.*1 of 3 recordings failed', result.err)

            local data = support.scratch_folder()
            support.write_file(data .. "/wav.scp", ("rec %s/long.flac\n"):format(folder))
            support.write_file(data .. "/segments", "u1 rec 0.36 1.56\nu2 rec 12.36 13.3\n")
            assert.equal("u1 ba a b\nu2 abba b\n", (run("transcribe", model, data, "--window=0.5")))
        end)

        it("does not take Ctrl-C for the failure of one recording", function()
            local hook = file(
                "hook.lua",
                [[
                local Scorer = require("nerv.transcribe.network")
                function Scorer.input() io.popen("kill -INT $PPID"):close() end
            ]]
            )
            local result = support.nerv("transcribe", model, folder .. "/one.wav", "--layers", hook)
            assert.same({ 128 + 2, "" }, { result.status, result.out })
        end)

        it("keeps the folders of files with one name", function()
            local other = support.scratch_folder() .. "/two"
            nerv.save(other .. ".wav", spoken("a"), { rate = RATE })
            local expected = ("%s/two baa\n%s a\n"):format(folder, other)
            assert.equal(expected, (run("transcribe", model, folder .. "/two.wav", other .. ".wav")))
        end)

        it("uses a language model, a lexicon and hotwords", function()
            local function heard(...) return (run("transcribe", model, folder .. "/two.wav", ...)) end
            local lexicon = file("words.txt", "ba\nb\n")
            assert.equal("two ba ba\n", heard("--lexicon", lexicon))
            assert.equal("two baa\n", heard("--lexicon", lexicon, "--hotwords", file("hot.txt", "\nbaa\r\n")))
            local lm = "--lm=spec/fixtures/ngrams/small.arpa"
            assert.equal("two baa\n", heard(lm))
            assert.equal("two ba a\n", heard(lm, "--unknown-rate=0", "--beam-threshold=99"))
        end)

        it("takes stored features, and normalizes each speaker's", function()
            local features = nn.transform(FEATURES)(spoken("ab a"))
            nerv.save(folder .. "/feats.ark", { utt = features })
            local plain = save_model(folder .. "/plain.safetensors")
            require_times("ab a", (run("transcribe", plain, folder .. "/feats.ark", "--format=ctm", "--window=0.3")))
            assert.matches("it is audio", support.nerv("transcribe", plain, folder .. "/one.wav").err)

            -- Only both utterances together have a mean of 0.
            local data = support.scratch_folder()
            nerv.save(("ark,scp:%s/a.ark,%s/feats.scp"):format(data, data), { u1 = features + 50, u2 = 50 - features })
            support.write_file(data .. "/utt2spk", "u1 ann\nu2 ann\n")
            local by_speaker = save_model(folder .. "/speaker.safetensors", { { "speaker_cmvn" } })
            assert.matches("^u1 ab a\n", (run("transcribe", by_speaker, data)))
        end)

        it("writes files by their extension, and one for each recording in a folder", function()
            local out, both = support.scratch_folder(), { folder .. "/one.wav", folder .. "/two.wav" }
            run("transcribe", model, "-o", out .. "/all.jsonl", unpack(both))
            local first = nerv.json.decode(support.read_file(out .. "/all.jsonl"):match("[^\n]*"))
            assert.same({ "one", "ab a", 0.48, "a" }, { first.key, first.text, first.duration, first.words[2].word })
            run("transcribe", model, "-o", out, "--format=srt", unpack(both))
            assert.equal("1\n00:00:00,000 --> 00:00:00,360\nbaa\n\n", support.read_file(out .. "/two.srt"))
            assert.matches(
                "give %-%-output a folder",
                support.nerv("transcribe", model, "--format=vtt", unpack(both)).err
            )
        end)

        it("does not overwrite an input, and nor does nerv align", function()
            local wav, text = folder .. "/one.wav", support.write_file(support.scratch_folder() .. "/one.txt", "ab a")
            for path, words in pairs({
                [wav] = { "transcribe", model, folder .. "/two.wav", wav, "-o", folder .. "/./one.wav" },
                [model] = { "transcribe", model, wav, "-o", model },
                [text] = { "align", model, wav, text, "-o", text },
            }) do
                local before, result = support.read_file(path), support.nerv(unpack(words))
                assert.equal(1, result.status)
                assert.matches("would overwrite the input", result.err)
                assert.equal(before, support.read_file(path))
            end
        end)

        it("says what a model lacks", function()
            nn.sequential({ nn.affine(3) }, { dim_in = 2, device = "host" }):save(folder .. "/bare.safetensors")
            local result = support.nerv("transcribe", folder .. "/bare.safetensors", folder .. "/one.wav")
            assert.equal(1, result.status)
            assert.matches("bare.safetensors has no tokenizer", result.err)
        end)

        it("finds the blank that fit has left in the model", function()
            local manifest = file("train.jsonl", '{"audio_filepath": "one.wav", "text": "ab a"}\n')
            local options =
                { input = manifest, target = "text", tokenizer = "characters", transform = nn.transform(FEATURES) }
            local corpus = nerv.corpus(options)
            local net = nn.sequential({ nn.affine(corpus.classes + 1) }, { dim_in = BINS, device = "host" })
            nerv.Trainer(net, { loss = nn.ctc({ blank = 4 }), optimizer = nerv.optim.sgd({ lrate = 0 }) }):fit(corpus)
            net:params()[2].trans:set(0, 4, 1e4)
            net:save(folder .. "/trained.safetensors")
            assert.equal("one\n", (run("transcribe", folder .. "/trained.safetensors", manifest)))
        end)
    end)

    describe("nerv align", function()
        it("times the words of a text as it is written", function()
            local written = long_text:gsub(" ba a ", " BA, “a”\n")
            local ctm = run("align", model, folder .. "/long.flac", file("long.txt", written), "--window=2")
            require_times(long_text, ctm)
            assert.matches("^long 1 %S+ %S+ ab 1.000\nlong 1 %S+ %S+ BA, 1.000\n", ctm)
        end)

        it("gives a word that it cannot spell the gap between its neighbours", function()
            local ctm, warning = run("align", model, folder .. "/one.wav", file("one.txt", "ab 1984 a"))
            local ends, starts = ctm:match("^one 1 0.000 (%S+) ab %S+\none 1 (%S+) %S+ 1984 0.000\n")
            assert.equal(assert(ends), starts)
            assert.matches("cannot spell 1 of 3 words.*: 1984", warning)
        end)

        it("takes a corpus's transcripts, and names the keys without a partner", function()
            local manifest =
                file("b.jsonl", '{"audio_filepath": "one.wav", "text": "ab a"}\n{"audio_filepath": "two.wav"}')
            local result = support.nerv("align", model, manifest)
            require_times("ab a", result.out)
            assert.matches('key "two": it has no transcript', result.err)

            local texts = file("text", "one x y\ntwo " .. ("x"):rep(9, " ") .. "\nthree y\n")
            result = support.nerv("align", model, manifest, texts, "--lexicon", file("units.txt", "x a b\ny a\n"))
            require_times("ab a", result.out)
            assert.equal(1, result.status)
            assert.matches(
                'key "two": the transcript needs 26 frames.*without a recording, 1 in all: three',
                result.err
            )
        end)
    end)
end)

describe("the formats of transcripts", function()
    local transcript = { seconds = 3700, text = '<b> --> "1" &amp; 007', words = {} }
    for word in transcript.text:gmatch("%S+") do
        local k = #transcript.words
        local start = word == "007" and 3661.5 or k / 4
        transcript.words[k + 1] =
            { word = word, start = start, stop = start + (word == "-->" and 0 or 0.25), confidence = 0.5 }
    end

    it("keep words from being taken for markup or numbers", function()
        assert.equal("007", nerv.json.decode(formats.jsonl.write("1", transcript)).words[5].word)
        assert.equal(
            'WEBVTT\n\n1\n00:00:00.000 --> 00:00:01.500\n&lt;b&gt; --&gt; "1" &amp;amp;\n\n'
                .. "2\n01:01:01.500 --> 01:01:02.250\n007\n\n",
            formats.vtt.write("1", transcript)
        )
        local srt = formats.srt.write("1", transcript)
        assert.same({ nil, 2 }, { srt:find("<b>"), (select(2, srt:gsub("%-%->", ""))) })
        assert.matches('\n<b> --> "1" &amp;\n', srt:gsub("\226\129\160", ""), 1, true)
    end)

    it("cover a recording with a TextGrid's intervals, none of them without length", function()
        local reached, texts, grid = 0, {}, formats.textgrid.write("1", transcript)
        for start, stop, text in grid:gmatch('xmin = (%S+)%s+xmax = (%S+)%s+text = "([^\n]*)"\n') do
            assert.is_true(tonumber(start) == reached and tonumber(stop) > reached)
            reached, texts[#texts + 1] = tonumber(stop), text
        end
        assert.same({ "<b>", "", '--> ""1""', "&amp;", "", "007", "" }, texts)
        assert.same({ 3700, "7" }, { reached, grid:match("intervals: size = (%d+)") })
    end)

    it("break subtitles into lines of at most 42 characters, two to a cue", function()
        local long = { seconds = 9, text = ("déjà "):rep(20), words = {} }
        for k = 1, 20 do
            long.words[k] = { word = "déjà", start = k / 10, stop = k / 10 + 0.1 }
        end
        local eight, srt = ("déjà"):rep(8, " "), formats.srt.write("1", long)
        assert.matches(("1\n00:00:00,100 --> 00:00:01,700\n%s\n%s\n\n2\n"):format(eight, eight), srt, 1, true)
    end)
end)
