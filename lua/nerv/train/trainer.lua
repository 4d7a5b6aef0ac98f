-- nerv.Trainer: a network, a loss and an optimizer, stepped batch by batch or fitted to a data set.
local Batches = require("nerv.train.batches")
local Pass = require("nerv.train.pass")
local Progress = require("nerv.train.progress")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local gradients = require("nerv.params.gradients")
local matrix = require("nerv.matrix")
local nn = require("nerv.nn")
local placement = require("nerv.nn.placement")
local totals = require("nerv.layers.totals")

---@class nerv.Trainer
---@field net nerv.Network
---@field optimizer nerv.Optimizer
---@field _loss nerv.Layer|nerv.LayerMaker a maker, until the first target shows its width
---@field _gconfs table<table, true>
---@field _passes nerv.Pass[] the most recently used first
---@field _stepped nerv.Pass?
local Trainer = class.define("nerv.Trainer")

local function any_of(wanted, first, second)
    return checks.rule(wanted, function(value) return class.is_type(value, first) or class.is_type(value, second) end)
end

local OPTIONS = {
    loss = any_of("a layer, or a maker such as nn.softmax_ce()", "nerv.Layer", "nerv.LayerMaker"),
    optimizer = checks.rule("an optimizer such as nerv.optim.sgd{lrate = 0.1}", class.rule("nerv.Optimizer").accepts),
    precision = checks.one_of("fp32"),
}

---@class nerv.TrainerOptions
---@field loss nerv.Layer|nerv.LayerMaker takes a prediction and a target, and outputs each row's loss
---@field optimizer nerv.Optimizer
---@field precision "fp32"?

---@param net nerv.Network|nerv.Layer a layer, such as a DAGLayer, must have one input and one output
---@param options nerv.TrainerOptions
function Trainer:__init(net, options)
    checks.value("Trainer", "the network", net, any_of("a network or a layer", "nerv.Network", "nerv.Layer"))
    local settings = checks.options("Trainer", options, OPTIONS)
    self._loss = checks.value("Trainer", "loss", settings.loss, OPTIONS.loss)
    self.optimizer = checks.value("Trainer", "optimizer", settings.optimizer, OPTIONS.optimizer)
    self.net = class.is_type(net, "nerv.Layer") and nn.sequential({ net }) or net --[[@as nerv.Network]]
    self._passes = {}
end

local TRAINER = class.rule("nerv.Trainer")

---The loss as a layer that takes the network's output and this target.
local function loss_for(trainer, where, target)
    local net, loss = trainer.net, trainer._loss
    if class.is_type(loss, "nerv.LayerMaker") then
        loss = loss.build(loss.id or loss.kind, placement.gconf(net.device), { net.dim_out, target:ncol() })
    end
    loss:check_dim_len(2, -1)
    local widths = { loss.dim_in[1], loss.compressed and 1 or loss.dim_in[2] }
    if widths[1] ~= net.dim_out or widths[2] ~= target:ncol() then
        local message = "%s: the loss takes %d and %d columns, but the network gives %d and the target is %s"
        errors.raise(message, where, widths[1], widths[2], net.dim_out, errors.describe(target))
    end
    trainer._loss = loss
    trainer._gconfs = trainer._gconfs or placement.gconfs({ loss, unpack(net:layers()) })
    return loss
end

---Checks a pair, and returns the target with a row for each frame, and the loss.
local function checked_target(trainer, where, x, target)
    trainer.net:_require_input(where, x)
    checks.value(where, "the target", target, checks.matrix)
    local rows = x:nrow()
    if rows > 1 and target:nrow() == 1 and target:ncol() == rows then target = target:trans() end
    if rows == 0 or target:nrow() ~= rows then
        local message = "%s: the input and the target need the same number of rows, at least one, but are %s and %s"
        errors.raise(message, where, errors.describe(x), errors.describe(target))
    end
    return target, loss_for(trainer, where, target)
end

-- Two are kept: for full batches, and for the short one that ends an epoch.
local function pass_for(trainer, rows)
    local passes = trainer._passes
    if passes[1] and passes[1].rows == rows then return passes[1] end
    local pass = passes[2] and passes[2].rows == rows and passes[2]
        or Pass(trainer.net:layers(), trainer._loss, matrix.class(trainer.net.device, "Float"), rows)
    trainer._passes = { pass, passes[1] }
    return pass
end

---Trains on one batch. It does not wait for the GPU.
---@param x nerv.Matrix a frame to a row, on either device
---@param target nerv.Matrix for classification, a column of class numbers
function Trainer:step(x, target)
    target = checked_target(checks.receiver("step", self, TRAINER), "step", x, target)
    local Class, pass = matrix.class(self.net.device, "Float"), pass_for(self, x:nrow())
    x, target = matrix.brought_to(x, Class), matrix.brought_to(target, Class)
    local found = placement.in_mode(self._gconfs, true, pass.rows, gradients.during, pass.run, pass, x, target)
    self._stepped = pass
    -- No update reads another's result, so the order of `pairs` cannot show.
    for param, gradient in pairs(found) do
        self.optimizer:_update(param, gradient, 1 / pass.rows)
    end
end

---The mean loss of the last step's batch. It waits for the GPU.
---@return number
function Trainer:loss()
    local pass = checks.receiver("loss", self, TRAINER)._stepped or errors.raise("loss: no step has been taken yet")
    local scores, sign = pass:scores()
    return sign * scores:cols(0, 1):mean()
end

---@class nerv.EpochResult
---@field epoch integer
---@field loss number the mean over the epoch's frames
---@field accuracy number? the share of them classified rightly, if the targets are class numbers

local function run_epoch(trainer, batches, progress)
    local sums, frames, sign = nil, 0, 1
    for x, target in batches:each() do
        trainer:step(x, target)
        local scores, its_sign = trainer._stepped:scores()
        sums, frames, sign = totals.accumulate(sums, scores), frames + x:nrow(), its_sign
        if progress:due() then progress:draw(frames, sign * sums:get(0, 0) / frames) end
    end
    local sum = assert(sums):totable()[1]
    return { loss = sign * sum[1] / frames, accuracy = sum[2] and sum[2] / frames }
end

-- Found before training starts, not an hour into it.
local function require_labels_in_range(labels, classes)
    local low, high = labels:min(), labels:max()
    if low >= 0 and high < classes then return end
    errors.raise("fit: the labels must be 0 to %d, but they run from %s to %s", classes - 1, low, high)
end

---@class nerv.FitOptions
---@field epochs integer? 1 by default
---@field batch_size integer? 256 by default
---@field schedule (fun(epoch: integer): number)? gives each epoch's learning rate; the first epoch is 1

---Trains on every row of a data set once an epoch, in a new random order each time.
---@param data { input: nerv.Matrix, target: nerv.Matrix }
---@param options nerv.FitOptions?
---@return nerv.EpochResult[]
function Trainer:fit(data, options)
    checks.value("fit", "the data", data, checks.table)
    data = checks.options("fit", data, { input = checks.matrix, target = checks.matrix })
    local rules = { epochs = checks.count, batch_size = checks.count, schedule = checks.callback }
    local settings = checks.options("fit", options, rules, { epochs = 1, batch_size = 256 })
    local target, loss = checked_target(checks.receiver("fit", self, TRAINER), "fit", data.input, data.target)
    if class.is_type(loss, "nerv.SoftmaxCELayer") and loss.compressed then
        require_labels_in_range(target, self.net.dim_out)
    end

    local batches, history = Batches({ data.input, target }, settings.batch_size, self.net.device), {}
    for epoch = 1, settings.epochs do
        if settings.schedule then
            self.optimizer.lrate =
                checks.value("fit", "the schedule's rate", settings.schedule(epoch), checks.nonnegative)
        end
        local progress = Progress(("epoch %d/%d"):format(epoch, settings.epochs), target:nrow())
        local succeeded, result = pcall(run_epoch, self, batches, progress)
        progress:clear()
        if not succeeded then error(result, 0) end
        result.epoch, history[epoch] = epoch, result
        progress:finish(result)
        if not checks.finite.accepts(result.loss) then
            errors.raise(
                "fit: the loss of epoch %d is %s; check the data, or lower the learning rate",
                epoch,
                result.loss
            )
        end
    end
    return history
end

return Trainer
