-- That a trainer reuses traces must never show in its results.
local support = require("spec.support")

local Float, near, nn = nerv.MMatrixFloat, support.near, nerv.nn

local calls = 0
local function scale(self, x)
    calls = calls + 1
    return x * self.conf.gain
end
local pure = nn.define("spec.pure", scale, { pure = true })
local impure = nn.define("spec.impure", function(self, x) return scale(self, x) end)

-- Many have one total, so that the host meets their sizes again too.
local LENGTHS = {
    { 40, 60 },
    { 40, 60 },
    { 60, 40 },
    { 41, 59 },
    { 42, 58 },
    { 98, 2 },
    { 100, 0 },
    { 50, 50 },
    { 39, 60 },
    { 1, 1 },
    { 2, 2 },
    { 3, 1 },
    { 2, 2 },
    { 40, 60 },
}

local TASKS = {
    ctc = { nn.ctc, function(frames) return frames > 8 and { 1 + frames % 3, 2 } or {} end },
    frames = { nn.mse, function(frames) return Float(math.ceil(frames / 2), 4):fill(frames / 50) end },
}

support.on_each_device("a trainer of pure layers", function(device)
    local function trainer_with(first, loss)
        nerv.seed(1)
        local net = nn.sequential({
            first({ gain = 2 }),
            nn.spec_augment({ freq_width = 2 }),
            nn.tdnn(16, { stride = 2 }),
            nn.batch_norm(),
            nn.transformer({ blocks = 1, width = 16, heads = 1, recompute = true }),
            nn.affine(4),
        }, { dim_in = 8, device = device.name })
        return nerv.Trainer(net, { loss = loss, optimizer = nerv.optim.sgd({ lrate = 0.01 }) })
    end

    local function batch_of(lengths, target_for)
        local x, y = {}, {}
        for b, frames in ipairs(lengths) do
            x[b], y[b] = Float(frames, 8):normal(), target_for(frames)
        end
        return x, y
    end

    ---`run(trainer, results)` must give the same numbers and weights as with a layer that is traced at every step.
    local function check(loss, run)
        local results, counts = {}, {}
        for k, first in ipairs({ impure, pure }) do
            local trainer = trainer_with(first, loss())
            results[k], calls = {}, 0
            run(trainer, results[k])
            counts[k] = calls
            for _, param in ipairs(trainer.net:params()) do
                table.insert(results[k], param.trans)
            end
        end
        for k, expected in ipairs(results[1]) do
            near(expected, results[2][k], 0, k)
        end
        assert.is_true(counts[2] < counts[1])
    end

    for name, task in pairs(TASKS) do
        it("gives the same bits at lengths that repeat and that do not: " .. name, function()
            check(task[1], function(trainer, results)
                for _, lengths in ipairs(LENGTHS) do
                    local x, y = batch_of(lengths, task[2])
                    trainer:step(x, y)
                    table.insert(results, trainer:loss())
                    table.insert(results, trainer:evaluate({ input = x, target = y }).loss)
                end
            end)
        end)
    end

    it("gives the same bits for padded batches", function()
        check(nn.ctc, function(trainer)
            for _, lengths in ipairs(LENGTHS) do
                local x, y = batch_of(lengths, TASKS.ctc[2])
                trainer:step(nn.pack(x), y, { lengths = lengths })
            end
        end)
    end)

    it("follows changes, and recovers from a refused step", function()
        check(nn.ctc, function(trainer)
            local layers, params = trainer.net:layers(), trainer.net:params()
            local x, y = batch_of({ 40, 60 }, TASKS.ctc[2])
            for _, change in ipairs({
                function() layers[1].conf.gain = 3 end,
                function() params[1].frozen = true end,
                function() params[1].frozen = false end,
                function() params[2].trans = params[2].trans * 2 end,
                function() trainer.net:forward(x) end,
                function() assert.is_false(pcall(trainer.step, trainer, x, { { 1 }, { 99 } })) end,
                function() end,
            }) do
                for _ = 1, 3 do
                    trainer:step(x, y)
                end
                change()
            end
        end)
    end)

    it("gives a loss a table of outputs that it may write into", function()
        local named = nn.define(
            "spec.named",
            function(self, x) return { y = self:layer("y", nn.affine(4))(x) } end,
            { pure = true }
        )
        local loss = nn.define("spec.writes", function(_, output, target)
            output.y = output.y - target
            return output.y:pow(2):rowsum()
        end, { pure = true })
        local net = nn.sequential({ named() }, { dim_in = 8, device = device.name })
        local trainer = nerv.Trainer(net, { loss = loss(), optimizer = nerv.optim.sgd({ lrate = 0.01 }) })
        local x, y = Float(9, 8):normal(), Float(9, 4):normal()
        for _ = 1, 4 do
            local expected = (net:forward(x).y:to(Float) - y):pow(2):sum() / 9
            trainer:step(x, y)
            near(expected, trainer:loss(), 1e-4)
        end
    end)

    it("still finds a value that a script's loss has kept from an earlier step", function()
        local kept
        local trainer = trainer_with(pure, function(output)
            local earlier = kept or output
            kept = output
            return (output - earlier:detach()):pow(2):rowsum()
        end)
        local x, y = batch_of({ 40, 60 }, TASKS.frames[2])
        support.raises(function()
            for _ = 1, 3 do
                trainer:step(x, y)
            end
        end, "kept from an earlier trace")
    end)
end)
