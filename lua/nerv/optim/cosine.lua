-- Linear warm-up, and then cosine decay. The decay follows the share of the data that has gone by, since not every
-- data set knows how many batches it will give.
local Schedule = require("nerv.optim.schedule")
local checks = require("nerv.checks")
local class = require("nerv.class")

---@class nerv.Cosine: nerv.Schedule
---@field private _settings { warmup_steps: integer, final_lrate: number }
---@overload fun(options: nerv.CosineOptions?): nerv.Cosine
local Cosine = class.internal("nerv.Cosine", Schedule --[[@as table]])

function Cosine:__init(options)
    local rules = { warmup_steps = checks.whole, final_lrate = checks.nonnegative }
    self._name = "cosine"
    self._settings = checks.options("optim.cosine", options, rules, { warmup_steps = 0, final_lrate = 0 })
end

function Cosine:_before_step(context, step, done)
    local warmup, final, memory = self._settings.warmup_steps, self._settings.final_lrate, context.memory
    if step <= warmup then
        context.optimizer.lrate = context.peak * step / warmup
        return
    end
    memory.warm_at = memory.warm_at or done
    local fallen = done > memory.warm_at and (done - memory.warm_at) / (1 - memory.warm_at) or 0
    context.optimizer.lrate = final + (context.peak - final) * (1 + math.cos(math.pi * fallen)) / 2
end

-- Otherwise a second run would have next to no rate to start from.
function Cosine:_after_run(context) context.optimizer.lrate = context.peak end

return Cosine
