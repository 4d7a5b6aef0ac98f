-- Keeps a stream busy, so that specs can see what does and does not wait for it.
local gpu = {}

local BUSY_SECONDS = 0.3
local a, c, rounds

---Queues some tenths of a second of work on the current stream, and returns an event that marks its end.
function gpu.keep_busy()
    if not a then
        a, c = nerv.CuMatrixFloat(3072, 3072):fill(1), nerv.CuMatrixFloat(3072, 3072)
        c:mul(a, a)
        local start = nerv.cuda.Event():record()
        c:mul(a, a)
        rounds = math.min(400, math.ceil(BUSY_SECONDS / nerv.cuda.Event():record():seconds_since(start)))
    end
    for _ = 1, rounds do
        c:mul(a, a)
    end
    return nerv.cuda.Event():record()
end

---The pool's figures once all garbage has gone back to the driver.
function gpu.settled_memory()
    -- Each collection frees one more link of a chain of weak keys.
    repeat
        local before = collectgarbage("count")
        collectgarbage()
    until collectgarbage("count") >= before
    nerv.cuda.trim()
    return nerv.cuda.memory()
end

return gpu
