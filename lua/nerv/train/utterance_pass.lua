-- A training step for batches of utterances of one padded shape. The lengths lie on the device, so its graph serves any
-- of them. All the passes of a plan share their matrices, so memory follows the largest shape, not the number of them.
local Pass = require("nerv.train.pass")
local class = require("nerv.class")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local scratch = require("nerv.layers.scratch")
local transcripts = require("nerv.ctc.transcripts")
local utterances = require("nerv.nn.utterances")
local windows = require("nerv.layers.windows")

---@class nerv.UtterancePass: nerv.Pass
---@field private count integer of utterances
---@field private taken integer how many matrices it has taken from the plan
---@field private lengths nerv.Matrix the stages' columns of lengths, one below the other
---@field private frames_told number? what the loss layer's `total_frames` is to be after this step
---@overload fun(plan: nerv.Plan, shape: nerv.BatchShape, tally: nerv.Tally): nerv.UtterancePass
local UtterancePass = class.internal("nerv.UtterancePass", Pass --[[@as table]])

---@class nerv.BatchShape
---@field frames integer
---@field count integer
---@field target_width integer

function UtterancePass:allocate(Class, nrow, ncol)
    self.taken = self.taken + 1
    return scratch(self.plan, self.taken, Class, nrow, ncol)
end

function UtterancePass:rows_after(layer, rows) return windows.rows_after(layer, rows, self.count) end

local function changes_lengths(stage) return stage.unit.layer and not windows.keeps_frames(stage.unit.layer._window) end

function UtterancePass:__init(plan, shape, tally)
    self.count, self.taken = shape.count, 0
    Pass.__init(self, plan, shape.frames * shape.count, shape.target_width, tally)
    -- One column for the input, one after each change, and the last for the loss alone.
    local columns, number = 2, 0
    for _, stage in ipairs(self.stages) do
        columns = columns + (changes_lengths(stage) and 1 or 0)
    end
    self.lengths = matrix.class(plan.device, "Int")(columns * self.count, 1)
    local function column() return self.lengths:rows(number * self.count, (number + 1) * self.count) end
    for k, stage in ipairs(self.stages) do
        if k == #self.stages then number = number + 1 end
        stage.gconfs, stage.lengths = plan.gconfs, column()
        if changes_lengths(stage) then number = number + 1 end
        stage.lengths_after = column()
    end
end

local function append(all, lengths)
    for _, length in ipairs(lengths) do
        table.insert(all, length)
    end
end

local function copy_start(out, given, lengths)
    local rows = math.min(out:nrow(), given:nrow())
    out:rows(0, rows):copy_from(given:rows(0, rows))
    native.ops.zero_padding(out, out, lengths)
end

---@param batch nerv.UtteranceBatch
function UtterancePass:fill(batch)
    local all, lengths, first, loss = {}, batch.lengths, self.stages[1], self.stages[#self.stages]
    append(all, lengths)
    for _, stage in ipairs(self.stages) do
        if changes_lengths(stage) then
            lengths = windows.lengths_after(stage.unit.layer, lengths)
            append(all, lengths)
        end
    end
    append(all, batch.scored)
    self.lengths:copy_from(utterances.column(all, "host"))

    local layer = loss.unit.layer
    copy_start(first.x, batch.input, first.lengths)
    if layer._per_utterance then
        transcripts.write(assert(loss.target), batch.target)
    else
        copy_start(loss.target, batch.target, loss.lengths)
    end
    if not loss.unit.fused then native.ops.zero_padding(loss.dy, loss.dy:fill(1), loss.lengths) end
    local told = rawget(layer, "total_frames")
    self.frames_told = told and told + select(2, utterances.measure(batch.scored))
end

function UtterancePass:run(...)
    local plan = self.plan
    if native.cuda.is_capturing() then plan.workspace = native.cuda.share_workspace(self.lengths, plan.workspace) end
    Pass.run(self, ...)
end

-- A loss layer counts rows, padding and all.
function UtterancePass:tell_loss()
    Pass.tell_loss(self)
    rawset(self.stages[#self.stages].unit.layer, "total_frames", self.frames_told)
end

return UtterancePass
