-- Layers as plain data and back. A layer is its class, id and `conf`; each parameter and matrix becomes a named tensor.
--
-- Within a `conf`, a value that JSON lacks is an object with one key that starts with "$".
local ARCHITECTURES = require("nerv.pretrained.architectures")
local DefinedLayer = require("nerv.layers.defined")
local LayerRepo = require("nerv.layers.repo")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local fields = require("nerv.nn.fields")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local placement = require("nerv.nn.placement")
local support = require("nerv.layers.support")

local blueprint = {}

local MAX_DEPTH = 100

---Gathers layers, parameters and tensors as it meets them.
---@class nerv.BlueprintWriter
---@field layers table[] each after the layers inside it
---@field params table<string, table>
---@field tensors table<string, nerv.Matrix>
---@field private numbers table<nerv.Layer, integer>
---@field private matrices integer
local Writer = class.internal("nerv.BlueprintWriter")

function Writer:__init()
    self.layers, self.params, self.tensors, self.numbers, self.matrices = {}, {}, {}, {}, 0
end

-- A later release may have a class of the name that a script chose for its own.
local function with_class(object, entry)
    entry.class = object.__typename
    entry.own = class.built_in(entry.class) ~= getmetatable(object) or nil
    return entry
end

function Writer:param(param, where, depth)
    checks.value(where, "a parameter", param, class.rule("nerv.MatrixParam"))
    if self.tensors[param.id] and self.tensors[param.id] ~= param.trans then
        errors.raise("%s: two different parameters have the id %s", where, param.id)
    end
    self.tensors[param.id] = checks.value(where, param.id .. ".trans", param.trans, checks.matrix)
    local info = self:value(param:get_info(), where, depth + 1)
    self.params[param.id] = with_class(param, { info = info, frozen = param.frozen or nil })
    return param.id
end

---@return integer number of the layer in `layers`
function Writer:layer(layer, depth)
    if self.numbers[layer] then return self.numbers[layer] end
    local where = "cannot save layer " .. tostring(layer.id)
    local entry = with_class(layer, { id = layer.id, conf = self:value(fields.conf_of(layer), where, depth + 1) })
    local repo, found = layer:get_params(), fields.changed_options(layer)
    for _, id in ipairs(repo:ids()) do
        self:param(repo.params[id], where, depth)
    end
    -- The library's layers have all their parameters in `conf`.
    if entry.own then fields.add_params(found, layer, self.numbers) end
    entry.fields = found[1] and self:value(found, where, depth + 1)
    table.insert(self.layers, entry)
    self.numbers[layer] = #self.layers
    return #self.layers
end

function Writer:table(value, where, depth)
    local keys, plain, needs_escape = checks.sorted_keys(value), {}, false
    local is_list = #keys == #value
    for _, key in ipairs(keys) do
        if type(key) ~= (is_list and "number" or "string") then
            errors.raise("%s: a table must be a list or have only string keys", where)
        end
        needs_escape = needs_escape or tostring(key):sub(1, 1) == "$"
        plain[key] = self:value(value[key], where, depth + 1)
    end
    return needs_escape and { ["$table"] = plain } or plain
end

---@param value any
---@param where string starts an error message
---@param depth integer
---@return any data that JSON can hold
function Writer:value(value, where, depth)
    if depth > MAX_DEPTH then
        errors.raise("%s: tables are nested more than %d deep, or in a loop", where, MAX_DEPTH)
    end
    local kind = type(value)
    if kind == "number" and value - value ~= 0 then return { ["$number"] = tostring(value) } end
    if kind == "nil" or kind == "number" or kind == "string" or kind == "boolean" then return value end
    if class.is_type(value, "nerv.Param") then return { ["$param"] = self:param(value, where, depth) } end
    if class.is_type(value, "nerv.Layer") then return { ["$layer"] = self:layer(value, depth) } end
    if class.is_type(value, "nerv.LayerRepo") then return { ["$layers"] = self:table(value.layers, where, depth) } end
    if class.is_type(value, "nerv.Network") then return { ["$network"] = self:table(value._layers, where, depth) } end
    if class.is_type(value, "nerv.LayerMaker") and value._recipe then
        return { [value._is_defined and "$defined" or "$maker"] = self:table(value._recipe, where, depth) }
    end
    if native.core.is_matrix(value) then
        self.matrices = self.matrices + 1
        local name = "$" .. self.matrices
        self.tensors[name] = value
        return { ["$matrix"] = name }
    end
    if kind == "table" and not getmetatable(value) then return self:table(value, where, depth) end
    errors.raise("%s: it holds %s, which is not data", where, errors.describe(value))
end

---Makes layers from what a Writer gathered. Only layer and parameter classes that already exist are called.
---@class nerv.BlueprintReader
---@field private plan { layers: table[], params: table<string, table> }
---@field private fetch fun(name: string): nerv.Matrix
---@field private gconf table
---@field private layers nerv.Layer[]
---@field private params table<string, nerv.MatrixParam>
local Reader = class.internal("nerv.BlueprintReader")

---@return any
local function class_for(entry, ancestor)
    local Class = class.built_in(entry.class)
    if entry.own then Class = class.named(entry.class) ~= Class and class.named(entry.class) or nil end
    if class.derives(Class, ancestor) then return Class end
    local remedy = entry.own and "define that first" or "a later nerv may have it"
    errors.raise("it needs the class %s, derived from %s; %s", errors.describe(entry.class), ancestor, remedy)
end

-- A published model's layers are defined on first use.
local function find_definition(name)
    local architecture = type(name) == "string" and ARCHITECTURES[name:match("^(%w+)%.")]
    if architecture and architecture.layers and not DefinedLayer._BODIES[name] then require(architecture.layers) end
    return DefinedLayer._BODIES[name]
end

function Reader:__init(plan, fetch, device)
    self.plan, self.fetch, self.gconf, self.layers, self.params = plan, fetch, placement.gconf(device), {}, {}
    for k, entry in ipairs(plan.layers) do
        local Class, conf = class_for(entry, "nerv.Layer"), self:value(entry.conf)
        if Class == DefinedLayer then find_definition(conf.definition) end
        local layer = Class(entry.id, self.gconf, conf)
        -- Not `placement.prepare`: its first use must run `init` again, with the fields that are set next.
        support.call(layer, "init", 1)
        self:restore_fields(layer, entry.fields or {})
        self.layers[k] = layer
    end
end

function Reader:restore_fields(layer, stored)
    -- The parameters that the layer has made for itself come first, so that other layers get those very ones.
    for id, param in pairs(layer:get_params().params) do
        if self.plan.params[id] and param ~= self.params[id] then
            self:restore(param)
            self.params[id] = self.params[id] or param
        end
    end
    for _, field in ipairs(self:value(stored)) do
        fields.set(layer, field)
    end
    -- Refuses a parameter that the file lacks, which would keep its random start.
    for id in pairs(layer:get_params().params) do
        self:param(id)
    end
end

function Reader:tensor(name)
    local stored = self.fetch(name)
    return stored:to(matrix.class(matrix.device_of(self.gconf.cumat_type), matrix.type_of(stored)))
end

function Reader:restore(param)
    local entry = self.plan.params[param.id] or errors.raise("it lacks the parameter %s", errors.describe(param.id))
    if param.trans then
        param.trans:copy_from(self.fetch(param.id))
    else
        param.trans = self.fetch(param.id):to(self.gconf.cumat_type)
    end
    param.frozen = entry.frozen
    param:set_info(self:value(entry.info))
    return param
end

function Reader:param(id)
    local entry = self.plan.params[id] or errors.raise("it lacks the parameter %s", errors.describe(id))
    self.params[id] = self.params[id] or self:restore(class_for(entry, "nerv.MatrixParam")(id, self.gconf))
    return self.params[id]
end

---@param number integer
---@return nerv.Layer
function Reader:layer(number) return self.layers[number] or errors.raise("it lacks layer %s", number) end

local function maker_from(recipe, is_defined)
    local name, body = recipe[1], find_definition(recipe[1])
    local make = is_defined and body and nerv.nn.define(name, body)
        or not is_defined and require("nerv.nn.all_makers")[name]
    if make then return make(unpack(recipe, 2)) end
    errors.raise("it needs the layer %s; call nn.define for that first", errors.describe(name))
end

---@param data any
---@return any
function Reader:value(data)
    if type(data) ~= "table" then return data end
    if data["$number"] then return tonumber(data["$number"]) end
    if data["$param"] then return self:param(data["$param"]) end
    if data["$layer"] then return self:layer(data["$layer"]) end
    if data["$matrix"] then return self:tensor(data["$matrix"]) end
    if data["$network"] then return nerv.nn.sequential(self:value(data["$network"])) end
    if data["$maker"] or data["$defined"] then
        return maker_from(self:value(data["$maker"] or data["$defined"]), data["$defined"])
    end
    if data["$layers"] then
        local repo = LayerRepo()
        repo.layers = self:value(data["$layers"])
        return repo
    end
    local value, entries = {}, data["$table"] or data
    for _, key in ipairs(checks.sorted_keys(entries)) do
        value[key] = self:value(entries[key])
    end
    return value
end

---@type fun(): nerv.BlueprintWriter
blueprint.Writer = Writer --[[@as function]]

---@type fun(plan: table, fetch: (fun(name: string): nerv.Matrix), device: nerv.Device): nerv.BlueprintReader
blueprint.Reader = Reader --[[@as function]]

---Copies of some layers on another device. What they shared, the copies share.
---@param layers nerv.Layer[]
---@param device nerv.Device
---@return nerv.Layer[]
function blueprint.copy_layers(layers, device)
    local writer = blueprint.Writer()
    local data = writer:value(layers, "cannot copy the layers", 0)
    return blueprint.Reader(writer, function(name) return writer.tensors[name] end, device):value(data)
end

return blueprint
