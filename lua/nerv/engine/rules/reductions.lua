-- Reductions and softmax. In a batch, those over rows work within each utterance.
local batching = require("nerv.engine.batching")
local broadcast = require("nerv.engine.rules.broadcast")
local elementwise = require("nerv.engine.rules.elementwise")
local errors = require("nerv.errors")
local forms = require("nerv.engine.rules.forms")
local native = require("nerv.native")
local scalar = require("nerv.engine.scalar")
local trace = require("nerv.engine.trace")

local methods, cast = trace.methods, elementwise.cast

-- Equal extremes share the gradient.
local function extreme_gradient(sum)
    return function(g, y, x)
        local chosen = x:eq(y)
        return chosen:mul_elem(g:div_elem(chosen[sum](chosen)))
    end
end

local function logsumexp_gradient(g, y, x) return (x - y):exp():mul_elem(g) end

local function op_for(name, gradient, formula)
    local function run(out, inputs) out[name](out, inputs[1]) end
    return { name = name, run = run, gradient = gradient, fuses = formula and "reduce_rows", formula = formula }
end

local ALONG_ROWS = {
    sum = broadcast.ROW_SUMS,
    mean = op_for("rowmean", function(g, _, x) return broadcast.expanded(g / x.width, x) end, "mean"),
    min = op_for("rowmin", extreme_gradient("rowsum"), "min"),
    max = op_for("rowmax", extreme_gradient("rowsum"), "max"),
    logsumexp = op_for("rowlogsumexp", logsumexp_gradient),
}

local DOWN_COLUMNS = {
    sum = broadcast.COLUMN_SUMS,
    mean = op_for("colmean", function(g, _, x) return broadcast.expanded(g / x.height, x) end),
    min = op_for("colmin", extreme_gradient("colsum")),
    max = op_for("colmax", extreme_gradient("colsum")),
    logsumexp = op_for("collogsumexp", logsumexp_gradient),
}

local WITHIN_UTTERANCES = {}
for _, statistic in ipairs({ "min", "max", "logsumexp" }) do
    local name = "utterance_" .. statistic
    WITHIN_UTTERANCES[statistic] = {
        name = name,
        run = function(out, inputs) native.packed[name](out, inputs[1], inputs[2]) end,
        gradient = DOWN_COLUMNS[statistic].gradient,
    }
end

local function result_class(name, statistic, x, length)
    local chooses = statistic == "min" or statistic == "max"
    if chooses and length == 0 then
        trace.refuse({ x }, "%s: there is no element to choose from in %s", name, trace.describe(x))
    end
    if chooses or trace.is_floating(x.Class) then return x.Class end
    return statistic == "sum" and forms.class_beside(x, "Long") or forms.floating(name, x).Class
end

local function along_rows(statistic, x)
    local Class = result_class("row" .. statistic, statistic, x, x.width)
    return trace.node(ALONG_ROWS[statistic], { x }, trace.rows_of(x), 1, Class)
end

local function down_columns(statistic, x)
    local layout = x.layout
    local Class = result_class("col" .. statistic, statistic, x, layout and layout:shortest() or x.height)
    -- In a step, the NaN of an utterance without frames would reach every weight.
    local avoids_nan = statistic == "mean" and trace.current.learns
    if avoids_nan and not layout and x.height == 0 then statistic = "sum" end
    if not layout then return trace.node(DOWN_COLUMNS[statistic], { x }, 1, x.width, Class) end
    if not trace.is_wide(Class) then trace.unbatched() end
    batching.note_spanning(true)
    if layout.is_per_utterance then return x end
    if WITHIN_UTTERANCES[statistic] then return broadcast.by_utterance(WITHIN_UTTERANCES[statistic], x) end
    local sums = broadcast.utterance_sums(x)
    if statistic == "sum" then return sums end
    local lengths = trace.node(elementwise.CAST, { layout:lengths() }, sums.layout, 1, Class)
    return sums / (avoids_nan and lengths:max_elem(trace.constant(1, Class)) or lengths)
end

-- A number would be a double, so no sum overflows a narrow type here either.
local function widened(name, x, ...)
    if ... then
        errors.raise("%s: takes no arguments; for each row or column, see rowsum, colsum and their like", name)
    end
    x = trace.operand(name, x, "the receiver")
    if trace.is_wide(x.Class) then return x end
    return cast(x, forms.class_beside(x, trace.is_floating(x.Class) and "Float" or "Double"))
end

for statistic in pairs(ALONG_ROWS) do
    for prefix, reduce in pairs({ row = along_rows, col = down_columns }) do
        local name = prefix .. statistic
        forms.unary(name, function(x) return reduce(statistic, x) end)
        local method = methods[name]
        -- Classic scripts write m:rowsum(m) for a new matrix.
        methods[name] = function(x, operand) return method(x, not rawequal(operand, x) and operand or nil) end
    end
    if statistic ~= "logsumexp" then
        methods[statistic] = function(...)
            return scalar(down_columns(statistic, along_rows(statistic, widened(statistic, ...))))
        end
    end
end

function methods.norm(...)
    local squares = down_columns("sum", along_rows("sum", widened("norm", ...):pow(2)))
    -- The root of 0 has no slope, and the norm's is taken as 0 there.
    return scalar(squares:where(squares:where(squares, 1):sqrt(), 0))
end

local ARGMAX = { name = "argmax", gradient = false, run = function(out, inputs) out:argmax(inputs[1]) end }

forms.unary("argmax", function(x)
    result_class("argmax", "max", x, x.width)
    return trace.node(ARGMAX, { x }, trace.rows_of(x), 1, forms.class_beside(x, "Int"))
end)

function methods.rowmax_idx(given)
    local x = trace.operand("rowmax_idx", given)
    return x:rowmax(), trace.is_wide(x.Class) and cast(x:argmax(), x.Class) or x:argmax()
end

function methods.colsame(a, b) return methods.eq(a, b):colsum() end

local SOFTMAXES = {
    softmax = function(g, y) return (g - g:mul_elem(y):rowsum()):mul_elem(y) end,
    log_softmax = function(g, y) return g - y:exp():mul_elem(g:rowsum()) end,
}

for name, gradient in pairs(SOFTMAXES) do
    local op = op_for(name, gradient)
    forms.unary(name, function(x) return trace.like(forms.floating(name, x), op, { x }) end)
end
