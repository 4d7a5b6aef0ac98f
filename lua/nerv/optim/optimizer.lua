-- An optimizer: its settings, and what it remembers about each parameter.
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local trace = require("nerv.engine.trace")
local tree = require("nerv.engine.tree")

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
---@field _names string[] of the fields, in order
---@field _ones table<nerv.Device, nerv.Matrix>
---@field _rates table<table, { cell: nerv.Matrix, value: number? }> `lrate` by class, where a queued step reads it
---@field _states table<nerv.MatrixParam|nerv.Matrix, nerv.OptimizerState>
---@overload fun(kind: string, options: table?, rules: table<string, nerv.Rule>, defaults: table): nerv.Optimizer
local Optimizer = class.internal("nerv.Optimizer")

function Optimizer:__init(kind, options, rules, defaults)
    local where = "optim." .. kind
    for name, value in pairs(checks.options(where, options, rules, defaults)) do
        self[name] = value
    end
    checks.value(where, "lrate", self.lrate, rules.lrate)
    self._kind, self._rules, self._rates, self._states = kind, rules, {}, setmetatable({}, { __mode = "k" })
    self._names, self._ones = checks.sorted_keys(rules), {}
end

---The fields that a captured step cannot see change: all but the rate.
---@return table<string, any>
function Optimizer:_settings()
    local settings = {}
    for _, name in ipairs(self._names) do
        if name ~= "lrate" then settings[name] = checks.value("optimizer", name, self[name], self._rules[name]) end
    end
    return settings
end

---Appends those fields to a list.
---@param list any[]
function Optimizer:_append_settings(list)
    for _, name in ipairs(self._names) do
        if name ~= "lrate" then table.insert(list, checks.value("optimizer", name, self[name], self._rules[name])) end
    end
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

---Brings the rate up to date wherever a captured step may read it.
---@param like nerv.Matrix
function Optimizer:_refresh_rates(like)
    self:_rate_for(like)
    for _, rate in pairs(self._rates) do
        self:_rate_for(rate.cell)
    end
end

---Zeros, until the first step.
---@param owner nerv.MatrixParam|nerv.Matrix
---@return nerv.OptimizerState
function Optimizer:_state_of(owner)
    local weights, state = checks.matrix.accepts(owner) and owner or owner.trans, self._states[owner]
    ---@cast weights nerv.Matrix
    local mean = matrix.reuse(state and state.mean, getmetatable(weights), weights:nrow(), weights:ncol())
    if state and rawequal(state.mean, mean) then return state end
    state = { mean = mean }
    if self._kind ~= "sgd" then
        state.square, state.clock = mean:create(), matrix.class(matrix.device_of(mean), "Double")(1, 3)
    end
    self._states[owner] = state
    return state
end

-- The kernels take Float alone.
local function adam_by_ops(adam, weights, gradient, state)
    local steps, decay = state.clock:get(0, 0) + 1, adam.weight_decay
    state.clock:set(0, 0, steps)
    if adam._kind == "adamw" then weights:mul_elem(weights, 1 - adam.lrate * decay) end
    if adam._kind == "adam" then gradient = gradient + weights * decay end
    state.mean:add(state.mean, gradient, adam.beta1, 1 - adam.beta1)
    state.square:add(state.square, gradient:mul_elem(gradient), adam.beta2, 1 - adam.beta2)
    local spread = (state.square / (1 - adam.beta2 ^ steps)):sqrt() + adam.epsilon
    weights:add(weights, state.mean:div_elem(spread), 1, -adam.lrate / (1 - adam.beta1 ^ steps))
end

---Takes a step.
---@param list any[][] for each matrix: whose state it has, the matrix, its gradient, and perhaps a copy to keep fresh
---@param given { scale: nerv.Matrix, max_norm: number?, sum_of_squares: nerv.Matrix? } 1 x 1 on the matrices' device
function Optimizer:_apply(list, given)
    local Float, floats, settings = getmetatable(given.scale), {}, self:_settings()
    for _, entry in ipairs(list) do
        local state, weights, gradient = self:_state_of(entry[1]), entry[2], entry[3]
        if getmetatable(weights) == Float then
            local operands = { value = weights, gradient = gradient, product_copy = entry[4] }
            operands.mean, operands.square, operands.clock = state.mean, state.square, state.clock
            table.insert(floats, operands)
        elseif self._kind == "sgd" then
            local scaled, rate = gradient:mul_elem(given.scale:to(getmetatable(weights))), self:_rate_for(weights)
            native.ops.sgd_step(weights, state.mean, scaled, rate, 1, self.momentum, self.weight_decay)
        else
            adam_by_ops(self, weights, gradient, state)
        end
    end
    settings.rate, settings.scale = self:_rate_for(given.scale), given.scale
    settings.max_norm, settings.sum_of_squares = given.max_norm, given.sum_of_squares
    if floats[1] then native.optim[self._kind](floats, settings) end
end

local function pair_up(weights, gradients, name, by_device, seen)
    if tree.is_branch(weights) then
        checks.value("update", "the gradient of " .. name, gradients, checks.table)
        for _, key in ipairs(tree.keys(weights)) do
            pair_up(weights[key], gradients[key], name .. "." .. tostring(key), by_device, seen)
        end
        return
    end
    local is_param = class.is_type(weights, "nerv.MatrixParam")
    local values = is_param and weights.trans or weights
    if not checks.matrix.accepts(values) or is_param and weights.frozen then return end
    if errors.describe(gradients) ~= errors.describe(values) or not trace.is_floating(getmetatable(values)) then
        local message = "update: the gradient of %s must be %s, of a floating type, not %s"
        errors.raise(message, name, errors.describe(values), errors.describe(gradients))
    end
    local list = by_device[matrix.device_of(values)]
    if seen[values] then
        seen[values][3] = seen[values][3] + gradients
    else
        seen[values] = { weights, values, gradients }
        table.insert(list, seen[values])
    end
end

---Takes one step, for a loop of one's own. It changes the matrices in place, and remembers its state by them.
---```lua
---local w = { gain = nerv.MMatrixFloat({ { 3 } }) }
---sgd:update(w, nerv.grad(function(own) return own.gain:pow(2):sum() end)(w))
---print(w.gain) --> 2.7
---```
---@param weights any a matrix, or nested tables of matrices or parameters
---@param gradients any likewise, as `nerv.grad` gives them
function Optimizer:update(weights, gradients)
    checks.receiver("update", self, class.rule("nerv.Optimizer"))
    local by_device = { host = {}, cuda = {} }
    pair_up(weights, gradients, tree.is_branch(weights) and "weights" or "the weights", by_device, {})
    if not (by_device.host[1] or by_device.cuda[1]) and not tree.is_branch(weights) and not class.typename(weights) then
        errors.raise("update: the weights must be a matrix, or tables of them, not %s", errors.describe(weights))
    end
    for device, list in pairs(by_device) do
        self._ones[device] = self._ones[device] or list[1] and matrix.class(device, "Float")(1, 1):fill(1)
        if list[1] then self:_apply(list, { scale = self._ones[device] }) end
    end
end

return Optimizer
