-- What `fit` asks of a schedule. A schedule keeps nothing itself: what it must remember goes in the run's `memory`,
-- which checkpoints hold.
local checks = require("nerv.checks")
local class = require("nerv.class")

---@class nerv.ScheduleContext
---@field optimizer nerv.Optimizer
---@field peak number the optimizer's rate when `fit` was called
---@field memory table plain data

---A rule for the learning rate, to give to `fit`.
---```lua
---local schedule = nerv.optim.cosine({ warmup_steps = 100 })
---```
---@class nerv.Schedule
---@field _name string
---@field _judges boolean? needs the validation loss, and may have an epoch undone
---@field _rate_of (fun(epoch: integer, history: nerv.EpochRecord[]): number)?
---@overload fun(rate_of: function?): nerv.Schedule
local Schedule = class.internal("nerv.Schedule")

function Schedule:__init(rate_of)
    self._name, self._rate_of = rate_of and "a function" or "none", rate_of
end

---@param context nerv.ScheduleContext
---@param epoch integer
---@param history nerv.EpochRecord[]
function Schedule:_before_epoch(context, epoch, history)
    if not self._rate_of then return end
    context.optimizer.lrate =
        checks.value("fit", "the schedule's rate", self._rate_of(epoch, history), checks.nonnegative)
end

---@param _context nerv.ScheduleContext
---@param _step integer the first is 1
---@param _done number the share of the whole run that is behind it
function Schedule:_before_step(_context, _step, _done) end

---Called after each epoch if `_judges`, and as epoch 0 before the first.
---@param _context nerv.ScheduleContext
---@param _epoch integer
---@param _loss number of validation
---@return boolean keeps the epoch
---@return boolean ends the run
function Schedule:_judge(_context, _epoch, _loss) return true, false end

---Called however the run ends.
---@param _context nerv.ScheduleContext
function Schedule:_after_run(_context) end

return Schedule
