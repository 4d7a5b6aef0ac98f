-- The gradients of a step, for when they cannot be used as they are found: under Adam, clipping or several ranks.
--
-- They lie end to end in one row, in the order in which the backward pass finishes them. So their norm is one
-- reduction, and a bucket of neighbours can be summed over the ranks while the pass goes on.
local class = require("nerv.class")
local cuda = require("nerv.cuda")
local dist = require("nerv.dist")
local errors = require("nerv.errors")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local nerv = require("nerv.namespace")

---The place of one matrix's gradient.
---@class nerv.Slot
---@field params nerv.MatrixParam[] more than one if they share the matrix
---@field unit nerv.Unit the last that the backward pass reaches
---@field nrow integer with the zeros that a fused layer's products add, as is `ncol`
---@field ncol integer
---@field padded nerv.Matrix
---@field operands table for the optimizer's kernel
---@field bucket nerv.Matrix? the part of the row that is complete once this slot is
---@field filled boolean? by this rank, in this step
---@field used boolean? by any rank

---@class nerv.Buckets
---@field private plan nerv.Plan
---@field private slots nerv.Slot[]
---@field private slot_of table<nerv.MatrixParam, nerv.Slot>
---@field private row nerv.Matrix
---@field private closed integer how many slots are complete
---@field private settings table for the optimizer's kernel
---@field private weight number? that the scale on the device is known to stand for
---@field private in_scripts_graph boolean?
---@field private stream nerv.cuda.Stream? where NCCL runs
---@field private uses_are_known boolean?
---@overload fun(plan: nerv.Plan): nerv.Buckets
local Buckets = class.internal("nerv.Buckets")

-- In elements. A smaller bucket would cost more in latency than it gains in overlap.
local BUCKET_SIZE, ALIGNMENT = 2 ^ 20, 64

local told_of_detour = false

local function round_up(count, unit) return math.ceil(count / unit) * unit end

local function new_slot(plan, unit, param)
    local value, Float = param.trans, matrix.class(plan.device, "Float")
    if getmetatable(value) ~= Float then
        local message = "step: for Adam, clipping or several ranks, the parameter %s must be a %s, not %s"
        errors.raise(message, param.id, Float.__typename, errors.describe(value))
    end
    local nrow, ncol = value:nrow(), value:ncol()
    if unit.fused then
        nrow, ncol = value == unit.weights[1] and plan:padded(nrow) or 1, plan:padded(ncol)
    end
    return { params = {}, unit = unit, nrow = nrow, ncol = ncol }
end

---@return nerv.Slot[], table<nerv.MatrixParam, nerv.Slot>
local function find_slots(plan)
    local slots, slot_of, by_matrix = {}, {}, {}
    for _, unit in ipairs(plan.units) do
        local repo = unit.layer:get_params()
        for _, id in ipairs(repo:ids()) do
            local param = repo.params[id] --[[@as nerv.MatrixParam]]
            if param.trans and not param.frozen and not slot_of[param] then
                if not by_matrix[param.trans] then
                    by_matrix[param.trans] = new_slot(plan, unit, param)
                    table.insert(slots, 1, by_matrix[param.trans])
                end
                slot_of[param] = by_matrix[param.trans]
                table.insert(slot_of[param].params, param)
            end
        end
    end
    return slots, slot_of
end

-- Rows that start on 16 bytes take the GPU's wide loads.
local function stride_of(slot, device)
    return device == "cuda" and slot.ncol > 16 and round_up(slot.ncol, 4) or slot.ncol
end

---@private
function Buckets:lay_out()
    local plan, starts = self.plan, { 0 }
    for k, slot in ipairs(self.slots) do
        starts[k + 1] = starts[k] + round_up(slot.nrow * stride_of(slot, plan.device), ALIGNMENT)
    end
    self.row = matrix.class(plan.device, "Float")(1, math.max(starts[#starts], 1))
    local bucket_start = 0
    for k, slot in ipairs(self.slots) do
        local value, state = slot.params[1].trans, plan.optimizer:_state_of(slot.params[1])
        slot.padded =
            native.optim.window(self.row, starts[k], slot.nrow, stride_of(slot, plan.device)):cols(0, slot.ncol)
        local gradient = slot.padded:rows(0, value:nrow()):cols(0, value:ncol())
        slot.operands =
            { value = value, gradient = gradient, mean = state.mean, square = state.square, clock = state.clock }
        if starts[k + 1] - bucket_start >= BUCKET_SIZE or k == #self.slots then
            slot.bucket, bucket_start = self.row:cols(bucket_start, starts[k + 1]), starts[k + 1]
        end
    end
end

function Buckets:__init(plan)
    self.plan = plan
    self.slots, self.slot_of = find_slots(plan)
    self:lay_out()
    for _, twin in ipairs(plan.twins) do
        if self.slot_of[twin.param] then self.slot_of[twin.param].operands.twin = twin.copy end
    end
    local Float, settings = getmetatable(self.row), plan.optimizer:_settings()
    settings.scale, settings.max_norm, settings.sum_of_squares =
        Float(1, 1), plan.clip_norm, plan.clip_norm and Float(1, 1)
    self.settings = settings
    if plan.device == "host" or dist.size() == 1 then return end
    self.stream = cuda.Stream()
    local why = native.dist.why_no_nccl(self.row)
    if why and not told_of_detour and dist.rank() == 0 then
        nerv.warning("gradients go through the host, which is slow, because %s", why)
    end
    told_of_detour = true
end

---Starts a step. What this sets lies on the device, so it must not be captured with the rest.
---@param weight number what the gradients are to be divided by
function Buckets:begin(weight)
    if weight ~= self.weight or native.cuda.is_capturing() then self.settings.scale:fill(1 / weight) end
    self.settings.rate = self.plan.optimizer:_rate_for(self.row)
    -- A script's own graph may be replayed at any time, and then sets the scale again.
    self.in_scripts_graph = self.in_scripts_graph or native.cuda.is_capturing()
    self.weight, self.closed = not self.in_scripts_graph and weight or nil, 0
    for _, slot in ipairs(self.slots) do
        slot.filled = false
    end
end

---Where a fused layer is to write a parameter's whole gradient.
---@param param nerv.MatrixParam
---@return nerv.Matrix padded
function Buckets:claim(param)
    self.slot_of[param].filled = true
    return self.slot_of[param].padded
end

---Adds gradients that layers have handed to `param:update`.
---@param found table<nerv.MatrixParam, nerv.Matrix>
function Buckets:take(found)
    if not next(found) then return end
    for k = self.closed + 1, #self.slots do
        local slot = self.slots[k]
        local total = slot.operands.gradient
        for _, param in ipairs(slot.params) do
            if found[param] and slot.filled then
                total:add(total, found[param])
            elseif found[param] then
                total:copy_from(found[param])
                slot.filled = true
            end
            found[param] = nil
        end
    end
    local stray = next(found)
    if stray then
        errors.raise("step: a layer updates the parameter %s, which its get_params does not list", stray.id)
    end
end

---@private
function Buckets:close_next()
    self.closed = self.closed + 1
    local slot = self.slots[self.closed]
    if not slot.filled then slot.padded:fill(0) end
    if not slot.bucket or dist.size() == 1 then return end
    if not self.stream then return native.dist.begin_sum(slot.bucket) end
    self.stream:wait(cuda.current_stream()):run(native.dist.allreduce, slot.bucket, "sum")
end

---Says that the backward pass has left a unit.
---@param unit nerv.Unit
function Buckets:passed(unit)
    while self.closed < #self.slots and self.slots[self.closed + 1].unit == unit do
        self:close_next()
    end
end

-- A parameter that gets no gradient is left alone, decay and all. Only a user's layer can change its mind about that.
---@private
function Buckets:find_uses()
    if dist.size() > 1 and self.uses_are_known then return end
    local flags = {}
    for k, slot in ipairs(self.slots) do
        flags[k] = slot.filled and 1 or 0
    end
    for k, flag in ipairs({ dist._combine("max", unpack(flags)) }) do
        self.slots[k].used = flag == 1
    end
    self.uses_are_known = not self.plan.uncapturable
end

---Ends a step: waits for the sums, clips them, and has the optimizer apply them.
function Buckets:update()
    while self.closed < #self.slots do
        self:close_next()
    end
    self:find_uses()
    if self.stream then
        cuda.current_stream():wait(self.stream)
    elseif dist.size() > 1 then
        native.dist.finish_sums()
    end
    local list, settings = {}, self.settings
    for _, slot in ipairs(self.slots) do
        if slot.used then table.insert(list, slot.operands) end
    end
    if settings.sum_of_squares then native.optim.sum_of_squares(settings.sum_of_squares, self.row) end
    native.optim[self.plan.optimizer._kind](list, settings)
end

return Buckets
