-- nerv.timeit.
local checks = require("nerv.checks")
local class = require("nerv.class")
local interrupt = require("nerv.interrupt")
local native = require("nerv.native")

local WARM_UP_SHARE = 0.1
local UNITS = { { "s", 1 }, { "ms", 1e-3 }, { "us", 1e-6 }, { "ns", 1e-9 } }

---What `nerv.timeit` measured, in seconds a call. It prints as one line.
---```lua
---local timing = nerv.timeit(function() math.random() end, { seconds = 0.01 })
---print(timing.min <= timing.median) --> true
---```
---@class nerv.Timing
---@field median number
---@field min number
---@field max number
---@field runs integer
---@field calls integer in each run
local Timing = class.internal("nerv.Timing")

function Timing:__tostring__()
    local unit
    for _, candidate in ipairs(UNITS) do
        unit = candidate
        if self.median >= unit[2] then break end
    end
    local digits = math.max(0, 2 - math.floor(math.log10(math.max(self.median / unit[2], 1))))
    local function shown(seconds) return ("%." .. digits .. "f"):format(seconds / unit[2]) end
    local line = "%s %s a call (median of %d runs of %d; from %s to %s)"
    return line:format(shown(self.median), unit[1], self.runs, self.calls, shown(self.min), shown(self.max))
end

local function wait_for_gpu()
    if native.cuda.in_use() then native.cuda.synchronize() end
end

local function seconds_for(fn, calls)
    local start = native.system.clock()
    for _ = 1, calls do
        fn()
    end
    wait_for_gpu()
    local seconds = native.system.clock() - start
    interrupt.check()
    return seconds
end

---Times a function. It first warms up, and finds how many calls fill a run. Each run ends when the GPU has finished.
---```lua
---local m = nerv.MMatrixFloat(64, 64):normal()
---print(nerv.timeit(function() return m * m end, { seconds = 0.02 })) --> a call
---```
---@param fn function takes no arguments
---@param options { seconds: number?, runs: integer? }? about how long to measure, 1 by default, and in how many runs, 7
---@return nerv.Timing
return function(fn, options)
    checks.value("timeit", "the first argument", fn, checks.callback)
    local rules = { seconds = checks.nonnegative, runs = checks.count }
    local settings = checks.options("timeit", options, rules, { seconds = 1, runs = 7 })
    -- The first call may load libraries and choose kernels, so it says nothing of the others.
    seconds_for(fn, 1)
    local calls, seconds = 1, seconds_for(fn, 1)
    while seconds < settings.seconds * WARM_UP_SHARE / 2 do
        calls = calls * 2
        seconds = seconds_for(fn, calls)
    end
    calls = math.max(1, math.floor(calls * settings.seconds / settings.runs / math.max(seconds, 1e-9)))
    local times = {}
    for run = 1, settings.runs do
        times[run] = seconds_for(fn, calls) / calls
    end
    table.sort(times)
    local median = (times[math.floor((#times + 1) / 2)] + times[math.floor(#times / 2) + 1]) / 2
    return setmetatable({ median = median, min = times[1], max = times[#times], runs = #times, calls = calls }, Timing)
end
