-- nerv.Trainer: a network, a loss and an optimizer, stepped batch by batch or fitted to a data set.
local Pass = require("nerv.train.pass")
local Plan = require("nerv.train.plan")
local Progress = require("nerv.train.progress")
local Tally = require("nerv.train.tally")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local feeds = require("nerv.train.feed")
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local nn = require("nerv.nn")
local placement = require("nerv.nn.placement")

---@class nerv.Trainer
---@field net nerv.Network
---@field optimizer nerv.Optimizer
---@field _settings nerv.TrainerOptions
---@field _loss nerv.Layer|nerv.LayerMaker a maker, until the first target shows its width
---@field _loss_is_given boolean the script holds the loss layer, and may read its totals
---@field _plan nerv.Plan?
---@field _passes nerv.Pass[] the most recently used first
---@field _stepped nerv.Pass?
---@field _tally nerv.Tally of the steps since the epoch began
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
    clip_norm = checks.rule("a finite number above 0", function(x) return checks.finite.accepts(x) and x > 0 end),
}

---@class nerv.TrainerOptions
---@field loss nerv.Layer|nerv.LayerMaker takes a prediction and a target, and outputs each row's loss
---@field optimizer nerv.Optimizer
---@field precision "fp32"|"tf32"|"bf16"|nil of the products on the GPU; weights stay float32
---@field clip_norm number? scales the gradients down whenever their joint Euclidean norm is above this

---@param net nerv.Network|nerv.Layer a layer, such as a DAGLayer, must have one input and one output
---@param options nerv.TrainerOptions
function Trainer:__init(net, options)
    checks.value("Trainer", "the network", net, any_of("a network or a layer", "nerv.Network", "nerv.Layer"))
    local settings = checks.options("Trainer", options, OPTIONS, { precision = "fp32" })
    self._loss = checks.value("Trainer", "loss", settings.loss, OPTIONS.loss)
    self.optimizer = checks.value("Trainer", "optimizer", settings.optimizer, OPTIONS.optimizer)
    local layer = net --[[@as nerv.Layer]]
    self.net = class.is_type(net, "nerv.Layer") and nn.sequential({ layer }) or net --[[@as nerv.Network]]
    self._settings, self._loss_is_given = settings, class.is_type(self._loss, "nerv.Layer")
    self._tally = Tally(self.net.device)
end

---The loss as a layer that takes the network's output and a target of this width.
local function loss_for(trainer, where, width)
    local net, loss = trainer.net, trainer._loss
    if class.is_type(loss, "nerv.LayerMaker") then
        loss = loss.build(loss.id or loss.kind, placement.gconf(net.device), { net.dim_out, width })
    end
    if #loss.dim_in ~= 2 then loss:check_dim_len(2, -1) end
    local predicted, given = loss.dim_in[1], loss.compressed and 1 or loss.dim_in[2]
    if predicted ~= net.dim_out or given ~= width then
        local message = "%s: the loss takes %d and %d columns, but the network gives %d and the target has %d"
        errors.raise(message, where, predicted, given, net.dim_out, width)
    end
    trainer._loss = loss
    return loss
end

local function make_plan(trainer)
    -- The graph would zero the momentum at each replay.
    if native.cuda.is_capturing() then errors.raise("step: a first step cannot be captured; take one before") end
    local layers = trainer.net:layers()
    table.insert(layers, trainer._loss)
    local optimizer = checks.value("step", "trainer.optimizer", trainer.optimizer, OPTIONS.optimizer)
    local plan = Plan(layers, optimizer, trainer.net.device, trainer._settings)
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
    local pass = other and other.rows == rows and other or Pass(trainer._plan, rows, target:ncol(), trainer._tally)
    trainer._passes = { pass, last }
    return pass
end

---Trains on one batch. It does not wait for the GPU.
---@param x nerv.Matrix a frame to a row, on either device
---@param target nerv.Matrix for classification, a column of class numbers
function Trainer:step(x, target)
    checks.receiver("step", self, TRAINER).net:_require_input("step", x)
    target = feeds.target_for("step", x, target)
    loss_for(self, "step", target:ncol())
    local pass = pass_for(self, target)
    pass:step({ input = x, target = target, weight = x:nrow() })
    self._stepped = pass
    if self._loss_is_given then pass:tell_loss() end
end

---The mean loss of the last step's batch. It waits for the GPU.
---@return number
function Trainer:loss()
    local pass = checks.receiver("loss", self, TRAINER)._stepped
    if not pass then errors.raise("loss: no step has been taken yet") end
    ---@cast pass -nil
    return self._plan.sign * pass.scores:cols(0, 1):mean()
end

---@class nerv.EpochResult
---@field epoch integer
---@field loss number the mean over the epoch's frames
---@field accuracy number? the share of them classified rightly, if the targets are class numbers

local function run_epoch(trainer, feed, progress)
    local tally, frames = trainer._tally:reset(), 0
    for batch in feed.next, feed do
        trainer:step(batch.input, batch.target)
        frames = frames + batch.weight
        if progress:due() then progress:draw(frames, trainer._plan.sign * tally:read().score / frames) end
    end
    local plan, sums = assert(trainer._plan), tally:read()
    return { loss = plan.sign * sums.score / frames, accuracy = plan.counts_correct and sums.correct / frames or nil }
end

-- How many classes the labels may name, if a target of one column would hold class numbers.
local function classes_of(trainer)
    local loss = trainer._loss
    local takes_labels = loss.kind == "softmax_ce" or class.is_type(loss, "nerv.SoftmaxCELayer") and loss.compressed
    return takes_labels and trainer.net.dim_out or nil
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
    local rules = { epochs = checks.count, batch_size = checks.count, schedule = checks.callback }
    local settings = checks.options("fit", options, rules, { epochs = 1, batch_size = 256 })
    local feed = feeds.open(data, {
        where = "fit",
        net = self.net,
        batch_size = settings.batch_size,
        device = self.net.device,
        dim_in = self.net.dim_in,
        classes = classes_of(self),
        rank = 0,
        size = 1,
        shuffle = true,
        seed = feeds.draw_seed(),
    })
    loss_for(self, "fit", feed.target_width)

    local history = {}
    for epoch = 1, settings.epochs do
        if settings.schedule then
            self.optimizer.lrate =
                checks.value("fit", "the schedule's rate", settings.schedule(epoch), checks.nonnegative)
        end
        local progress = Progress(("epoch %d/%d"):format(epoch, settings.epochs), feed.frames or 1)
        feed:start(epoch)
        local succeeded, result = pcall(run_epoch, self, feed, progress)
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
    feed:close()
    return history
end

return Trainer
