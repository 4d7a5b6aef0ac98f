-- Runs a network for `forward`, and keeps what makes the next call quick.
local Recordings = require("nerv.engine.recordings")
local Replayer = require("nerv.engine.replayer")
local class = require("nerv.class")
local cuda = require("nerv.cuda")
local native = require("nerv.native")
local trace = require("nerv.engine.trace")
local tree = require("nerv.engine.tree")

---@class nerv.Inference
---@field private layers nerv.Layer[]
---@field private device nerv.Device
---@field private cache { replayer: nerv.Replayer, recordings: nerv.Recordings }[] of one
---@field private stream nerv.cuda.Stream? that last used what the replayer keeps
---@overload fun(layers: nerv.Layer[], device: nerv.Device): nerv.Inference
local Inference = class.internal("nerv.Inference")

local PROGRAMS_KEPT, INSTANCES_KEPT = 32, 256
-- The host does not round sizes, so most of its traces would not be met again.
local TRACES_KEPT = { host = 8, cuda = 192 }
local MOST_HOST_BYTES, MOST_GPU_SHARE = 2 ^ 30, 1 / 8

function Inference:__init(layers, device)
    self.layers, self.device, self.cache = layers, device, native.engine.new_cache()
end

local function most_bytes(device)
    if device == "host" then return MOST_HOST_BYTES end
    local memory = cuda.memory()
    return MOST_GPU_SHARE * (memory.active + memory.available)
end

---@private
function Inference:follow_last_stream()
    local stream = cuda.current_stream()
    if self.stream and self.stream ~= stream then stream:wait(self.stream) end
    self.stream = stream
end

---@private
function Inference:work_out(replayer, recording)
    local recorded, program = recording.trace, recording.program
    local may_capture = recorded.rounds and not (recorded.has_read or recorded.places) or false
    local instance = replayer:instance_of(program, recorded, may_capture)
    -- A script's layer may keep its operands, and a script's graph would freeze the arena.
    local is_captured, bytes = native.cuda.is_capturing(), instance.plan.bytes
    local is_pooled = program.is_foreign
        or is_captured
        or not replayer.arena:holds(bytes) and bytes > most_bytes(self.device)
    if self.device == "cuda" and not is_captured then self:follow_last_stream() end
    local run = { trace = recorded, outputs = {}, copies = replayer.copies }
    for k, node in ipairs((is_pooled or not instance.may_capture) and recording.nodes or {}) do
        run.outputs[k] = native.engine.unset(node.Class, node.height, node.width)
    end
    if is_pooled then
        program:run_in_pool(run)
    else
        replayer:run(instance, run, {})
    end
    return run.outputs
end

local function add_program(replayer, recording)
    local nodes, places = tree.leaves(recording.output), {}
    for k, node in ipairs(nodes) do
        places[k] = node.index
    end
    local function find_goal() return { outputs = nodes, is_inference = true } end
    recording.nodes, recording.program = nodes, replayer:program_for(recording.trace, places, find_goal)
end

-- A run reads only the nodes that supply its values.
local function prune(nodes)
    for k, node in ipairs(nodes) do
        nodes[k], node.inputs = (node.op == trace.INPUT or node.op == trace.NUMBER) and node, nil
    end
end

---Records `body(x)`, and works out its results.
---@param recorded nerv.Trace that has only the inputs so far
---@param body fun(x: any): any
---@param x any those inputs
---@param name string? the same for bodies that only call the same layers of the network in the same way
---@return any output its nodes
---@return nerv.Node[] nodes the leaves of that
---@return nerv.Matrix[] results with all the rows of a layout; if the trace `rounds`, the next run may overwrite them
function Inference:call(recorded, body, x, name)
    self.cache[1] = self.cache[1]
        or {
            replayer = Replayer(self.device, PROGRAMS_KEPT, INSTANCES_KEPT),
            recordings = Recordings(self.layers, TRACES_KEPT[self.device]),
        }
    local replayer, recordings = self.cache[1].replayer, self.cache[1].recordings
    local recording = recordings:take(recorded, body, x, name)
    local is_new = not recording.program
    if is_new then trace.within(nil, add_program, replayer, recording) end
    local results = trace.within(nil, self.work_out, self, replayer, recording)
    if recordings:put_back(recording) and is_new then prune(recording.trace.nodes) end
    return recording.output, recording.nodes, results
end

return Inference
