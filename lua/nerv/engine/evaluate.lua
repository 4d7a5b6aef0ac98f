-- Works nodes out one by one, each into a matrix of its own. A function that reads a value midway needs that.
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local trace = require("nerv.engine.trace")

local evaluate = {}

---The result of one node.
---@param node nerv.Node
---@param inputs any[] the results of its inputs
---@param height integer
---@return any
function evaluate.node(node, inputs, height)
    local op = node.op
    if op.is_identity then return inputs[1] end
    if op.view then return op.view(inputs, node, height) end
    if op.make then return op.make(inputs, node, {}) end
    if op == trace.INPUT and node.matrix then return node.matrix end
    local out = native.engine.unset(node.Class, height, node.width)
    if op == trace.NUMBER then return out:fill(node.number) end
    if op == trace.INPUT then
        node.write(out)
    else
        op.run(out, inputs, node, {})
    end
    return out
end

local function tail_of(node) return node.op.fuses and node.layout and node.layout.has_tail and node.layout:starts() end

local function evaluate_up_to(last)
    local nodes, wanted = last.trace.nodes, { [last] = true }
    for k = last.index, 1, -1 do
        local node = nodes[k]
        -- Random numbers are drawn in the order in which they were asked for.
        if not node.value and (wanted[node] or node.op.has_effects and not node.is_abandoned) then
            wanted[node], wanted[tail_of(node) or node] = true, true
            for _, input in ipairs(node.inputs) do
                wanted[input] = true
            end
        end
    end
    for k = 1, last.index do
        local node, inputs = nodes[k], {}
        if wanted[node] and not node.value then
            for place, input in ipairs(node.inputs) do
                inputs[place] = input.value
            end
            node.value = evaluate.node(node, inputs, node.height)
            if tail_of(node) then native.packed.zero_tail(node.value, tail_of(node).value) end
        end
    end
end

---Runs the ops that would not give the same twice, and keeps their results in the trace.
---@param recorded nerv.Trace
---@return boolean any
function evaluate.effects(recorded)
    for k = #recorded.nodes, 1, -1 do
        local node = recorded.nodes[k]
        if node.op.has_effects and not node.is_abandoned then
            trace.within(nil, evaluate_up_to, node)
            return true
        end
    end
    return false
end

local told = {}

---A node's contents. They belong to the trace, and must not be changed.
---@param node nerv.Node
---@return nerv.Matrix
function evaluate.read(node)
    if node.layout then trace.unbatched() end
    local current = trace.current
    if current.wants_speed then
        local place = native.core.callers_line()
        if not told[place] then
            nerv.info("%sreading a traced value here costs speed: ops before it run one by one", place)
        end
        told[place] = true
    end
    current.has_read = true
    if not node.value then trace.within(nil, evaluate_up_to, node) end
    -- A parameter's own memory would stand for the parameter again.
    return native.trace.learned(node.value) and trace.within(nil, node.value.clone, node.value) or node.value
end

return evaluate
