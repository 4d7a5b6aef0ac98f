-- `net:forward`: a network's output in evaluation mode.
local call = require("nerv.layers.call")
local checks = require("nerv.checks")
local cuda = require("nerv.cuda")
local engine_utterances = require("nerv.engine.rules.utterances")
local errors = require("nerv.errors")
local inputs = require("nerv.nn.inputs")
local layouts = require("nerv.engine.layout")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local products = require("nerv.engine.rules.products")
local support = require("nerv.layers.support")
local trace = require("nerv.engine.trace")
local tree = require("nerv.engine.tree")
local utterances = require("nerv.nn.utterances")

local OPTIONS =
    { upto = checks.string, lengths = utterances.LENGTHS, precision = checks.one_of("fp32", "tf32", "bf16", "int8") }

local function layers_up_to(net, id)
    local ids = {}
    for k, layer in ipairs(net._layers) do
        if layer.id == id then return { unpack(net._layers, 1, k) } end
        ids[k] = layer.id
    end
    errors.raise("forward: there is no layer %s; the layers are %s", id, table.concat(ids, ", "))
end

local function pads(layers)
    for _, layer in ipairs(layers) do
        if not support.is_traceable(layer) or pads(support.sublayers(layer)) then return true end
    end
    return false
end

-- To the ops, int8 is a bf16 that the host takes further.
local function for_ops(precision) return precision == "int8" and "bf16" or precision or products.precision() end

---Gives the traced output for an input, its nodes, and their matrices. On the GPU sizes are rounded up, so that few
---graphs serve them all, and the next run may then overwrite those matrices.
---@param how { lengths: integer[]?, is_lone: boolean?, finish: function? } `finish` changes each node of the output
local function run(net, layers, precision, given, how)
    local is_gpu, is_traceable = net.device == "cuda", not pads(layers)
    local recorded = trace.new({
        training = false,
        precision = precision or is_gpu and products.precision() or nil,
        rounds = is_gpu and is_traceable and not native.cuda.is_capturing(),
    })
    recorded.is_lone = how.is_lone and not recorded.rounds
    local function body(x)
        local output = cuda.with_precision(for_ops(precision), call.in_turn, layers, x)
        return how.finish and tree.map(output, how.finish) or output
    end
    local x = trace.within(recorded, inputs.traced, given, how.lengths, net.device)
    return net._inference:call(
        recorded,
        body,
        x,
        is_traceable and not how.finish and #layers .. for_ops(precision) or nil
    )
end

---The results as the caller's own, without spare rows.
local function handed_over(output, nodes, results)
    for k, y in ipairs(nodes) do
        if y.trace.rounds then
            local all = results[k]
            results[k] = all:rows(0, y.layout and y.layout.has_tail and y.layout:total() or y.height):clone()
            all:free()
        end
    end
    return tree.filled(output, results)
end

---@return nerv.Layout
local function layout_of(y)
    if not y.layout then errors.raise("forward: the output has no rows for each utterance") end
    return y.layout
end

local function on_one(net, layers, x, precision)
    local lists = inputs.map(x, function(m) return { m } end)
    return handed_over(run(net, layers, precision, lists, { is_lone = true }))
end

local function on_padded(net, layers, x, lengths, precision)
    local after, frames =
        {}, tree.leaves(net:_frames_after(layers, inputs.map(x, function(m) return m:nrow() / #lengths end)))
    local function padded(y)
        local layout = layout_of(y)
        table.insert(after, layouts.column(layout:list()))
        return engine_utterances.padded(y, layout:padded(math.max(frames[#after], (layouts.measure(layout:list())))))
    end
    local output, nodes, results = run(net, layers, precision, x, { lengths = lengths, finish = padded })
    return handed_over(output, nodes, results), tree.filled(output, after)
end

-- Beyond this many rows, a batch for layers that pad may not be mostly padding.
local ROWS_PADDED_FREELY = 2 ^ 14

local function groups_of(lengths, layers)
    local order, longest, total = {}, layouts.measure(lengths)
    for b = 1, #lengths do
        order[b] = b
    end
    if longest * #lengths <= math.max(2 * total, ROWS_PADDED_FREELY) or not pads(layers) then return { order } end
    table.sort(order, function(a, b) return lengths[a] > lengths[b] or lengths[a] == lengths[b] and a < b end)
    local groups = {}
    for _, b in ipairs(order) do
        local group = groups[#groups]
        if not group or 2 * lengths[b] < lengths[group[1]] then table.insert(groups, {}) end
        table.insert(groups[#groups], b)
    end
    return groups
end

local function on_list(net, layers, lists, precision)
    local lengths, found, output = inputs.lengths_of("forward", net.dim_in, lists), {}, nil
    for _, group in ipairs(groups_of(inputs.first(lengths), layers)) do
        local own = inputs.map(lists, function(list)
            return tree.map(group, function(b) return list[b] end)
        end)
        local nodes, results
        output, nodes, results = run(net, layers, precision, own, {})
        for k, y in ipairs(nodes) do
            local row, layout = 0, layout_of(y)
            found[k] = found[k] or {}
            for place, length in ipairs(layout:list()) do
                found[k][group[place]], row = results[k]:rows(row, row + length):clone(), row + length
            end
            results[k]:free()
        end
    end
    return tree.filled(output, found)
end

local function is_traced(net, x)
    if not trace.current then return false end
    for _, leaf in ipairs(tree.leaves(x)) do
        if trace.node_of(leaf) or native.trace.learned(leaf) then return true end
    end
    for _, param in ipairs(net:params()) do
        if trace.current.learned[param.trans] or trace.current.variables[param.trans] then return true end
    end
    return false
end

-- Inside a traced function the network is part of that function, and the gradient passes through it.
local function within_trace(net, layers, x, settings)
    local Float = matrix.class(net.device, "Float")
    if settings.lengths or inputs.is_list(x) then
        errors.raise("forward: inside a traced function it takes one utterance")
    end
    x = inputs.each(
        "forward",
        net.dim_in,
        x,
        function(entry) return trace.operand("forward", entry, "the input"):to(Float) end
    )
    return call.evaluating(cuda.with_precision, for_ops(settings.precision), call.in_turn, layers, x)
end

---@param net nerv.Network
---@param x any
---@param options nerv.ForwardOptions?
---@return any output
---@return any lengths
return function(net, x, options)
    local settings = checks.options("forward", options, OPTIONS)
    if settings.precision == "int8" and net.device ~= "host" then errors.raise('forward: "int8" is for the host') end
    local layers = settings.upto and layers_up_to(net, settings.upto) or net._layers
    if is_traced(net, x) then return within_trace(net, layers, x, settings) end
    x = inputs.widened(net.dim_in, inputs.by_name("forward", x))
    if inputs.is_list(x) then
        if settings.lengths then errors.raise("forward: a list of utterances takes no lengths") end
        return next(x) == nil and {} or on_list(net, layers, x, settings.precision)
    end
    net:_require_input("forward", x)
    if not settings.lengths then return on_one(net, layers, x, settings.precision) end
    local lengths = inputs.map(x, function(m) return utterances.checked_lengths("forward", settings.lengths, m) end)
    return on_padded(net, layers, x, inputs.first(lengths), settings.precision)
end
