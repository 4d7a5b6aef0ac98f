-- A whole training step for batches of one size. It owns the matrices between the layers, so a step allocates nothing,
-- and on the GPU every step after the first replays a graph.
local class = require("nerv.class")
local cuda = require("nerv.cuda")
local dist = require("nerv.dist")
local gradients = require("nerv.params.gradients")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local placement = require("nerv.nn.placement")
local stages = require("nerv.train.stages")
local support = require("nerv.layers.support")
local totals = require("nerv.layers.totals")

---@class nerv.Pass
---@field rows integer
---@field key any the shape of its batches, as the trainer looks it up
---@field sign number the plan's
---@field scores nerv.Matrix each row's loss times the plan's `sign`, and perhaps 1 if the row was classified rightly
---@field protected plan nerv.Plan
---@field protected stages nerv.Stage[]
---@field private tally nerv.Tally
---@field private scale number? 1 / the weight of the batch, as fused updates take it
---@field private graph nerv.cuda.Graph?
---@field private warm boolean? a step has run, and so has made whatever the layers make on first use
---@overload fun(plan: nerv.Plan, rows: integer, target_width: integer, tally: nerv.Tally): nerv.Pass
local Pass = class.internal("nerv.Pass")

---@protected
---@return nerv.Matrix
function Pass:allocate(Class, nrow, ncol) return Class(nrow, ncol) end

---The rows of a layer's output.
---@protected
---@return integer
function Pass:rows_after(_, rows) return rows end

---A matrix of this shape, and the padded one that it is part of.
---@private
function Pass:buffer(Class, rows, width)
    local whole = self:allocate(Class, rows, self.plan:padded(width))
    return whole:cols(0, width), whole
end

---Appends a stage that reads the last one's output.
---@private
function Pass:append(Kind, unit, Class, width)
    local last = self.stages[#self.stages]
    local stage = setmetatable({ unit = unit, padded = {} }, Kind)
    if last then
        stage.x, stage.padded.x = last.y, last.padded.y
    else
        stage.x, stage.padded.x = self:buffer(Class, self.rows, unit.layer.dim_in[1])
    end
    local rows = stage.x:nrow()
    if last and not last.unit.ignores_gradient then
        last.dy, last.padded.dy = self:buffer(getmetatable(last.y), rows, last.y:ncol())
        stage.dx, stage.padded.dx = last.dy, last.padded.dy
    end
    stage.y, stage.padded.y = self:buffer(Class, unit.layer and self:rows_after(unit.layer, rows) or rows, width)
    if Kind == stages.Layer and not unit.may_lack_errors then
        stage.dx = stage.dx or self:buffer(Class, rows, stage.x:ncol())
    end
    table.insert(self.stages, stage)
    return stage
end

---@private
function Pass:cast_to(Class)
    local last = self.stages[#self.stages]
    if last and getmetatable(last.y) ~= Class then
        self:append(stages.Cast, { ignores_gradient = last.unit.ignores_gradient }, Class, last.y:ncol())
    end
end

---@param tally nerv.Tally to which each step adds its scores
function Pass:__init(plan, rows, target_width, tally)
    self.plan, self.rows, self.stages = plan, rows, {}
    local Float, Fused = matrix.class(plan.device, "Float"), plan.Fused
    for k = 1, #plan.units - 1 do
        local unit = plan.units[k]
        local Class = (unit.fused or unit.rides_along) and Fused or Float
        self:cast_to(Class)
        self:append(unit.fused and stages.Dense or stages.Layer, unit, Class, unit.layer.dim_out[1])
    end

    local unit = plan.units[#plan.units]
    if not unit.fused then self:cast_to(Float) end
    local loss = self:append(unit.fused and stages.CrossEntropy or stages.Layer, unit, Float, unit.fused and 2 or 1)
    local terms, Target = loss.y:nrow(), unit.layer._per_utterance and matrix.class(plan.device, "Int") or Float
    loss.target, loss.dy = self:allocate(Target, terms, target_width), self:allocate(Float, terms, 1):fill(1)
    if not (unit.fused or unit.may_lack_errors) then loss.target_error = self:allocate(Float, terms, target_width) end
    self.scores, self.sign, self.tally = loss.y, plan.sign, tally
end

---@private
function Pass:forward()
    for _, stage in ipairs(self.stages) do
        stage:forward()
    end
end

---@private
function Pass:find_gradients()
    self:forward()
    for k = #self.stages, 1, -1 do
        self.stages[k]:begin_backward()
        self.stages[k]:backward()
    end
    for _, stage in ipairs(self.stages) do
        stage:collect()
    end
end

---@private
function Pass:run_in_order(rate)
    local sgd = self.plan.optimizer
    -- No update reads another's result, so the order of `pairs` cannot show.
    for param, gradient in pairs(gradients.during(self.find_gradients, self)) do
        sgd:_descend(param, gradient, self.scale)
    end
    for _, stage in ipairs(self.stages) do
        stage:descend(rate, self.scale, sgd)
    end
    self.tally:add(self.scores)
end

local function pass_back(stage, buckets)
    stage:begin_backward()
    stage:backward()
    stage:store(buckets)
    stage:collect()
end

---All the gradients are found, and summed over the ranks, before any parameter changes.
---@private
function Pass:run_through_buckets()
    local buckets = assert(self.plan.buckets)
    buckets:take(gradients.during(self.forward, self))
    for k = #self.stages, 1, -1 do
        buckets:take(gradients.during(pass_back, self.stages[k], buckets))
        buckets:passed(self.stages[k].unit)
    end
    buckets:update()
    self.tally:add(self.scores)
end

---Each update starts once its layer has been passed. The side streams take turns, so that one starts as another ends.
---@private
function Pass:run_overlapped(rate)
    local main, sides = cuda.current_stream(), assert(self.plan.sides)
    self:forward()
    for _, side in ipairs(sides) do
        side:wait(main)
    end
    sides[#self.stages % #sides + 1]:run(self.tally.add, self.tally, self.scores)
    self.stages[#self.stages - 1]:begin_backward()
    for k = #self.stages - 1, 1, -1 do
        local stage, before = self.stages[k], self.stages[k - 1]
        stage:backward()
        -- Behind an update that fills the GPU, even a small kernel would hold up the next product for long.
        if before then before:begin_backward() end
        local stream = before and sides[k % #sides + 1]:wait(main) or main
        stream:run(stage.descend, stage, rate, self.scale, self.plan.optimizer)
    end
    for _, side in ipairs(sides) do
        main:wait(side)
    end
end

---@protected
function Pass:run(rate)
    local plan = self.plan
    local run = plan.buckets and self.run_through_buckets or plan.sides and self.run_overlapped or self.run_in_order
    placement.in_mode(plan.gconfs, true, self.rows, cuda.with_precision, plan.precision, run, self, rate)
end

-- A replay runs no Lua, so the frames that loss layers count there are counted here.
local function count_frames(layer, rows)
    if rawget(layer, "_sums") then layer.total_frames = layer.total_frames + rows end
    for _, inner in ipairs(support.sublayers(layer)) do
        count_frames(inner, rows)
    end
end

---@private
function Pass:replay(rate)
    if self.graph then
        for _, unit in ipairs(self.plan.units) do
            if not unit.fused then count_frames(unit.layer, self.rows) end
        end
    else
        self.graph = cuda.capture(function() self:run(rate) end)
    end
    self.graph:replay()
end

---Copies a batch into the first stage and the loss.
---@protected
---@param batch nerv.Batch
function Pass:fill(batch)
    self.stages[1].x:copy_from(batch.input)
    assert(self.stages[#self.stages].target):copy_from(batch.target)
end

---@private
---@param batch nerv.Batch
function Pass:load(batch)
    for _, stage in ipairs(self.stages) do
        local unit = stage.unit
        local prepared = unit.layer and not unit.fused and totals.keeping(unit.layer, placement.prepare, stage.x:nrow())
        -- A user's `init` may replace the layer's matrices, which a graph would go on using.
        if prepared and unit.has_users_init then
            self.graph, self.warm = nil, false
        end
    end
    self:fill(batch)
    self.plan:refresh_twins()
end

---@param batch nerv.Batch not empty
function Pass:step(batch)
    local plan = self.plan
    self:load(batch)
    local rate = plan.optimizer:_rate_for(self.scores)
    if plan.buckets then
        plan.buckets:begin(batch.weight)
    elseif self.scale ~= 1 / batch.weight then
        self.scale, self.graph, self.warm = 1 / batch.weight, nil, false
    end

    -- NCCL wants all ranks to capture a collective, or none, and their shares may differ in shape.
    local replays = self.warm and plan.device == "cuda" and not plan.uncapturable and dist.size() == 1
    if replays and not native.cuda.is_capturing() and not native.profile.is_on() then
        self:replay(rate)
    else
        self:run(rate)
    end
    plan:mark_twins()
    self.warm = true
end

---Scores a batch in evaluation mode. No parameter changes, nor do the totals of the loss layer.
---@param batch nerv.Batch not empty
---@param tally nerv.Tally
function Pass:evaluate(batch, tally)
    local plan = self.plan
    self:load(batch)
    totals.keeping(
        plan.units[#plan.units].layer,
        function()
            placement.in_mode(plan.gconfs, false, self.rows, cuda.with_precision, plan.precision, self.forward, self)
        end
    )
    plan:mark_twins()
    tally:add(self.scores)
end

---Adds the last step to the totals of a loss layer that was fused away.
function Pass:tell_loss()
    local unit = self.plan.units[#self.plan.units]
    if unit.fused then totals.add(unit.layer, self.scores) end
end

return Pass
