-- What the library's layers and networks share.
local ParamRepo = require("nerv.params.repo")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local gradients = require("nerv.params.gradients")
local native = require("nerv.native")
local params = require("nerv.params")

local support = {}

support.PORTS = checks.rule("a list of matrices, one for each port", checks.table.accepts)

---Raises an error unless two of a layer's widths agree.
---@param layer nerv.Layer
---@param first integer
---@param second integer
function support.require_equal_widths(layer, first, second)
    if first ~= second then
        errors.raise("layer %s: its ports must be equally wide, not %d and %d", layer.id, first, second)
    end
end

---Raises an error unless a layer has one input and one output, equally wide.
---@param layer nerv.Layer
---@return integer width
function support.require_one_width(layer)
    layer:check_dim_len(1, 1)
    support.require_equal_widths(layer, layer.dim_in[1], layer.dim_out[1])
    return layer.dim_in[1]
end

---Raises an error unless a layer has two inputs, and either no output or a single column.
---@param layer nerv.Layer
function support.require_loss_ports(layer)
    layer:check_dim_len(2, -1)
    if #layer.dim_out > 1 or (layer.dim_out[1] or 1) ~= 1 then
        errors.raise("layer %s: dim_out must be {1} or {}, not {%s}", layer.id, table.concat(layer.dim_out, ", "))
    end
end

---Raises an error unless each layer has one input and one output, and takes what the one before it gives.
---@param layers nerv.Layer[]
function support.require_chain(layers)
    for k, layer in ipairs(layers) do
        layer:check_dim_len(1, 1)
        local before = layers[k - 1]
        if before and before.dim_out[1] ~= layer.dim_in[1] then
            local message = "layer %s takes %d columns, but layer %s before it gives %d"
            errors.raise(message, layer.id, layer.dim_in[1], before.id, before.dim_out[1])
        end
    end
end

---The entries of `conf` that a layer's class has `_RULES` for, or else its `_DEFAULTS`.
---@param layer nerv.Layer
---@param conf table
---@return table
function support.settings(layer, conf)
    local given = {}
    for name in pairs(layer._RULES) do
        given[name] = conf[name]
    end
    return checks.options("layer " .. layer.id, given, layer._RULES, layer._DEFAULTS)
end

---How many utterances a layer's batch holds.
---@param layer nerv.Layer
---@return integer
function support.utterance_count(layer)
    local lengths = layer.gconf.lengths
    return lengths and checks.value("gconf", "lengths", lengths, checks.matrix):nrow() * lengths:ncol() or 1
end

---Zeroes the padded rows that a layer inside `outer` has written. Whatever it made of them must not reach the gradients
---of its neighbours' parameters.
---@param outer nerv.Layer
---@param ports nerv.Ports may have gaps
function support.clear_padding(outer, ports)
    if not outer.gconf.lengths then return end
    for _, m in pairs(ports) do
        native.ops.zero_padding(m, m, outer.gconf.lengths)
    end
end

---Returns a loss's target, which must have the prediction's shape: a row or a column would be broadcast unnoticed.
---@param prediction nerv.Matrix
---@param target nerv.Matrix
---@return nerv.Matrix
function support.target_for(prediction, target)
    local fits = checks.matrix.accepts(target)
        and target:nrow() == prediction:nrow()
        and target:ncol() == prediction:ncol()
    if not fits then
        errors.raise("the target must be %s, not %s", errors.describe(prediction), errors.describe(target))
    end
    return target
end

---Returns `conf[name]`, which must be a matrix parameter of this shape.
---@param layer nerv.Layer
---@param conf table
---@param name string
---@param nrow integer
---@param ncol integer
---@return nerv.MatrixParam
function support.require_param(layer, conf, name, nrow, ncol)
    local where = "layer " .. layer.id
    local param = checks.value(where, name, conf[name], class.rule("nerv.MatrixParam"))
    local trans = checks.value(where, name .. ".trans", param.trans, checks.matrix)
    if trans:nrow() ~= nrow or trans:ncol() ~= ncol then
        errors.raise("%s: %s must be %dx%d, but %s is %s", where, name, nrow, ncol, param.id, errors.describe(trans))
    end
    return param
end

---Hands the weights and the bias of `x weights + bias` their gradients.
---@param weights nerv.MatrixParam
---@param bias nerv.MatrixParam
---@param x nerv.Matrix
---@param output_error nerv.Matrix
---@param without_decay boolean?
function support.update_affine(weights, bias, x, output_error, without_decay)
    if not weights.frozen then
        local update = without_decay and params.MatrixParam.update or weights.update
        update(weights, gradients.buffer(weights):mul(x, output_error, "T", "N"))
    end
    if not bias.frozen then bias:update(gradients.buffer(bias):colsum(output_error)) end
end

local function name_layer(layer, message)
    if type(message) ~= "string" then return message end
    local rest = errors.without_place(message)
    local place, inner = message:sub(1, #message - #rest), rest:match("^in layer (.*)$")
    return ("%sin layer %s%s"):format(place, tostring(layer.id), inner and "/" .. inner or ": " .. rest)
end

---Calls one of a layer's methods. An error gains the layer's id, and so in a nested network the path to it.
---@param layer nerv.Layer
---@param method string
---@param ... any
function support.call(layer, method, ...)
    local succeeded, problem = pcall(layer[method], layer, ...)
    if not succeeded then error(name_layer(layer, problem), 0) end
end

---The layers inside a layer, if it says that it has any.
---@param layer nerv.Layer|{ _sublayers: nerv.Layer[]? }
---@return nerv.Layer[]
function support.sublayers(layer) return layer._sublayers or {} end

---The first of some layers, or of those inside them, that looks across frames.
---@param layers nerv.Layer[]
---@return nerv.Layer?
function support.find_spanning(layers)
    for _, layer in ipairs(layers) do
        if layer.spans_frames or layer.needs_whole_utterance then return layer end
        local found = support.find_spanning(support.sublayers(layer))
        if found then return found end
    end
end

---The parameters of some layers, in their order.
---@param layers nerv.Layer[]
---@return nerv.ParamRepo
function support.params_of(layers)
    local repos = {}
    for k, layer in ipairs(layers) do
        repos[k] = layer:get_params()
    end
    return ParamRepo.merge(repos)
end

return support
