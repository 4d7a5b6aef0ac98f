local kit = require("spec.corpus.kit")
local support = require("spec.support")

local nn, speech, raises = nerv.nn, nerv.speech, support.raises

local SPEAKERS = { utt001 = "ann", utt002 = "bo", utt003 = "ann", utt004 = "bo", utt005 = "bo" }

local function speakers_corpus()
    local data = kit.write({ 5, 9, 4, 7, 6 })
    data.utt2spk = data.folder .. "/utt2spk"
    support.write_file(data.utt2spk, "utt001 ann\r\nutt002 bo\r\nutt003 ann\r\nutt004 bo\r\nutt005 bo\r\n")
    local all = data.features
    data.stats = {
        ann = speech.cmvn_stats({ all.utt001, all.utt003 }),
        bo = speech.cmvn_stats({ all.utt002, all.utt004, all.utt005 }),
    }
    return data
end

local function normalized(data, stats_of)
    local results = {}
    for key in pairs(data.labels) do
        results[key] = speech.cmvn(data.features[key], { norm_vars = true, stats = stats_of(key) })
    end
    return results
end

describe("a corpus's normalization", function()
    local by_speaker = nn.transform({ { "speaker_cmvn", { norm_vars = true } } })

    it("gathers each speaker's statistics, from unlabelled utterances too", function()
        local data = speakers_corpus()
        data.labels.utt004 = nil
        kit.save(data)
        local expected = normalized(data, function(key) return data.stats[SPEAKERS[key]] end)
        for _, options in ipairs({ { utt2spk = "ark:" .. data.utt2spk }, { input = data.folder } }) do
            options.transform = by_speaker
            kit.same_matrices(expected, kit.contents(kit.open(data, options)), 1e-6)
        end
        support.near(expected.utt001, by_speaker(data.features.utt001, { speaker_stats = data.stats.ann }))
        raises(function() by_speaker(data.features.utt001) end, "transform: speaker_cmvn: it needs the speaker's")
        raises(function() kit.open(data, { transform = by_speaker }) end, "its speaker is not known without utt2spk")
    end)

    it("takes statistics from a table, by speaker or by utterance", function()
        local data = speakers_corpus()
        local path, own = data.folder .. "/cmvn.ark", {}
        nerv.save(path, { ann = data.stats.bo, bo = data.stats.ann })
        local options = { transform = by_speaker, utt2spk = data.utt2spk, speaker_stats = path }
        local swapped = normalized(data, function(key) return data.stats[SPEAKERS[key] == "bo" and "ann" or "bo"] end)
        kit.same_matrices(swapped, (kit.contents(kit.open(data, options))))

        for key in pairs(SPEAKERS) do
            own[key] = data.stats.ann
        end
        nerv.save(path, own)
        options.utt2spk = nil
        kit.same_matrices(
            normalized(data, function() return data.stats.ann end),
            (kit.contents(kit.open(data, options)))
        )
    end)

    it("skips an utterance whose speaker or statistics are missing", function()
        local data = speakers_corpus()
        support.write_file(data.utt2spk, "utt001 ann\nutt002 bo\nutt004 bo\nutt005 bo\n")
        nerv.save(data.folder .. "/cmvn.ark", { bo = data.stats.bo })
        local options = { transform = by_speaker, utt2spk = data.utt2spk, speaker_stats = data.folder .. "/cmvn.ark" }
        assert.same({
            { key = "utt001", reason = 'there are no statistics for "ann"' },
            { key = "utt003", reason = "utt2spk does not name its speaker" },
        }, kit.open(data, options).skipped)
    end)

    it("estimates global statistics once, after the steps before them, with any number of threads", function()
        local data, stats = kit.write(kit.lengths(300, 6)), {}
        for _, threads in ipairs({ 1, 4 }) do
            local transform =
                nn.transform({ { "deltas" }, { "global_cmvn", { norm_vars = true } }, { "splice", 1, 1 } })
            raises(function() transform(data.features.utt001) end, "global_cmvn: it has no statistics yet")
            local corpus = kit.open(data, { transform = transform, threads = threads })
            local frames = {}
            for key, input in corpus:each() do
                support.near(transform(data.features[key]), input)
                table.insert(frames, input:cols(9, 12))
            end
            local all = nerv.vcat(frames)
            support.near({ { 0, 0, 0 } }, all:colmean(), 1e-5)
            support.near({ { 1, 1, 1 } }, all:mul_elem(all):colmean(), 1e-5)

            stats[threads] = transform.steps[2][2].stats:clone()
            kit.open(kit.write({ 3 }), { transform = transform })
            support.near(stats[threads], transform.steps[2][2].stats)
        end
        support.near(stats[1], stats[4])
    end)

    it("names the utterance that would spoil the statistics", function()
        local data = kit.write({ 3, 4 })
        data.features.utt002:set(2, 0, -math.huge)
        kit.save(data)
        local options = { transform = nn.transform({ { "global_cmvn" } }) }
        raises(function() kit.open(data, options) end, 'key "utt002": frame 2 holds -inf')
    end)

    it("refuses steps whose statistics could not be gathered", function()
        local function refuses(steps, message)
            raises(function() nn.transform(steps) end, "nn.transform: " .. message)
        end
        refuses({ { "global_cmvn" }, { "speaker_cmvn" } }, "speaker_cmvn cannot come after global_cmvn")
        refuses({ { "speaker_cmvn" }, { "deltas" }, { "speaker_cmvn" } }, "speaker_cmvn cannot come after speaker_cmvn")
        refuses({ { "global_cmvn" }, { "fbank" } }, "fbank cannot come after global_cmvn")
        refuses({ { "speaker_cmvn", { stats = nerv.MMatrixDouble(2, 2) } } }, "speaker_cmvn takes no stats")
        refuses({ { "global_cmvn", { norm_var = true } } }, 'global_cmvn: unknown option "norm_var"')
    end)
end)
