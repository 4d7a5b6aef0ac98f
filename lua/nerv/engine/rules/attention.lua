-- Attention, with its positions. kernels/attention.h describes the operands.
local batching = require("nerv.engine.batching")
local elementwise = require("nerv.engine.rules.elementwise")
local errors = require("nerv.errors")
local evaluate = require("nerv.engine.evaluate")
local forms = require("nerv.engine.rules.forms")
local layouts = require("nerv.engine.layout")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local precision = require("nerv.engine.precision")
local shapes = require("nerv.engine.rules.shapes")
local trace = require("nerv.engine.trace")

local attention = {}

---A reach without a limit.
attention.ENDLESS = 2 ^ 29

-- These ops have many operands, some of them optional. So their settings are names, each followed by its value, and
-- before those the names of their inputs.
local function by_name(op, named, names, rows, width, Class)
    local inputs, settings = {}, {}
    for _, name in ipairs(names) do
        if trace.node_of(named[name]) then
            inputs[#inputs + 1], settings[#inputs + 1] = named[name], name
        end
    end
    for _, name in ipairs(names) do
        if named[name] ~= nil and not trace.node_of(named[name]) then
            table.insert(settings, name)
            table.insert(settings, named[name])
        end
    end
    return trace.node(op, inputs, rows, width, Class, settings)
end

local function named_in(node, inputs)
    local named, settings = {}, node.settings
    for k, input in ipairs(inputs) do
        named[settings[k]] = input
    end
    for k = #inputs + 1, #settings, 2 do
        named[settings[k]] = settings[k + 1]
    end
    return named
end

local function names(text, ...)
    local list = {}
    for name in table.concat({ text, ... }, " "):gmatch("%S+") do
        table.insert(list, name)
    end
    return list
end

-- Neighbours among q, k and v that are all the columns of one value are taken as that value, so that their gradients
-- are written side by side too. It has the name of the first of them.
local function join_neighbours(named)
    local parts = { named.q, named.k, named.v }
    for _, run in ipairs({ { 1, 3 }, { 2, 3 }, { 1, 2 } }) do
        local whole, col = parts[run[1]].inputs[1], 0
        for place = run[1], run[2] do
            local part = parts[place]
            local follows = part.op == shapes.SLICE and rawequal(part.inputs[1], whole) and part.settings[2] == col
            col = follows and trace.rows_of(part) == trace.rows_of(whole) and col + part.width or -math.huge
        end
        if col > 0 and col == whole.width then
            for place = run[1], run[2] do
                named[("qkv"):sub(place, place)] = place == run[1] and whole or nil
            end
            return
        end
    end
end

local function split_neighbours(named, width)
    for _, pair in ipairs({ { "q", "k" }, { "k", "v" } }) do
        local whole = named[pair[1]]
        if not named[pair[2]] then
            named[pair[1]], named[pair[2]] = whole:cols(0, width), whole:cols(width, whole:ncol())
        end
    end
    return named
end

local DIFFERENTIABLE = names("q k v table biases")
local PLAN = "heads scale before after chunk lag is_rotary"
local FORWARD = "q k v table biases log_sums query_starts key_starts width zero " .. PLAN
local ATTEND_NAMES = names(FORWARD, "may_split_keys")
local RESULT_NAMES = names("result given_q given_k given_v given_table given_biases out", FORWARD)
local GRADIENT_NAMES = names(FORWARD, "out at_out at_q at_k at_v at_table at_biases")
local ROTARY_NAMES = names("x bias k query_starts key_starts lag width turned")
local STREAMED_NAMES = names("q k v weight bias precision", PLAN)

-- The gradient goes past these, from RESULT straight to the operands that the script gave.
local function passed_by() end

local ROTARY = {
    name = "rotary",
    gradient = passed_by,
    run = function(out, inputs, node)
        local named = named_in(node, inputs)
        named.out = out
        native.attention.rotary(named)
    end,
}

local ATTEND = {
    name = "attention",
    gradient = passed_by,
    run = function(out, inputs, node)
        local named = named_in(node, inputs)
        named.out = out
        native.attention.attention(split_neighbours(named, named.width))
    end,
}

local GRADIENT = {
    name = "attention_grad",
    run = function(out, inputs, node)
        local named = named_in(node, inputs)
        local at = { out = named.at_out, deltas = out }
        for _, name in ipairs(DIFFERENTIABLE) do
            at[name] = named["at_" .. name]
        end
        local width = named.width
        native.attention.attention_grad(split_neighbours(named, width), split_neighbours(at, width), named.is_rotary)
    end,
}

local RESULT = { name = "attention", is_identity = true, gradient = passed_by }

function RESULT.gradients(g, y)
    local named, gradients = named_in(y, y.inputs), {}
    named.at_out = elementwise.cast(g, named.out.Class)
    for _, name in ipairs(DIFFERENTIABLE) do
        local x = named[name]
        named["at_" .. name] = x and shapes.room(trace.rows_of(x), x.width, x.Class)
    end
    local writer = by_name(GRADIENT, named, GRADIENT_NAMES, trace.rows_of(y), named.heads, named.log_sums.Class)
    for k, input in ipairs(y.inputs) do
        local name = y.settings[k]:match("^given_(.*)")
        gradients[k] = name and elementwise.cast(shapes.written(named["at_" .. name], writer), input.Class)
    end
    return gradients
end

local function computed_in(x) return trace.is_wide(x.Class) and x.Class or forms.class_beside(x, "Float") end

-- A projection's bias is added on the way, which spares a pass.
local function rotated(x, Class, named)
    local sum, bias = x.inputs[1], x.op == elementwise.ADD and x.inputs[2]
    local is_row = bias and not bias.layout and bias.height == 1 and bias.width == x.width
    if is_row and trace.is_wide(x.Class) and trace.rows_of(sum) == trace.rows_of(x) and sum.width == x.width then
        named.x, named.bias = elementwise.cast(sum, Class), bias
    else
        named.x = elementwise.cast(x, Class)
    end
    return by_name(ROTARY, named, ROTARY_NAMES, trace.rows_of(x), x.width, Class)
end

local function rotate_queries_and_keys(named, Class)
    local width, keys = named.width / named.heads, named.key_starts
    if named.k then
        named.k = rotated(named.k, Class, {
            query_starts = keys,
            key_starts = keys,
            lag = 0,
            width = width,
            turned = named.width,
        })
    end
    named.q = rotated(named.q, Class, {
        k = named.k,
        query_starts = named.query_starts,
        key_starts = keys,
        lag = named.lag,
        width = width,
        turned = (named.k and 1 or 2) * named.width,
    })
end

local SINUSOIDS = {
    name = "sinusoids",
    gradient = false,
    run = function(out, _, node) native.attention.sinusoids(out, node.settings[1]) end,
}

-- All the layers of a trace share them.
local function sinusoids(before, after, width, Class)
    local current, name = trace.current, ("sinusoids %d %d %d %s"):format(before, after, width, Class.__typename)
    current[name] = current[name] or trace.node(SINUSOIDS, {}, before + 1 + after, width, Class, { before })
    return current[name]
end

local function longest(x)
    local layout = x.layout
    return not layout and x.height or layout.frames or (layouts.measure(layout:list()))
end

-- The table's height is part of the program, so it takes few values.
local function add_distances(named, weight, bias)
    local function farthest(reach, rows) return math.min(reach + named.chunk, layouts.power_of_two_from(rows)) - 1 end
    local before, after = farthest(named.before, longest(named.k)), farthest(named.after, longest(named.q) + named.lag)
    named.zero, named.table = before, sinusoids(before, after, weight.height, weight.Class) * weight
    local rows, heads = named.table.height, named.heads
    named.biases = named.table:mul_elem(bias):reshape(rows * heads, weight.width / heads):rowsum():reshape(rows, heads)
end

local function operand_class(q, plan)
    local rounds = plan.precision == "bf16" and precision.DEVICES[matrix.device_of(q.Class)]
    return rounds and matrix.type_of(q.Class) == "Float" and forms.class_beside(q, "BFloat16") or q.Class
end

local function record_whole(named)
    local q, k, v = named.q, named.k, named.v
    local rows, Class = trace.rows_of(q), operand_class(q, named)
    named.width, named.zero = q.width, 0
    named.query_starts, named.key_starts = q.layout and q.layout:starts() or nil, k.layout and k.layout:starts() or nil
    if named.weight then add_distances(named, named.weight, named.bias) end
    if named.lag == 0 then join_neighbours(named) end
    for _, name in ipairs(DIFFERENTIABLE) do
        named["given_" .. name] = named[name]
    end
    if named.is_rotary then rotate_queries_and_keys(named, Class) end
    for _, name in ipairs(DIFFERENTIABLE) do
        named[name] = named[name] and elementwise.cast(named[name], name == "biases" and computed_in(q) or Class)
    end
    named.log_sums = shapes.room(rows, named.heads, computed_in(q))
    named.out = by_name(ATTEND, named, ATTEND_NAMES, rows, v.width, Class)
    named.log_sums, named.result = shapes.written(named.log_sums, named.out), elementwise.cast(named.out, q.Class)
    return by_name(RESULT, named, RESULT_NAMES, rows, v.width, q.Class)
end

---Records attention on plain matrices, and runs its ops one by one. A decoder's shapes change at every call, so a
---program would not pay.
---@param record fun(named: table): nerv.Node
---@param named table
---@return nerv.Matrix
function attention.at_once(record, named)
    return trace.within(trace.new({}), function()
        for _, name in ipairs(STREAMED_NAMES) do
            if native.core.is_matrix(named[name]) then named[name] = trace.input(named[name]) end
        end
        return evaluate.read(record(named))
    end)
end

local STREAMED = { name = "attention", gradient = false, streamed_inputs = function(node) return #node.inputs end }

-- It holds back the queries whose keys have yet to come, and the keys that a later query will see. Only distances
-- matter, so positions count from the first of those keys, which starts a chunk.
function STREAMED.stream(held, node, operands, is_last)
    local named = named_in(node, operands)
    for _, name in ipairs({ "q", "k", "v" }) do
        named[name] = native.core.vcat(held[name] and { held[name], named[name] } or { named[name] })
    end
    local q, k, v, chunk = named.q, named.k, named.v, named.chunk
    local function chunk_start(position) return math.max(0, position - position % chunk) end
    local first = k:nrow() - q:nrow()
    local stop = is_last and k:nrow() or math.max(first, chunk_start(k:nrow() - named.after))
    local kept = chunk_start(stop - named.before)
    held.q, held.k, held.v = q:rows(stop - first, q:nrow()), k:rows(kept, k:nrow()), v:rows(kept, v:nrow())
    if stop == first then return node.Class(0, node.width) end
    named.q, named.lag = q:rows(0, stop - first), k:nrow() - stop
    return attention.at_once(record_whole, named)
end

---@param named table q, k, v, any `weight` and `bias` of relative positions, `precision`, and PLAN
---@return nerv.Node
function attention.record(named)
    local q, k = named.q, named.k
    if (not q.layout) ~= not k.layout then trace.unbatched() end
    if trace.current.is_in_chunks then errors.raise("attention: it cannot hold frames back inside a classic layer") end
    local can_stream = named.after < attention.ENDLESS and trace.rows_of(q) == trace.rows_of(k)
    batching.note_spanning(not can_stream)
    if not (trace.current.stays_batched and q.layout and can_stream) then return record_whole(named) end
    return by_name(STREAMED, named, STREAMED_NAMES, q.layout, named.v.width, q.Class)
end

return attention
