local Cosine = require("nerv.optim.cosine")
local Newbob = require("nerv.optim.newbob")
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

local ADAM = {
    lrate = checks.nonnegative,
    beta1 = checks.fraction,
    beta2 = checks.fraction,
    epsilon = checks.positive,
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

---@class nerv.CosineOptions
---@field warmup_steps integer? 0 by default
---@field final_lrate number? 0 by default

---A schedule that rises in a line to the optimizer's rate, then falls along half a cosine to the last epoch's end.
---```lua
---fit(nerv.optim.adamw(), { epochs = 3, batch_size = 8, schedule = nerv.optim.cosine({ warmup_steps = 4 }) })
---```
---@param options nerv.CosineOptions?
---@return nerv.Schedule
function optim.cosine(options) return Cosine(options) end

---@class nerv.NewbobOptions
---@field factor number? what the rate is multiplied by; 0.5 by default
---@field start_below number? the relative gain in validation loss below which it starts to fall; 0.01 by default
---@field stop_below number? the gain below which training then ends; 0.001 by default
---@field min_epochs integer? training does not end before this many; 1 by default

---A schedule that halves the rate after every epoch once the validation loss has stalled, and ends training when it
---stalls again. An epoch that does not lower that loss is undone.
---```lua
---fit(nerv.optim.sgd({ lrate = 0.5 }), { epochs = 3, validation = data, schedule = nerv.optim.newbob() })
---```
---@param options nerv.NewbobOptions?
---@return nerv.Schedule
function optim.newbob(options) return Newbob(options) end

return optim
