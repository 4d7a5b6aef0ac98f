-- A set of parameters, by id.
local ChunkFile = require("nerv.classic.chunk_file")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")

---A set of parameters, by id.
---```lua
---local bias = nerv.BiasParam("b", {})
---bias.trans = nerv.MMatrixFloat{{1, 2}}
---local repo = nerv.ParamRepo({bias})
---```
---@class nerv.ParamRepo
---@field params table<string, nerv.Param>
---@field _order string[]
---@overload fun(list: nerv.Param[]?): nerv.ParamRepo
local ParamRepo = class.define("nerv.ParamRepo")

local PARAM = checks.rule("a parameter", function(p) return type(p) == "table" and type(p.id) == "string" end)
local LIST = checks.rule("a list", function(list) return type(list) == "table" and (list[1] or not next(list)) end)
local REPO = class.rule("nerv.ParamRepo")
local WANTED = checks.rule(
    "nil or a table keyed by id, such as {w1 = true}",
    function(wanted) return wanted == nil or type(wanted) == "table" and wanted[1] == nil end
)

---@param list nerv.Param[]?
function ParamRepo:__init(list)
    self.params, self._order = {}, {}
    for _, param in ipairs(checks.value("ParamRepo", "the argument", list or {}, LIST)) do
        self:add(checks.value("ParamRepo", "each entry", param, PARAM).id, param)
    end
end

---Adds a parameter. Two different ones with one id are an error.
---```lua
---repo:add("w", nerv.LinearTransParam("w", {}))
---```
---@param id string
---@param param nerv.Param
function ParamRepo:add(id, param)
    local present = checks.receiver("add", self, REPO).params[checks.value("add", "the id", id, checks.string)]
    if present == checks.value("add", "the parameter", param, checks.table) then return end
    if present then errors.raise("add: two different parameters have the id %s", id) end
    self.params[id] = param
    table.insert(self._order, id)
end

---Takes a parameter out.
---```lua
---repo:remove("b")
---print(#repo:ids()) --> 0
---```
---@param id string
function ParamRepo:remove(id)
    checks.receiver("remove", self, REPO)
    if not self.params[id] then errors.raise("remove: there is no parameter %s", errors.describe(id)) end
    self.params[id] = nil
end

---The parameter with this id. A missing one is an error.
---```lua
---print(repo:get_param("b").trans) --> 1 2
---```
---@param id string
---@return nerv.Param
function ParamRepo:get_param(id)
    checks.receiver("get_param", self, REPO)
    return self.params[id] or errors.raise("get_param: there is no parameter %s", errors.describe(id))
end

---The ids in the order they were added; any that a script put straight into `params` come last.
---```lua
---print(repo:ids()[1]) --> b
---```
---@return string[]
function ParamRepo:ids()
    local ids, listed = {}, {}
    for _, source in ipairs({ checks.receiver("ids", self, REPO)._order, checks.sorted_keys(self.params) }) do
        for _, id in ipairs(source) do
            if self.params[id] and not listed[id] then table.insert(ids, id) end
            listed[id] = true
        end
    end
    return ids
end

---Adds the parameters in some chunk files. If any cannot be read, none is added.
---```lua
---repo:export("model.nerv")
---local loaded = nerv.ParamRepo()
---loaded:import({"model.nerv"})
---print(loaded:get_param("b").trans) --> 1 2
---```
---@param paths string[]|string
---@param wanted table<string, any>? all of them by default
---@param gconf table?
function ParamRepo:import(paths, wanted, gconf)
    checks.receiver("import", self, REPO)
    checks.value("import", "the ids wanted", wanted, WANTED)
    if type(paths) == "string" then paths = { paths } end
    local found, origins = {}, {}
    for _, path in ipairs(checks.value("import", "the paths", paths, LIST)) do
        ChunkFile._with(checks.value("import", "a path", path, checks.string), "r", function(file)
            for _, id in ipairs(file._ids) do
                if not wanted or wanted[id] then
                    local origin = origins[id] or self.params[id] and "this repo"
                    if origin then errors.raise("import: %s: the id %s is already in %s", path, id, origin) end
                    origins[id] = path
                    table.insert(found, { id, file:read_chunk(id, gconf) })
                end
            end
        end)
    end
    for _, entry in ipairs(found) do
        self:add(entry[1], entry[2])
    end
end

---Writes a chunk file. An earlier file is replaced only once the new one is whole.
---```lua
---repo:export("model.nerv")
---```
---@param path string
---@param ids string[]? all of them by default
function ParamRepo:export(path, ids)
    checks.receiver("export", self, REPO)
    ids = checks.value("export", "the ids", ids or self:ids(), LIST)
    ChunkFile._with(checks.value("export", "the path", path, checks.string), "w", function(file)
        for _, id in ipairs(ids) do
            local param = self.params[id] or errors.raise("export: there is no parameter %s", errors.describe(id))
            if param.id ~= id then
                errors.raise("export: the parameter added as %s has the id %s", id, errors.describe(param.id))
            end
            file:write_chunk(param)
        end
    end)
end

---A new repo with the parameters of all.
---```lua
---print(#nerv.ParamRepo.merge({repo, repo}):ids()) --> 1
---```
---@param repos nerv.ParamRepo[]
---@return nerv.ParamRepo
function ParamRepo.merge(repos)
    local merged = ParamRepo()
    for _, repo in ipairs(checks.value("merge", "the argument", repos, LIST)) do
        for _, id in ipairs(checks.value("merge", "each entry", repo, REPO):ids()) do
            merged:add(id, repo.params[id])
        end
    end
    return merged
end

return ParamRepo
