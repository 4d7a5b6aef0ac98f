-- The methods that ask about a value, copy it, read it or would write into it.
local broadcast = require("nerv.engine.rules.broadcast")
local checks = require("nerv.checks")
local elementwise = require("nerv.engine.rules.elementwise")
local errors = require("nerv.errors")
local evaluate = require("nerv.engine.evaluate")
local forms = require("nerv.engine.rules.forms")
local matrix = require("nerv.matrix")
local nerv = require("nerv.namespace")
local shapes = require("nerv.engine.rules.shapes")
local trace = require("nerv.engine.trace")

local access, methods = {}, trace.methods

access.SAME = { name = "clone", is_identity = true, gradient = function(g) return g end }
local DETACHED = { name = "detach", is_identity = true, gradient = false }

function methods.nrow(given)
    local x = trace.operand("nrow", given)
    return x.layout and x.layout.is_per_utterance and 1 or forms.unbatched("nrow", x).height
end

function methods.ncol(x) return trace.operand("ncol", x).width end

function methods.dim(x) return trace.operand("dim", x).is_row and 1 or 2 end

function methods.clone(given)
    local x = trace.operand("clone", given)
    return trace.like(x, access.SAME, { x })
end

function methods.detach(given)
    local x = trace.operand("detach", given)
    return trace.like(x, DETACHED, { x })
end

function methods.to(x, Class)
    if type(Class) ~= "table" or not matrix.type_of(Class) then
        errors.raise("to: the class must be a matrix class such as nerv.MMatrixFloat, not %s", errors.describe(Class))
    end
    return elementwise.cast(trace.operand("to", x), Class)
end

function methods.new_to_host(given)
    local x = trace.operand("new_to_host", given)
    return elementwise.cast(x, matrix.class("host", matrix.type_of(x.Class)))
end

for name in ("get get_elem totable describe stride get_dataref_value save"):gmatch("%S+") do
    methods[name] = function(x, ...)
        local contents = evaluate.read(trace.operand(name, x))
        trace.current.has_given_numbers = true
        return nerv.Matrix[name](contents, ...)
    end
end

for name in ("ptr to_dlpack"):gmatch("%S+") do
    local complaint = "no gradient can pass through an address; use x:detach(), or nerv.with_gradient"
    methods[name] = function(...) return forms.on_contents(name, nerv.Matrix[name], complaint, ...) end
end

-- The program decides when a value's memory is reused.
function methods.free(x) trace.operand("free", x) end

local WRITES = {
    add_row = "y = x + row",
    scale_rows_by_row = "y = x:mul_elem(row)",
    scale_rows_by_col = "y = x:mul_elem(col)",
    clip = "y = x:clamp(low, high)",
    set = "y = mask:where(value, x)",
    set_elem = "y = mask:where(value, x)",
    generate = "y = x + Class(nrow, ncol):generate(f)",
    expand_frm = "y = nerv.speech.splice(x, context, context)",
    rearrange_frm = "y = x:trans():gather_rows(order):trans()",
    copy_rows_fromh_by_idx = "y = x:gather_rows(index)",
    copy_from = "y = x:to(Class), nerv.vcat(parts) or nerv.hcat(parts)",
}
WRITES.copy_fromh, WRITES.copy_fromd = WRITES.copy_from, WRITES.copy_from

for name, instead in pairs(WRITES) do
    methods[name] = function(...) return forms.writing(name, instead, ...) end
end

for name in ("copy_to copy_toh copy_tod"):gmatch("%S+") do
    methods[name] = function(x, out, ...)
        forms.writing("copy_from", WRITES.copy_from, out, x, ...)
        return x
    end
end

-- The script gets a name for the contents, and ops take those, so a later fill changes nothing that they have read.
function methods.create(given)
    local blank = broadcast.filled(0, trace.operand("create", given))
    local name = trace.like(blank, access.SAME, { blank })
    name.successor, blank.is_blank = blank, true
    return name
end

local function random_op(name)
    local function run(out, _, node) out[name](out, unpack(node.settings)) end
    return { name = name, run = run, gradient = false, has_effects = true }
end

local UNIFORM, NORMAL = random_op("uniform"), random_op("normal")
access.UNIFORM = UNIFORM

-- What `x:create()` gives may be filled, until a view has been taken of it.
local FILLS = {
    fill = function(x, value) return broadcast.expanded(elementwise.apply("add", broadcast.filled(0, x), value), x) end,
    scatter_add_rows = shapes.scattered,
    uniform = function(x, low, high)
        low, high = checks.value("uniform", "low", low or 0, checks.finite), high or 1
        return trace.like(
            forms.floating("uniform", x),
            UNIFORM,
            {},
            { low, checks.value("uniform", "high", high, checks.finite) }
        )
    end,
    normal = function(x, mean, deviation)
        return trace.like(forms.floating("normal", x), NORMAL, {}, { 0, 1 }) * (deviation or 1) + (mean or 0)
    end,
}

for name, filled in pairs(FILLS) do
    methods[name] = function(x, ...)
        local contents = getmetatable(x) == trace.Value and trace.operand(name, x)
        if not (contents and x.successor and contents.is_blank) then
            return forms.writing(name, ("y = x:create():%s(...)"):format(name), x, ...)
        end
        x.successor = filled(contents, ...)
        x.successor.is_blank = true
        return x
    end
end

---@param x nerv.Node
---@param k number
---@return any row or, of a row, its element
function access.index(x, k)
    local chosen = x.is_row and x:cols(k, k + 1) or x:rows(k, k + 1)
    chosen.is_row = true
    return x.is_row and chosen:sum() or chosen
end

return access
