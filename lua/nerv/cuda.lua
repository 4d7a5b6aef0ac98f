-- nerv.cuda. Nothing here touches the driver until it is called.
local checks = require("nerv.checks")
local class = require("nerv.class")
local native = require("nerv.native")

local cuda = {}

local function restore(exchange, previous, succeeded, ...)
    exchange(previous)
    if not succeeded then error(..., 0) end
    return ...
end

---Calls `body(...)` under a setting, which `exchange` makes current while it returns the one before.
local function call_with(exchange, setting, body, ...) return restore(exchange, exchange(setting), pcall(body, ...)) end

---Whether a GPU is usable, and if not, why.
---@type fun(): boolean, string?
cuda.available = native.cuda.available

---How many GPUs are usable.
---@type fun(): integer
cuda.device_count = native.cuda.device_count

---Chooses the GPU, counted from 0, that new matrices go to.
---@type fun(number: integer)
cuda.set_device = native.cuda.set_device

---Waits for all work on the current GPU.
---@type fun()
cuda.synchronize = native.cuda.synchronize

---Bytes on the current GPU: held by matrices, kept for reuse, the most ever held, and still to be had.
---@type fun(): { active: integer, cached: integer, peak: integer, available: integer }
cuda.memory = native.cuda.memory

---Limits the bytes that matrices may hold on the current GPU. nil lifts the limit.
---@type fun(bytes: number?)
cuda.set_limit = native.cuda.set_limit

---Gives cached memory back to the driver.
---@type fun()
cuda.trim = native.cuda.trim

---A queue of GPU work. Work on different streams may run at the same time.
---@class nerv.Stream
---@field wait fun(self: nerv.Stream, other: nerv.Stream|nerv.Event): nerv.Stream holds later work until `other` is done
---@field synchronize fun(self: nerv.Stream): nerv.Stream
local Stream = class.adopt(
    native.stream,
    "nerv.cuda.Stream",
    nil,
    function(_, options)
        return native.cuda.Stream(checks.options("Stream", options, { background = checks.flag }).background or false)
    end
)

---Calls `body(...)` with this as the current stream, and returns its results.
---@param body function
---@param ... any
---@return any ...
function Stream:run(body, ...)
    checks.value("run", "the argument", body, checks.callback)
    return call_with(native.cuda.run, self, body, ...)
end

---The GPU starts the work of a `background` stream only when other streams have none waiting.
---@type fun(options: { background: boolean? }?): nerv.Stream
cuda.Stream = Stream --[[@as function]]

---The stream that ops are queued on.
---@type fun(): nerv.Stream
cuda.current_stream = native.cuda.current_stream

---A point in a stream's work.
---@class nerv.Event
---@field record fun(self: nerv.Event, stream: nerv.Stream?): nerv.Event marks the end of what the stream holds now
---@field done fun(self: nerv.Event): boolean
---@field synchronize fun(self: nerv.Event): nerv.Event
---@field seconds_since fun(self: nerv.Event, start: nerv.Event): number waits for both

---@type fun(): nerv.Event
cuda.Event = class.adopt(native.event, "nerv.cuda.Event", nil, native.cuda.Event)

---Recorded GPU work. Calling it is the same as `replay`.
---@class nerv.Graph
---@field replay fun(self: nerv.Graph): nerv.Graph
local Graph = class.adopt(native.graph, "nerv.cuda.Graph")
rawset(Graph, "__call", native.graph.replay)

---Records the GPU work that `body` queues, without running it. Returns the graph, and then what `body` returned.
---@type fun(body: function): nerv.Graph, ...
cuda.capture = native.cuda.capture

---Calls `body(...)`, and returns its results. Meanwhile the GPU may round the factors of Float products that far.
---@param precision "fp32"|"tf32"|"bf16"
---@param body function
---@param ... any
---@return any ...
function cuda.with_precision(precision, body, ...)
    checks.value("with_precision", "the second argument", body, checks.callback)
    return call_with(native.ops.with_precision, precision, body, ...)
end

return cuda
