-- A trace: the list of ops that a function has applied to its values. Recording computes nothing.
local errors = require("nerv.errors")
local matrix = require("nerv.matrix")
local native = require("nerv.native")

---What a kind of node does. One of `run`, `view`, `make` and `is_identity` says how its result comes about.
---@class nerv.Op
---@field name string
---@field run fun(out: nerv.Matrix, inputs: any[], node: nerv.Node, context: table)? writes the result
---@field view (fun(inputs: any[], node: nerv.Node, out_height: integer): nerv.Matrix)? shares the first input's memory
---@field make (fun(inputs: any[], node: nerv.Node, context: table): any)? gives something that is not a matrix
---@field parts (fun(x: any, ...: any): any)? records it as other ops, from its input and settings, for a program
---@field is_identity boolean? the result is the first input, and only the gradient differs
---@field gradient nerv.GradientRule|false|nil false if it is zero wherever it exists, and nil if there is none
---@field gradients (fun(g: any, y: nerv.Node): nerv.Node[])? in its place, for any number of inputs
---@field fuses "map"|"cast"|"constant"|"take"|"dropout"|"reduce_rows"|"column_sums"|nil what it is in a chain
---@field formula string? of a map or a reduction
---@field reads_little boolean? its first input is much smaller than its result
---@field is_silent boolean? it runs no kernel
---@field has_effects boolean? running it twice would not give the same again
---@field moves boolean? it only moves its first input's elements, so it can do that in BFloat16
---@field factors boolean? its first two inputs are multiplied, in the precision that its first setting names
---@field rounds boolean? it has `factors`, and in bf16 writes its result in that type too
---@field is_early boolean? it runs as soon as it can; `writes` lists the inputs that it changes
---@field writes integer[]?
---@field is_aside boolean? on the GPU it may run beside the later steps
---@field between_graphs fun(value: nerv.Value, context: table)? its work that no graph may hold
---@field is_foreign boolean? it runs a script's code, which may keep its operands
---@field stream function? how it goes through an utterance in chunks, if not row by row

---Takes the gradient at a node, the node, and its inputs, and gives the gradient at each input.
---@alias nerv.GradientRule fun(g: nerv.Node, y: nerv.Node, ...: nerv.Node): nerv.Node?, nerv.Node?, nerv.Node?

---A traced value. To a script it looks like a matrix; rules/ has the methods.
---@class nerv.Node
---@field op nerv.Op
---@field inputs nerv.Node[]
---@field settings any[] all else that the op's result depends on
---@field height integer with a layout, its capacity
---@field width integer
---@field Class nerv.MatrixClass
---@field layout nerv.Layout? how its rows belong to the utterances of a batch, if they do
---@field varies boolean it depends on something that a gradient is wanted for
---@field trace nerv.Trace
---@field index integer in the trace
---@field path string|false of the layer that made it
---@field value any its result, if that is known already
---@field [any] any
---@operator add: nerv.Node
---@operator sub: nerv.Node
---@operator mul: nerv.Node
---@operator div: nerv.Node
---@operator unm: nerv.Node

---@class nerv.TraceSettings
---@field training boolean? the mode of layers; true by default
---@field precision string? what products use unless the function says otherwise
---@field rounds boolean? batches get spare rows, so that few programs serve all their sizes
---@field is_abstract boolean? only shapes are wanted
---@field wants_speed boolean? reading a value deserves a word
---@field learns (fun(param: nerv.MatrixParam): boolean)? whether a parameter's gradient is wanted
---@field learned table<nerv.Matrix, nerv.MatrixParam>? such parameters, so that `param.trans` is no constant either

---@class nerv.Trace: nerv.TraceSettings
---@field nodes nerv.Node[]
---@field layouts nerv.Layout[]
---@field params table<nerv.Matrix, nerv.Node> the nodes of the parameters that learn; `fixed` has the others
---@field variables table<nerv.Matrix, nerv.Node> what stands for a parameter while `nerv.grad` differentiates by it
---@field spans integer how many ops have looked across frames; `wholes` counts those that needed all of them at once
---@field path string|false
---@field takes_literals boolean? numbers are the library's own, and never change
---@field [any] any what layouts and layers note

local trace = {}

---The trace that is being recorded, if any.
---@type nerv.Trace
trace.current = nil

---The methods of traced values.
---@type table<string, function>
trace.methods = {}

---Their metatable.
---@type table<string, any>
trace.Value = { __traced = true }

---Raised by an op that has no form for a whole batch.
trace.UNBATCHED = setmetatable({}, { __tostring = function() return "this op cannot take a batch of utterances" end })

local Value, NONE = trace.Value, {}

local FLOATING = {}
for _, element_type in ipairs({ "Half", "BFloat16", "Float", "Double" }) do
    FLOATING[matrix.class("host", element_type)], FLOATING[matrix.class("cuda", element_type)] = true, true
end

---@param Class nerv.MatrixClass
---@return boolean
function trace.is_floating(Class) return FLOATING[Class] or false end

---Whether chains can compute in a class.
---@param Class nerv.MatrixClass
---@return boolean
function trace.is_wide(Class)
    local element_type = matrix.type_of(Class)
    return element_type == "Float" or element_type == "Double"
end

---Records an op.
---@param op nerv.Op
---@param inputs nerv.Node[]
---@param rows integer|nerv.Layout
---@param width integer
---@param Class nerv.MatrixClass
---@param settings any[]?
---@return nerv.Node
function trace.node(op, inputs, rows, width, Class, settings)
    local current, varies = trace.current, false
    if op.gradient ~= false and inputs[1] then
        varies = inputs[1].varies
        for k = 2, varies and 0 or #inputs do
            varies = varies or inputs[k].varies
        end
    end
    local layout = type(rows) == "table" and rows
    local node = setmetatable({
        op = op,
        inputs = inputs,
        settings = settings or NONE,
        height = layout and layout.capacity or rows,
        width = width,
        Class = Class,
        layout = layout,
        varies = varies and FLOATING[Class] or false,
        trace = current,
        index = #current.nodes + 1,
        path = current.path,
        value = false,
        successor = false,
    }, Value)
    current.nodes[node.index] = node
    -- The gradient is sought later, when this line is no longer known.
    if node.varies and not op.gradient then node.place = native.core.callers_line() end
    return node
end

---@param node nerv.Node
---@return integer|nerv.Layout
function trace.rows_of(node) return node.layout or node.height end

---Records an op whose result has the shape and class of `model`.
---@param model nerv.Node
---@param op nerv.Op
---@param inputs nerv.Node[]
---@param settings any[]?
---@return nerv.Node
function trace.like(model, op, inputs, settings)
    return trace.node(op, inputs, model.layout or model.height, model.width, model.Class, settings)
end

---A matrix from outside. If it has no `matrix` of its class, its `write` fills one.
trace.INPUT = { name = "input", gradient = false }
---A number from the script. Programs read it from memory, so it may change from call to call.
trace.NUMBER = { name = "number", gradient = false }
---A number that is part of the program.
trace.CONSTANT = {
    name = "constant",
    gradient = false,
    fuses = "constant",
    run = function(out, _, node) out:fill(node.settings[1]) end,
}

---An input that is written where the program wants it.
---@param rows integer|nerv.Layout
---@param width integer
---@param Class nerv.MatrixClass
---@param write fun(out: nerv.Matrix)
---@return nerv.Node
function trace.staged(rows, width, Class, write)
    local node = trace.node(trace.INPUT, NONE, rows, width, Class, { "staged" })
    node.write = write
    return node
end

---A matrix that nothing writes before the trace has run.
---@param m nerv.Matrix
---@param Class nerv.MatrixClass? to bring it to
---@param rows nerv.Layout? whose capacity is the matrix's height
---@return nerv.Node
function trace.input(m, Class, rows)
    if Class and Class ~= getmetatable(m) then
        return trace.staged(rows or m:nrow(), m:ncol(), Class, function(out) out:copy_from(m) end)
    end
    local node = trace.node(trace.INPUT, NONE, rows or m:nrow(), m:ncol(), getmetatable(m))
    node.matrix = m
    return node
end

---A matrix of the script's, which may yet write there. It is copied if it does.
---@param m nerv.Matrix
---@return nerv.Node
function trace.borrowed(m)
    local current = trace.current
    if current.learned[m] then return trace.param(current.learned[m]) end
    if current.borrowed[m] then return current.borrowed[m] end
    local whole, row, col, is_row = native.trace.learned(m)
    current.has_borrowed = true
    if whole then
        local part = trace
            .param(current.learned[whole]) --[[@as any]]
            :rows(row, row + m:nrow())
            :cols(col, col + m:ncol())
        part.is_row = is_row
        return part
    end
    local memory = native.trace.watch(m)
    if not memory then return trace.input(m:clone()) end
    local node = trace.input(m)
    current.borrowed[m], current.watched[memory] = node, current.watched[memory] or {}
    table.insert(current.watched[memory], node)
    return node
end

---Hears that an op on plain matrices is about to use this memory.
---@param memory number
function trace.keep_copies(memory)
    local current = trace.current
    for _, node in ipairs(current.watched[memory] or NONE) do
        current.borrowed[node.matrix], node.matrix = nil, node.matrix:clone()
    end
    current.watched[memory] = nil
end

local PARAMETER = { "parameter" }

---A layer's parameter. Parameters that share a matrix are one node.
---@param param nerv.MatrixParam
---@return nerv.Node
function trace.param(param)
    local current, values = trace.current, param.trans
    local learns = current.learns and current.learns(param) or false
    local known = learns and current.params or current.fixed
    local node = current.variables[values] or known[values]
    if node then return node end
    if not native.core.is_matrix(values) then
        errors.raise("%s.trans must be a matrix, not %s", param.id, errors.describe(values))
    end
    node = trace.input(values)
    node.param, node.settings, node.varies, known[values] = param, PARAMETER, learns, node
    return node
end

---@param number number
---@param Class nerv.MatrixClass
---@return nerv.Node
function trace.constant(number, Class) return trace.node(trace.CONSTANT, NONE, 1, 1, Class, { number }) end

---@param number number
---@param Class nerv.MatrixClass
---@return nerv.Node
function trace.number(number, Class)
    local current = trace.current
    -- Tables cannot tell 0 from -0, nor find NaN.
    if current.takes_literals or number ~= number or number == 0 or not trace.is_wide(Class) then
        return trace.constant(number, Class)
    end
    local known = current.numbers[number]
    if known and known.Class == Class then return known end
    local node = trace.node(trace.NUMBER, NONE, 1, 1, Class)
    current.numbers[number], node.number = node, number
    return node
end

---The nodes behind the values that stand for numbers.
---@type table<any, nerv.Node>
trace.scalars = setmetatable({}, { __mode = "k" })

---@param x any
---@return nerv.Node? node if `x` is a traced value of any trace
function trace.node_of(x)
    if getmetatable(x) == Value then return x end
    return type(x) == "cdata" and trace.scalars[x] or nil
end

---Says that the op being recorded has no form for a whole batch.
function trace.unbatched()
    trace.current.is_unbatched = true
    error(trace.UNBATCHED)
end

---Whether an op may take `x` as it is, as it may nearly every operand.
---@param x any
---@return boolean
function trace.is_plain_operand(x)
    local current = trace.current
    return getmetatable(x) == Value and x.trace == current and not (x.successor or x.layout and current.utterance)
end

---What a script gave an op, as a node.
---@param where string
---@param x any
---@param name string?
---@return nerv.Node
function trace.operand(where, x, name)
    if trace.is_plain_operand(x) then return x end
    local node = trace.node_of(x)
    if not node then
        if native.core.is_matrix(x) then return trace.borrowed(x) end
        errors.raise("%s: %s must be a matrix, not %s", where, name or "an operand", errors.describe(x))
    end
    ---@cast node nerv.Node
    if not rawequal(node.trace, trace.current) then
        local message = "%s: %s is a value kept from an earlier trace; return it from the function instead"
        errors.raise(message, where, name or "an operand")
    end
    if node.layout and trace.current.utterance then trace.unbatched() end
    return node.successor or node
end

---Raises an error about some operands. In a batch their shapes are not the utterances' own, so the layer first runs
---again on one at a time.
---@param operands nerv.Node[]
---@param format string
---@param ... any
function trace.refuse(operands, format, ...)
    for _, node in ipairs(operands) do
        if type(node) == "table" and node.layout then trace.unbatched() end
    end
    errors.raise(format, ...)
end

---@param node nerv.Node
---@return string such as "MMatrixFloat 3x4"
function trace.describe(node)
    local rows = node.layout and (node.layout.is_per_utterance and "1" or "T") or ("%d"):format(node.height)
    return ("%s %sx%d"):format(node.Class.__typename:gsub("^nerv%.", ""), rows, node.width)
end

local function switch_to(other)
    local before = trace.current
    trace.current = other
    native.trace.set_on(other and other.learned)
    return before
end

---Says which matrices are parameters that learn from now on.
---@param learned table<nerv.Matrix, nerv.MatrixParam>
---@return table<nerv.Matrix, nerv.MatrixParam> before
function trace.set_learned(learned)
    local before = trace.current.learned
    trace.current.learned = learned
    switch_to(trace.current)
    return before
end

local depth = 0

local function switch_back(before, succeeded, ...)
    switch_to(before)
    depth = depth - 1
    if depth == 0 then native.trace.forget() end
    if not succeeded then error(..., 0) end
    return ...
end

---Calls `body(...)` while a trace is being recorded, or with nil, while none is.
---@param recorded nerv.Trace?
---@param body function
---@param ... any
---@return any ...
function trace.within(recorded, body, ...)
    depth = depth + 1
    return switch_back(switch_to(recorded), pcall(body, ...))
end

---Records the parts of a node's op, in a list apart from the trace's own.
---@param node nerv.Node
---@return nerv.Node[] parts of which the last is the result
function trace.parts_of(node)
    local own, input, parts = node.trace, node.inputs[1], {}
    local nodes, path, takes_literals = own.nodes, own.path, own.takes_literals
    own.nodes, own.path, own.takes_literals = parts, node.path, true
    trace.within(own, node.op.parts, input, unpack(node.settings))
    own.nodes, own.path, own.takes_literals = nodes, path, takes_literals
    return parts
end

---@param settings nerv.TraceSettings it becomes the trace
---@return nerv.Trace
function trace.new(settings)
    local new = settings --[[@as nerv.Trace]]
    new.nodes, new.layouts, new.path, new.training = {}, {}, false, settings.training ~= false
    new.params, new.fixed, new.variables, new.learned = {}, {}, {}, settings.learned or NONE
    new.spans, new.wholes = 0, 0
    new.borrowed, new.watched, new.numbers = {}, {}, {}
    return new
end

local function last_line_of(f)
    local info, last = debug.getinfo(f, "SL"), 0
    if info.what == "C" or info.source:find(native.library.prefix, 1, true) == 1 then
        return native.core.callers_line()
    end
    for line in pairs(info.activelines or NONE) do
        last = math.max(last, line)
    end
    return ("%s:%d: "):format(info.short_src, last)
end

local function results_or_blame(f, succeeded, ...)
    if succeeded then return ... end
    local problem, outside = ..., native.core.callers_line()
    if type(problem) == "string" and problem:sub(1, #outside) == outside and outside ~= "" then
        problem = last_line_of(f) .. problem:sub(#outside + 1)
    end
    error(problem, 0)
end

---Calls a script's function. Lua forgets a function that ends in `return x:op()` before the op runs, so an error that
---names no line inside it is given its last.
---@param f function
---@param ... any
---@return any ...
function trace.call_script(f, ...) return results_or_blame(f, pcall(f, ...)) end

---Raises an error about what a script's function has returned, at its last line.
---@param f function
---@param format string
---@param ... any
function trace.blame(f, format, ...) error(last_line_of(f) .. format:format(...), 0) end

return trace
