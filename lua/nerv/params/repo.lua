-- A set of parameters, by id.
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")

---@class nerv.ParamRepo
---@field params table<string, nerv.Param>
---@field private _order string[]
---@overload fun(list: nerv.Param[]?): nerv.ParamRepo
local ParamRepo = class.define("nerv.ParamRepo")

local PARAM = checks.rule("a parameter", function(p) return type(p) == "table" and type(p.id) == "string" end)

---@param list nerv.Param[]?
function ParamRepo:__init(list)
    self.params, self._order = {}, {}
    for _, param in ipairs(checks.value("ParamRepo", "the argument", list or {}, checks.table)) do
        self:add(checks.value("ParamRepo", "each entry", param, PARAM).id, param)
    end
end

---@param id string
---@param param nerv.Param
function ParamRepo:add(id, param)
    local present = self.params[checks.value("add", "the id", id, checks.string)]
    if present == checks.value("add", "the parameter", param, checks.table) then return end
    if present then errors.raise("add: two different parameters have the id %s", id) end
    self.params[id] = param
    table.insert(self._order, id)
end

---@param id string
function ParamRepo:remove(id)
    if not self.params[id] then errors.raise("remove: there is no parameter %s", errors.describe(id)) end
    self.params[id] = nil
end

---@param id string
---@return nerv.Param
function ParamRepo:get_param(id)
    return self.params[id] or errors.raise("get_param: there is no parameter %s", errors.describe(id))
end

---The ids in the order they were added; any that a script put straight into `params` come last.
---@return string[]
function ParamRepo:ids()
    local ids, listed = {}, {}
    for _, source in ipairs({ self._order, checks.sorted_keys(self.params) }) do
        for _, id in ipairs(source) do
            if self.params[id] and not listed[id] then table.insert(ids, id) end
            listed[id] = true
        end
    end
    return ids
end

---@param repos nerv.ParamRepo[]
---@return nerv.ParamRepo
function ParamRepo.merge(repos)
    local merged = ParamRepo()
    for _, repo in ipairs(checks.value("merge", "the argument", repos, checks.table)) do
        for _, id in ipairs(checks.value("merge", "each entry", repo, class.rule("nerv.ParamRepo")):ids()) do
            merged:add(id, repo.params[id])
        end
    end
    return merged
end

return ParamRepo
