-- The newbob schedule: a steady rate while the validation loss falls well, and then a lower one each epoch.
local Schedule = require("nerv.optim.schedule")
local checks = require("nerv.checks")
local class = require("nerv.class")

---@class nerv.Newbob: nerv.Schedule
---@field private _settings { factor: number, start_below: number, stop_below: number, min_epochs: integer }
---@overload fun(options: nerv.NewbobOptions?): nerv.Newbob
local Newbob = class.internal("nerv.Newbob", Schedule --[[@as table]])

local RULES = {
    factor = checks.rule("above 0 and below 1", function(x) return checks.positive.accepts(x) and x < 1 end),
    start_below = checks.nonnegative,
    stop_below = checks.nonnegative,
    min_epochs = checks.count,
}
local DEFAULTS = { factor = 0.5, start_below = 0.01, stop_below = 0.001, min_epochs = 1 }

function Newbob:__init(options)
    self._name, self._judges, self._settings = "newbob", true, checks.options("optim.newbob", options, RULES, DEFAULTS)
end

function Newbob:_judge(context, epoch, loss)
    local settings, memory = self._settings, context.memory
    if epoch == 0 then
        memory.best = loss
        return true, false
    end
    local keeps = loss < memory.best
    local gain = keeps and (memory.best - loss) / math.abs(memory.best) or 0
    memory.best = math.min(memory.best, loss)
    if memory.falling and gain < settings.stop_below and epoch >= settings.min_epochs then return keeps, true end
    memory.falling = memory.falling or not keeps or gain < settings.start_below
    if memory.falling then context.optimizer.lrate = context.optimizer.lrate * settings.factor end
    return keeps, false
end

return Newbob
