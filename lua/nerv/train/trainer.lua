-- nerv.Trainer: a network, a loss and an optimizer, stepped batch by batch or fitted to a data set.
local Pass = require("nerv.train.pass")
local Plan = require("nerv.train.plan")
local Tally = require("nerv.train.tally")
local UtterancePass = require("nerv.train.utterance_pass")
local checks = require("nerv.checks")
local class = require("nerv.class")
local dist = require("nerv.dist")
local errors = require("nerv.errors")
local feeds = require("nerv.train.feed")
local fit = require("nerv.train.fit")
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local nn = require("nerv.nn")
local placement = require("nerv.nn.placement")
local state = require("nerv.train.state")
local support = require("nerv.layers.support")
local utterance_batch = require("nerv.train.utterance_batch")
local utterances = require("nerv.nn.utterances")
local validation = require("nerv.train.validation")

---Trains a network, with a loss and an optimizer.
---```lua
---local nn = nerv.nn
---local net = nn.sequential({ nn.affine(16), nn.relu(), nn.affine(2) }, { dim_in = 3, device = "host" })
---local trainer = nerv.Trainer(net, { loss = nn.softmax_ce(), optimizer = nerv.optim.adam({ lrate = 0.01 }) })
---local x = nerv.MMatrixFloat(200, 3):normal()
---local labels = x:cols(0, 2):argmax()
---```
---@class nerv.Trainer
---@field net nerv.Network
---@field optimizer nerv.Optimizer
---@field _settings nerv.TrainerOptions
---@field _loss nerv.Layer|nerv.LayerMaker a maker, until the first target shows its width
---@field _loss_is_given boolean the script holds the loss layer, and may read its totals
---@field _plan nerv.Plan?
---@field _passes table<"frames"|"utterances", nerv.Pass[]> the most recently used first
---@field _stepped nerv.Pass? that holds the scores of the last step
---@field _terms number in the mean of those scores
---@field _last_loss number? once no pass holds them
---@field _skipped integer
---@field _tally nerv.Tally of the steps since the epoch began
---@field _told_uncaptured boolean?
---@field _is_fitting boolean?
local Trainer = class.define("nerv.Trainer")

local function any_of(wanted, first, second)
    return checks.rule(wanted, function(value) return class.is_type(value, first) or class.is_type(value, second) end)
end

local TRAINER = class.rule("nerv.Trainer")
local OPTIONS = {
    loss = any_of("a layer, or a maker such as nn.softmax_ce()", "nerv.Layer", "nerv.LayerMaker"),
    optimizer = checks.rule("an optimizer such as nerv.optim.sgd{lrate = 0.1}", class.rule("nerv.Optimizer").accepts),
    precision = checks.one_of("fp32", "tf32", "bf16"),
    clip_norm = checks.positive,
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
    self._tally, self._skipped = Tally(self.net.device), 0
end

---The loss as a layer that takes the network's output and a target of this width.
local function loss_for(trainer, where, width)
    local net, loss = trainer.net, trainer._loss
    if class.is_type(loss, "nerv.LayerMaker") then
        loss = loss._build(loss.id or loss._kind, placement.gconf(net.device), { net.dim_out, width })
    end
    if #loss.dim_in ~= 2 then loss:check_dim_len(2, -1) end
    local predicted, given = loss.dim_in[1], loss.compressed and 1 or loss.dim_in[2]
    if predicted ~= net.dim_out or given ~= width and not loss._per_utterance then
        local message = "%s: the loss takes %d and %d columns, but the network gives %d and the target has %d"
        errors.raise(message, where, predicted, given, net.dim_out, width)
    end
    trainer._loss = loss
    return loss
end

---The loss, if it takes transcripts.
---@return nerv.CTCLayer?
local function ctc_of(trainer, where) return trainer._loss._per_utterance and loss_for(trainer, where, 1) or nil end

-- The terms in the mean loss of utterances differ from batch to batch, and a fused update would fix their number.
local function expect_utterances(trainer)
    if trainer._settings.weight_varies then return end
    trainer._settings.weight_varies, trainer._plan = true, nil
end

local function make_plan(trainer)
    -- The graph would zero the momentum at each replay.
    if native.cuda.is_capturing() then errors.raise("step: a first step cannot be captured; take one before") end
    local layers = trainer.net:layers()
    table.insert(layers, trainer._loss)
    local optimizer = checks.value("step", "trainer.optimizer", trainer.optimizer, OPTIONS.optimizer)
    local plan = Plan(layers, optimizer, trainer.net.device, trainer._settings)
    if plan.uncapturable and plan.device == "cuda" and dist.size() == 1 and not trainer._told_uncaptured then
        local message = "steps are not captured as a CUDA graph, because layer %s does not set capturable = true"
        nerv.info(message, plan.uncapturable.id)
        trainer._told_uncaptured = true
    end
    state.spread(trainer)
    trainer._plan, trainer._passes = plan, { frames = {}, utterances = {} }
end

---@return nerv.Plan
function Trainer:_planned()
    if not (self._plan and self._plan:holds(self.optimizer)) then make_plan(self) end
    return self._plan
end

-- Frames come in full batches, in the short one that ends an epoch, and in the one that ends validation. Passes over
-- utterances share their matrices, so many cost little.
local PASSES_KEPT = { frames = 3, utterances = 64 }

local function pass_for(trainer, batch)
    local plan, shape, rows = trainer:_planned(), batch.shape, batch.input:nrow()
    local kind = shape and "utterances" or "frames"
    local passes = trainer._passes[kind]
    local key = shape and ("%d %d %d"):format(shape.frames, shape.count, shape.target_width) or rows
    for k, pass in ipairs(passes) do
        if pass.key == key then
            if k > 1 then table.insert(passes, 1, table.remove(passes, k)) end
            return pass
        end
    end
    passes[PASSES_KEPT[kind]] = nil
    local tally = trainer._tally
    local pass = shape and UtterancePass(plan, shape, tally) or Pass(plan, rows, batch.target:ncol(), tally)
    pass.key = key
    table.insert(passes, 1, pass)
    return pass
end

-- The other ranks have rows, and this one must still apply their gradients.
local function step_without_rows(trainer, weight)
    local plan = trainer:_planned()
    plan:refresh_twins()
    plan.buckets:begin(weight)
    plan.buckets:update()
    plan:mark_twins()
    trainer._tally:add(nil)
end

---@param batch nerv.Batch
function Trainer:_train(batch)
    if dist.size() > 1 then
        -- Without its place in the whole batch, a share must at least not repeat another's dropout.
        for gconf in pairs(self:_planned().gconfs) do
            gconf._first_row = batch.first or dist.rank() * 2 ^ 32
        end
    end
    if not batch.input then return step_without_rows(self, batch.weight) end
    local pass = pass_for(self, batch)
    pass:step(batch)
    self._stepped, self._terms = pass, batch.terms or pass.rows
    if self._loss_is_given then pass:tell_loss() end
end

---@param batch nerv.Batch
---@param tally nerv.Tally
function Trainer:_score(batch, tally)
    self:_planned()
    if self._stepped then
        self._last_loss, self._stepped = self:loss(), nil
    end
    if batch.input then pass_for(self, batch):evaluate(batch, tally) end
end

-- How many classes the labels may name, if a target of one column would hold class numbers.
local function classes_of(trainer)
    local loss = trainer._loss
    local takes_labels = loss._kind == "softmax_ce"
        or class.is_built_in_type(loss, "nerv.SoftmaxCELayer") and loss.compressed
    return takes_labels and trainer.net.dim_out or nil
end

-- The id of the first layer that looks across frames. The loss can say so only once it has been made.
local function spanning_id(trainer)
    local found = trainer.net._spanning or support.find_spanning({ trainer._loss })
    return found and found.id
end

---Opens a data set's feed, and makes the loss for its targets.
---@param data table
---@param request table with `where`, `batch_size`, `shuffle` and `seed`; it gains the rest of a nerv.FeedRequest
---@return nerv.Feed
function Trainer:_open(data, request)
    request.net, request.device, request.dim_in = self.net, self.net.device, self.net.dim_in
    request.classes, request.rank, request.size = classes_of(self), dist.rank(), dist.size()
    request.ctc = ctc_of(self, request.where)
    request.spanning = spanning_id(self)
    local batch_size = request.batch_size
    local feed = feeds.open(data, request)
    if feed.deals_utterances then expect_utterances(self) end
    local fits, problem = pcall(loss_for, self, request.where, feed.target_width)
    if fits and (feed.deals_utterances or not spanning_id(self)) then return feed end
    feed:close()
    if not fits then error(problem, 0) end
    request.batch_size = batch_size
    return self:_open(data, request)
end

-- A step that `fit` has not counted would spoil the epoch's sums, and its checkpoints.
local function require_idle(where, trainer)
    if not checks.receiver(where, trainer, TRAINER)._is_fitting then return trainer end
    errors.raise("%s: this trainer's fit is running; a callback may evaluate, but not train", where)
end

local function kept_or_undone(trainer, maker, succeeded, ...)
    if succeeded then return ... end
    if not (trainer._stepped or trainer._last_loss) then
        trainer._loss, trainer._plan = maker, nil
    end
    error(..., 0)
end

-- The first target decides what the loss takes, unless the call fails before it has taken a step.
local function tentatively(action, trainer, ...)
    local loss = trainer._loss
    if not class.is_type(loss, "nerv.LayerMaker") then return action(trainer, ...) end
    return kept_or_undone(trainer, loss, pcall(action, trainer, ...))
end

local STEP_OPTIONS = { lengths = utterances.LENGTHS }

local function step_on_utterances(trainer, x, target, lengths)
    local net, ctc = trainer.net, ctc_of(trainer, "step")
    local batch = utterance_batch.for_step(net, ctc, x, target, lengths)
    loss_for(trainer, "step", batch.shape.target_width)
    expect_utterances(trainer)
    batch.weight = dist._combine("sum", batch.terms)
    if batch.terms == 0 then batch.input = nil end
    if batch.weight > 0 then trainer:_train(batch) end
    if batch.terms == 0 then
        trainer._last_loss, trainer._stepped = batch.skipped > 0 and math.huge or 0, nil
        if ctc and trainer._loss_is_given then ctc.total_skipped = ctc.total_skipped + batch.skipped end
    end
    if batch.skipped > 0 and trainer._skipped == 0 then
        nerv.warning("step: an utterance has too few frames for its transcript; trainer:skipped() counts such ones")
    end
    trainer._skipped = trainer._skipped + batch.skipped
end

local function step(trainer, x, target, lengths)
    local loss = trainer._loss
    if lengths or spanning_id(trainer) or loss._per_utterance or utterances.is_list(x) then
        return step_on_utterances(trainer, x, target, lengths)
    end
    trainer.net:_require_input("step", x)
    target = feeds.target_for("step", x, target)
    local is_newly_made = loss_for(trainer, "step", target:ncol()) ~= loss
    if is_newly_made and spanning_id(trainer) then return step_on_utterances(trainer, x, target) end
    trainer:_train({ input = x, target = target, weight = dist._combine("sum", x:nrow()) })
end

---Trains on one batch. It does not wait for the GPU. Under mpirun each rank gives its own part of the batch.
---Utterances come as a list, with a list of targets, or packed by `nn.pack`, with their lengths.
---```lua
---trainer:step(x, labels)
---trainer:step({ x:rows(0, 50), x:rows(50, 80) }, { labels:rows(0, 50), labels:rows(50, 80) })
---```
---@param x nerv.Matrix|nerv.Matrix[] a frame to a row, on either device
---@param target any for classification, a column of class numbers; for `nn.ctc`, a list of labels for each utterance
---@param options { lengths: integer[]|nerv.Matrix|nil }?
function Trainer:step(x, target, options)
    require_idle("step", self)
    local lengths = options ~= nil and checks.options("step", options, STEP_OPTIONS).lengths or nil
    tentatively(step, self, x, target, lengths)
end

---How many utterances `step` has skipped, because they had too few frames for their transcripts.
---```lua
---print(trainer:skipped()) --> 0
---```
---@return integer
function Trainer:skipped() return checks.receiver("skipped", self, TRAINER)._skipped end

---The mean loss of the last step's batch, or of this rank's part of it. It waits for the GPU.
---```lua
---trainer:step(x, labels)
---print(trainer:loss())
---```
---@return number
function Trainer:loss()
    local pass = checks.receiver("loss", self, TRAINER)._stepped
    if not (pass or self._last_loss) then errors.raise("loss: no step has been taken yet") end
    if not pass then return assert(self._last_loss) end
    return pass.sign * pass.scores:cols(0, 1):sum() / self._terms
end

---Trains on all of a data set once an epoch, in a new random order each time, and returns a record of each epoch.
---```lua
---local history = trainer:fit({ input = x, target = labels }, { epochs = 5, batch_size = 20 })
---print(history[5].loss < history[1].loss) --> true
---```
---@param data table `{input = , target = }`, or a corpus; with lists of utterances, `names` names them in messages
---@param options nerv.FitOptions?
---@return nerv.EpochRecord[]
---@return true? paused if a callback has paused the run before its end
function Trainer:fit(data, options) return tentatively(fit, require_idle("fit", self), data, options) end

---The mean loss over a data set, in evaluation mode, and for class numbers the share classified rightly.
---```lua
---local result = trainer:evaluate({ input = x, target = labels })
---print(result.loss, result.accuracy)
---```
---@param data table as for `fit`
---@param options { batch_size: integer? }? as for `fit`
---@return { loss: number, accuracy: number? }
function Trainer:evaluate(data, options)
    return tentatively(validation.evaluate, checks.receiver("evaluate", self, TRAINER), data, options)
end

return Trainer
