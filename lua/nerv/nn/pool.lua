local built_in = require("nerv.nn.built_in")
local checks = require("nerv.checks")
local errors = require("nerv.errors")
local nerv = require("nerv.namespace")
local trace = require("nerv.engine.trace")

local makers = {}

local STATISTICS = {
    mean = function(x) return x:colmean() end,
    max = function(x) return x:colmax() end,
    mean_std = function(x) return nerv.hcat({ x:colmean(), x:colstd() }) end,
}
local STATISTIC = checks.one_of("mean", "max", "mean_std")

local pooling = built_in("pool", {}, nil, function(self, given)
    local x = trace.operand("nn.pool", given)
    -- Its label would teach nothing true.
    if self.training and (x.layout and x.layout:shortest() or x.height) == 0 then
        errors.raise("an utterance has no frames to pool; leave out those that are too short for the layers before")
    end
    return STATISTICS[checks.value("nn.pool", "the statistic", self.conf.statistic, STATISTIC)](x)
end)

---One row for an utterance: each column's mean, its maximum, or the means beside the deviations, as in an x-vector.
---```lua
---local net = nerv.nn.sequential({ nerv.nn.tdnn(64), nerv.nn.pool("mean_std") }, { dim_in = 40, device = "host" })
---print(net:forward(nerv.MMatrixFloat(100, 40))) --> 1 x 128
---```
---@param statistic ("mean"|"max"|"mean_std")? "mean" by default
---@param options nerv.MakerOptions?
---@return nerv.LayerMaker
function makers.pool(statistic, options)
    return pooling(options, { statistic = checks.value("nn.pool", "the statistic", statistic or "mean", STATISTIC) })
end

return makers
