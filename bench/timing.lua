-- The method of the peers' scripts: the median of seven runs of about a tenth of a second each.
local timing = {}

---@param step function
---@param wait function? waits for the device
---@return number seconds a step
function timing.median(step, wait)
    local function timed(count)
        local start = nerv.clock()
        for _ = 1, count do
            step()
        end
        if wait then wait() end
        return (nerv.clock() - start) / count
    end
    timed(3)
    local count, runs = math.max(1, math.floor(0.1 / timed(2))), {}
    for k = 1, 7 do
        runs[k] = timed(count)
    end
    table.sort(runs)
    return runs[4]
end

return timing
