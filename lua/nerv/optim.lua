-- nerv.optim: PyTorch's update rules, on the gradient of the batch's mean loss.
local checks = require("nerv.checks")
local class = require("nerv.class")
local matrix = require("nerv.matrix")
local native = require("nerv.native")

local optim = {}

---@class nerv.Optimizer
---@field lrate number may be changed between steps
---@field _rate nerv.Matrix? `lrate` on the device, where a queued step reads it
---@field _rate_value number?
---@field _update fun(self: nerv.Optimizer, param: nerv.MatrixParam, gradient: nerv.Matrix, scale: number)
local Optimizer = class.internal("nerv.Optimizer")

---@param like nerv.Matrix
---@return nerv.Matrix rate 1 x 1, of the same class
function Optimizer:_rate_for(like)
    local rate = matrix.reuse(self._rate, getmetatable(like), 1, 1)
    if not rawequal(rate, self._rate) or self._rate_value ~= self.lrate then
        self._rate = rate:fill(checks.value("optimizer", "lrate", self.lrate, checks.nonnegative))
        self._rate_value = self.lrate
    end
    return rate
end

---@class nerv.Sgd: nerv.Optimizer
---@field momentum number
---@field weight_decay number
---@field _velocities table<nerv.MatrixParam, nerv.Matrix>
local Sgd = class.internal("nerv.Sgd", Optimizer)

function Sgd:_update(param, gradient, scale)
    local weights = param.trans
    local velocity = matrix.reuse(self._velocities[param], getmetatable(weights), weights:nrow(), weights:ncol())
    self._velocities[param] = velocity
    native.ops.sgd_step(weights, velocity, gradient, self:_rate_for(weights), scale, self.momentum, self.weight_decay)
end

---v = momentum v + g + weight_decay w, and then w = w - lrate v.
---@param options { lrate: number, momentum: number?, weight_decay: number? }
---@return nerv.Optimizer
function optim.sgd(options)
    local rules = { lrate = checks.nonnegative, momentum = checks.nonnegative, weight_decay = checks.nonnegative }
    local sgd = checks.options("optim.sgd", options, rules, { momentum = 0, weight_decay = 0 })
    checks.value("optim.sgd", "lrate", sgd.lrate, checks.nonnegative)
    sgd._velocities = setmetatable({}, { __mode = "k" })
    return setmetatable(sgd, Sgd)
end

return optim
