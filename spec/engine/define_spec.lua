local jobs = require("spec.jobs.kit")
local kit = require("spec.engine.kit")
local launch = require("spec.support.launch")
local support = require("spec.support")
local training = require("spec.support.training")

local near, nn, raises, weights = support.near, nerv.nn, support.raises, training.weights

local LENGTHS = { 6, 1, 9, 4 }

local function utterances(width, lengths)
    local list = {}
    for b, length in ipairs(lengths or LENGTHS) do
        list[b] = nerv.MMatrixFloat(length, width):normal()
    end
    return list
end

local function ids_of(net)
    local ids = {}
    for k, param in ipairs(net:params()) do
        ids[k] = param.id
    end
    return ids
end

local function descending(net, loss)
    return nerv.Trainer(net, { loss = loss, optimizer = nerv.optim.sgd({ lrate = 1 }) })
end

local function squares(output) return output:pow(2):rowsum() end

local Gain = nerv.class("nerv.SpecLearnedGain", "nerv.Layer")

function Gain:__init(id, gconf, conf)
    self.id, self.gconf, self.dim_in, self.dim_out = id, gconf, conf.dim_in, conf.dim_out
    self.gain = nerv.MatrixParam(id .. ".gain", gconf)
    self.gain.trans = gconf.cumat_type(1, self.dim_in[1]):fill(2)
end

function Gain:init() self.gain:train_init() end

function Gain:propagate(input, output) output[1]:copy_from(input[1]:mul_elem(self.gain.trans)) end

function Gain:back_propagate(bp_err, next_bp_err) next_bp_err[1]:copy_from(bp_err[1]:mul_elem(self.gain.trans)) end

function Gain:update(bp_err, input) self.gain:update(input[1]:mul_elem(bp_err[1]):colsum()) end

support.on_each_device("a defined layer", function(device)
    local function network(parts, width) return nn.sequential(parts, { dim_in = width or 3, device = device.name }) end
    local function of(forward, dim_in) return network({ nn.define("own", forward)() }, dim_in) end

    -- One step from one seed must change the weights of both alike.
    local function assert_same_step(first, second, loss)
        local results = {}
        for k, make in ipairs({ first, second }) do
            nerv.seed(3)
            local net, x = make(), utterances(3)
            local before, trainer = weights(net), descending(net, loss or squares)
            trainer:step(x, { 0, 1, 1, 0 })
            results[k] = { { { trainer:loss() } }, before - weights(net), nerv.vcat(net:forward(x)) }
        end
        assert.is_true(results[1][2]:abs():max() > 0.01)
        near(results[1], results[2], 1e-4)
    end

    before_each(function() nerv.seed(1) end)

    it("shares the weights of a name that it uses twice", function()
        local net = of(function(self, x)
            local function once(h) return self:layer("tied", nn.affine(3))(h):tanh() + self:param("shift", 1, 3, 1) end
            return once(once(x))
        end)
        assert.same({ "own1.tied.weight", "own1.tied.bias", "own1.shift" }, ids_of(net))
        local w, x = {}, device.Float(5, 3):normal()
        for k, param in ipairs(net:params()) do
            w[k] = param.trans:clone()
        end
        local gradients = nerv.grad(function(own)
            local function once(h) return (h * own[1] + own[2]):tanh() + own[3] end
            return squares(once(once(x))):mean()
        end)(w)
        descending(net, squares):step(x, x)
        for k, param in ipairs(net:params()) do
            near(gradients[k], w[k] - param.trans, 1e-5, param.id)
        end
    end)

    it("learns a parameter that it reaches through a layer's fields, as tied weights do", function()
        local function tied(weights_of)
            return function()
                return of(function(self, x)
                    local hidden = self:layer("in", nn.affine(2))(x):tanh()
                    return hidden * weights_of(self:layer("in", nn.affine(2)).ltp):trans()
                end)
            end
        end
        assert_same_step(tied(require("nerv.engine.trace").param), tied(function(param) return param.trans end))
    end)

    it("follows a maker whose settings change, unless its weights would have to", function()
        local rate, width = 0.5, 2
        local net = of(
            function(self, x) return self:layer("drop", nn.dropout(rate))(self:layer("out", nn.affine(width))(x)) end
        )
        local trainer, x = descending(net, squares), utterances(3)
        trainer:step(x, { 0, 0, 0, 0 })
        rate = 0
        local expected = squares(nerv.vcat(net:forward(x))):mean()
        trainer:step(x, { 0, 0, 0, 0 })
        near(expected, trainer:loss(), 1e-4 * expected)
        width = 3
        raises(function() trainer:step(x, { 0, 0, 0, 0 }) end, "out is already a layer with other settings")
    end)

    it("draws the same dropout in a batch and on one utterance at a time", function()
        local function dropping(goes_apart)
            return function()
                return of(
                    function(self, x)
                        return nn.dropout(0.4)(self:layer("out", nn.affine(5))(goes_apart and x:rows(0, x:nrow()) or x))
                    end
                )
            end
        end
        assert_same_step(dropping(false), dropping(true))
    end)

    it("is named once if no gradient reaches its parameter", function()
        local net = of(function(self, x) return x * self:param("used", 3, 2) + self:param("cut", 1, 2):detach() end)
        local trainer = descending(net, squares)
        local said = kit.said(function()
            for _ = 1, 2 do
                trainer:step(utterances(3), { 0, 0, 0, 0 })
            end
        end)
        assert.equal(1, #said)
        assert.matches("no gradient reaches own1.cut", said[1])
    end)

    it("knows whether it is training", function()
        local net = of(function(self, x) return x * 0 + self:param("p", 1, 1, 0) + (self.training and 2 or 1) end, 1)
        local x = device.Float(2, 1)
        local trainer = nerv.Trainer(net, { loss = squares, optimizer = nerv.optim.sgd({ lrate = 0 }) })
        for _ = 1, 2 do
            trainer:step(x, x)
            near({ 4, 1 }, { trainer:loss(), trainer:evaluate({ input = x, target = x }).loss })
            near({ { 1 }, { 1 } }, net:forward(x))
        end
    end)

    it("trains networks inside it, even if their parameters have equal ids", function()
        local left, right = network({ nn.affine(2) }), network({ nn.affine(2) })
        local net = of(function(self, x) return self:layer("left", left)(x) - self:layer("right", right)(x) end)
        local x, before = device.Float(4, 3):normal(), { weights(left), weights(right) }
        descending(net, squares):step(x, x)
        assert.equal(4, #net:params())
        assert.is_true((before[1] - weights(left)):abs():min() > 0)
        near(before[1] - weights(left), weights(right) - before[2], 1e-5)
        local path = support.scratch_folder() .. "/model.safetensors"
        net:save(path)
        near(left:forward(x) - right:forward(x), nn.load(path, { device = device.name }):forward(x), 1e-5)
    end)

    it("takes and gives tables by name, and each loss is recorded under its own", function()
        local net = of(function(self, x)
            local said = self:layer("words", nn.embedding(5, 4))(x.tokens):colmean()
            local hidden = (self:layer("sounds", nn.affine(4))(x.audio) + said):tanh()
            return { frames = hidden, speaker = self:layer("who", nn.affine(2))(hidden:colmax()) }
        end, { audio = 3, tokens = 1 })
        assert.same({ frames = 4, speaker = 2 }, net.dim_out)
        local data = { input = { audio = utterances(3), tokens = utterances(5, { 2, 3, 1, 2 }) } }
        data.target = { frames = utterances(4), speaker = { 0, 1, 1, 0 } }
        for b, scores in ipairs(data.input.tokens) do
            data.input.tokens[b] = scores:argmax()
        end
        local function loss(output, target)
            return {
                fit = squares(output.frames - target.frames),
                who = nn.softmax_ce()(output.speaker, target.speaker),
            }
        end
        local function expected()
            local fit, who = 0, 0
            for b, audio in ipairs(data.input.audio) do
                local output = net:forward({ audio = audio, tokens = data.input.tokens[b] })
                fit = fit + squares(output.frames:new_to_host() - data.target.frames[b]):sum() / 20
                who = who - output.speaker:log_softmax():get(0, data.target.speaker[b]) / 4
            end
            return { fit, who, fit + who }
        end
        local before = expected()
        local record = descending(net, loss):fit(data, { validation = data })[1]
        near(before, { record.fit, record.who, record.loss }, 1e-4)
        near(expected(), { record.validation_fit, record.validation_who, record.validation_loss }, 1e-4)
    end)

    it("learns a label for each utterance", function()
        local data = { input = {}, target = {} }
        for u = 1, 24 do
            data.input[u], data.target[u] = nerv.MMatrixFloat(2 + u % 7, 3):normal() / 4 + u % 2, u % 2
        end
        local net = of(function(self, x) return self:layer("out", nn.affine(2))(x:colmean()) end)
        local trainer = nerv.Trainer(net, { loss = nn.softmax_ce(), optimizer = nerv.optim.adam({ lrate = 0.1 }) })
        trainer:fit(data, { epochs = 10, batch_size = 5 })
        assert.equal(1, trainer:evaluate(data).accuracy)
    end)

    it("gets from nn.ctc() in a loss function what the built-in loss gives", function()
        local results = {}
        for k, loss in ipairs({ nn.ctc(), function(scores, labels) return nn.ctc()(scores, labels) end }) do
            nerv.seed(2)
            local net = network({ nn.affine(4) })
            local trainer = descending(net, loss)
            trainer:step(utterances(3), { { 1, 1, 2 }, { 2, 3 }, {}, { 3 } })
            results[k] = { trainer:loss(), trainer:skipped(), weights(net) }
        end
        assert.equal(1, results[1][2])
        near(results[1], results[2], 1e-5)
    end)

    it("compares the utterances of a batch through nn.across", function()
        local function contrastive(output)
            local all = nn.across(output)
            return (all * all:trans()):rowlogsumexp()
        end
        local net, x = network({ nn.pool("mean"), nn.affine(2) }), utterances(3)
        local means, w = {}, { net:params()[1].trans:clone(), net:params()[2].trans:clone() }
        for b, m in ipairs(x) do
            means[b] = m:colmean():to(device.Float)
        end
        local value, gradients = nerv.value_and_grad(
            function(own) return contrastive(nerv.vcat(means) * own[1] + own[2]):mean() end
        )(w)
        local trainer = descending(net, contrastive)
        trainer:step(x, { 0, 0, 0, 0 })
        near(value, trainer:loss(), 1e-5)
        near(gradients, { w[1] - net:params()[1].trans, w[2] - net:params()[2].trans }, 1e-5)
    end)

    it("may call a maker without parameters directly, as may any script", function()
        local x = device.Float({ { 1, -2, 3 }, { 0, 0, 0 } })
        near(x:gelu(), nn.gelu()(x), 1e-6)
        near({ { -x:log_softmax():get(0, 2) }, { math.log(3) } }, nn.softmax_ce()(x, { 2, 0 }), 1e-6)
        near(math.log(3), nn.softmax_ce()(device.Float(3, 3), device.Int.range(0, 3)):mean(), 1e-6)
        raises(function() nn.affine(2)(x) end, "cannot be called directly", "self:layer")
    end)

    for name, maker in pairs({
        dropout = nn.dropout(0.3),
        tdnn = nn.tdnn(4, { stride = 2 }),
        lstm = nn.lstm(4, { bidirectional = true }),
        ["a classic layer"] = nn.layer(Gain),
    }) do
        it("gives the same on one utterance at a time, with " .. name, function()
            local function inside(goes_apart)
                return function()
                    return of(function(self, x)
                        x = self:layer("first", nn.affine(3))(goes_apart and x:rows(0, x:nrow()) or x)
                        local y = self:layer("part", maker)(x)
                        return y - y:colmean() / 2
                    end)
                end
            end
            assert_same_step(inside(false), inside(true))
        end)
    end

    it("trains a classic layer inside it", function()
        local function with(gain)
            return function()
                return of(function(self, x) return gain(self, self:layer("first", nn.affine(3))(x)):tanh() end)
            end
        end
        assert_same_step(
            with(function(self, h) return self:layer("gain", nn.layer(Gain))(h) end),
            with(function(self, h) return h:mul_elem(self:param("gain", 1, 3, 2)) end)
        )
    end)

    for _, optimizer in ipairs({ "sgd", "adam" }) do
        it("leaves a teacher with recurrent and classic layers as it was, under " .. optimizer, function()
            local teacher, student = network({ nn.layer(Gain), nn.lstm(3) }), network({ nn.affine(3) })
            local function loss(output, x) return squares(teacher:forward(output) - teacher:forward(x)) end
            local taught, learned, x = weights(teacher), weights(student), utterances(3)
            nerv.Trainer(student, { loss = loss, optimizer = nerv.optim[optimizer]({ lrate = 0.1 }) }):step(x, x)
            near(taught, weights(teacher))
            assert.is_true((learned - weights(student)):abs():min() > 0)
        end)
    end

    it("calls a network that it closes over in evaluation mode", function()
        local teacher, x = network({ nn.batch_norm(), nn.dropout(0.5) }), utterances(3)
        local taught, student = weights(teacher), network({ nn.affine(3) })
        descending(student, function(output, input) return squares(output - teacher(input)) end):step(x, x)
        near(teacher:forward(x[1]), teacher(x[1]:to(device.Float)), 1e-6)
        near(taught, weights(teacher))
    end)

    it("runs in a classic loop", function()
        local defined = of(function(self, x) return x * self:param("weight", 3, 2) + self:param("bias", 1, 2) end)
        local built_in, results = network({ nn.affine(2) }), {}
        local x, error = device.Float(5, 3):normal(), device.Float(5, 2):normal()
        for k, param in ipairs(defined:params()) do
            param.trans:copy_from(built_in:params()[k].trans)
        end
        for k, net in ipairs({ built_in, defined }) do
            local layer, y, back = net:layers()[1], device.Float(5, 2), device.Float(5, 3)
            layer.gconf.lrate, layer.gconf.momentum, layer.gconf.wcost, layer.gconf.batch_size = 0.1, 0.5, 0.01, 5
            layer:init(5)
            for _ = 1, 3 do
                layer:propagate({ x }, { y })
                layer:back_propagate({ error }, { back }, { x }, { y })
                layer:update({ error }, { x }, { y })
            end
            results[k] = { y, back, weights(net) }
        end
        near(results[1], results[2], 1e-5)
    end)

    it("updates by what a classic loop gives it now, and not by an earlier backward pass", function()
        local net = of(function(self, x) return x * self:param("weight", 3, 1, 0) end)
        local layer, x, error = net:layers()[1], device.Float(1, 3):fill(1), device.Float(1, 1):fill(1)
        local input, output = { x }, { device.Float(1, 1) }
        layer.gconf.lrate, layer.gconf.momentum, layer.gconf.wcost, layer.gconf.batch_size = 1, 0, 0, 1
        layer:init(1)
        layer:propagate(input, output)
        layer:back_propagate({ error }, { x:create() }, input, output)
        x:fill(2)
        error:fill(5)
        layer:propagate(input, output)
        layer:update({ error }, input, output)
        near({ { -10, -10, -10 } }, weights(net))
    end)

    it("passes gradcheck, unless a gradient of its own is wrong", function()
        local function cube(factor)
            return nerv.with_gradient(
                function(x) return x:pow(3) end,
                function(gradient, x) return gradient:mul_elem(x:pow(2)) * factor end
            )
        end
        for factor, expected in pairs({ [3] = true, [2] = false }) do
            local layer = of(
                function(self, x) return cube(factor)(x * self:param("w", 3, 2)) - x:colmean():rowsum() end
            )
            local right, report = nerv.gradcheck(layer:layers()[1], { lengths = { 3, 1, 2 } })
            assert.equal(expected, right, report)
            right, report = nerv.gradcheck(cube(factor), { input = { device.Double(2, 3):normal() } })
            assert.equal(expected, right, report)
        end
    end)

    it("writes no placeholders into a script's matrix while it is built", function()
        local seen = device.Float(1, 3):fill(7)
        of(function(_, x)
            seen:copy_from(x:rows(0, 1):detach())
            return x
        end)
        near({ { 7, 7, 7 } }, seen)
    end)

    it("streams, unless it needs the whole utterance", function()
        local net = of(function(self, x)
            local context = self:layer("context", nn.tdnn(3, { kernel = 5 }))(x):silu()
            return self:layer("memory", nn.lstm(2))(x + context)
        end)
        local x, stream = device.Float(12, 3):normal(), net:stream()
        local parts = { stream:forward(x:rows(0, 1)), stream:forward(x:rows(1, 8)), stream:finish(x:rows(8, 12)) }
        near(net:forward(x), nerv.vcat(parts), 1e-5)
        raises(function()
            of(function(_, h) return h - h:colmean() end):stream()
        end, "own1", "whole utterance")
    end)

    it("loads from a stored model, with the maker and the network in its conf, and saves again", function()
        require("spec.fixtures.engine.layers")
        local net = nn.load("spec/fixtures/engine/model-format-1.safetensors", { device = device.name })
        local x, path = net.metadata.x, support.scratch_folder() .. "/model.safetensors"
        near(net.metadata.y, net:forward(x), 1e-5)
        local before = weights(net)
        descending(net, squares):step({ x }, { 0 })
        assert.is_true((before - weights(net)):abs():min() > 0)
        net:save(path)
        local loaded = nn.load(path, { device = device.name })
        assert.same(ids_of(net), ids_of(loaded))
        near(net:forward(x), loaded:forward(x))
    end)

    it("has its gradients clipped with all the others", function()
        local net = of(function(self, x) return self:layer("a", nn.affine(2))(x) * self:param("b", 2, 2, 5) end)
        local before, optimizer = weights(net), nerv.optim.sgd({ lrate = 1 })
        nerv.Trainer(net, { loss = squares, optimizer = optimizer, clip_norm = 0.5 })
            :step(utterances(3), { 0, 0, 0, 0 })
        near(0.25, (before - weights(net)):pow(2):sum(), 1e-4)
    end)

    it("follows forward's precision", function()
        local net, x = of(function(self, h) return h * self:param("w", 64, 64) end, 64), device.Float(64, 64):normal()
        local exact = net:forward(x)
        local off = (net:forward(x, { precision = "bf16" }) - exact):abs():max()
        assert.is_true(off < 0.05)
        local panels = require("nerv.native").panels.pack(nerv.MMatrixFloat(64, 64), false, 1, "bf16")
        assert.equal(device.name == "cuda" or getmetatable(panels) == nerv.MMatrixBFloat16, off > 1e-4)
        near(exact, net:forward(x, { precision = "fp32" }))
    end)

    it("is trained once its network has replaced a trainer's", function()
        local old, new = network({ nn.affine(2) }), of(function(self, x) return x * self:param("w", 3, 1, 1) end)
        local trainer, x = descending(old, squares), device.Float({ { 1, 0, 0 } })
        trainer:step(x, x)
        local kept = weights(old)
        trainer.net = new
        trainer:step(x, x)
        near({ { -1, 1, 1 } }, weights(new))
        near(kept, weights(old))
    end)

    it("is named by nerv.explain and nerv.profile", function()
        local net, x = of(function(self, h) return self:layer("part", nn.affine(2))(h):exp() end), device.Float(4, 3)
        assert.matches("own1.part", nerv.explain(net.forward, net, x), 1, true)
        local layers, printf = {}, nerv.printf
        nerv.printf = function() end
        finally(function() nerv.printf = printf end)
        for _, row in ipairs(nerv.profile(net.forward, net, x)) do
            layers[row.op] = row.layer
        end
        assert.equal("own1/own1.part", layers.mul)
    end)
end)

local function job(ranks, folder, arguments)
    return launch(ranks, ("spec/fixtures/engine/job.lua %s %s"):format(folder, arguments))
end

local function finished(ranks, folder, arguments)
    local result = job(ranks, folder, arguments)
    assert.equal(0, result.status, result.err)
    return nerv.load(("%s/weights%d.npy"):format(folder, ranks - 1)), result.err
end

support.on_each_device("a run with defined layers and dropout", function(device)
    it("gives the same bits from one seed, though it is killed twice", function()
        local calm, folder, arguments = support.scratch_folder(), support.scratch_folder(), device.name .. " 0.2 "
        for _, step in ipairs({ 4, 13 }) do
            assert.equal(128 + 9, job(1, folder, arguments .. step).status)
        end
        local resumed, log = finished(1, folder, arguments)
        assert.matches("resuming after step 1[23]", log)
        near(finished(1, calm, arguments), resumed)
        assert.same(jobs.metrics(calm), jobs.metrics(folder))
    end)
end)

describe("a run with named losses", function()
    it("on two ranks equals that of one process #slow", function()
        local alone, together = support.scratch_folder(), support.scratch_folder()
        near(finished(1, alone, "host 0"), finished(2, together, "host 0"), 1e-4)
        local expected, metrics = jobs.metrics(alone), jobs.metrics(together)
        assert.is_number(expected[#expected].validation_speaker)
        for k, record in ipairs(expected) do
            for _, key in ipairs({ "loss", "phones", "speaker", "validation_phones", "validation_speaker" }) do
                near(record[key], metrics[k][key], 1e-4, key)
            end
        end
    end)
end)
