-- Functions of functions: gradients, and compiling. docs/architecture.md describes the engine behind them.
local Runner = require("nerv.engine.runner")
local access = require("nerv.engine.rules.access")
local batching = require("nerv.engine.batching")
local broadcast = require("nerv.engine.rules.broadcast")
local checks = require("nerv.checks")
local class = require("nerv.class")
local elementwise = require("nerv.engine.rules.elementwise")
local errors = require("nerv.errors")
local find_gradients = require("nerv.engine.gradient")
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local recompute = require("nerv.engine.recompute")
local scalar = require("nerv.engine.scalar")
local trace = require("nerv.engine.trace")
local tree = require("nerv.engine.tree")

local function is_matrix(x) return trace.node_of(x) or native.core.is_matrix(x) end

local function shaped_like(model, node) return type(model) == "cdata" and scalar(node) or node end

-- Each leaf becomes a node of its own, so that the script's other uses of the same matrix are constants. A layer that
-- has the leaf as a parameter finds that node while the function runs.
local function as_variables(where, first)
    local current, variables, hidden, learned = trace.current, {}, {}, {}
    for values, param in pairs(current.learned) do
        learned[values] = param
    end
    local traced = tree.map(first, function(leaf, key)
        local is_param = class.is_type(leaf, "nerv.MatrixParam")
        if not (is_param or is_matrix(leaf)) then return leaf end
        local x = is_param and trace.param(leaf) or trace.operand(where, leaf)
        if not trace.is_floating(x.Class) then
            errors.raise(
                "%s: %s has no gradient, being %s",
                where,
                key and "entry " .. tostring(key) or "the first argument",
                trace.describe(x)
            )
        end
        local variable = trace.like(x, access.SAME, { x })
        variable.varies, variables[#variables + 1] = true, variable
        local values = is_param and leaf.trans or leaf
        table.insert(hidden, 1, { values, current.variables[values] })
        current.variables[values], learned[values] = variable, is_param and leaf or learned[values]
        return is_param and leaf or shaped_like(leaf, variable)
    end)
    if not variables[1] then
        errors.raise(
            "%s: the first argument must be a matrix, or tables of them, not %s",
            where,
            errors.describe(first)
        )
    end
    hidden.learned = trace.set_learned(learned)
    return traced, variables, hidden
end

local function loss_of(where, f, result, Class)
    if type(result) == "number" and not trace.current.has_given_numbers then return trace.number(result, Class) end
    local loss = trace.node_of(result) and trace.operand(where, result, "the result")
    if
        loss
        and loss.width == 1
        and (loss.layout and loss.layout.is_per_utterance or not loss.layout and loss.height == 1)
    then
        return loss
    end
    if loss and loss.layout then trace.unbatched() end
    local cause = type(result) == "number" and "; a number that was read, as by x:get, has no gradient" or ""
    trace.blame(
        f,
        "%s: the function must return one traced number, as x:sum() does, not %s%s",
        where,
        errors.describe(result),
        cause
    )
end

local function differentiate(where, f, first, ...)
    local traced, variables, hidden = as_variables(where, first)
    local results = tree.pack(trace.call_script(f, traced, ...))
    for _, entry in ipairs(hidden) do
        trace.current.variables[entry[1]] = entry[2]
    end
    trace.set_learned(hidden.learned)
    local loss = loss_of(where, f, results[1], variables[1].Class)
    for _, variable in ipairs(variables) do
        if loss.layout and not variable.layout then trace.unbatched() end
    end

    local found = find_gradients({ { node = loss, gradient = broadcast.filled(1, loss) } }, variables)
    local taken, reached = 0, 0
    local gradients = tree.map(first, function(leaf)
        if not (class.is_type(leaf, "nerv.MatrixParam") or is_matrix(leaf)) then return nil end
        taken = taken + 1
        reached = reached + (found[variables[taken]] and 1 or 0)
        return shaped_like(leaf, found[variables[taken]] or broadcast.filled(0, variables[taken]))
    end)
    local doubt = reached == 0 and "the result does not depend on the first argument, so the gradient is zero"
        or reached < taken
            and trace.current.has_given_numbers
            and "a gradient is zero; numbers that are read pass none"
    return doubt, scalar(loss), gradients, unpack(results, 2, results.n)
end

local function with_gradients(where, f, keeps_value)
    checks.value(where, "the argument", f, checks.callback)
    local runner, has_warned = Runner(), false
    local function deliver(doubt, value, ...)
        if doubt and not has_warned then
            nerv.warning("%s%s: %s", native.core.callers_line(), where, doubt)
            has_warned = true
        end
        if keeps_value then return value, ... end
        return ...
    end
    local function record(...) return deliver(differentiate(where, f, ...)) end
    return function(...) return runner:call({}, record, ...) end
end

---A function that takes the arguments of `f`, and gives the gradient of its result by the first: a matrix, or nested
---tables of matrices or parameters. `f` must return one number, as `x:sum()` does; its further results are passed on.
---```lua
---local slope = nerv.grad(function(x) return x:pow(2):sum() end)
---print(slope(nerv.MMatrixFloat({ { 1, 2, 3 } }))) --> 2 4 6
---```
---@param f function
---@return function
function nerv.grad(f) return with_gradients("grad", f, false) end

---As `nerv.grad`, but the function gives the result of `f`, as a number, before the gradient.
---```lua
---local function loss(w, x) return (x * w.first):tanh():sum() end
---local w, x = { first = nerv.MMatrixFloat(2, 1) }, nerv.MMatrixFloat({ { 3, 4 } })
---local value, gradients = nerv.value_and_grad(loss)(w, x)
---print(value, gradients.first:get(1, 0)) --> 4
---```
---@param f function
---@return function
function nerv.value_and_grad(f) return with_gradients("value_and_grad", f, true) end

---A function that gives what `f` gives, with its elementwise ops fused. `f` still runs at each call, on placeholders,
---so whatever it closes over may change.
---```lua
---local distance = nerv.compile(function(a, b) return (a - b):pow(2):rowsum():sqrt() end)
---print(distance(nerv.MMatrixFloat({ { 3, 4 } }), nerv.MMatrixFloat(1, 2))) --> 5
---```
---@param f function
---@return function
function nerv.compile(f)
    checks.value("compile", "the argument", f, checks.callback)
    local runner = Runner()
    local function traced(leaf) return native.core.is_matrix(leaf) and trace.borrowed(leaf) or leaf end
    -- `f` gets copies of the tables that hold matrices, so what it writes there is carried back.
    local function record(...)
        local given = tree.pack(...)
        local arguments = tree.changed(given, traced)
        local find_writes = tree.watch(given, arguments)
        local results = tree.pack(trace.call_script(f, tree.unpack(arguments)))
        local places, values = find_writes()
        return function(written)
            for k, place in ipairs(places) do
                place.table[place.key] = written[k]
            end
        end,
            values,
            tree.unpack(results)
    end
    local function finish(write, values, ...)
        write(values)
        return ...
    end
    return function(...) return finish(runner:call({ wants_speed = true }, record, ...)) end
end

-- Its inputs are the result, and then the arguments that are traced.
local CUSTOM = { name = "with_gradient", is_identity = true, gradient = function() end }

local function checked_gradient(backward, place, given, x)
    if not is_matrix(given) then
        local message = "with_gradient: the gradient for argument %d must be %s, not %s"
        trace.blame(backward, message, place, trace.describe(x), errors.describe(given))
    end
    local g = elementwise.cast(trace.operand("with_gradient", given), x.Class)
    if g.width == x.width and trace.rows_of(g) == trace.rows_of(x) then return g end
    local message = "with_gradient: the gradient for argument %d must be %s, not %s"
    trace.blame(backward, message, place, trace.describe(x), trace.describe(g))
end

function CUSTOM.gradients(g, y)
    local current, call, gradients = trace.current, y.call, {}
    local arguments = tree.pack(shaped_like(call.result, g), tree.unpack(call.arguments))
    arguments.n, arguments[arguments.n + 1] = arguments.n + 1, shaped_like(call.result, y)
    current.takes_literals = false
    local found = { select(2, batching.call(false, trace.call_script, call.backward, tree.unpack(arguments))) }
    current.takes_literals = true
    for k = 2, #y.inputs do
        local place = call.places[k]
        gradients[k] = y.inputs[k].varies and checked_gradient(call.backward, place, found[place], y.inputs[k]) or nil
    end
    return gradients
end

local function record_custom(forward, backward, arguments)
    local inputs, cut = { false }, { n = arguments.n } ---@type any[], table
    local call = { backward = backward, arguments = arguments, places = {} }
    local is_batch, has_shared
    for k = 1, arguments.n do
        local x = trace.node_of(arguments[k]) and trace.operand("with_gradient", arguments[k])
        cut[k] = x and arguments[k]:detach() or arguments[k]
        if x then
            inputs[#inputs + 1], call.places[#inputs + 1] = x, k
            is_batch, has_shared = is_batch or x.layout, has_shared or x.varies and not x.layout
        end
    end
    -- A script's gradient for a weight is that of one utterance.
    if is_batch and has_shared then trace.unbatched() end
    local result = trace.call_script(forward, tree.unpack(cut))
    if type(result) == "number" and inputs[2] then result = scalar(trace.number(result, inputs[2].Class)) end
    if not is_matrix(result) then
        trace.blame(forward, "with_gradient: the function must return one matrix, not %s", errors.describe(result))
    end
    inputs[1], call.result = trace.operand("with_gradient", result), result
    if inputs[1].varies then
        trace.blame(forward, "with_gradient: each value that needs a gradient must be an argument of its own")
    end
    local y = trace.like(inputs[1], CUSTOM, inputs)
    y.call, trace.current.has_scripts_gradients = call, true
    return shaped_like(result, y)
end

---A function that gives what `forward` gives, one matrix, and whose gradient is that of `backward`. That takes the
---gradient at the result, the arguments and the result, and returns a gradient for each argument.
---```lua
---local reversed = nerv.with_gradient(function(x) return x end, function(gradient) return -gradient end)
---print(nerv.grad(function(x) return reversed(x):sum() end)(nerv.MMatrixFloat(1, 2))) --> -1 -1
---```
---@param forward function
---@param backward function
---@return function
function nerv.with_gradient(forward, backward)
    checks.value("with_gradient", "forward", forward, checks.callback)
    checks.value("with_gradient", "backward", backward, checks.callback)
    return function(...)
        for _, leaf in ipairs(trace.current and tree.leaves({ ... }) or {}) do
            if trace.node_of(leaf) then return record_custom(forward, backward, tree.pack(...)) end
        end
        return forward(...)
    end
end

local CALLABLE = checks.rule(
    "a function or a layer",
    function(f) return type(f) == "function" or class.is_type(f, "nerv.Layer") end
)

---A function that gives what `f` gives, but keeps only its arguments for the backward pass, which runs its ops again.
---The gradients stay the same, with dropout too.
---```lua
---local block = nerv.recompute(function(x) return (x * x:trans()):tanh() * x end)
---print(nerv.grad(function(x) return block(block(x)):sum() end)(nerv.MMatrixFloat(2, 3))) --> 2 x 3
---```
---@param f function|nerv.Layer
---@return function
function nerv.recompute(f)
    checks.value("recompute", "the argument", f, CALLABLE)
    return function(...)
        if not trace.current then return f(...) end
        return recompute.since(#trace.current.nodes + 1, f(...))
    end
end

nerv.explain = require("nerv.engine.listing").explain

return {}
