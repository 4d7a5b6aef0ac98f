-- Runs traces whose results are new matrices. It keeps their programs, and nothing of their data.
local Cache = require("nerv.engine.cache")
local Copies = require("nerv.engine.copies")
local Program = require("nerv.engine.program")
local class = require("nerv.class")
local key_of = require("nerv.engine.key")
local native = require("nerv.native")
local trace = require("nerv.engine.trace")
local tree = require("nerv.engine.tree")

require("nerv.engine.rules")

---@class nerv.Runner
---@field private programs nerv.Cache
---@field private copies nerv.ParameterCopies
---@overload fun(): nerv.Runner
local Runner = class.internal("nerv.Runner")

local PROGRAMS_KEPT = 16

function Runner:__init()
    self.programs, self.copies = Cache(PROGRAMS_KEPT), Copies()
end

local function run(runner, recorded, nodes, effects, hear_of_gradients)
    local extras, outputs = { #nodes }, {}
    for k, node in ipairs(nodes) do
        extras[k + 1], outputs[k] = node.index, native.engine.unset(node.Class, node.height, node.width)
    end
    for _, node in ipairs(effects or {}) do
        table.insert(extras, node.index)
    end
    local program = runner.programs:get(
        key_of(recorded, extras),
        function() return Program(recorded, { outputs = nodes, effects = effects }) end
    )
    program:run_in_pool({
        trace = recorded,
        outputs = outputs,
        copies = runner.copies,
        hear_of_gradients = hear_of_gradients,
    })
    return outputs
end

---Works out some nodes of a trace that has been recorded.
---@param recorded nerv.Trace
---@param nodes nerv.Node[]
---@param effects nerv.Node[]? to run besides
---@param hear_of_gradients function? is told which gradients each classic layer has given
---@return nerv.Matrix[] results with a layout, all the rows of its capacity
function Runner:run(recorded, nodes, effects, hear_of_gradients)
    return trace.within(nil, run, self, recorded, nodes, effects, hear_of_gradients)
end

local function record(body, ...)
    local results, nodes = tree.pack(body(...)), {}
    for _, leaf in ipairs(tree.leaves(results)) do
        if trace.node_of(leaf) then table.insert(nodes, trace.operand("return", leaf, "a result")) end
    end
    return results, nodes
end

---Calls `body(...)` in a trace, and returns its results with the traced values among them worked out. Within another
---trace, that is left to the other's end.
---@param settings nerv.TraceSettings
---@param body function
---@param ... any
---@return any ...
function Runner:call(settings, body, ...)
    if trace.current then return body(...) end
    local recorded = trace.new(settings)
    local results, nodes = trace.within(recorded, record, body, ...)
    local outputs, taken = self:run(recorded, nodes), 0
    local function worked_out(leaf)
        if not trace.node_of(leaf) then return leaf end
        taken = taken + 1
        return type(leaf) == "cdata" and outputs[taken]:get(0, 0) or outputs[taken]
    end
    return tree.unpack(tree.changed(results, worked_out))
end

return Runner
