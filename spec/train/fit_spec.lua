local support = require("spec.support")
local training = require("spec.support.training")

local nn, near, raises = nerv.nn, support.near, support.raises

local Spy = nerv.class("nerv.SpecSpy", "nerv.Layer")
function Spy:propagate(input, output)
    self.batches = self.batches or {}
    table.insert(self.batches, { rows = input[1]:trans():totable()[1], training = self.gconf.training })
    output[1]:copy_from(input[1])
end
function Spy:back_propagate() end

local function trainer_for(net, lrate)
    return nerv.Trainer(net, { loss = nn.softmax_ce(), optimizer = nerv.optim.sgd({ lrate = lrate, momentum = 0.9 }) })
end

support.on_each_device("trainer:fit", function(device)
    it("learns, and reports each epoch", function()
        local net = training.network(device, { 6, 32, 3 })
        local x, labels = training.batch(support.host, 1000, 6, 3)
        local history = trainer_for(net, 0.1):fit({ input = x, target = labels }, { epochs = 8, batch_size = 32 })
        assert.is_true(#history == 8 and history[8].loss < history[1].loss / 3 and history[8].accuracy > 0.9)
        assert.is_true(net:forward(x):argmax():to(nerv.MMatrixInt):eq(labels):mean() > 0.9)
    end)

    it("reports the mean over all frames, with each frame beside its label", function()
        local net = training.network(device, { 6, 3 })
        local x, labels = training.batch(device, 50, 6, 3)
        local result = trainer_for(net, 0):fit({ input = x, target = labels }, { batch_size = 16 })[1]
        local scores = net:forward(x)
        near(-scores:log_softmax():mul_elem(labels:decompress(3)):sum() / 50, result.loss, 1e-6)
        near(scores:argmax():eq(labels):mean(), result.accuracy)
    end)

    it("does so too for data that is shuffled in several pieces", function()
        local net = training.network(device, { 600, 3 })
        local x, labels = training.batch(device, 15001, 600, 3)
        local result = trainer_for(net, 0):fit({ input = x, target = labels }, { batch_size = 1000 })[1]
        near(-net:forward(x):log_softmax():mul_elem(labels:decompress(3)):sum() / 15001, result.loss, 1e-6)
    end)

    it("uses every frame once an epoch, in a new order, the short last batch too", function()
        local net = nn.sequential({ nn.layer(Spy), nn.affine(2) }, { dim_in = 1, device = device.name })
        local x = nerv.MMatrixFloat(23, 1):generate(function(i) return i end)
        trainer_for(net, 0):fit({ input = x, target = x:create() }, { epochs = 2, batch_size = 10 })
        local batches, orders = net:layers()[1].batches, { {}, {} }
        for k, batch in ipairs(batches) do
            assert.same({ k % 3 == 0 and 3 or 10, true }, { #batch.rows, batch.training })
            for _, row in ipairs(batch.rows) do
                table.insert(orders[k > 3 and 2 or 1], row)
            end
        end
        assert.not_same(orders[1], orders[2])
        for _, order in ipairs(orders) do
            table.sort(order)
            near(x:trans(), { order })
        end
        net:forward(x)
        assert.is_false(batches[7].training)
    end)

    it("equals step on the same batches, the short one too", function()
        local fitted, stepped = training.network(device, { 6, 8, 3 }), training.network(device, { 6, 8, 3 })
        local x, labels = training.batch(support.host, 23, 6, 3)
        trainer_for(fitted, 0.1):fit({ input = x, target = labels }, { batch_size = 10, seed = 3 })
        local trainer, order = trainer_for(stepped, 0.1), require("nerv.train.feed").order(23, 3, 1)
        x, labels = x:create():gather_rows(x, order), labels:create():gather_rows(labels, order)
        for first = 0, 20, 10 do
            local stop = math.min(first + 10, 23)
            trainer:step(x:rows(first, stop), labels:rows(first, stop))
        end
        near(training.weights(stepped), training.weights(fitted))
    end)

    it("follows a schedule", function()
        local net = training.network(device, { 6, 3 })
        local x, labels = training.batch(device, 50, 6, 3)
        local seen = {}
        trainer_for(net, 1):fit({ input = x, target = labels }, {
            epochs = 2,
            schedule = function(epoch)
                seen[epoch] = training.weights(net)
                return epoch == 1 and 0 or 0.1
            end,
        })
        near(seen[1], seen[2])
        assert.is_true((training.weights(net) - seen[2]):norm() > 0)
    end)

    it("refuses bad data before it trains, and stops when the loss is not finite", function()
        local net = training.network(device, { 6, 3 })
        local trainer, before = trainer_for(net, 0.1), training.weights(net)
        local x, labels = training.batch(device, 50, 6, 3)
        raises(
            function() trainer:fit({ input = x, target = labels:clone():set(49, 0, 3) }) end,
            "labels must be 0 to 2"
        )
        raises(function() trainer:fit({ input = x, target = labels:to(device.Float):set(49, 0, 0.5) }) end, "whole")
        raises(function() trainer:fit({ input = x }) end, "the target must be a matrix")
        raises(function() trainer:fit({ input = x:rows(0, 0), target = labels:rows(0, 0) }) end, "at least one")
        raises(function() trainer:fit({ input = x, target = labels }, { batch_size = 0 }) end, "batch_size")
        near(before, training.weights(net))
        raises(function() trainer:fit({ input = x:set(0, 0, 0 / 0), target = labels }) end, "epoch 1 is nan")
    end)
end)

describe("trainer:fit", function()
    it("shuffles on the host, to the same end, when the data does not fit the GPU #gpu", function()
        local x, labels = training.batch(support.host, 20000, 400, 3)
        local function run(limit)
            local net = training.network(support.cuda, { 400, 3 })
            nerv.cuda.set_limit(limit and require("spec.support.gpu").settled_memory().active + limit)
            trainer_for(net, 0.01):fit({ input = x, target = labels })
            return training.weights(net)
        end
        finally(function() nerv.cuda.set_limit(nil) end)
        near(run(nil), run(100 * 2 ^ 20))
    end)

    it("writes a line a minute to a log, with the time left", function()
        local log = support.nerv(
            "-e",
            [[
            local now = 0
            nerv.clock = function() return now end
            local net = nerv.nn.sequential({ nerv.nn.affine(2) }, { dim_in = 1, device = "host" })
            local trainer = nerv.Trainer(net, { loss = nerv.nn.softmax_ce(), optimizer = nerv.optim.adam() })
            local data = { input = nerv.MMatrixFloat(800, 1), target = nerv.MMatrixInt(800, 1) }
            trainer:fit(data, { batch_size = 100, log_every = 1, on_step = function() now = now + 25 end })
        ]]
        ).err
        assert.matches("epoch 1/1 at 50%%: loss [%d.]+, 5 frames/s, 75 s left\n", log)
        near(3, select(2, log:gsub("\n", "")))
    end)

    it("draws a bar on a terminal, and writes plain lines elsewhere", function()
        local script = support.write_file(
            support.scratch_folder() .. "/fit.lua",
            [[
            local now = 0
            nerv.clock = function() now = now + 1 return now end
            local net = nerv.nn.sequential({ nerv.nn.affine(2) }, { dim_in = 1, device = "host" })
            local sgd = nerv.optim.sgd({ lrate = 0 })
            local trainer = nerv.Trainer(net, { loss = nerv.nn.softmax_ce(), optimizer = sgd })
            trainer:fit({ input = nerv.MMatrixFloat(4, 1), target = nerv.MMatrixInt(4, 1) }, { batch_size = 2 })
        ]]
        )
        assert.matches("^[^\r\n]*epoch 1/1: loss [%d.]+, frame accuracy [^\r\n]*\n$", support.nerv(script).err)
        local on_terminal = support.shell(("TERM=xterm script -qec './nerv %s' /dev/null"):format(script))
        assert.matches("epoch 1/1 %[##########%.+%] loss", on_terminal.out)
    end)
end)
