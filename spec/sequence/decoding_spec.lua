local checks = require("nerv.checks")
local paths = require("spec.sequence.paths")
local support = require("spec.support")

local ctc = nerv.ctc

local function peaks(Class, classes, path)
    return Class(#path, classes):generate(function(t, class) return class == path[t + 1] and 9 or 0 end)
end

support.on_each_device("decoding", function(device)
    it("merges repeats before it drops blanks", function()
        local scores = peaks(device.Float, 4, { 0, 1, 1, 0, 1, 3, 3, 2, 0 })
        assert.same({ 1, 1, 3, 2 }, ctc.greedy(scores))
        assert.same({ 0, 1, 0, 1, 2, 0 }, ctc.greedy(scores, { blank = 3 }))
        assert.same({ 1, 1, 3, 2 }, ctc.beam_search(scores:to(device.Half))[1].labels)
        assert.same(
            { label = 3, start = 5, stop = 7 },
            (function(segment) return { label = segment.label, start = segment.start, stop = segment.stop } end)(
                ctc.align(scores, device.Int({ { 1, 1, 3, 2 } })).segments[3]
            )
        )
    end)

    it("takes an utterance of no frames", function()
        local scores = device.Float(0, 3)
        assert.same({}, ctc.greedy(scores))
        assert.same({ { labels = {}, score = 0 } }, ctc.beam_search(scores))
        assert.same({}, ctc.align(scores, {}).segments)
    end)

    it("refuses scores that are not numbers", function()
        for _, bad in ipairs({ 0 / 0, math.huge }) do
            local scores = device.Float(4, 3):set(2, 1, bad)
            support.raises(function() ctc.greedy(scores) end, "ctc.greedy: the top score of frame 2 is")
            support.raises(function() ctc.beam_search(scores) end, "frame 2")
            support.raises(function() ctc.align(scores, { 1 }) end, "frame 2")
        end
        support.raises(function() ctc.greedy(device.Int(4, 3)) end, "a matrix of a floating type")
        support.raises(function() ctc.beam_search(device.Float(4, 3), { beam = 0 }) end, "beam must be")
    end)
end)

---The search as it is usually stated: prefixes are strings, and every extension is made before any is dropped.
local function plain_search(scores, size)
    local beam = { { key = "", blank = 1, label = 0 } }
    for _, probs in ipairs(scores:softmax():totable()) do
        local by_key, all = {}, {}
        local function add(key, ending, p)
            if not by_key[key] then
                by_key[key] = { key = key, blank = 0, label = 0 }
                table.insert(all, by_key[key])
            end
            by_key[key][ending] = by_key[key][ending] + p
        end
        for _, entry in ipairs(beam) do
            add(entry.key, "blank", (entry.blank + entry.label) * probs[1])
            for label = 1, #probs - 1 do
                local repeats = entry.key:sub(-1) == tostring(label)
                add(repeats and entry.key or entry.key .. label, "label", entry.label * probs[label + 1])
                add(entry.key .. label, "label", entry.blank * probs[label + 1])
            end
        end
        table.sort(all, function(a, b) return a.blank + a.label > b.blank + b.label end)
        beam = { unpack(all, 1, math.min(size, #all)) }
    end
    return beam
end

describe("beam search", function()
    it("finds the transcript that no single path favours", function()
        local scores = nerv.MMatrixDouble({ { 0.6, 0.4 }, { 0.6, 0.4 } }):log()
        assert.same({}, ctc.greedy(scores))
        local best = ctc.beam_search(scores, { beam = 2 })[1]
        assert.same({ 1 }, best.labels)
        support.near(math.log(0.64), best.score, 1e-12)
    end)

    it("gives every transcript its whole probability, in order, if the beam holds them all", function()
        nerv.seed(1)
        for blank = 0, 2 do
            local scores = nerv.MMatrixDouble(6, 3):normal(0, 2)
            local found, hypotheses =
                paths.by_transcript(scores, blank), ctc.beam_search(scores, { beam = 500, blank = blank })
            assert.equal(#checks.sorted_keys(found), #hypotheses)
            for k, hypothesis in ipairs(hypotheses) do
                support.near(found[table.concat(hypothesis.labels, " ")].total, hypothesis.score, 1e-12)
                assert.is_true(k == 1 or hypothesis.score <= hypotheses[k - 1].score)
            end
        end
    end)

    it("keeps the best prefixes of a narrow beam", function()
        nerv.seed(2)
        for trial = 1, 40 do
            local scores, size = nerv.MMatrixDouble(30, 3 + trial % 4):normal(0, 1.5), 1 + trial % 7
            local hypotheses = ctc.beam_search(scores, { beam = size })
            for k, expected in ipairs(plain_search(scores, size)) do
                assert.equal(expected.key, table.concat(hypotheses[k].labels))
                support.near(math.log(expected.blank + expected.label), hypotheses[k].score, 1e-9)
            end
        end
    end)
end)

describe("forced alignment", function()
    it("finds the best path of every transcript", function()
        nerv.seed(3)
        local scores = nerv.MMatrixDouble(6, 3):normal(0, 2)
        local log_probs = scores:log_softmax()
        for _, entry in pairs(paths.by_transcript(scores, 1)) do
            local alignment = ctc.align(scores, entry.labels, { blank = 1 })
            local chosen = alignment.path:decompress(3):to(nerv.MMatrixDouble)
            support.near({ entry.best, entry.best }, { alignment.score, chosen:mul_elem(log_probs):sum() }, 1e-12)
            assert.same(entry.labels, ctc.greedy(chosen, { blank = 1 }))
            local path = nerv.MMatrixInt(6, 1):fill(1)
            for _, segment in ipairs(alignment.segments) do
                path:rows(segment.start, segment.stop):fill(segment.label)
                local frames = log_probs:rows(segment.start, segment.stop)
                support.near(frames:cols(segment.label, segment.label + 1):sum(), segment.score, 1e-12)
            end
            support.near(alignment.path, path)
        end
    end)

    it("says why there is no path", function()
        local scores = nerv.MMatrixFloat(2, 3)
        assert.same({ nil, "the transcript needs 3 frames, but there are 2" }, { ctc.align(scores, { 1, 1 }) })
        scores:cols(2, 3):fill(-math.huge)
        assert.matches("-inf", select(2, ctc.align(scores, { 2 })), 1, true)
        support.raises(function() ctc.align(scores, { 1, 0 }) end, "label 2 of utterance 1 is the blank")
    end)
end)

describe("the word error rate", function()
    local function counts(references, hypotheses)
        local result = nerv.wer(references, hypotheses)
        return { result.substitutions, result.insertions, result.deletions, result.words }
    end

    it("counts each kind of error over all the utterances", function()
        local result = nerv.wer({ "a b c d", "e f", { 1, 2 } }, { "a x c", " e  g\tf\r\n", "1 2" })
        assert.same({ rate = 3 / 8, errors = 3, substitutions = 1, insertions = 1, deletions = 1, words = 8 }, result)
        assert.same({ 2, 0, 0, 3 }, counts("Été à 北京", "été a 北京"))
    end)

    it(
        "prefers, of the alignments with the fewest errors, the one with the most words right",
        function() assert.same({ 0, 1, 1, 2 }, counts("a b", "b c")) end
    )

    it("takes empty transcripts", function()
        assert.same({ 0, 0, 2, 2 }, counts("a b", ""))
        assert.same({ 0, 0, math.huge }, { nerv.wer({}, {}).rate, nerv.wer("", "").rate, nerv.wer("", "a").rate })
    end)

    it("is the least number of edits", function()
        local function distance(a, b)
            if a == "" or b == "" then return (#a + #b) / 2 end
            local paired = distance(a:sub(3), b:sub(3)) + (a:byte() == b:byte() and 0 or 1)
            return math.min(paired, distance(a:sub(3), b) + 1, distance(a, b:sub(3)) + 1)
        end
        local function sentence()
            return (("x "):rep(math.random(0, 6)):gsub("x", function() return math.random(3) end))
        end
        nerv.seed(1)
        for _ = 1, 200 do
            local a, b = sentence(), sentence()
            local result = nerv.wer(a, b)
            assert.equal(distance(a, b), result.errors)
            assert.equal(#b / 2, result.words + result.insertions - result.deletions)
        end
    end)

    it("refuses lists that do not pair up, and words that are not", function()
        support.raises(function() nerv.wer({ "a", "b" }, { "a" }) end, "2 references, but 1 hypotheses")
        support.raises(function() nerv.wer({ utt1 = "a" }, { utt1 = "a" }) end, "the references must be a list")
        support.raises(function() nerv.wer({ { "a" } }, { { {} } }) end, "a word of hypothesis 1 must be a string")
    end)
end)
