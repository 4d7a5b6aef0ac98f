local Optimizer = require("nerv.optim.optimizer")
local checks = require("nerv.checks")

---PyTorch's update rules, on the gradient g of a batch's mean loss, and schedules for their learning rate.
---```lua
---local nn = nerv.nn
---local net = nn.sequential({ nn.affine(2) }, { dim_in = 3, device = "host" })
---local x = nerv.MMatrixFloat(64, 3):normal()
---local data = { input = x, target = x:cols(0, 2):argmax() }
---local function fit(optimizer, options)
---    return nerv.Trainer(net, { loss = nn.softmax_ce(), optimizer = optimizer }):fit(data, options)
---end
---```
local optim = {}

---@class nerv.SgdOptions
---@field lrate number
---@field momentum number? 0 by default
---@field weight_decay number? 0 by default

---Gradient descent with momentum: v = momentum v + g + weight_decay w, and then w = w - lrate v.
---```lua
---fit(nerv.optim.sgd({ lrate = 0.05, momentum = 0.9 }))
---```
---@param options nerv.SgdOptions
---@return nerv.Optimizer
function optim.sgd(options)
    local rules = { lrate = checks.nonnegative, momentum = checks.nonnegative, weight_decay = checks.nonnegative }
    return Optimizer("sgd", options, rules, { momentum = 0, weight_decay = 0 })
end

---@class nerv.AdamOptions
---@field lrate number? 0.001 by default
---@field beta1 number? how much of the gradient's running mean is kept at each step; 0.9 by default
---@field beta2 number? the same for its square; 0.999 by default
---@field epsilon number? 1e-8 by default
---@field weight_decay number? 0 by default for Adam, and 0.01 for AdamW

local BETA = checks.rule("at least 0 and below 1", function(x) return checks.nonnegative.accepts(x) and x < 1 end)
local ADAM = {
    lrate = checks.nonnegative,
    beta1 = BETA,
    beta2 = BETA,
    epsilon = checks.rule("a finite number above 0", function(x) return checks.finite.accepts(x) and x > 0 end),
    weight_decay = checks.nonnegative,
}

local function adam(kind, options, decay)
    local defaults = { lrate = 1e-3, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8, weight_decay = decay }
    return Optimizer(kind, options, ADAM, defaults)
end

---Adam: w = w - lrate m / (sqrt(v) + epsilon). m and v are running means of g + weight_decay w and of its square,
---corrected for their start at zero.
---```lua
---fit(nerv.optim.adam({ lrate = 0.001 }))
---```
---@param options nerv.AdamOptions?
---@return nerv.Optimizer
function optim.adam(options) return adam("adam", options, 0) end

---Adam with the decay kept apart from the gradient: each step first multiplies w by 1 - lrate weight_decay.
---```lua
---fit(nerv.optim.adamw({ lrate = 0.001, weight_decay = 0.1 }))
---```
---@param options nerv.AdamOptions?
---@return nerv.Optimizer
function optim.adamw(options) return adam("adamw", options, 0.01) end

return optim
