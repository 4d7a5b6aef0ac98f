local support = require("spec.support")

local NAME = "openai/whisper-tiny"

support.on_each_device(NAME .. " #slow", function(device)
    local function load() return support.pretrained(NAME, { device = device.name }) end

    it("gives the text of transformers, and finds the language", function()
        local folder, model = support.data("data/fleurs"), load()
        local files, expected = { "fleurs-de-000.ogg", "fleurs_ja_1837_clip4.wav" }, {}
        for line in io.lines(folder .. "/transcripts.tsv") do
            local file, language, text = line:match("^(.-)\t(.-)\t.-\t(.*)$")
            expected[file] = { language, text }
        end
        for k, heard in ipairs(model:transcribe({ folder .. "/" .. files[1], folder .. "/" .. files[2] })) do
            assert.same(expected[files[k]], { heard.language, heard.text })
        end
    end)

    it("times the words of a recording that is longer than its window", function()
        local path, model = support.data("data/long/1089-134686.flac"), load()
        local heard = model:transcribe(nerv.load(path):rows(0, 37.86 * 16000), { language = "en", words = true })
        local times = {}
        for _, word in ipairs(heard.words) do
            times[word.word:lower():match("%a*")] = (word.start + word.stop) / 2
        end
        -- The times of their utterances.
        for word, span in pairs({ dinner = { 0, 10.4 }, lamps = { 13.7, 20.3 }, music = { 28.2, 37.8 } }) do
            assert(times[word] and times[word] > span[1] and times[word] < span[2], word)
        end
    end)

    it("aligns a recording that is longer than its window", function()
        load()
        local folder, sound, spans, text = support.data("data/long"), support.scratch_folder() .. "/a.wav", {}, {}
        for line in io.lines(folder .. "/1089-134686.segments.tsv") do
            local start, stop, said = line:match("\t(.-)\t(.-)\t(.*)")
            for word in (tonumber(stop) < 38 and said or ""):gmatch("%S+") do
                text[#text + 1], spans[#text + 1] = word, { tonumber(start), tonumber(stop) }
            end
        end
        nerv.save(sound, nerv.load(folder .. "/1089-134686.flac"):rows(0, 37.86 * 16000), { rate = 16000 })
        support.write_file(sound .. ".txt", table.concat(text, " "))
        local count, inside = 0, 0
        local written = support.nerv("align", NAME, sound, sound .. ".txt", "--device=" .. device.name).out
        for start, seconds, word in written:gmatch("a 1 (%S+) (%S+) (%S+)") do
            count = count + 1
            local middle = start + seconds / 2
            assert.equal(text[count], word)
            inside = inside + (middle > spans[count][1] and middle < spans[count][2] and 1 or 0)
        end
        assert(count == #text and inside >= 0.95 * count)
    end)

    it(
        "hears no word in a faint hiss",
        function() assert.equal("", load():transcribe(nerv.MMatrixFloat(480000, 1):normal(0, 3e-4)).text) end
    )
end)
