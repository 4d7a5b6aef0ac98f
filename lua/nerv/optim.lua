-- nerv.optim: PyTorch's update rules, on the gradient of the batch's mean loss.
local checks = require("nerv.checks")
local class = require("nerv.class")
local matrix = require("nerv.matrix")
local native = require("nerv.native")

local optim = {}

---@class nerv.Optimizer
---@field lrate number may be changed between steps
---@field _rates table<table, { cell: nerv.Matrix, value: number? }> `lrate` by class, where a queued step reads it
---@field _update fun(self: nerv.Optimizer, param: nerv.MatrixParam, gradient: nerv.Matrix, scale: number)
local Optimizer = class.internal("nerv.Optimizer")

---@param like nerv.Matrix
---@return nerv.Matrix rate 1 x 1, of the same class
function Optimizer:_rate_for(like)
    local Class = getmetatable(like)
    local rate = self._rates[Class] or { cell = Class(1, 1) }
    checks.value("optimizer", "lrate", self.lrate, checks.nonnegative)
    if rate.value ~= self.lrate then rate.cell:fill(self.lrate) end
    self._rates[Class], rate.value = rate, self.lrate
    return rate.cell
end

---@class nerv.Sgd: nerv.Optimizer
---@field momentum number
---@field weight_decay number
---@field _velocities table<nerv.MatrixParam, nerv.Matrix>
local Sgd = class.internal("nerv.Sgd", Optimizer)

---@param param nerv.MatrixParam
---@return nerv.Matrix
function Sgd:_velocity_of(param)
    local weights = param.trans
    self._velocities[param] =
        matrix.reuse(self._velocities[param], getmetatable(weights), weights:nrow(), weights:ncol())
    return self._velocities[param]
end

function Sgd:_update(param, gradient, scale)
    local weights, velocity = param.trans, self:_velocity_of(param)
    native.ops.sgd_step(weights, velocity, gradient, self:_rate_for(weights), scale, self.momentum, self.weight_decay)
end

---v = momentum v + g + weight_decay w, and then w = w - lrate v.
---@param options { lrate: number, momentum: number?, weight_decay: number? }
---@return nerv.Optimizer
function optim.sgd(options)
    local rules = { lrate = checks.nonnegative, momentum = checks.nonnegative, weight_decay = checks.nonnegative }
    local sgd = checks.options("optim.sgd", options, rules, { momentum = 0, weight_decay = 0 })
    checks.value("optim.sgd", "lrate", sgd.lrate, checks.nonnegative)
    sgd._rates, sgd._velocities = {}, setmetatable({}, { __mode = "k" })
    return setmetatable(sgd, Sgd)
end

return optim
