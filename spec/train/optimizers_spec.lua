local support = require("spec.support")
local training = require("spec.support.training")

local nn, optim, near, raises = nerv.nn, nerv.optim, support.near, support.raises

-- The first row of the weights, and the bias, after the same 20 steps in PyTorch in double precision.
local FROM_PYTORCH = {
    {
        "adam",
        { lrate = 0.05, weight_decay = 0.1 },
        nil,
        { 0.528395, 0.498125, 0.526379, -0.1326, 0.114686, 0.055349 },
    },
    {
        "adamw",
        { lrate = 0.05, beta1 = 0.8, beta2 = 0.99, epsilon = 1e-3, weight_decay = 0.1 },
        nil,
        { 0.516841, 0.542534, 0.61068, -0.146716, 0.117224, 0.089971 },
    },
    { "adamw", { lrate = 0.05 }, 0.9, { 0.507245, 0.572841, 0.708514, -0.157819, 0.100421, 0.140134 } },
    {
        "sgd",
        { lrate = 0.05, momentum = 0.9, weight_decay = 0.1 },
        0.9,
        { 0.433171, 0.087252, 0.324694, -0.060588, 0.015427, 0.045161 },
    },
}

local function trainer_for(net, optimizer, clip_norm, precision)
    return nerv.Trainer(
        net,
        { loss = nn.softmax_ce(), optimizer = optimizer, clip_norm = clip_norm, precision = precision }
    )
end

support.on_each_device("an optimizer", function(device)
    it("follows PyTorch, with and without clipping, fused or not", function()
        for _, case in ipairs(FROM_PYTORCH) do
            for _, fused in ipairs({ true, false }) do
                local net = training.network(device, { 4, 3 })
                local weight, bias = net:params()[1].trans, net:params()[2].trans:fill(0)
                weight:generate(function(i, j) return math.sin(3 * i + j) end)
                if not fused then training.unfuse(net, 1) end
                local trainer = trainer_for(net, optim[case[1]](case[2]), case[3])
                for step = 1, 20 do
                    local x = device.Float(5, 4):generate(function(i, j) return 2 * math.cos((4 * i + j) * step) end)
                    trainer:step(x, device.Int(5, 1):generate(function(i) return (i + step) % 3 end))
                end
                near({ case[4] }, nerv.hcat({ weight:rows(0, 1), bias }), 1e-5, case[1])
            end
        end
    end)

    it("moves the weights by the rate times clip_norm when the gradient is longer, and else as without it", function()
        local function moved(clip_norm)
            local net = training.network(device, { 700, 1600, 33, 5 })
            local start = training.weights(net)
            trainer_for(net, optim.sgd({ lrate = 2 }), clip_norm):step(training.batch(device, 9, 700, 5))
            return (training.weights(net) - start):norm()
        end
        near({ 0.02, moved(nil) }, { moved(0.01), moved(1e6) }, 1e-5)
    end)

    it("starts Adam's count of steps when a parameter thaws, and leaves it alone until then", function()
        local net = training.network(device, { 4, 3 })
        local trainer, bias = trainer_for(net, optim.adam({ lrate = 0.1 })), net:params()[2]
        local start = bias.trans:clone()
        for step = 1, 6 do
            bias.frozen = step < 6
            trainer:step(training.batch(device, 8, 4, 3))
        end
        near({ { 0.1, 0.1, 0.1 } }, (bias.trans - start):abs(), 1e-5)
    end)

    for _, precision in ipairs(device.name == "cuda" and { "fp32", "tf32", "bf16" } or { "fp32" }) do
        it("gives one result run after run, and nearly that when unfused, for many layers in " .. precision, function()
            local function run(fused)
                local net = training.network(device, { 19, 37, 21, 9, 9, 9, 9, 9, 9, 9, 5 })
                for k = 1, fused and 0 or #net:layers(), 2 do
                    training.unfuse(net, k)
                end
                local start = training.weights(net)
                local trainer = trainer_for(net, optim.adamw({ epsilon = 1e-4 }), 0.2, precision)
                for step = 1, 12 do
                    trainer.optimizer.lrate = 0.01 / step
                    trainer:step(training.batch(device, step % 5 == 0 and 7 or 33, 19, 5))
                end
                return training.weights(net) - start
            end
            local moved = run(true)
            near(moved, run(true))
            near(0, (moved - run(false)):norm() / moved:norm(), ({ fp32 = 1e-3, tf32 = 2e-2, bf16 = 1e-1 })[precision])
        end)
    end

    it("explains a mistake", function()
        raises(function() optim.adam({ beta1 = 1 }) end, "optimizers_spec.lua", "beta1 must be at least 0 and below 1")
        raises(function() optim.adamw({ eps = 1e-8 }) end, 'unknown option "eps"', "epsilon")
        raises(function() optim.sgd({}) end, "lrate must be")
        local net = training.network(device, { 4, 3 })
        raises(function() trainer_for(net, optim.adam(), 0) end, "clip_norm must be")
        training.unfuse(net, 1)
        net:layers()[1].get_params = function() return nerv.ParamRepo({}) end
        raises(function() trainer_for(net, optim.adam()):step(training.batch(device, 6, 4, 3)) end, "get_params")
    end)
end)
