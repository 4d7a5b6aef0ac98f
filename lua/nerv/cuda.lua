-- nerv.cuda. Nothing here touches the driver until it is called.
local checks = require("nerv.checks")
local class = require("nerv.class")
local native = require("nerv.native")

---The GPU: its memory, streams and graphs. CUDA starts at the first use of it.
local cuda = {}

local function restore(exchange, previous, succeeded, ...)
    exchange(previous)
    if not succeeded then error(..., 0) end
    return ...
end

---Calls `body(...)` under a setting, which `exchange` makes current while it returns the one before.
local function call_with(exchange, setting, body, ...) return restore(exchange, exchange(setting), pcall(body, ...)) end

---Whether a GPU is usable, and if not, why.
---```lua
---print(nerv.cuda.available())
---```
---@type fun(): boolean, string?
cuda.available = native.cuda.available

---How many GPUs are usable.
---```lua
---print(nerv.cuda.device_count())
---```
---@type fun(): integer
cuda.device_count = native.cuda.device_count

---Chooses the GPU, counted from 0, that new matrices go to.
---```lua
----- needs a GPU
---nerv.cuda.set_device(0)
---```
---@type fun(number: integer)
cuda.set_device = native.cuda.set_device

---Waits for all work on the current GPU.
---```lua
----- needs a GPU
---nerv.CuMatrixFloat(1024, 1024):normal()
---nerv.cuda.synchronize()
---```
---@type fun()
cuda.synchronize = native.cuda.synchronize

---Bytes on the current GPU: held by matrices, kept for reuse, the most ever held, and still to be had.
---```lua
----- needs a GPU
---print(nerv.cuda.memory().active)
---```
---@type fun(): { active: integer, cached: integer, peak: integer, available: integer }
cuda.memory = native.cuda.memory

---Limits the bytes that matrices may hold on the current GPU. nil lifts the limit.
---```lua
----- needs a GPU
---nerv.cuda.set_limit(2 ^ 30)
---print(pcall(nerv.CuMatrixFloat, 2 ^ 15, 2 ^ 15)) --> false
---nerv.cuda.set_limit(nil)
---```
---@type fun(bytes: number?)
cuda.set_limit = native.cuda.set_limit

---Gives cached memory back to the driver.
---```lua
----- needs a GPU
---nerv.cuda.trim()
---```
---@type fun()
cuda.trim = native.cuda.trim

---A queue of GPU work. Work on different streams may run at the same time. That of a `background` stream starts only
---when other streams have none waiting.
---```lua
----- needs a GPU
---local stream, m = nerv.cuda.Stream(), nerv.CuMatrixFloat(2, 2)
---```
---@class nerv.cuda.Stream
---@overload fun(options: { background: boolean? }?): nerv.cuda.Stream
local Stream = class.adopt(
    native.stream,
    "nerv.cuda.Stream",
    nil,
    function(_, options)
        return native.cuda.Stream(checks.options("Stream", options, { background = checks.flag }).background or false)
    end
)

---Calls `body(...)` with this as the current stream, and returns its results.
---```lua
---stream:run(function() m:fill(1) end)
---```
---@param body function
---@param ... any
---@return any ...
function Stream:run(body, ...)
    checks.value("run", "the argument", body, checks.callback)
    return call_with(native.cuda.run, self, body, ...)
end

cuda.Stream = Stream

---The stream that ops are queued on.
---```lua
----- needs a GPU
---nerv.cuda.current_stream():synchronize()
---```
---@type fun(): nerv.cuda.Stream
cuda.current_stream = native.cuda.current_stream

---A point in a stream's work, which can be waited for and timed.
---```lua
----- needs a GPU
---local event = nerv.cuda.Event():record()
---```
---@class nerv.cuda.Event
---@overload fun(): nerv.cuda.Event
local Event = class.adopt(native.event, "nerv.cuda.Event", nil, native.cuda.Event)
cuda.Event = Event

---Recorded GPU work. Calling it is the same as `replay`.
---```lua
----- needs a GPU
---local m = nerv.CuMatrixFloat(1, 1)
---local graph = nerv.cuda.capture(function() m:add(m, 1) end)
---```
---@class nerv.cuda.Graph
local Graph = class.adopt(native.graph, "nerv.cuda.Graph")
rawset(Graph, "__call", native.graph.replay)

---Records the GPU work that `body` queues, without running it. Returns the graph, and then what `body` returned.
---```lua
----- needs a GPU
---local x = nerv.CuMatrixFloat{{1, -2}}
---local graph, y = nerv.cuda.capture(function() return x:relu() end)
---graph:replay()
---print(y) --> 1 0
---```
---@type fun(body: function): nerv.cuda.Graph, ...
cuda.capture = native.cuda.capture

---Calls `body(...)`, and returns its results. Meanwhile the GPU may round the factors of Float products that far.
---```lua
----- needs a GPU
---local m = nerv.CuMatrixFloat(256, 256):normal()
---local product = nerv.cuda.with_precision("tf32", function() return m * m end)
---```
---@param precision "fp32"|"tf32"|"bf16"
---@param body function
---@param ... any
---@return any ...
function cuda.with_precision(precision, body, ...)
    checks.value("with_precision", "the second argument", body, checks.callback)
    return call_with(native.ops.with_precision, precision, body, ...)
end

return cuda
