-- A table that keeps only the entries that were used last.
local class = require("nerv.class")

---@class nerv.Cache
---@field entries table<any, { value: any, used: integer }>
---@field private room integer
---@field private size integer
---@field private clock integer
---@field private on_drop function? is given each value that leaves
---@overload fun(room: integer, on_drop: function?): nerv.Cache
local Cache = class.internal("nerv.Cache")

function Cache:__init(room, on_drop)
    self.entries, self.room, self.size, self.clock, self.on_drop = {}, room, 0, 0, on_drop
end

---@private
function Cache:drop(key)
    if self.on_drop then self.on_drop(self.entries[key].value) end
    self.entries[key], self.size = nil, self.size - 1
end

---@private
function Cache:drop_oldest()
    local oldest
    for key, entry in pairs(self.entries) do
        if not oldest or entry.used < self.entries[oldest].used then oldest = key end
    end
    self:drop(oldest)
end

---@param key any
---@param make function gives the value, if there is none
---@param ... any its arguments
---@return any
function Cache:get(key, make, ...)
    local entry = self.entries[key]
    if not entry then
        entry = { value = make(...) }
        if self.size == self.room then self:drop_oldest() end
        self.entries[key], self.size = entry, self.size + 1
    end
    self.clock = self.clock + 1
    entry.used = self.clock
    return entry.value
end

---@param is_wanted fun(value: any): boolean
function Cache:keep_only(is_wanted)
    for key, entry in pairs(self.entries) do
        if not is_wanted(entry.value) then self:drop(key) end
    end
end

return Cache
