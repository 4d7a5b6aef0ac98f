-- nerv.Trainer: a network, a loss and an optimizer, stepped batch by batch or fitted to a data set.
local Batches = require("nerv.train.batches")
local Pass = require("nerv.train.pass")
local Plan = require("nerv.train.plan")
local Progress = require("nerv.train.progress")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local nn = require("nerv.nn")
local placement = require("nerv.nn.placement")

---@class nerv.Trainer
---@field net nerv.Network
---@field optimizer nerv.Optimizer
---@field _precision string
---@field _loss nerv.Layer|nerv.LayerMaker a maker, until the first target shows its width
---@field _loss_is_given boolean the script holds the loss layer, and may read its totals
---@field _plan nerv.Plan?
---@field _passes nerv.Pass[] the most recently used first
---@field _stepped nerv.Pass?
---@field _sums nerv.Matrix the sums of the scores since the epoch began
---@field _told_uncaptured boolean?
local Trainer = class.define("nerv.Trainer")

local function any_of(wanted, first, second)
    return checks.rule(wanted, function(value) return class.is_type(value, first) or class.is_type(value, second) end)
end

local TRAINER = class.rule("nerv.Trainer")
local OPTIONS = {
    loss = any_of("a layer, or a maker such as nn.softmax_ce()", "nerv.Layer", "nerv.LayerMaker"),
    optimizer = checks.rule("an optimizer such as nerv.optim.sgd{lrate = 0.1}", class.rule("nerv.Optimizer").accepts),
    precision = checks.one_of("fp32", "tf32", "bf16"),
}

---@class nerv.TrainerOptions
---@field loss nerv.Layer|nerv.LayerMaker takes a prediction and a target, and outputs each row's loss
---@field optimizer nerv.Optimizer
---@field precision "fp32"|"tf32"|"bf16"|nil of the products on the GPU; weights stay float32

---@param net nerv.Network|nerv.Layer a layer, such as a DAGLayer, must have one input and one output
---@param options nerv.TrainerOptions
function Trainer:__init(net, options)
    checks.value("Trainer", "the network", net, any_of("a network or a layer", "nerv.Network", "nerv.Layer"))
    local settings = checks.options("Trainer", options, OPTIONS, { precision = "fp32" })
    self._loss = checks.value("Trainer", "loss", settings.loss, OPTIONS.loss)
    self.optimizer = checks.value("Trainer", "optimizer", settings.optimizer, OPTIONS.optimizer)
    local layer = net --[[@as nerv.Layer]]
    self.net = class.is_type(net, "nerv.Layer") and nn.sequential({ layer }) or net --[[@as nerv.Network]]
    self._precision, self._loss_is_given = settings.precision, class.is_type(self._loss, "nerv.Layer")
    self._sums = matrix.class(self.net.device, "Double")(1, 2)
end

---The loss as a layer that takes the network's output and this target.
local function loss_for(trainer, where, target)
    local net, loss = trainer.net, trainer._loss
    if class.is_type(loss, "nerv.LayerMaker") then
        loss = loss.build(loss.id or loss.kind, placement.gconf(net.device), { net.dim_out, target:ncol() })
    end
    if #loss.dim_in ~= 2 then loss:check_dim_len(2, -1) end
    local predicted, given = loss.dim_in[1], loss.compressed and 1 or loss.dim_in[2]
    if predicted ~= net.dim_out or given ~= target:ncol() then
        local message = "%s: the loss takes %d and %d columns, but the network gives %d and the target is %s"
        errors.raise(message, where, predicted, given, net.dim_out, errors.describe(target))
    end
    trainer._loss = loss
    return loss
end

---Checks a pair, and returns the target with a row for each frame, and the loss.
local function checked_target(trainer, where, x, target)
    checks.receiver(where, trainer, TRAINER).net:_require_input(where, x)
    checks.value(where, "the target", target, checks.matrix)
    local rows = x:nrow()
    if rows > 1 and target:nrow() == 1 and target:ncol() == rows then target = target:trans() end
    if rows == 0 or target:nrow() ~= rows then
        local message = "%s: the input and the target need the same number of rows, at least one, but are %s and %s"
        errors.raise(message, where, errors.describe(x), errors.describe(target))
    end
    return target, loss_for(trainer, where, target)
end

local function make_plan(trainer)
    -- The graph would zero the momentum at each replay.
    if native.cuda.is_capturing() then errors.raise("step: a first step cannot be captured; take one before") end
    local layers = trainer.net:layers()
    table.insert(layers, trainer._loss)
    local optimizer = checks.value("step", "trainer.optimizer", trainer.optimizer, OPTIONS.optimizer)
    local plan = Plan(layers, optimizer, trainer.net.device, trainer._precision)
    if plan.uncapturable and plan.device == "cuda" and not trainer._told_uncaptured then
        local message = "steps are not captured as a CUDA graph, because layer %s does not set capturable = true"
        nerv.info(message, plan.uncapturable.id)
        trainer._told_uncaptured = true
    end
    trainer._plan, trainer._passes = plan, {}
end

-- Two are kept: for full batches, and for the short one that ends an epoch.
local function pass_for(trainer, target)
    if not (trainer._plan and trainer._plan:holds(trainer.optimizer)) then make_plan(trainer) end
    local rows, last, other = target:nrow(), unpack(trainer._passes)
    if last and last.rows == rows then return last end
    local pass = other and other.rows == rows and other or Pass(trainer._plan, rows, target:ncol(), trainer._sums)
    trainer._passes = { pass, last }
    return pass
end

---Trains on one batch. It does not wait for the GPU.
---@param x nerv.Matrix a frame to a row, on either device
---@param target nerv.Matrix for classification, a column of class numbers
function Trainer:step(x, target)
    target = checked_target(self, "step", x, target)
    local pass = pass_for(self, target)
    pass:step(x, target)
    self._stepped = pass
    if self._loss_is_given then pass:tell_loss() end
end

---The mean loss of the last step's batch. It waits for the GPU.
---@return number
function Trainer:loss()
    local pass = checks.receiver("loss", self, TRAINER)._stepped
    if not pass then errors.raise("loss: no step has been taken yet") end
    ---@cast pass -nil
    return pass.sign * pass.scores:cols(0, 1):mean()
end

---@class nerv.EpochResult
---@field epoch integer
---@field loss number the mean over the epoch's frames
---@field accuracy number? the share of them classified rightly, if the targets are class numbers

local function run_epoch(trainer, batches, progress)
    local sums, frames = trainer._sums:fill(0), 0
    for x, target in batches:each() do
        trainer:step(x, target)
        frames = frames + x:nrow()
        if progress:due() then progress:draw(frames, trainer._stepped.sign * sums:get(0, 0) / frames) end
    end
    local pass, sum = assert(trainer._stepped), sums:totable()[1]
    return { loss = pass.sign * sum[1] / frames, accuracy = pass.scores:ncol() == 2 and sum[2] / frames or nil }
end

-- Found before training starts, not an hour into it.
local function require_labels_in_range(labels, classes)
    local low, high = labels:min(), labels:max()
    if not (low >= 0 and high < classes) then
        errors.raise("fit: the labels must be 0 to %d, but they run from %s to %s", classes - 1, low, high)
    end
    local wholes = labels:to(matrix.class(matrix.device_of(labels), "Long")):to(getmetatable(labels))
    if wholes:eq(labels):min() == 0 then errors.raise("fit: the labels must be whole numbers") end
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
    checks.receiver("fit", self, TRAINER)
    data = checks.options(
        "fit",
        checks.value("fit", "the data", data, checks.table),
        { input = checks.matrix, target = checks.matrix }
    )
    local rules = { epochs = checks.count, batch_size = checks.count, schedule = checks.callback }
    local settings = checks.options("fit", options, rules, { epochs = 1, batch_size = 256 })
    local target, loss = checked_target(self, "fit", data.input, data.target)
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
