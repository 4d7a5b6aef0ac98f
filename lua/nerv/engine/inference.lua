-- Runs a network for `forward`. Tracing a large one takes longer than a GPU takes to run it. So while its layers are
-- pure and their fields stay the same, an earlier trace of inputs of the same rounded size stands in for a new one.
local Cache = require("nerv.engine.cache")
local Replayer = require("nerv.engine.replayer")
local Snapshot = require("nerv.engine.snapshot")
local class = require("nerv.class")
local cuda = require("nerv.cuda")
local key_of = require("nerv.engine.key")
local layouts = require("nerv.engine.layout")
local native = require("nerv.native")
local trace = require("nerv.engine.trace")
local tree = require("nerv.engine.tree")

---A trace with its program.
---@class nerv.Traced
---@field trace nerv.Trace
---@field output any its nodes, in tables as the last layer gave them
---@field nodes nerv.Node[]
---@field program nerv.Program

---@class nerv.Inference
---@field private layers nerv.Layer[]
---@field private device nerv.Device
---@field private cache { replayer: nerv.Replayer, traces: nerv.Cache?, snapshot: nerv.Snapshot? }[] of one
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
function Inference:work_out(replayer, traced)
    local recorded, program = traced.trace, traced.program
    local may_capture = recorded.rounds and not (recorded.has_read or recorded.places) or false
    local instance = replayer:instance_of(program, recorded, may_capture)
    -- A script's layer may keep its operands, and a script's graph would freeze the arena.
    local is_captured, bytes = native.cuda.is_capturing(), instance.plan.bytes
    local is_pooled = program.is_foreign
        or is_captured
        or not replayer.arena:holds(bytes) and bytes > most_bytes(self.device)
    if self.device == "cuda" and not is_captured then self:follow_last_stream() end
    local run = { trace = recorded, outputs = {}, copies = replayer.copies }
    for k, node in ipairs((is_pooled or not instance.may_capture) and traced.nodes or {}) do
        run.outputs[k] = native.engine.unset(node.Class, node.height, node.width)
    end
    if is_pooled then
        program:run_in_pool(run)
    else
        replayer:run(instance, run, {})
    end
    return run.outputs
end

local function with_program(replayer, recorded, output)
    local nodes, places = tree.leaves(output), {}
    for k, node in ipairs(nodes) do
        places[k] = node.index
    end
    local program = replayer:program_for(
        recorded,
        places,
        function() return { outputs = nodes, is_inference = true } end
    )
    return { trace = recorded, output = output, nodes = nodes, program = program }
end

local function is_repeatable(recorded)
    return not (recorded.has_run_impure or recorded.has_read or recorded.places or recorded.has_borrowed)
end

-- A run reads only the nodes that supply its values.
local function prune(traced)
    local recorded, sources = traced.trace, {}
    for k, node in ipairs(recorded.nodes) do
        sources[k] = (node.op == trace.INPUT or node.op == trace.NUMBER) and node
        node.inputs = nil
    end
    recorded.nodes = sources
end

---Gives a trace the inputs of one that has recorded nothing else, or without that takes them away.
local function set_inputs(recorded, count, fresh)
    for k = 1, count do
        local node, other = recorded.nodes[k], fresh and fresh.nodes[k] or {}
        if node then
            node.matrix, node.write = other.matrix, other.write
        end
    end
end

---@private
function Inference:slot_for(kept, recorded, name)
    if kept.snapshot and not kept.snapshot:still_holds() then
        kept.snapshot, kept.traces = nil, nil
    end
    local sizes = { name }
    for k, layout in ipairs(recorded.layouts) do
        sizes[k + 1] = layout.capacity
    end
    kept.traces = kept.traces or Cache(TRACES_KEPT[self.device])
    return kept.traces:get(key_of(recorded, {}) .. table.concat(sizes, " "), function() return {} end)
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
    local kept = self.cache[1] or { replayer = Replayer(self.device, PROGRAMS_KEPT, INSTANCES_KEPT) }
    self.cache[1] = kept
    local slot, count = name and self:slot_for(kept, recorded, name), #recorded.nodes
    local traced = slot and slot.traced
    if traced and layouts.follow(traced.trace, recorded) then
        set_inputs(traced.trace, count, recorded)
    else
        traced = trace.within(nil, with_program, kept.replayer, recorded, trace.within(recorded, body, x))
        if slot and is_repeatable(recorded) then
            prune(traced)
            slot.traced, kept.snapshot = traced, Snapshot(self.layers)
        end
    end
    local results = trace.within(nil, self.work_out, self, kept.replayer, traced)
    set_inputs(traced.trace, count, nil)
    return traced.output, traced.nodes, results
end

return Inference
