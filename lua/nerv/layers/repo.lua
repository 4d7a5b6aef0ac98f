-- A set of layers by id, made from a description.
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")

---By class name, then by id: the ids of the layer's parameters under their names in `conf`, and the rest of `conf`.
---@alias nerv.LayerSpec table<string, table<string, [table<string, string>, table]>>

---A set of layers, by id, made from a description of them.
---```lua
---local gconf = {cumat_type = nerv.MMatrixFloat}
---local repo = nerv.LayerRepo({["nerv.ReluLayer"] = {relu = {{}, {dim_in = {2}, dim_out = {2}}}}}, nil, gconf)
---```
---@class nerv.LayerRepo
---@field layers table<string, nerv.Layer>
---@field _builders table<string, function|false> for the layers that `add_layers` owes; false once it has started one
---@overload fun(spec: nerv.LayerSpec?, params: nerv.ParamRepo?, gconf: table?): nerv.LayerRepo
local LayerRepo = class.define("nerv.LayerRepo")

local REPO = class.rule("nerv.LayerRepo")
local ENTRY = checks.rule(
    "a pair {parameter ids, conf}",
    function(entry) return type(entry) == "table" and type(entry[1]) == "table" and type(entry[2]) == "table" end
)

---@param spec nerv.LayerSpec?
---@param params nerv.ParamRepo?
---@param gconf table?
function LayerRepo:__init(spec, params, gconf)
    self.layers, self._builders = {}, {}
    if spec ~= nil then self:add_layers(spec, params, gconf) end
end

local function builder(Class, id, entry, params, gconf)
    local where, conf = "layer " .. id, {}
    for key, value in pairs(checks.value(where, "its entry", entry, ENTRY)[2]) do
        conf[key] = value
    end
    for _, name in ipairs(checks.sorted_keys(entry[1])) do
        local param_id = entry[1][name]
        conf[name] = checks.value(where, "the parameters", params, class.rule("nerv.ParamRepo")).params[param_id]
            or errors.raise("%s: there is no parameter %s for its %s", where, errors.describe(param_id), name)
    end
    return function() return Class(id, gconf, conf) end
end

local function builders_for(repo, spec, params, gconf)
    local builders = {}
    for _, name in ipairs(checks.sorted_keys(checks.value("LayerRepo", "the spec", spec, checks.table))) do
        local Class = class.named(name) or errors.raise("LayerRepo: there is no class %s", errors.describe(name))
        for _, id in ipairs(checks.sorted_keys(checks.value("LayerRepo", name, spec[name], checks.table))) do
            checks.value("LayerRepo", "a layer's id", id, checks.string)
            if repo.layers[id] or builders[id] then errors.raise("LayerRepo: two layers have the id %s", id) end
            builders[id] = builder(Class, id, spec[name][id], params, gconf)
        end
    end
    return builders
end

---Makes the layers in the order of their ids, but each after those it contains. If one fails, none is added.
---```lua
---repo:add_layers({["nerv.SigmoidLayer"] = {gate = {{}, {dim_in = {2}, dim_out = {2}}}}}, nil, gconf)
---```
---@param spec nerv.LayerSpec
---@param params nerv.ParamRepo?
---@param gconf table?
function LayerRepo:add_layers(spec, params, gconf)
    local outer = checks.receiver("add_layers", self, REPO)._builders
    self._builders = setmetatable(builders_for(self, spec, params, gconf), { __index = outer })
    local ids = checks.sorted_keys(self._builders)
    local succeeded, problem = pcall(function()
        for _, id in ipairs(ids) do
            self:get_layer(id)
        end
    end)
    self._builders = outer
    if succeeded then return end
    for _, id in ipairs(ids) do
        self.layers[id] = nil
    end
    error(problem, 0)
end

---Whether `get_layer` would find the id.
---@param id string
---@return boolean
function LayerRepo:_has(id) return self.layers[id] ~= nil or self._builders[id] ~= nil end

---The layer with this id. A missing one is an error.
---```lua
---print(nerv.typename(repo:get_layer("relu"))) --> nerv.ReluLayer
---```
---@param id string
---@return nerv.Layer
function LayerRepo:get_layer(id)
    if not checks.receiver("get_layer", self, REPO):_has(id) then
        errors.raise("get_layer: there is no layer %s", errors.describe(id))
    end
    if not self.layers[id] then
        local build = self._builders[id] --[[@as function]]
        if not build then errors.raise("layer %s: it contains itself", id) end
        self._builders[id] = false
        self.layers[id] = build()
    end
    return self.layers[id]
end

return LayerRepo
