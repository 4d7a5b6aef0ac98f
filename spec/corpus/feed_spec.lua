local kit = require("spec.corpus.kit")
local support = require("spec.support")

local nn = nerv.nn

-- Each of the buffer's two halves takes 20 bytes for a row of three columns.
local ROW_BYTES = 40

local function sorted(list)
    table.sort(list)
    return list
end

support.on_each_device("a corpus's feed", function(device)
    local data
    local function open(options, request)
        data = data or kit.write(kit.lengths(40, 23))
        local settings = { transform = nn.transform({ { "splice", 2, 1 } }), buffer_bytes = 70 * ROW_BYTES }
        for name, value in pairs(options or {}) do
            settings[name] = value
        end
        request = request or {}
        request.device = device.name
        return kit.feed(kit.open(data, settings), request)
    end
    local function in_order(left, right)
        local rows = {}
        for _, key in ipairs(data.keys) do
            kit.add_rows(rows, nerv.speech.splice(data.features[key], left, right), data.labels[key]:trans())
        end
        return rows
    end

    it("deals each frame once, spliced and with its label, whatever the sizes", function()
        math.randomseed(3)
        for _ = 1, 25 do
            local left, right = math.random(0, 4), math.random(0, 4)
            local feed = open({
                transform = nn.transform({ { "splice", left, right } }),
                buffer_bytes = math.random(23 + left + right, 900) * ROW_BYTES,
                threads = math.random(4),
            }, { batch_size = math.random(600), seed = math.random(2 ^ 30) })
            assert.same(sorted(in_order(left, right)), sorted(kit.deal(feed, math.random(9))))
        end
    end)

    it("keeps the corpus's order for validation", function()
        local rows = kit.deal(open({}, { shuffle = false }), 3)
        assert.same(in_order(2, 1), rows)
    end)

    it("takes its order from the seed and the epoch alone", function()
        local feed = open({ threads = 1 })
        local first = kit.deal(feed, 1)
        assert.are_not.same(first, kit.deal(feed, 2))
        assert.are_not.same(first, kit.deal(open({}, { seed = 8 }), 1))
        nerv.seed(99)
        assert.same(first, kit.deal(feed, 1))
        assert.same(first, kit.deal(open({ threads = 5 }, { batch_size = 7 }), 1))
    end)

    it("mixes the utterances, and the frames of those in the buffer", function()
        local rises, stays, utterance, frame = 0, 0, 0, 0
        local rows = kit.deal(open({ transform = nn.transform({}), buffer_bytes = 200 * ROW_BYTES }), 1)
        local early = 0
        for k, row in ipairs(rows) do
            local u, t = row:match("^(%d+) (%d+)")
            if u == utterance then stays = stays + 1 end
            if u == utterance and t - frame == 1 then rises = rises + 1 end
            if k <= #rows / 2 and tonumber(u) <= 20 then early = early + 1 end
            utterance, frame = u, t
        end
        assert.is_true(stays < #rows / 5 and rises < #rows / 20, stays .. " " .. rises)
        assert.is_true(early > #rows / 8 and early < 3 * #rows / 8, early)
    end)

    it("restarts at each of its places, also in the middle of another epoch", function()
        local feed, other = open(), open({ threads = 2 })
        local all, dealt = kit.deal(feed, 2), 0
        feed:start(2)
        for batch in feed.next, feed do
            dealt = dealt + batch.weight
            other:start(5, 100)
            other:next()
            assert.same({ unpack(all, dealt + 1) }, kit.deal(other, 2, feed:place()))
        end
        assert.equal(#all, dealt)
    end)

    it("gives several ranks, together, the batches of one", function()
        for _, case in ipairs({ { 2, 33 }, { 3, 200 }, { 3, 2 } }) do
            local size, batch_size = unpack(case)
            local whole, ranks = open({}, { batch_size = batch_size }), {}
            whole:start(1)
            for rank = 0, size - 1 do
                ranks[rank] = open({}, { batch_size = batch_size, rank = rank, size = size })
                ranks[rank]:start(1)
            end
            for batch in whole.next, whole do
                local rows = {}
                for rank = 0, size - 1 do
                    local share = ranks[rank]:next()
                    assert.same(
                        { batch.weight, #rows, whole:place() },
                        { share.weight, share.first, ranks[rank]:place() }
                    )
                    kit.add_rows(rows, share.input, share.target)
                end
                assert.same(kit.add_rows({}, batch.input, batch.target), rows)
            end
            assert.is_nil(ranks[size - 1]:next())
        end
    end)

    it("deals whole utterances to a network that spans frames, alike with any number of ranks", function()
        local net = nn.sequential({ nn.lstm(kit.CLASSES) }, { dim_in = 12, device = device.name })
        local function deal(size, epoch)
            local rows, ranks = {}, {}
            for rank = 0, size - 1 do
                local options = { buffer_bytes = 200 * ROW_BYTES }
                ranks[rank + 1] =
                    open(options, { net = net, spanning = "lstm1", batch_size = 4, rank = rank, size = size })
                ranks[rank + 1]:start(epoch)
            end
            for turn = 0, math.huge do
                local batch = ranks[turn % size + 1]:next()
                if not batch then return rows end
                local targets = batch.input and nn.unpack(batch.target, batch.lengths)
                for b, input in ipairs(batch.input and nn.unpack(batch.input, batch.lengths) or {}) do
                    table.insert(rows, table.concat(kit.add_rows({}, input, targets[b]), "\n"))
                end
            end
        end
        local dealt = deal(1, 1)
        assert.same(dealt, deal(3, 1))
        assert.are_not.same(dealt, deal(1, 2))
        local expected = {}
        for u, key in ipairs(data.keys) do
            local rows = kit.add_rows({}, nerv.speech.splice(data.features[key], 2, 1), data.labels[key]:trans())
            expected[u] = table.concat(rows, "\n")
        end
        assert.same(sorted(expected), sorted(dealt))
    end)

    it("runs steps that follow a splice", function()
        local transform = nn.transform({ { "splice", 1, 1 }, { "scale", 2 } })
        local rows, expected = kit.deal(open({ transform = transform }, { shuffle = false }), 1), {}
        for _, key in ipairs(data.keys) do
            kit.add_rows(expected, transform(data.features[key]), data.labels[key]:trans())
        end
        assert.same(expected, rows)
    end)

    it("can be closed while it reads, and then refuses to go on", function()
        local feed = open()
        feed:start(1)
        feed:close()
        support.raises(function() feed:next() end, "fit: the feed has been closed")
    end)
end)

describe("a corpus's feed", function()
    it("makes as few batches as batch_size allows, and none of them short", function()
        local corpus = kit.open(kit.write({ 20, 13 }))
        local cases = { [8] = { 7, 7, 7, 6, 6 }, [11] = { 11, 11, 11 }, [32] = { 17, 16 }, [99] = { 33 } }
        for most, expected in pairs(cases) do
            local feed, sizes = kit.feed(corpus, { batch_size = most }), {}
            feed:start(1)
            for batch in feed.next, feed do
                table.insert(sizes, batch.input:nrow())
            end
            assert.same(expected, sizes)
        end
    end)

    it("has another identity when a label changes", function()
        local data = kit.write({ 4, 5 })
        local before = kit.feed(kit.open(data)).identity
        assert.same(before, kit.feed(kit.open(data, { threads = 3 })).identity)
        data.labels.utt002:set(0, 1, 0)
        kit.save(data)
        assert.are_not.same(before, kit.feed(kit.open(data)).identity)
    end)

    it("names the first utterance that is not finite or has changed, each time that it is asked", function()
        local data = kit.write(kit.lengths(30, 9))
        local corpus = kit.open(data, { threads = 4 })
        data.features.utt011:set(1, 2, math.huge)
        data.features.utt012:set(0, 0, 0 / 0)
        kit.save(data)
        local feed = kit.feed(corpus, { shuffle = false })
        feed:start(1)
        for _ = 1, 3 do
            support.raises(function() feed:next() end, "fit: ", 'feats.scp: key "utt011": frame 1 holds inf')
        end

        data.features.utt011 = data.features.utt011:rows(0, 1)
        kit.save(data)
        feed = kit.feed(corpus, { shuffle = false })
        support.raises(function() kit.deal(feed, 1) end, 'key "utt011": it has changed since the corpus was opened')
    end)

    it("dithers anew each epoch, without touching the random stream", function()
        local data = kit.write({ 8, 8 })
        local lines = {}
        for u, key in ipairs(data.keys) do
            lines[u] = key .. " " .. kit.write_tone(("%s/%d.wav"):format(data.folder, u), 760, 8000, 3000 * u)
        end
        local corpus = kit.open(data, {
            input = "scp:" .. support.write_file(data.folder .. "/wav.scp", table.concat(lines, "\n")),
            transform = nn.transform({ { "fbank", { sample_frequency = 8000, dither = 100, num_mel_bins = 4 } } }),
        })
        local feed, validation = kit.feed(corpus), kit.feed(corpus, { shuffle = false })
        nerv.seed(1)
        local first, second = kit.deal(feed, 1), kit.deal(feed, 2)
        local draw = nerv.MMatrixFloat(1, 4):uniform()
        nerv.seed(1)
        support.near(nerv.MMatrixFloat(1, 4):uniform(), draw)
        assert.same(first, kit.deal(feed, 1))
        assert.are_not.same(sorted(first), sorted(second))
        assert.same(kit.deal(validation, 1), kit.deal(validation, 2))
    end)
end)
