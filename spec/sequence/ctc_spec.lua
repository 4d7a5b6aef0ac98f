local checks = require("nerv.checks")
local kit = require("spec.sequence.kit")
local native = require("nerv.native")
local paths = require("spec.sequence.paths")
local support = require("spec.support")

local nn, ctc = nerv.nn, nerv.ctc

local function random_labels(count, classes)
    local labels = {}
    for k = 1, count do
        labels[k] = math.random(classes - 1)
    end
    return labels
end

support.on_each_device("the CTC loss", function(device)
    it("and its gradient are PyTorch's, whatever the padding holds", function()
        for case, given in pairs({
            ["ctc"] = { { { 1, 2, 2, 4 }, { 3 }, { 4, 1, 4, 4, 1 }, {} }, 0 },
            ["ctc, last blank"] = { { { 0, 0, 3 }, {}, { 1, 2, 1, 2, 0, 0 }, { 3, 2, 1, 0 } }, 4 },
        }) do
            local x = kit.poisoned(kit.recorded(device, case, "x"), kit.LENGTHS)
            local losses, gradient = ctc.loss(x, given[1], { lengths = kit.LENGTHS, blank = given[2] })
            support.near(kit.recorded(device, case, "y"), losses, 1e-4)
            support.near(kit.recorded(device, case, "dx"), gradient, 1e-5)
        end
    end)

    it("is the sum over all paths", function()
        nerv.seed(1)
        for frames = 0, 5 do
            local scores, blank = device.Double(frames, 3):normal(0, 2), frames % 3
            local found, copies, targets, expected = paths.by_transcript(scores, blank), {}, {}, {}
            for b, key in ipairs(checks.sorted_keys(found)) do
                copies[b], targets[b], expected[b] = scores, found[key].labels, { -found[key].total }
            end
            local x, lengths = nn.pack(copies)
            support.near(expected, ctc.loss(x, targets, { lengths = lengths, blank = blank }), 1e-12)
        end
    end)

    it("agrees with finite differences", function()
        for _, Class in ipairs({ device.Float, device.Double }) do
            nerv.seed(1)
            local layer = nn.ctc()._build("ctc", { cumat_type = Class }, { 4, 3 })
            local labels = Class({ { 1, 1, 3 }, { -1, -1, -1 }, { 2, -1, -1 } })
            local right, report = nerv.gradcheck(layer, { labels = { [2] = labels }, lengths = { 6, 3, 1 } })
            assert.is_true(right, report)
            assert.matches("input 1: right", report)
        end
    end)

    it("is infinite for a transcript that cannot fit, which is counted and leaves the others alone", function()
        local gconf = { lengths = device.Int({ { 3 }, { 2 }, { 0 }, { 0 } }) }
        local layer = nerv.CTCLayer("ctc", gconf, { dim_in = { 2, 2 }, dim_out = { 1 } })
        local losses, gradient = device.Float(4, 1), device.Float(12, 2):fill(9)
        layer:propagate({ device.Float(12, 2), device.Int({ { 1, 1 }, { 1, 1 }, { -1, -1 }, { 1, -1 } }) }, { losses })
        layer:back_propagate({}, { gradient })
        support.near({ { 3 * math.log(2) }, { math.huge }, { 0 }, { math.huge } }, losses, 1e-6)
        support.near({ 3 * math.log(2), 1, 2 }, { layer.total_ctc, layer.total_utterances, layer.total_skipped }, 1e-6)
        support.near({ { 0.5, -0.5 }, { -0.5, 0.5 }, { 0.5, -0.5 } }, nn.unpack(gradient, { 3, 0, 0, 0 })[1], 1e-6)
        support.near(3, gradient:abs():sum(), 1e-5)
    end)

    it("takes scores of -inf, and shows NaN", function()
        local OUT = -math.huge
        local scores = device.Float({ { 0, 0, OUT }, { OUT, 0, OUT }, { 0, OUT, 0 } })
        local losses, gradient = ctc.loss(scores, { { 1 } })
        support.near({ { math.log(2) } }, losses, 1e-6)
        support.near({ { 0, 0, 0 }, { 0, 0, 0 }, { -0.5, 0, 0.5 } }, gradient, 1e-6)
        losses, gradient = ctc.loss(scores, { { 2, 1 } })
        assert.same({ math.huge, 0 }, { losses:sum(), gradient:norm() })
        support.near(0 / 0, ctc.loss(scores:set(1, 2, 0 / 0), { { 1 } }):sum())
    end)

    it("keeps Float's precision over long utterances and transcripts", function()
        nerv.seed(2)
        -- On the GPU the first transcript has more states than a block has threads, and the second just fewer.
        local lengths, targets =
            { 900, 800, 40 }, { random_labels(600, 7), random_labels(511, 7), random_labels(17, 7) }
        local x = support.host.Float(900 * 3, 7):normal(0, 3)
        local exact_losses, exact = ctc.loss(x:to(support.host.Double), targets, { lengths = lengths })
        local losses, gradient = ctc.loss(x:to(device.Float), targets, { lengths = lengths })
        assert.is_true(exact_losses:max() < math.huge)
        support.near(exact_losses, losses, 1e-3)
        support.near(0, (gradient:to(support.host.Double) - exact):abs():max(), 5e-5)
        support.near(0, exact:rowsum():abs():max(), 1e-9)
    end)

    it("takes a lone utterance's labels as a list, a row or a column", function()
        local scores = device.Float(6, 3):normal()
        local expected = ctc.loss(scores, { { 2, 1, 1 } })
        for _, labels in ipairs({ { 2, 1, 1 }, device.Int({ { 2, 1, 1 } }), device.Float({ { 2 }, { 1 }, { 1 } }) }) do
            support.near(expected, ctc.loss(scores, labels))
        end
    end)

    it("stays within its matrices if the labels change before the gradient is taken", function()
        local results, lattices = device.Double(1, 4), device.Double(10, 7)
        local log_probs, labels = device.Float(5, 3):normal():log_softmax(), device.Int({ { 1, 2, 1 } })
        native.ops.ctc(results, lattices, log_probs, labels, nil, 0)
        for _, wild in ipairs({ 3, -1, 2 ^ 31 - 1 }) do
            local whole = device.Float(5, 5)
            native.ops.ctc_grad(whole:cols(1, 4), nil, results, lattices, log_probs, labels:set(0, 1, wild), nil, 0)
            assert.same({ 0, 0 }, { whole:cols(0, 1):norm(), whole:cols(4, 5):norm() })
        end
    end)

    it("names the utterance of a label that is the blank, or no class", function()
        local function loss(labels)
            return function() ctc.loss(device.Float(4, 3), { { 1 }, labels }, { lengths = { 2, 2 } }) end
        end
        support.raises(loss({ 1, 0 }), "ctc.loss: label 2 of utterance 2 is the blank, 0")
        for _, bad in ipairs({ 3, -1, 1.5, 0 / 0, "a" }) do
            support.raises(loss({ bad }), "label 1 of utterance 2 must be a whole number from 0 to 2")
        end
        support.raises(loss("1 2"), "the transcript of utterance 2 must be a list")
        support.raises(function() ctc.loss(device.Float(4, 3), device.Int({ { -1, 1 } })) end, "label 1 of utterance 1")
        support.raises(function() ctc.loss(device.Float(4, 3), { {}, {} }) end, "2 transcripts for 1 utterances")
        support.raises(function() ctc.loss(device.Float(4, 3), { {} }, { blank = 3 }) end, "the blank is 3, but")
    end)
end)
