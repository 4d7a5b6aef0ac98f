-- The fields of some layers at one moment, with those of the layers, parameters and plain tables within them.
local class = require("nerv.class")
local native = require("nerv.native")

---@class nerv.Snapshot
---@field private tables { original: table, fields: table, count: integer }[]
---@field private matrices nerv.Matrix[]
---@field private room integer
---@overload fun(layers: nerv.Layer[]): nerv.Snapshot
local Snapshot = class.internal("nerv.Snapshot")

-- With more, as when a `conf` holds a corpus, tracing again is the quicker.
local MOST_FIELDS = 2 ^ 17

local function is_looked_into(value)
    return type(value) == "table"
        and (not getmetatable(value) or class.is_type(value, "nerv.Layer") or class.is_type(value, "nerv.Param"))
end

---@private
function Snapshot:add(original, is_seen)
    local entry = { original = original, fields = {}, count = 0 }
    is_seen[original] = true
    table.insert(self.tables, entry)
    for key, value in next, original do
        if self.room == 0 then return end
        entry.fields[key], entry.count, self.room = value, entry.count + 1, self.room - 1
        -- Only classic methods read a `gconf`.
        if key ~= "gconf" and not is_seen[value] and is_looked_into(value) then self:add(value, is_seen) end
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
