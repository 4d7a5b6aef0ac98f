-- A layer that is one function of one utterance, as `nn.define` makes it.
local Layer = require("nerv.layers.layer")
local ParamRepo = require("nerv.params.repo")
local call = require("nerv.layers.call")
local checks = require("nerv.checks")
local class = require("nerv.class")
local derive_classic_methods = require("nerv.layers.derived")
local errors = require("nerv.errors")
local layouts = require("nerv.engine.layout")
local matrix = require("nerv.matrix")
local nerv = require("nerv.namespace")
local parameters = require("nerv.nn.parameters")
local params = require("nerv.params")
local support = require("nerv.layers.support")
local trace = require("nerv.engine.trace")
local tree = require("nerv.engine.tree")

---What the function of `nn.define` gets as `self`. `conf` is the table that its maker was given, and `training` says
---the mode.
---```lua
---local nn = nerv.nn
---local scaled = nn.define("scaled", function(self, x) return x:mul_elem(self:param("gain", 1, x:ncol(), 1)) end)
---local layer = nn.sequential({ scaled() }, { dim_in = 3, device = "host" }):layers()[1]
---```
---@class nerv.DefinedLayer: nerv.Layer
---@field conf table
---@field training boolean
---@field _body function
---@field _parts table<string, any> its parameters and layers, by name
---@field _names string[] of those, in the order in which they were made
---@field _sublayers nerv.Layer[]
---@field _makers table<string, nerv.LayerMaker> that its layers were last asked for with
---@field _found table what calls have shown; `takes` and `gives` are its arguments and results, as widths
---@field _is_loaded boolean it was made with all its parts
---@field _is_apart boolean? it runs on one utterance at a time
---@field _takes_no_self boolean? its function is a plain one, as a loss is
---@field _is_unowned boolean? it is called directly, so nothing would train or save a parameter
local DefinedLayer = class.internal("nerv.DefinedLayer", Layer)

local DEFINED = class.rule("nerv.DefinedLayer")

DefinedLayer._is_defined = true

---The functions that `nn.define` has been given, by name.
---@type table<string, function>
DefinedLayer._BODIES = {}

---Those of them that were declared pure.
---@type table<function, boolean>
DefinedLayer._IS_PURE = setmetatable({}, { __mode = "k" })

local function list_sublayers(layer)
    layer._sublayers = {}
    for _, name in ipairs(layer._names) do
        if class.is_type(layer._parts[name], "nerv.Layer") then table.insert(layer._sublayers, layer._parts[name]) end
    end
end

local function show_found(layer)
    local found = layer._found
    layer.dim_in, layer.dim_out = tree.leaves(found.takes or {}), tree.leaves(found.gives or {})
    layer.spans_frames, layer.needs_whole_utterance = found.spans_frames, found.needs_whole_utterance
end

---@param id string
---@param gconf table
---@param conf table `definition`, its name, and `conf`; a saved model also gives `parts`, `names` and `found`
---@param body function? if not the last of that name
function DefinedLayer:__init(id, gconf, conf, body)
    self.id, self.gconf, self.conf, self.training = id, gconf, conf.conf or {}, false
    self._body = body or self._BODIES[conf.definition]
    if not self._body then
        errors.raise("it needs the layer %s; call nn.define for that first", errors.describe(conf.definition))
    end
    self._parts, self._names, self._found, self._makers = conf.parts or {}, conf.names or {}, conf.found or {}, {}
    self._is_loaded = self._found.gives ~= nil
    self._conf.parts, self._conf.names, self._conf.found = self._parts, self._names, self._found
    list_sublayers(self)
    show_found(self)
end

local function part_named(layer, where, name, kind)
    local part = layer._parts[checks.value(where, "the name", name, checks.string)]
    if part and not class.is_type(part, kind) then
        errors.raise("%s: %s is already %s", where, name, errors.describe(part))
    end
    if not part and trace.current == nil then
        errors.raise("%s: there is no %s, and only the layer's function makes one", where, name)
    end
    return part
end

-- A trainer must know to list its parameters again.
local function made_aside(make, ...)
    trace.current.parts_made = (trace.current.parts_made or 0) + 1
    return trace.within(nil, make, ...)
end

local function add_part(layer, name, part)
    local has_weights = not part.get_params or part._is_defined or next(part:get_params().params)
    if layer._is_loaded and has_weights then
        local message = "layer %s was saved without %s, which starts afresh; has its function changed?"
        nerv.warning(message, layer.id, name)
    end
    layer._names[#layer._names + 1] = not layer._parts[name] and name or nil
    layer._parts[name] = part
    list_sublayers(layer)
    return part
end

local function new_param(layer, name, nrow, ncol, first)
    if layer._is_unowned then
        errors.raise("param: a layer with parameters cannot be called directly; use self:layer(name, maker)")
    end
    local Class = params.matrix_class("layer " .. layer.id, layer.gconf)
    local param = (nrow == 1 and params.BiasParam or params.LinearTransParam)(layer.id .. "." .. name, layer.gconf)
    param.trans = Class(nrow, ncol)
    if type(first) == "number" then
        param.trans:fill(first)
    elseif first == nil then
        parameters.draw(param.trans, 1 / math.sqrt(nrow))
    elseif checks.matrix.accepts(first) and first:nrow() == nrow and first:ncol() == ncol then
        param.trans:copy_from(first)
    else
        errors.raise(
            "param: %s must start as a number or a plain %dx%d matrix, not %s",
            name,
            nrow,
            ncol,
            errors.describe(first)
        )
    end
    return add_part(layer, name, param)
end

---The parameter `ID.name`, which the first call makes. It starts as `first`, or else uniform within 1 / sqrt(nrow).
---```lua
---print(layer:param("gain", 1, 3)) --> 1 1 1
---```
---@param name string
---@param nrow integer
---@param ncol integer
---@param first number|nerv.Matrix|nil
---@return nerv.Matrix
function DefinedLayer:param(name, nrow, ncol, first)
    local param = part_named(checks.receiver("param", self, DEFINED), "param", name, "nerv.MatrixParam")
    checks.value("param", "nrow", nrow, checks.count)
    checks.value("param", "ncol", ncol, checks.count)
    param = param or made_aside(new_param, self, name, nrow, ncol, first)
    local values = trace.current and trace.param(param)
    local height, width = values and values.height or param.trans:nrow(), values and values.width or param.trans:ncol()
    if height ~= nrow or width ~= ncol then
        errors.raise("param: %s is %dx%d, not %dx%d", name, height, width, nrow, ncol)
    end
    return (values or param.trans) --[[@as nerv.Matrix]]
end

---The arguments of a call, with its width in place of each matrix. Anything else is left out.
---@param arguments table
---@return table
function DefinedLayer._widths_of(arguments)
    return tree.map(arguments, function(x)
        local node = trace.node_of(x)
        return node and node.width or checks.matrix.accepts(x) and x:ncol() or nil
    end)
end

local function new_layer(outer, name, maker, ...)
    local assembly = require("nerv.nn.assembly")
    checks.value("layer", "the second argument", maker, assembly.PART)
    local layer = assembly.inner_layer(maker, outer.id .. "." .. name, outer.gconf, ...)
    if outer._is_unowned and next(layer:get_params().params) then new_param(outer) end
    layer._is_unowned, outer._makers[name] = outer._is_unowned, class.is_type(maker, "nerv.LayerMaker") and maker or nil
    add_part(outer, name, layer)
    assembly.separate_ids({ outer })
    return layer
end

local function has_same_fields(a, b)
    for key, value in next, a do
        if not rawequal(value, rawget(b, key)) then return false end
    end
    for key in next, b do
        if rawget(a, key) == nil then return false end
    end
    return getmetatable(a) == getmetatable(b)
end

-- A maker's settings may change from step to step, as an annealed rate does. Weights cannot follow such a change.
local function is_up_to_date(outer, name, layer, maker)
    if not trace.current then return true end
    if layer._is_defined and maker._is_defined and layer._conf.definition == maker._recipe[1] then
        -- Another table would count as a change, and cost the traces that are kept.
        local conf = maker._recipe[2]
        if DefinedLayer._IS_PURE[layer._body] and has_same_fields(layer.conf, conf) then return true end
        layer.conf, layer._conf.conf = conf, conf
        return true
    end
    local before = outer._makers[name]
    if before and maker:_is_like(before) then return true end
    if not next(layer:get_params().params) then return false end
    if before then errors.raise("layer: %s is already a layer with other settings; give each its own name", name) end
    outer._makers[name] = maker
    return true
end

---The layer `ID.name`, to be called on values. The first call makes it, and a second use shares its weights.
---```lua
---local block = nn.define("block", function(self, x) return x + self:layer("inner", nn.affine(x:ncol()))(x) end)
---print(nn.sequential({ block() }, { dim_in = 3, device = "host" }):params()[1].id) --> block1.inner.weight
---```
---@param name string
---@param maker nerv.LayerMaker|nerv.Layer|nerv.Network
---@return fun(...): ...
function DefinedLayer:layer(name, maker)
    local found = part_named(checks.receiver("layer", self, DEFINED), "layer", name, "nerv.Layer")
    local is_maker = class.is_type(maker, "nerv.LayerMaker")
    if found and (not is_maker or is_up_to_date(self, name, found, maker)) then return found end
    if not is_maker then return made_aside(new_layer, self, name, maker) end
    local layer
    return function(...)
        layer = layer or not found and self._parts[name] or made_aside(new_layer, self, name, maker, ...)
        return call.layer(layer, ...)
    end
end

local function as_results(layer, ...)
    if select("#", ...) == 1 and trace.node_of(...) then return trace.operand("return", ..., "a result") end
    local function checked(value)
        if trace.node_of(value) or checks.matrix.accepts(value) then
            return trace.operand("return", value, "a result")
        end
        local message = "its function must return a matrix, or a table of them by name, not %s"
        trace.blame(layer._body, message, errors.describe(value))
    end
    local results, count = { ... }, math.max(select("#", ...), 1)
    for k = 1, count do
        results[k] = tree.map(results[k], checked)
    end
    return unpack(results, 1, count)
end

local function in_mode_again(layer, training, succeeded, ...)
    layer.training = training
    if not succeeded then error(..., 0) end
    return as_results(layer, ...)
end

local function call_body(layer, ...)
    local current, training = trace.current, layer.training
    layer.training, current.has_run_script = current.training, true
    current.has_run_impure = current.has_run_impure or not DefinedLayer._IS_PURE[layer._body]
    return in_mode_again(layer, training, pcall(trace.call_script, layer._body, ...))
end

local function note_found(layer, takes, spans, wholes, ...)
    local current, found = trace.current, layer._found
    local has_shown_more = current.spans ~= spans and not found.spans_frames
        or current.wholes ~= wholes and not found.needs_whole_utterance
    if has_shown_more or not found.gives then
        found.takes, found.gives = found.takes or takes, DefinedLayer._widths_of({ ... })
        found.spans_frames = found.spans_frames or current.spans ~= spans or nil
        found.needs_whole_utterance = found.needs_whole_utterance or current.wholes ~= wholes or nil
        show_found(layer)
    end
    return ...
end

function DefinedLayer:_forward(...)
    local spans, wholes = trace.current.spans, trace.current.wholes
    local takes = self._found.takes or DefinedLayer._widths_of({ ... })
    return note_found(self, takes, spans, wholes, call_body(self, select(self._takes_no_self and 2 or 1, self, ...)))
end

-- One that has merely printed a value may well take whole batches at other times.
function DefinedLayer:_note_apart()
    self._is_apart = not trace.current.has_read or nil
    self._found.spans_frames, self._found.needs_whole_utterance = true, true
    show_found(self)
end

-- Its ports are the matrices among its arguments and its results, with those of a table in the order of their names.
function DefinedLayer:_on_ports(inputs)
    local id, results = self.id, tree.pack(pcall(call.layer, self, unpack(tree.filled(self._found.takes, inputs))))
    if results[1] then return tree.leaves({ unpack(results, 2, results.n) }) end
    -- Whoever calls a classic method names the layer.
    error(
        type(results[2]) == "string" and results[2]:gsub("in layer " .. id:gsub("%p", "%%%0") .. ": ", "", 1)
            or results[2],
        0
    )
end

function DefinedLayer:_own_params()
    local own = {}
    for _, name in ipairs(self._names) do
        own[#own + 1] = class.is_type(self._parts[name], "nerv.Param") and self._parts[name] or nil
    end
    return own
end

function DefinedLayer:get_params()
    local repos = {}
    for k, name in ipairs(self._names) do
        local part = self._parts[name]
        repos[k] = class.is_type(part, "nerv.Layer") and part:get_params() or ParamRepo({ part })
    end
    return ParamRepo.merge(repos)
end

-- Most functions take any number of frames. For the others, one of these or a number in `conf` may do.
local PROBED_FRAMES = { 64, 5, 1, 2000 }

local function probe(layer, takes, frames, training)
    local Class = layer.gconf.cumat_type
    trace.within(trace.new({ training = training, is_abstract = true }), function()
        local layout = layouts.of({ frames, frames }, matrix.device_of(Class))
        local function placeholder(width)
            return trace.staged(layout, width, Class, function(out) out:fill(1) end)
        end
        call.layer(layer, unpack(tree.map(takes, placeholder)))
    end)
end

---Runs the function on placeholders, in both modes, so that it makes its parts and shows what it gives.
---@param takes table its arguments, with a width for each matrix
function DefinedLayer:_probe(takes)
    local candidates, first_problem = { unpack(PROBED_FRAMES) }, nil
    for _, value in ipairs(tree.leaves(self.conf)) do
        candidates[#candidates + 1] = checks.count.accepts(value) and value or nil
    end
    for _, frames in ipairs(candidates) do
        local succeeded, problem = pcall(probe, self, takes, frames, true)
        if succeeded then return probe(self, takes, frames, false) end
        first_problem = first_problem or problem
    end
    error(first_problem, 0)
end

derive_classic_methods(DefinedLayer)

-- A network inside another.
function DefinedLayer._BODIES.network(layer, x) return call.in_turn(layer._sublayers, x) end
DefinedLayer._IS_PURE[DefinedLayer._BODIES.network] = true

---Layers in a row, as one layer.
---@param id string
---@param layers nerv.Layer[]
---@param gconf table
---@return nerv.DefinedLayer
function DefinedLayer._chain(id, layers, gconf)
    local conf = { definition = "network", parts = {}, names = {} }
    for k, layer in ipairs(layers) do
        conf.names[k] = "layer" .. k
        conf.parts[conf.names[k]] = layer
    end
    conf.found = { takes = { support.takes(layers[1]) }, gives = { support.gives(layers[#layers]) } }
    return DefinedLayer(id, gconf, conf)
end

return DefinedLayer
