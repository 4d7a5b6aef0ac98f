-- The fields of some layers at one moment, with those of the layers, parameters and plain tables within them.
local class = require("nerv.class")
local native = require("nerv.native")

---@class nerv.Snapshot
---@field private tables { original: table, fields: table, count: integer }[]
---@field private matrices nerv.Matrix[]
---@field private room integer for more fields; with none, a change might pass unseen
---@overload fun(layers: nerv.Layer[]): nerv.Snapshot
local Snapshot = class.internal("nerv.Snapshot")

-- With more, as when a `conf` holds a corpus, tracing again is the quicker.
local MOST_FIELDS = 2 ^ 17

local IS_SIMPLE = { number = true, string = true, boolean = true }

local function is_plain(value) return type(value) == "table" and not getmetatable(value) end

local function is_layer(value) return type(value) == "table" and class.is_type(value, "nerv.Layer") end

local function is_network(value) return type(value) == "table" and class.is_type(value, "nerv.Network") end

local function is_looked_into(value)
    return is_plain(value) or is_layer(value) or type(value) == "table" and class.is_type(value, "nerv.Param")
end

-- A matrix, a function or an object may change while the field that holds it stays the same.
---@private
function Snapshot:require_visible(value, is_seen)
    if is_plain(value) then
        if is_seen[value] then return end
        is_seen[value] = true
        for _, entry in next, value do
            if self.room == 0 then return end
            self:require_visible(entry, is_seen)
        end
    elseif not (IS_SIMPLE[type(value)] or is_layer(value) or is_network(value)) then
        self.room = 0
    end
end

---@private
function Snapshot:add(original, is_seen)
    local entry = { original = original, fields = {}, count = 0 }
    local is_defined = is_layer(original) and original._is_defined
    is_seen[original] = true
    table.insert(self.tables, entry)
    for key, value in next, original do
        if self.room == 0 then return end
        entry.fields[key], entry.count, self.room = value, entry.count + 1, self.room - 1
        -- Of the library's classes, only the classic methods read a `gconf`.
        local is_read = key ~= "gconf" or is_defined or is_plain(original)
        local inner = is_network(value) and value._layers or value
        if is_read and not is_seen[inner] and is_looked_into(inner) then self:add(inner, is_seen) end
        if is_defined and key ~= "gconf" and not tostring(key):find("^_") then self:require_visible(value, {}) end
        if key == "trans" and native.core.is_matrix(value) then table.insert(self.matrices, value) end
    end
end

function Snapshot:__init(layers)
    self.tables, self.matrices, self.room = {}, {}, MOST_FIELDS
    self:add(layers, {})
end

---@return boolean
function Snapshot:still_holds()
    if self.room == 0 then return false end
    for _, entry in ipairs(self.tables) do
        local fields, count = entry.fields, entry.count
        for key, value in next, entry.original do
            if not rawequal(fields[key], value) then return false end
            count = count - 1
        end
        if count ~= 0 then return false end
    end
    for _, m in ipairs(self.matrices) do
        if native.core.is_freed(m) then return false end
    end
    return true
end

return Snapshot
