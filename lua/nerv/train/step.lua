-- One step of training or of evaluation. It traces the loss anew each time, and the network whenever a script may have
-- changed that, and it runs the program that it has for the trace.
local Buckets = require("nerv.train.buckets")
local Recordings = require("nerv.engine.recordings")
local Replayer = require("nerv.engine.replayer")
local call = require("nerv.layers.call")
local checks = require("nerv.checks")
local class = require("nerv.class")
local cuda = require("nerv.cuda")
local dist = require("nerv.dist")
local elementwise = require("nerv.engine.rules.elementwise")
local errors = require("nerv.errors")
local find_gradients = require("nerv.engine.gradient")
local fuse_descents = require("nerv.train.descent")
local inputs = require("nerv.nn.inputs")
local losses = require("nerv.train.losses")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local precision = require("nerv.engine.precision")
local state = require("nerv.train.state")
local targets = require("nerv.train.targets")
local totals = require("nerv.layers.totals")
local trace = require("nerv.engine.trace")
local tree = require("nerv.engine.tree")

---What a step has left on the device.
---@class nerv.Outcome
---@field terms integer[] in the mean of each loss, on this rank
---@field names string[]?
---@field skipped integer utterances whose transcripts could not fit
---@field frames integer of the loss's input
---@field scores nerv.Matrix? nil if nothing was run
---@field sums nerv.Matrix? of each named loss

---@class nerv.TrainingStep
---@field private trainer nerv.Trainer
---@field private replayer nerv.Replayer
---@field private recordings nerv.Recordings of the network, with the parameters as they were last seen
---@field private params { param: nerv.MatrixParam, trans: nerv.Matrix, frozen: any }[]? as they were last seen
---@field private is_listed table<nerv.MatrixParam, true>
---@field private learned table<nerv.Matrix, nerv.MatrixParam>
---@field private buckets nerv.Buckets?
---@field private buckets_for nerv.Optimizer?
---@field private accumulator nerv.Accumulator?
---@field private has_told boolean?
---@field private has_warned boolean?
---@overload fun(trainer: nerv.Trainer): nerv.TrainingStep
local Step = class.internal("nerv.TrainingStep")

-- The host does not round sizes, so most of its traces would not be met again.
local TRACES_KEPT = { host = 4, cuda = 64 }

function Step:__init(trainer)
    self.trainer, self.replayer, self.is_listed = trainer, Replayer(trainer.net.device), {}
end

---@private
function Step:list_params()
    local before, now = self.params or {}, state.listed_params(self.trainer)
    local is_same = self.params and #before == #now
    self.params, self.is_listed, self.learned = {}, {}, {}
    for k, param in ipairs(now) do
        self.params[k], self.is_listed[param] = { param = param, trans = param.trans, frozen = param.frozen }, true
        self.learned[param.trans] = self.learned[param.trans] or not param.frozen and param or nil
        local old = before[k]
        is_same = is_same and old.param == param and rawequal(old.trans, param.trans) and old.frozen == param.frozen
    end
    if is_same then return end
    local net = self.trainer.net
    self.buckets, self.recordings = nil, Recordings(net._layers, TRACES_KEPT[net.device])
end

---@private
function Step:follow_params()
    local is_current = self.params ~= nil
    for _, seen in ipairs(self.params or {}) do
        is_current = is_current and rawequal(seen.param.trans, seen.trans) and seen.param.frozen == seen.frozen
    end
    if not is_current then self:list_params() end
end

---@private
---@return nerv.Buckets
function Step:buckets_now()
    local trainer = self.trainer
    self:follow_params()
    if self.buckets and self.buckets_for == trainer.optimizer then return self.buckets end
    -- The graph would zero the momentum at each replay.
    if native.cuda.is_capturing() then errors.raise("step: a first step cannot be captured; take one before") end
    local learning = {}
    for _, seen in ipairs(self.params) do
        learning[#learning + 1] = not seen.frozen and seen.param or nil
    end
    local clip_norm, accumulates = trainer._settings.clip_norm, self.accumulator ~= nil
    self.buckets, self.buckets_for =
        Buckets(learning, trainer.optimizer, trainer.net.device, clip_norm, accumulates), trainer.optimizer
    if accumulates then self.accumulator:follow(self.buckets) end
    state.spread(trainer)
    return self.buckets
end

---From now on a batch only adds its gradients to the accumulator, or without one takes a step again.
---@param accumulator nerv.Accumulator?
function Step:accumulate_in(accumulator)
    if accumulator ~= self.accumulator then self.buckets = nil end
    self.accumulator = accumulator
end

---Takes the step that the batches since the last one add up to.
function Step:apply_accumulated()
    self:buckets_now()
    self.accumulator:apply(self.replayer.copies)
end

-- A parameter that neither the network nor the loss lists, such as a teacher's, is a constant.
---@private
function Step:learner()
    local looked_at
    return function(param)
        local parts_made = trace.current.parts_made or 0
        if not self.is_listed[param] and looked_at ~= parts_made then
            looked_at = parts_made
            trace.within(nil, self.list_params, self)
            trace.set_learned(self.learned)
        end
        return self.is_listed[param] and not param.frozen or false
    end
end

local function record_loss(trainer, where, batch, output)
    local net = trainer.net
    local target = targets.traced(where, net, trainer._loss, output, batch)
    local loss = trace.within(nil, trainer._loss_for, trainer, where, target.width or 1)
    local found = losses.of(loss, call.layer(loss, output, target), matrix.class(net.device, "Float"))
    trace.current.frames = output.layout and output.layout:total() or output.height
    return found
end

---@private
function Step:record(where, batch, begun)
    local net, lengths = self.trainer.net, not inputs.is_list(batch.input) and batch.lengths or nil
    local x = trace.within(begun, inputs.traced, batch.input, lengths, net.device)
    local name = not begun.is_abstract and ("%s %.0f"):format(begun.training, begun.first_row) or nil
    local recording = self.recordings:take(begun, function(input) return net:_record(input) end, x, name)
    local recorded = recording.trace
    recorded.learns, recorded.learned = begun.learns, begun.learned
    recorded.where, recorded.label_room = where, batch.label_room
    -- The loss may write into its tables, and the recording's must stay as they are.
    local output = tree.map(recording.output, function(node) return node end)
    return recording, trace.within(recorded, record_loss, self.trainer, where, batch, output)
end

---@private
---@return nerv.Recording, nerv.Losses
function Step:trace(where, batch, settings)
    local trainer = self.trainer
    self:follow_params()
    settings.learned = settings.learns and self.learned
    settings.precision = precision.DEVICES[trainer.net.device] and trainer._settings.precision or "fp32"
    local begun = trace.new(settings)
    begun.where, begun.label_room, begun.skipped = where, batch.label_room, {}
    -- Without its place in the whole batch, a share must at least not repeat another's dropout.
    begun.first_row = dist.size() > 1 and (batch.first or dist.rank() * 2 ^ 32) or 0
    return cuda.with_precision(settings.precision, self.record, self, where, batch, begun)
end

---Traces a batch and runs nothing, so that a script's loss makes its parameters and shows what it does.
---@param where string
---@param batch nerv.Batch
function Step:rehearse(where, batch) self:trace(where, batch, { is_abstract = true }) end

local TALLY = { name = "tally", is_early = true, is_aside = true }
function TALLY.make(operands, _, run)
    run.tally:add(operands[1], run.names, operands[2])
    return true
end

-- NCCL wants all ranks to capture a collective, or none, and their shares may differ in shape.
local EXCHANGE = { name = "exchange", is_early = true, make = function() return true end }
function EXCHANGE.between_graphs(node, run) run.buckets:complete(node.settings[1]) end

local function add_exchanges(goal, params, found, buckets)
    local gradients = {}
    for _, param in ipairs(params) do
        local number = found[param] and buckets.slot_of[param.matrix].bucket
        if number then
            gradients[number] = gradients[number] or {}
            table.insert(gradients[number], found[param])
        end
    end
    for _, number in ipairs(checks.sorted_keys(gradients)) do
        table.insert(
            goal.effects,
            trace.node(EXCHANGE, gradients[number], 1, 1, gradients[number][1].Class, { number })
        )
    end
end

local function may_be_missing(g)
    return g.may_be_missing
        or g.op == elementwise.ADD and may_be_missing(g.inputs[1]) and may_be_missing(g.inputs[2])
        or false
end

local function add_gradients(goal, seeds, descends, exchanged)
    local current, params = trace.current, {}
    for _, node in ipairs(current.nodes) do
        params[#params + 1] = node.param and node.varies and node or nil
    end
    local found =
        find_gradients(seeds, table.move(params, 1, #params, #current.sources + 1, { unpack(current.sources) }))
    for _, param in ipairs(params) do
        if not found[param] then table.insert(goal.notes.unreached, param.param.id) end
    end
    local updates = descends and fuse_descents(params, found, current.effects[1] ~= nil) or {}
    for _, param in ipairs(params) do
        if found[param] then
            table.insert(goal.outputs, found[param])
            goal.roomy[#goal.outputs] = true
            table.insert(goal.notes, { source = param.index, may_be_missing = may_be_missing(found[param]) })
        end
    end
    if exchanged then add_exchanges(goal, params, found, exchanged) end
    for _, list in ipairs({ current.effects, updates }) do
        table.move(list, 1, #list, #goal.effects + 1, goal.effects)
    end
    goal.notes.descends = updates[1] and not current.effects[1]
end

-- With an accumulator, ranks exchange only its sum.
---@private
function Step:exchanges() return dist.size() > 1 and not self.accumulator end

---@private
---@return nerv.Instance
function Step:instance_for(found, weights, buckets)
    local current = trace.current
    local seeds, scores, sums = losses.record(found, weights)
    -- The fused update takes its scale as a number, which a graph would freeze.
    local has_fixed_scale = not current.layouts[1] and not found.names and found.terms[1] == found.columns[1].height
    local descends = buckets and buckets.is_plain and has_fixed_scale or false
    local goal, exchanged = nil, self:exchanges() and buckets or false
    local function find_goal()
        if goal then return goal end
        goal = { outputs = { scores, sums }, roomy = {}, notes = { kept = sums and 2 or 1, unreached = {} } }
        goal.effects = { trace.node(TALLY, { scores, sums }, 1, 1, scores.Class) }
        if buckets then add_gradients(goal, seeds, descends, exchanged) end
        return goal
    end
    if current.has_scripts_gradients then find_goal() end
    local may_capture = buckets and not (current.uncapturable or current.has_read)
    local extras = { buckets ~= nil, descends, exchanged, scores.index, sums and sums.index or 0 }
    local program = self.replayer:program_for(current, extras, find_goal)
    local instance = self.replayer:instance_of(program, current, may_capture or false)
    instance.kept = instance.kept or { scores.Class(scores.height, scores.width), sums and sums.Class(1, sums.width) }
    return instance
end

---@private
function Step:tell_if_uncaptured(recorded)
    local layer = recorded.uncapturable
    if not layer or self.has_told or self.trainer.net.device ~= "cuda" or dist.rank() > 0 then return end
    nerv.info("steps are not captured as a CUDA graph, because layer %s does not set capturable = true", layer.id)
    self.has_told = true
end

---@private
function Step:warn_of_unreached(ids)
    if not ids[1] or self.has_warned then return end
    local named = ids[2] and ("%s and %d more"):format(ids[1], #ids - 1) or ids[1]
    nerv.warning("no gradient reaches %s from the loss; set `frozen` on what is not meant to learn", named)
    self.has_warned = true
end

---@private
function Step:run_with_update(instance, run, weight)
    local buckets, optimizer, notes = assert(self.buckets), self.trainer.optimizer, instance.program.notes
    -- A replay does not hear of them again.
    local assumed, strays, is_given = run.trace.assumed, {}, instance.may_capture and instance.is_given or {}
    instance.is_given, run.finishes_outside = is_given, self:exchanges()
    run.buckets, run.optimizer, run.slots, run.scale = buckets, optimizer, {}, 1 / weight
    run.accumulator = self.accumulator
    for k, note in ipairs(notes) do
        run.slots[k] = buckets.slot_of[run.trace.nodes[note.source].matrix]
        run.outputs[notes.kept + k] = buckets:room_for(run.slots[k])
    end
    buckets:begin(weight, run.slots)
    run.rate = optimizer:_rate_for(buckets.settings.scale)

    function run.hear_of_gradients(given, rooms)
        for param, gradient in pairs(given) do
            if not (rooms[param] or buckets.is_plain) then
                errors.raise("step: a layer updates the parameter %s, which its get_params does not list", param.id)
            end
            is_given[param.trans] = true
            if not rooms[param] then strays[param] = strays[param] and strays[param] + gradient or gradient:clone() end
        end
    end
    local function finish()
        for k, note in ipairs(notes) do
            run.slots[k].is_filled = not note.may_be_missing or is_given[run.slots[k].values] or false
        end
        if not run.accumulator then return buckets:update(self.replayer.copies, strays) end
        instance.filled = run.accumulator:add()
    end
    table.insert(assumed, buckets)
    table.insert(assumed, run.names and table.concat(run.names, " ") or false)
    optimizer:_append_settings(assumed)
    self.replayer:run(instance, run, assumed, finish)
    if run.accumulator then run.accumulator:count(weight, instance.filled) end
end

local function count(set)
    local found = 0
    for _ in pairs(set) do
        found = found + 1
    end
    return found
end

---Trains on a batch, or only scores it. It gives the batch its `weight`.
---@param where string
---@param batch nerv.Batch
---@param tally nerv.Tally
---@param training boolean
---@return nerv.Outcome? outcome nil for a share without rows
function Step:take(where, batch, tally, training)
    local trainer, recording, found = self.trainer, nil, nil
    if batch.input then
        local settings = { training = training, rounds = trainer.net.device == "cuda", wants_speed = true }
        settings.learns, settings.assumed, settings.frames_told = training and self:learner() or nil, {}, {}
        settings.sources, settings.effects = training and {} or nil, {}
        recording, found = self:trace(where, batch, settings)
    end
    local recorded = recording and recording.trace
    local buckets = training and self:buckets_now() or nil
    local weights, names = losses.weigh(found, trainer._loss)
    batch.frames, batch.weight = batch.frames or batch.weight, losses.reference(weights)
    local outcome = recorded
        and found
        and { terms = found.terms, names = names, skipped = count(recorded.skipped), frames = recorded.frames }
    if batch.weight == 0 then return outcome end

    if not (recorded and outcome) then
        -- The other ranks have rows, and this one must still apply their gradients.
        if buckets and self.accumulator then
            self.accumulator:count(batch.weight, {})
        elseif buckets then
            buckets:begin(batch.weight, {})
            buckets:update(self.replayer.copies, {})
        end
        tally:expect(names)
        tally:add(nil)
    else
        local instance = trace.within(recorded, self.instance_for, self, found, weights, buckets)
        local run = { trace = recorded, outputs = { unpack(instance.kept) }, tally = tally, names = names }
        run.growth = batch.growth
        tally:expect(names)
        if training then
            self:tell_if_uncaptured(recorded)
            self:warn_of_unreached(instance.program.notes.unreached)
            self:run_with_update(instance, run, batch.weight)
        else
            totals.keeping(trainer._loss, function() self.replayer:run(instance, run, {}) end)
        end
        for layer, frames in pairs(recorded.frames_told) do
            layer.total_frames = frames
        end
        outcome.scores, outcome.sums = unpack(instance.kept)
        self.recordings:put_back(recording --[[@as nerv.Recording]])
    end
    tally:add_weights(names, weights)
    return outcome
end

return Step
