-- The makers of the layers that normalize.
local BatchNormLayer = require("nerv.layers.batch_norm")
local LayerNormLayer = require("nerv.layers.layer_norm")
local built_in = require("nerv.nn.built_in")
local channels = require("nerv.layers.channels")
local checks = require("nerv.checks")
local maker = require("nerv.nn.maker")
local parameters = require("nerv.nn.parameters")
local trace = require("nerv.engine.trace")

local makers = {}

local EPSILON, DEFAULTS = LayerNormLayer._RULES.epsilon, LayerNormLayer._DEFAULTS

---@class nerv.NormOptions: nerv.MakerOptions
---@field epsilon number? added to the variance; 1e-5 by default

---@class nerv.LayerNormOptions: nerv.NormOptions
---@field bias boolean? false leaves it out

---Gives each row mean 0 and variance 1, and then a learnt gain (`ID.weight`, from 1) and bias (`ID.bias`, from 0).
---```lua
---local net = nerv.nn.sequential({ nerv.nn.layer_norm() }, { dim_in = 3, device = "host" })
---print(net:forward(nerv.MMatrixFloat({ { 10, 20, 30 } })):get(0, 2)) --> 1.2247
---```
---@param options nerv.LayerNormOptions?
---@return nerv.LayerMaker
function makers.layer_norm(options)
    return maker("layer_norm", options, function(id, gconf, dim_in, settings)
        local conf = { dim_in = dim_in, dim_out = dim_in, gain = parameters.row(id .. ".weight", gconf, dim_in[1], 1) }
        conf.bias = settings.bias ~= false and parameters.row(id .. ".bias", gconf, dim_in[1], 0)
        return LayerNormLayer(id, gconf, parameters.with(conf, settings))
    end, { epsilon = EPSILON, bias = checks.flag }, DEFAULTS)
end

local rms_norm = built_in("rms_norm", { epsilon = EPSILON }, DEFAULTS, function(self, x)
    local scale = 1 / (x:pow(2):rowmean() + self.conf.epsilon):sqrt()
    return x:mul_elem(scale):mul_elem(self:param("weight", 1, x:ncol(), 1))
end)

---Divides each row by its root mean square, and gives it a learnt gain (`ID.weight`, from 1).
---```lua
---local net = nerv.nn.sequential({ nerv.nn.rms_norm() }, { dim_in = 2, device = "host" })
---print(net:forward(nerv.MMatrixFloat({ { 1, 7 } })):get(0, 1)) --> 1.39999
---```
---@param options nerv.NormOptions?
---@return nerv.LayerMaker
function makers.rms_norm(options) return rms_norm(options) end

---@class nerv.ChannelNormOptions: nerv.NormOptions
---@field channels integer? that lie side by side in a frame, as after `nn.conv2d`; by default each column is one

local group_norm = built_in("group_norm", { epsilon = EPSILON, channels = checks.count }, DEFAULTS, function(self, x)
    x = trace.operand("nn.group_norm", x)
    local groups, width = self.conf.groups, x:ncol()
    local count = self.conf.channels or width
    channels.share("nn.group_norm", "channels", count, width)
    channels.share("nn.group_norm", "the number of groups", groups, count)
    local function mean(y) return channels.repeated(channels.means(y:colmean(), groups), width) end
    local function learnt(name, first)
        return channels.repeated(self:param(name, 1, count, first) --[[@as nerv.Node]], width)
    end
    local centred = x - mean(x)
    local scale = 1 / (mean(centred:pow(2)) + self.conf.epsilon):sqrt()
    return centred:mul_elem(scale):mul_elem(learnt("weight", 1)) + learnt("bias", 0)
end)

---Gives each group of neighbouring channels mean 0 and variance 1 over the whole utterance, and then each channel a
---learnt gain (`ID.weight`, from 1) and bias (`ID.bias`, from 0).
---```lua
---local net = nerv.nn.sequential({ nerv.nn.group_norm(2) }, { dim_in = 2, device = "host" })
---print(net:forward(nerv.MMatrixFloat({ { 10, 5 }, { 20, 5 }, { 30, 5 } })):get(2, 0)) --> 1.2247
---```
---@param groups integer
---@param options nerv.ChannelNormOptions?
---@return nerv.LayerMaker
function makers.group_norm(groups, options)
    return group_norm(options, { groups = checks.value("nn.group_norm", "the number of groups", groups, checks.count) })
end

---@class nerv.BatchNormOptions: nerv.ChannelNormOptions
---@field momentum number? the share of each batch in the running statistics; 0.1 by default

---Gives each channel mean 0 and variance 1 over the frames of a training batch, and then a learnt gain (`ID.weight`)
---and bias (`ID.bias`). Outside training it uses `ID.running_mean` and `ID.running_var`.
---```lua
---local net = nerv.nn.sequential({ nerv.nn.batch_norm() }, { dim_in = 1, device = "host" })
---local trainer = nerv.Trainer(net, { loss = nerv.nn.mse(), optimizer = nerv.optim.sgd({ lrate = 0.1 }) })
---trainer:step(nerv.MMatrixFloat({ { 10 }, { 30 } }), nerv.MMatrixFloat(2, 1))
---print(net:layers()[1].running_mean.trans) --> 2
---```
---@param options nerv.BatchNormOptions?
---@return nerv.LayerMaker
function makers.batch_norm(options)
    return maker("batch_norm", options, function(id, gconf, dim_in, settings)
        local function row(name, value)
            return parameters.row(id .. "." .. name, gconf, settings.channels or dim_in[1], value)
        end
        local conf = { dim_in = dim_in, dim_out = dim_in, gain = row("weight", 1), bias = row("bias", 0) }
        conf.running_mean, conf.running_var = row("running_mean", 0), row("running_var", 1)
        return BatchNormLayer(id, gconf, parameters.with(conf, settings))
    end, BatchNormLayer._RULES, BatchNormLayer._DEFAULTS)
end

return makers
