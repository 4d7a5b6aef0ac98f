local support = require("spec.support")
local training = require("spec.support.training")

local nn, optim, near, raises = nerv.nn, nerv.optim, support.near, support.raises

local function setup(device, optimizer)
    local net = training.network(device, { 6, 8, 3 })
    local x, labels = training.batch(support.host, 50, 6, 3)
    local trainer = nerv.Trainer(net, { loss = nn.softmax_ce(), optimizer = optimizer })
    return trainer, { input = x, target = labels }, net
end

local function column(records, key)
    local values = {}
    for k, record in ipairs(records) do
        values[k] = record[key] or false
    end
    return values
end

support.on_each_device("the control of a run", function(device)
    it("scores the validation set after each epoch, as forward would, and trains as without it", function()
        local trainer, data, net = setup(device, optim.adam({ lrate = 0.02 }))
        local x, labels = training.batch(device, 21, 6, 3)
        local held_out = { input = x, target = labels }
        local last = trainer:fit(data, { epochs = 3, batch_size = 16, seed = 1, validation = held_out })[3]
        local scores = net:forward(x)
        local expected =
            { -scores:log_softmax():mul_elem(labels:decompress(3)):sum() / 21, scores:argmax():eq(labels):mean() }
        near(expected, { last.validation_loss, last.validation_accuracy }, 1e-6)
        local result = trainer:evaluate(held_out, { batch_size = 4 })
        near(expected, { result.loss, result.accuracy }, 1e-6)

        local other = setup(device, optim.adam({ lrate = 0.02 }))
        other:fit(data, { epochs = 3, batch_size = 16, seed = 1 })
        near(training.weights(net), training.weights(other.net))
    end)

    it("evaluates without dropout", function()
        local net = nn.sequential({ nn.dropout(0.5) }, { dim_in = 4, device = device.name })
        local x = device.Float(9, 4):normal()
        local trainer = nerv.Trainer(net, { loss = nn.mse(), optimizer = optim.sgd({ lrate = 1 }) })
        assert.same({ loss = 0 }, trainer:evaluate({ input = x, target = x }))
    end)

    it("warms up, and then follows a cosine to the end", function()
        local trainer, data = setup(device, optim.sgd({ lrate = 0.4 }))
        local rates, expected = {}, { 0.2, 0.4 }
        for k = 0, 7 do
            expected[k + 3] = 0.1 + 0.3 * (1 + math.cos(math.pi * k / 8)) / 2
        end
        trainer:fit(data, {
            epochs = 2,
            batch_size = 10,
            schedule = optim.cosine({ warmup_steps = 2, final_lrate = 0.1 }),
            on_step = function(step) rates[step] = trainer.optimizer.lrate end,
        })
        near({ expected, 0.4 }, { rates, trainer.optimizer.lrate }, 1e-12)
    end)

    it("under newbob undoes a bad epoch, momentum and all, and halves the rate from then on", function()
        local trainer, data, net = setup(device, optim.sgd({ lrate = 0.1, momentum = 0.5 }))
        local velocity, after = trainer.optimizer:_state_of(net:params()[1]).mean, {}
        local history = trainer:fit(data, {
            epochs = 4,
            batch_size = 10,
            validation = data,
            schedule = optim.newbob({ start_below = 0, min_epochs = 4 }),
            on_step = function(step)
                if step == 10 then net:params()[4].trans:set(0, 0, 50) end
            end,
            on_epoch = function(record) after[record.epoch] = { training.weights(net), velocity:clone() } end,
        })
        near({ false, true, false, false }, column(history, "rejected"))
        near({ 0.1, 0.1, 0.05, 0.025 }, column(history, "lrate"))
        near(after[1], after[2])
    end)

    it("under newbob ends when the loss stalls again, but not before min_epochs", function()
        for _, case in ipairs({ { 1, 2 }, { 4, 4 } }) do
            local trainer, data = setup(device, optim.sgd({ lrate = 1e-4 }))
            local schedule = optim.newbob({ min_epochs = case[1] })
            local history = trainer:fit(data, { epochs = 9, validation = data, schedule = schedule })
            near({ case[2], false }, { #history, history[2].rejected or false })
        end
    end)

    it("stops when a callback says so", function()
        local trainer, data = setup(device, optim.sgd({ lrate = 0.1 }))
        local calls = {}
        local history = trainer:fit(data, {
            epochs = 9,
            batch_size = 25,
            on_step = function(...) table.insert(calls, { ... }) end,
            on_epoch = function(record) return record.epoch == 2 and "stop" or nil end,
        })
        assert.same({ { 1, 1 }, { 2, 1 }, { 3, 2 }, { 4, 2 } }, calls)
        near({ 2, 4 }, column(history, "step"))
    end)

    it("lets a first step that fails decide nothing", function()
        local net, x = training.network(device, { 4, 3 }), device.Float(2, 4)
        local trainer = nerv.Trainer(net, { loss = nerv.nn.softmax_ce(), optimizer = optim.sgd({ lrate = 0 }) })
        raises(function() trainer:step(x, device.Float(2, 2)) end, "control_spec.lua")
        if device.name == "host" then
            raises(function() trainer:step(x, device.Int(2, 1):fill(9)) end, "control_spec.lua")
        end
        local labelled, distributions =
            { input = x, target = device.Int(2, 1) }, { input = x, target = device.Float(2, 3) }
        raises(function() trainer:fit(labelled, { validation = distributions }) end, "the loss takes 3 and 1 columns")
        trainer:step(x, device.Float(2, 3):fill(1 / 3))
        near(-net:forward(x):log_softmax():mean(), trainer:loss(), 1e-5)
    end)

    it("refuses to train from a callback, and trains again once the run has ended", function()
        local trainer, data, net = setup(device, optim.sgd({ lrate = 0.1 }))
        local function on_step()
            local before = training.weights(net)
            raises(function() trainer:step(data.input, data.target) end, "step: this trainer's fit is running")
            raises(function() trainer:fit(data) end, "fit: this trainer's fit is running")
            near(before, training.weights(net))
            error("both were refused")
        end
        raises(function() trainer:fit(data, { on_step = on_step }) end, "both were refused")
        assert.equal(1, #trainer:fit(data))
        assert.has_no_error(function() trainer:step(data.input, data.target) end)
    end)

    it("keeps its own records, whatever a schedule or a callback does to theirs", function()
        local trainer, data = setup(device, optim.sgd({ lrate = 0.1 }))
        local history = trainer:fit(data, {
            epochs = 3,
            schedule = function(_, records)
                table.sort(records, function(a, b) return a.epoch > b.epoch end)
                return 0.1
            end,
            on_epoch = function(record) record.epoch = 0 end,
        })
        near({ 1, 2, 3 }, column(history, "epoch"))
    end)

    it("names the first step whose loss is not finite, though it looks only now and then", function()
        for _, optimizer in ipairs({ optim.sgd({ lrate = 0.1 }), optim.adam() }) do
            local trainer, data, net = setup(device, optimizer)
            local last
            local function spoil(step)
                last = step
                if step == 12 then net:params()[4].trans:fill(0 / 0) end
            end
            raises(
                function() trainer:fit(data, { epochs = 3, batch_size = 5, log_every = 8, on_step = spoil }) end,
                "control_spec.lua",
                "the loss of step 13 is not finite",
                "epoch 2"
            )
            assert.is_true(last <= 15)
        end
    end)

    it("explains a mistake", function()
        local trainer, data = setup(device, optim.sgd({ lrate = 0.1 }))
        raises(function() trainer:fit(data, { schedule = optim.newbob() }) end, "needs the option validation")
        raises(function() trainer:fit(data, { schedule = optim.newbob }) end, "control_spec.lua")
        raises(function() trainer:fit(data, { schedule = "newbob" }) end, "schedule must be")
        raises(function() trainer:fit(data, { checkpoint = "" }) end, "checkpoint must be")
        raises(function()
            trainer:fit(data, { on_epoch = function() return "Stop" end })
        end, '"pause", not "Stop"')
        raises(function() optim.cosine({ warmup = 3 }) end, 'unknown option "warmup"')
        raises(function() optim.newbob({ factor = 1 }) end, "factor must be")
        local narrow = { input = data.input:cols(0, 5), target = data.target }
        raises(function() trainer:fit(data, { validation = narrow }) end, "validation", "takes 6 columns")
        local spoilt = { input = data.input * (0 / 0), target = data.target }
        raises(function() trainer:fit(data, { validation = spoilt }) end, "validation loss after step 1 is nan")
    end)
end)
