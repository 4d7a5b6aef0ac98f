-- Gives traced values their methods, and takes the calls in which a plain matrix meets one. Each file here holds some
-- ops: how a method records one, how it runs, and its gradient.
local access = require("nerv.engine.rules.access")
local errors = require("nerv.errors")
local evaluate = require("nerv.engine.evaluate")
local forms = require("nerv.engine.rules.forms")
local native = require("nerv.native")
local shapes = require("nerv.engine.rules.shapes")
local trace = require("nerv.engine.trace")
local tree = require("nerv.engine.tree")

require("nerv.engine.rules.distances")
require("nerv.engine.rules.order")
require("nerv.engine.rules.products")
require("nerv.engine.rules.reductions")
require("nerv.engine.rules.stft")

local Value, methods = trace.Value, trace.methods

function Value.__index(x, key)
    if type(key) == "number" then return access.index(x, key) end
    if key == "__typename" then return x.Class.__typename end
    return methods[key]
end

function Value.__newindex(x, key, value)
    if type(key) == "number" then
        errors.raise("cannot write into a traced value; write y = mask:where(value, x) instead")
    end
    rawset(x, key, value)
end

function Value.__tostring(x)
    if rawequal(x.trace, trace.current) then return tostring(evaluate.read(trace.operand("print", x))) end
    return ("[a %s, kept from an earlier trace]"):format(trace.describe(x))
end

function Value.__describe(x) return "a traced " .. trace.describe(x) end

shapes.functions.index = access.index

local function binding_named(name)
    for _, bindings in pairs(native) do
        if type(bindings[name]) == "function" then return bindings[name] end
    end
end

local function as_traced(argument) return native.trace.learned(argument) and trace.borrowed(argument) or argument end

local function take(name, ...)
    local rule, arguments = methods[name] or shapes.functions[name], tree.changed(tree.pack(...), as_traced)
    for _, argument in ipairs(tree.leaves(arguments)) do
        if trace.node_of(argument) then
            if rule then return true, rule(tree.unpack(arguments)) end
            local complaint = "this op has no gradient; give it x:detach(), or one of your own with nerv.with_gradient"
            return true, forms.on_contents(name, binding_named(name), complaint, tree.unpack(arguments))
        end
    end
    return false
end

native.trace.set_tracer(take, trace.keep_copies)
