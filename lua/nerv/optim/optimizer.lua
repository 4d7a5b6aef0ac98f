-- An optimizer: its settings, and what it remembers about each parameter.
local checks = require("nerv.checks")
local class = require("nerv.class")
local matrix = require("nerv.matrix")
local native = require("nerv.native")

---@class nerv.OptimizerState
---@field mean nerv.Matrix of the gradients; for SGD, the velocity
---@field square nerv.Matrix? the mean of their squares
---@field clock nerv.Matrix? 1 x 3 Double: the number of steps, and the two bias corrections

---An update rule. Its options are its fields, and may be changed between steps.
---```lua
---local sgd = nerv.optim.sgd({ lrate = 0.1 })
---sgd.lrate = sgd.lrate / 2
---```
---@class nerv.Optimizer
---@field lrate number
---@field weight_decay number
---@field momentum number? SGD's
---@field beta1 number? Adam's
---@field beta2 number? Adam's
---@field epsilon number? Adam's
---@field _kind "sgd"|"adam"|"adamw"
---@field _rules table<string, nerv.Rule> for each field
---@field _rates table<table, { cell: nerv.Matrix, value: number? }> `lrate` by class, where a queued step reads it
---@field _states table<nerv.MatrixParam, nerv.OptimizerState>
---@overload fun(kind: string, options: table?, rules: table<string, nerv.Rule>, defaults: table): nerv.Optimizer
local Optimizer = class.internal("nerv.Optimizer")

function Optimizer:__init(kind, options, rules, defaults)
    local where = "optim." .. kind
    for name, value in pairs(checks.options(where, options, rules, defaults)) do
        self[name] = value
    end
    checks.value(where, "lrate", self.lrate, rules.lrate)
    self._kind, self._rules, self._rates, self._states = kind, rules, {}, setmetatable({}, { __mode = "k" })
end

---The fields that a captured step cannot see change: all but the rate.
---@return table<string, any>
function Optimizer:_settings()
    local settings = {}
    for _, name in ipairs(checks.sorted_keys(self._rules)) do
        if name ~= "lrate" then settings[name] = checks.value("optimizer", name, self[name], self._rules[name]) end
    end
    return settings
end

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

---Zeros, until the parameter's first step.
---@param param nerv.MatrixParam
---@return nerv.OptimizerState
function Optimizer:_state_of(param)
    local weights, state = param.trans, self._states[param]
    local mean = matrix.reuse(state and state.mean, getmetatable(weights), weights:nrow(), weights:ncol())
    if state and rawequal(state.mean, mean) then return state end
    state = { mean = mean }
    if self._kind ~= "sgd" then
        state.square, state.clock = mean:create(), matrix.class(matrix.device_of(mean), "Double")(1, 3)
    end
    self._states[param] = state
    return state
end

---A step of SGD for one parameter of any floating type.
---@param param nerv.MatrixParam
---@param gradient nerv.Matrix
---@param scale number
function Optimizer:_descend(param, gradient, scale)
    local weights, velocity = param.trans, self:_state_of(param).mean
    native.ops.sgd_step(weights, velocity, gradient, self:_rate_for(weights), scale, self.momentum, self.weight_decay)
end

return Optimizer
