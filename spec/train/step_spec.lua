local support = require("spec.support")
local training = require("spec.support.training")

local nn, near, raises = nerv.nn, support.near, support.raises

-- How far two runs may end apart, as a share of how far they have come. A ReLU that rounding turns the other way moves
-- a whole column, which is why even float32 needs some room.
local DRIFT = { fp32 = 1e-3, tf32 = 2e-2, bf16 = 1e-1 }

local function sgd() return nerv.optim.sgd({ lrate = 0.05, momentum = 0.9, weight_decay = 1e-2 }) end

local function trainer_for(net, precision, clip_norm)
    return nerv.Trainer(
        net,
        { loss = nn.softmax_ce(), optimizer = sgd(), precision = precision, clip_norm = clip_norm }
    )
end

support.on_each_device("trainer:step", function(device)
    ---Trains one network by the trainer and a copy by hand. `between(step, net, optimizer)` runs for each of them.
    local function assert_trains_once(case, clip_norm)
        local precision, widths = case.precision or "fp32", case.widths or { 13, 37, 21, 5 }
        local build = case.build or function() return training.network(device, widths) end
        local net, reference, settings = build(), build(), sgd()
        local trainer, by_hand, start =
            trainer_for(net, precision, clip_norm), training.by_hand(reference, settings), training.weights(net)
        for step = 1, case.steps or 24 do
            if case.between then
                case.between(step, net, trainer.optimizer)
                case.between(step, reference, settings)
            end
            local rows = case.rows and case.rows(step) or 33
            local x, labels = training.batch(device, rows, net.dim_in, net.dim_out)
            trainer:step(x, labels)
            near(by_hand(x, labels), trainer:loss(), DRIFT[precision], "the loss of step " .. step)
        end
        local expected = training.weights(reference)
        near(0, (training.weights(net) - expected):norm() / (expected - start):norm(), DRIFT[precision], "the drift")
    end

    -- A bound that is never reached changes no result, but makes the trainer store its gradients.
    local function assert_trains_as_by_hand(case)
        assert_trains_once(case, nil)
        assert_trains_once(case, 1e30)
    end

    for _, precision in ipairs(device.name == "cuda" and { "fp32", "tf32", "bf16" } or { "fp32" }) do
        describe("in " .. precision, function()
            it("matches plain training over 100 steps, on odd shapes", function()
                assert_trains_as_by_hand({
                    precision = precision,
                    steps = 100,
                    -- At the usual rate layers this wide train chaotically, and any rounding grows without bound.
                    between = function(_, _, optimizer) optimizer.lrate = 0.005 end,
                    widths = { 131, 259, 130, 7 },
                    rows = function() return 67 end,
                })
            end)

            it("matches it on batches of one row and of very many", function()
                for _, rows in ipairs({ 1, 1300 }) do
                    assert_trains_as_by_hand({ precision = precision, steps = 5, rows = function() return rows end })
                end
                assert_trains_as_by_hand({ precision = precision, steps = 5, widths = { 1, 1, 2 } })
            end)

            it("follows short batches, and changes to the optimizer", function()
                assert_trains_as_by_hand({
                    precision = precision,
                    rows = function(step) return step % 4 == 0 and 9 + step % 8 or 33 end,
                    between = function(step, _, optimizer)
                        optimizer.lrate = step > 6 and 0.2 / step or 0.05
                        optimizer.momentum = step > 15 and 0.5 or 0.9
                    end,
                })
            end)

            it("follows parameters that are written, replaced and frozen", function()
                assert_trains_as_by_hand({
                    precision = precision,
                    between = function(step, net)
                        local params = net:params()
                        if step == 5 then params[5].trans:rows(0, 9):fill(0.5) end
                        if step == 8 then params[6].trans[0][2] = 3 end
                        if step == 13 then
                            local other = nerv.BiasParam("other", {})
                            other.trans, net:layers()[3].bp = params[4].trans * 2, other
                        end
                        if step == 11 then params[5].trans = params[5].trans * -1 end
                        params[1].frozen, params[2].frozen = step > 14 and step < 22, step > 17 and step < 22
                    end,
                })
            end)

            it("sums the gradients of a shared layer, and runs a user's layer among fused ones", function()
                assert_trains_as_by_hand({
                    precision = precision,
                    build = function()
                        local l = training.network(device, { 13, 21, 21, 9, 8, 5 }):layers()
                        local net = nn.sequential({ l[1], l[2], l[3], l[4], l[3], l[2], l[5], l[6], l[7], l[8], l[9] })
                        training.unfuse(net, 9)
                        return net
                    end,
                })
            end)

            it("gives the same bits for one seed", function()
                local function run()
                    local net = training.network(device, { 40, 300, 200, 10 })
                    local trainer = trainer_for(net, precision)
                    for _ = 1, 30 do
                        trainer:step(training.batch(device, 256, 40, 10))
                    end
                    return training.weights(net)
                end
                near(0, (run() - run()):norm())
            end)
        end)
    end

    it("divides by the labels that each batch does not ignore", function()
        local function weights_with(clip_norm)
            local net, loss = training.network(device, { 13, 21, 5 }), nn.softmax_ce({ ignore = -1 })
            local trainer = nerv.Trainer(net, { loss = loss, optimizer = sgd(), clip_norm = clip_norm })
            for _, ignored in ipairs({ 0, 0, 0, 6, 2, 2, 2, 7, 0, 4 }) do
                local x, labels = training.batch(support.host, 8, 13, 5)
                labels:rows(0, ignored):fill(-1)
                trainer:step(x, labels)
            end
            return training.weights(net)
        end
        near(weights_with(1e30), weights_with(nil), 1e-4)
    end)

    it("takes a batch from either device, and labels of any type as a row or a column", function()
        local x, labels = training.batch(support.host, 6, 4, 3)
        local results = {}
        for k, target in ipairs({ labels, labels:trans():to(device.Byte), labels:decompress(3) }) do
            local net = training.network(device, { 4, 3 })
            trainer_for(net):step(k == 2 and x:to(device.Double) or x, target)
            results[k] = training.weights(net)
        end
        near(results[1], results[2])
        near(results[1], results[3], 1e-6)
    end)

    it("keeps the totals of a loss layer that the script gave it", function()
        for _, compressed in ipairs({ true, false }) do
            local conf = { dim_in = { 3, compressed and 1 or 3 }, dim_out = { 1 }, compressed = compressed }
            local loss, sum = nerv.SoftmaxCELayer("ce", { cumat_type = device.Float }, conf), 0
            local trainer = nerv.Trainer(training.network(device, { 4, 3 }), { loss = loss, optimizer = sgd() })
            for step, rows in ipairs({ 6, 6, 6, 6, 6, 2, 6, 6, 6, 6 }) do
                if step == 4 then
                    loss:init(6)
                    sum = 0
                end
                local x, labels = training.batch(device, rows, 4, 3)
                trainer:step(x, compressed and labels or labels:decompress(3))
                sum = sum + rows * trainer:loss()
            end
            near({ 38, sum }, { loss.total_frames, loss.total_ce }, 1e-4)
        end
    end)

    it("explains a mistake, and changes nothing", function()
        local net = training.network(device, { 4, 5, 3 })
        local trainer, before = trainer_for(net), training.weights(net)
        local x, labels = training.batch(device, 6, 4, 3)
        raises(function() trainer:loss() end, "no step")
        raises(function() trainer:step(x:cols(0, 3), labels) end, "step_spec.lua", "takes 4 columns", "6x3")
        raises(function() trainer:step(x, labels:rows(0, 5)) end, "6x4", "5x1")
        raises(function() trainer.step(x, labels) end, "colon")
        raises(
            function() nerv.Trainer(net, { loss = nn.softmax_ce(), optimiser = sgd() }) end,
            'unknown option "optimiser"'
        )
        raises(function() trainer_for(net, "fp16") end, '"fp32", "tf32" or "bf16"')
        raises(function() nerv.optim.sgd({ lrate = -1 }) end, "lrate must be")
        for _, field in ipairs({ "lrate", "momentum", "weight_decay" }) do
            local spoilt = trainer_for(net)
            spoilt.optimizer[field] = field ~= "lrate" and 0 / 0 or nil
            raises(function() spoilt:step(x, labels) end, field .. " must be")
        end
        raises(function()
            trainer:step(x, labels:fill(3))
            trainer:loss()
        end, "softmax_ce", "index 3")
        near(before, training.weights(net), device.name == "host" and 0 or 1e-3)
    end)
end)

describe("logits that are given in place of probabilities", function()
    local x = nerv.MMatrixFloat({ { 1, 2 }, { 3, 4 }, { 5, 6 }, { 7, 8 } })
    local function trainer_with(layer) return trainer_for(nn.sequential({ layer }, { dim_in = 2, device = "host" })) end

    it("are refused in every form of a batch", function()
        for _, layer in ipairs({ nn.affine, nn.lstm }) do
            local trainer, logits = trainer_with(layer(2)), x - 3
            raises(function() trainer:step(x, logits) end, "step: ", "one is -2; are they logits?")
            raises(function() trainer:step({ x }, { logits }) end, "are they logits?")
            raises(function() trainer:step(x, logits, { lengths = { 2, 1 } }) end, "are they logits?")
            raises(function() trainer:fit({ input = { x }, target = { logits } }) end, "are they logits?")
            raises(function() trainer:evaluate({ input = { x }, target = { logits } }) end, "are they logits?")
        end
    end)

    it("are not looked for in padding", function()
        local trainer = trainer_with(nn.affine(2))
        trainer:step(x, nerv.MMatrixFloat({ { 1, 0 }, { 0, 1 }, { 1, 0 }, { -1, -1 } }), { lengths = { 2, 1 } })
        assert.is_true(trainer:loss() > 0)
    end)
end)

describe("a step on the GPU #gpu", function()
    local Counter = nerv.class("nerv.SpecCounter", "nerv.Layer")
    function Counter:propagate(input, output)
        self.calls = (self.calls or 0) + 1
        output[1]:copy_from(input[1])
    end
    function Counter:back_propagate(bp_err, next_bp_err) next_bp_err[1]:copy_from(bp_err[1]) end

    it("is captured only if the user's layers allow it, and says so once if not", function()
        local info, said = nerv.info, {}
        nerv.info = function(...) table.insert(said, string.format(...)) end
        finally(function() nerv.info = info end)
        for _, capturable in ipairs({ true, false }) do
            local net = nn.sequential(
                { nn.affine(3), nn.layer(Counter, { id = "count" }) },
                { dim_in = 4, device = "cuda" }
            )
            local trainer, counter = trainer_for(net), net:layers()[2]
            counter.capturable = capturable or nil
            for _ = 1, 10 do
                trainer:step(training.batch(support.cuda, 6, 4, 3))
            end
            near({ capturable and 2 or 10, capturable and 0 or 1 }, { counter.calls, #said })
        end
        assert.matches("layer count does not set capturable", said[1])
    end)

    it("allocates nothing and does not wait, once it is steady", function()
        local trainer = trainer_for(training.network(support.cuda, { 40, 300, 10 }), "bf16")
        local x, labels = training.batch(support.cuda, 64, 40, 10)
        for _ = 1, 3 do
            trainer:step(x, labels)
        end
        local busy = require("spec.support.gpu").keep_busy()
        finally(function() nerv.cuda.set_limit(nil) end)
        trainer:step(x, labels)
        assert.is_false(busy:done())
        nerv.cuda.set_limit(0)
        assert.has_no_error(function() trainer:step(x, labels) end)
    end)

    it("rounds a Float product only when asked to", function()
        local a = nerv.CuMatrixFloat(256, 256):fill(1 + 2 ^ -15)
        local function corner() return (a * a):get(0, 0) end
        near({ 256, 256 + 2 ^ -6 }, { nerv.cuda.with_precision("tf32", corner), corner() }, 1e-3)
    end)
end)
