-- The elementwise ops, each with its gradient. Chains fuse these, so a gradient is best written in their terms.
local broadcast = require("nerv.engine.rules.broadcast")
local errors = require("nerv.errors")
local forms = require("nerv.engine.rules.forms")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local trace = require("nerv.engine.trace")

local elementwise = {}

local ops = {}
---@type fun(name: string, ...: any): any
local apply

local function times(a, b) return apply("mul_elem", a, b) end
local function over(a, b) return apply("div_elem", a, b) end
local function density(x) return (times(x, x) * -0.5):exp() * (2 * math.pi) ^ -0.5 end

-- Between equals, each gets half.
local function choice(g, wins, ties)
    local share = wins + ties * 0.5
    return times(g, share), times(g, 1 - share)
end

-- Each row: the number of operands, the types if not only the floating ones, and the gradient at each operand, given
-- the gradient `g` at the result `y`. Broadcasts are undone afterwards.
local ROWS = {
    exp = { 1, function(g, y) return times(g, y) end },
    expm1 = { 1, function(g, y) return times(g, y + 1) end },
    log = { 1, function(g, _, x) return over(g, x) end },
    log1p = { 1, function(g, _, x) return over(g, x + 1) end },
    log_elem = { 1, function(g, _, x) return x:ge(2 ^ -126):where(over(g, x), 0) end },
    sqrt = { 1, function(g, y) return over(g, y * 2) end },
    sin = { 1, function(g, _, x) return times(g, x:cos()) end },
    cos = { 1, function(g, _, x) return -times(g, x:sin()) end },
    erf = { 1, function(g, _, x) return times(g, times(x, -x):exp() * (2 / math.sqrt(math.pi))) end },
    abs = { 1, function(g, _, x) return times(g, x:sign()) end, any_type = true },
    tanh = { 1, function(g, y) return apply("tanh_grad", g, y) end },
    relu = { 1, function(g, y) return apply("relu_grad", g, y) end },
    sigmoid = { 1, function(g, y) return apply("sigmoid_grad", g, y) end },
    gelu = { 1, function(g, _, x) return apply("gelu_grad", g, x) end },
    softplus = { 1, function(g, _, x) return times(g, x:sigmoid()) end },
    silu = {
        1,
        function(g, _, x)
            local gate = x:sigmoid()
            return times(g, gate + x:sigmoid_grad(gate))
        end,
    },

    add = { 2, function(g) return g, g end, any_type = true, formula = "weighted_sum", parameters = { 1, 1 } },
    subtract = { 2, function(g) return g, -g end, any_type = true, formula = "weighted_sum", parameters = { 1, -1 } },
    mul_elem = { 2, function(g, _, a, b) return times(g, b), times(g, a) end, any_type = true },
    div_elem = { 2, function(g, y, _, b) return over(g, b), -over(times(g, y), b) end },
    max_elem = { 2, function(g, _, a, b) return choice(g, a:gt(b), a:eq(b)) end, any_type = true },
    min_elem = { 2, function(g, _, a, b) return choice(g, a:lt(b), a:eq(b)) end, any_type = true },
    pow = {
        2,
        function(g, y, a, b)
            return b:where(times(times(g, b), a:pow(b - 1)), 0), a:where(times(times(g, y), a:log()), 0)
        end,
    },
    atan2 = {
        2,
        function(g, _, a, b)
            local square = times(a, a) + times(b, b)
            local scaled = over(g, square:where(square, 1))
            return times(scaled, b), -times(scaled, a)
        end,
    },

    where = { 3, function(g, _, mask) return nil, mask:where(g, 0), mask:where(0, g) end, any_type = true },
    clamp = {
        3,
        function(g, y, x, low)
            local moved = y:ne(x):where(g, 0)
            return y:eq(x):where(g, 0), y:eq(low):where(moved, 0), y:eq(low):where(0, moved)
        end,
        any_type = true,
    },

    sigmoid_grad = { 2, function(g, _, e, y) return g:sigmoid_grad(y), times(times(g, e), 1 - y * 2) end },
    tanh_grad = { 2, function(g, _, e, y) return apply("tanh_grad", g, y), times(times(g, e), y * -2) end },
    relu_grad = { 2, function(g, _, _, y) return apply("relu_grad", g, y) end },
    gelu_grad = {
        2,
        function(g, _, e, x)
            local curvature = times(density(x), 2 - times(x, x))
            return apply("gelu_grad", g, x), times(times(g, e), curvature)
        end,
    },
}
for name in ("sign floor round isnan isfinite"):gmatch("%S+") do
    ROWS[name] = { 1, false, any_type = true }
end
for name in ("eq ne lt le gt ge"):gmatch("%S+") do
    ROWS[name] = { 2, false, any_type = true }
end

local CAST = {
    name = "to",
    fuses = "cast",
    run = function(out, inputs) out:copy_from(inputs[1]) end,
    gradient = function(g, _, x) return elementwise.cast(g, x.Class) end,
}
elementwise.CAST = CAST

---@param x nerv.Node
---@param Class nerv.MatrixClass
---@return nerv.Node
function elementwise.cast(x, Class)
    if x.Class == Class then return x end
    if x.layout and matrix.device_of(Class) ~= matrix.device_of(x.Class) then trace.unbatched() end
    return trace.node(CAST, { x }, trace.rows_of(x), x.width, Class)
end

local function is_one_row(x) return x.layout and x.layout.is_per_utterance or not x.layout and x.height == 1 end

-- Within each utterance.
local function broadcasts_to(x, full)
    return (trace.rows_of(x) == trace.rows_of(full) or is_one_row(x)) and (x.width == full.width or x.width == 1)
end

local function refuse_shapes(name, full, x)
    local message = "%s: cannot combine %s with %s: an operand is %dx%d, a row of that width, a column of that height, "
    local shown, other = trace.describe(full), trace.describe(x)
    trace.refuse({ full, x }, message .. "or a number", name, shown, other, full.height, full.width)
end

-- Numbers, and traced values that stand for them, take the class of the matrices.
local function as_operands(name, operands, count)
    local model, stand_in
    -- The mask of `where` comes last, so that the advice is to convert it, and not the values.
    for step = 1, count do
        local k = name == "where" and step % count + 1 or step
        local given = operands[k]
        if type(given) == "cdata" then
            stand_in = stand_in or trace.operand(name, given)
        elseif type(given) ~= "number" then
            operands[k] = trace.operand(name, given)
            model = model or operands[k]
            forms.require_alike(name, model, operands[k])
        end
    end
    local Class = (model or stand_in).Class
    for k = 1, count do
        local given = operands[k]
        if type(given) == "number" then
            operands[k] = trace.number(given, Class)
        elseif type(given) == "cdata" then
            operands[k] = elementwise.cast(trace.operand(name, given), Class)
        end
    end
    return operands
end

local function is_fraction(x) return x.op == trace.CONSTANT and x.settings[1] % 1 ~= 0 end

local function record_checked(name, ...)
    local op, count = ops[name], select("#", ...)
    local inputs = as_operands(name, { ... }, count)
    local full, batch = inputs[1], inputs[1].layout
    for k = 2, count do
        if broadcasts_to(full, inputs[k]) then full = inputs[k] end
        batch = batch or inputs[k].layout
    end
    for k = 1, count do
        if not broadcasts_to(inputs[k], full) then refuse_shapes(name, full, inputs[k]) end
    end
    if batch and not full.layout and full.height ~= 1 then trace.unbatched() end

    local Class, rows = full.Class, full.layout or batch or full.height
    local is_floating, has_fraction = trace.is_floating(Class), false
    if not (is_floating or op.any_type) then forms.floating(name, full) end
    for k = 1, count do
        inputs[k], has_fraction = broadcast.spread(inputs[k], rows), has_fraction or is_fraction(inputs[k])
    end
    if is_floating or not has_fraction then return trace.node(op, inputs, rows, full.width, Class) end
    -- Integers would truncate the 2.5 in `counts:lt(2.5)`.
    if op.formula == "weighted_sum" or op.formula == "mul_elem" then forms.floating(op.name, full) end
    local Double = forms.class_beside(full, "Double")
    for k, x in ipairs(inputs) do
        inputs[k] = x.op == trace.CONSTANT and trace.constant(x.settings[1], Double) or elementwise.cast(x, Double)
    end
    return elementwise.cast(trace.node(op, inputs, rows, full.width, Double), Class)
end

local function fits_as_it_is(b, a)
    if b.Class ~= a.Class or b.width ~= a.width and b.width ~= 1 then return false end
    return b.layout == a.layout and b.height == a.height or not b.layout and b.height == 1
end

---Records an elementwise op. Its operands are traced values, matrices and numbers.
---@param name string
---@param ... any
---@return any
function apply(name, ...)
    -- A trainer records every op at every step, so the usual ones go past the general rules.
    local count, a, b = select("#", ...), ...
    local is_usual = count <= 2 and trace.is_plain_operand(a) and trace.is_floating(a.Class)
    if is_usual and (count == 1 or trace.is_plain_operand(b) and fits_as_it_is(b, a)) then
        return trace.like(a, ops[name], { a, b })
    end
    return record_checked(name, ...)
end
elementwise.apply = apply

---@param a nerv.Node
---@param b nerv.Node
---@return nerv.Node
function elementwise.add(a, b) return trace.like(a, ops.add, { a, b }) end

local function op_for(name, row)
    local formula, rule, parameters = row.formula or name, row[2], row.parameters
    local kernel = native.matrix[formula] or native.ops[formula]
    local op = { name = name, fuses = "map", formula = formula, parameters = parameters, any_type = row.any_type }
    function op.run(out, inputs)
        if parameters then return kernel(out, inputs[1], inputs[2], unpack(parameters)) end
        kernel(out, unpack(inputs))
    end
    op.gradient = rule
        and function(g, y, ...)
            local gradients = { rule(g, y, ...) }
            for k, x in ipairs(y.inputs) do
                gradients[k] = x.varies and gradients[k] and broadcast.reduced(gradients[k], x) or nil
            end
            return unpack(gradients, 1, #y.inputs)
        end
    return op
end

for name, row in pairs(ROWS) do
    ops[name] = op_for(name, row)
    local instead = ("y = a:%s(%s)"):format(name, ("b, c"):sub(1, math.max(0, 3 * row[1] - 5)))
    if native.matrix[name] then
        trace.methods[name] = function(...)
            local count = select("#", ...)
            if count == row[1] then return apply(name, ...) end
            if count < row[1] then errors.raise("%s: an operand is missing; write %s", name, instead) end
            return forms.writing(name, name == "add" and "y = a + b, or y = alpha * a + beta * b," or instead, ...)
        end
    end
end
elementwise.ADD = ops.add

local general_power = trace.methods.pow

-- These are many times quicker than the general power.
function trace.methods.pow(x, ...)
    local power = select("#", ...) == 1 and ...
    if type(power) ~= "number" or power ~= 2 and power ~= 0.5 then return general_power(x, ...) end
    forms.floating("pow", trace.operand("pow", x))
    return power == 2 and times(x, x) or apply("sqrt", x)
end

return elementwise
