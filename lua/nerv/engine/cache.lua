-- A table that keeps only the entries that were used last.
local class = require("nerv.class")

---@class nerv.Cache
---@field entries table<any, { value: any, used: integer }>
---@field private room integer
---@field private size integer
---@field private clock integer
---@overload fun(room: integer): nerv.Cache
local Cache = class.internal("nerv.Cache")

function Cache:__init(room)
    self.entries, self.room, self.size, self.clock = {}, room, 0, 0
end

---@private
function Cache:drop_oldest()
    local oldest
    for key, entry in pairs(self.entries) do
        if not oldest or entry.used < self.entries[oldest].used then oldest = key end
    end
    self.entries[oldest], self.size = nil, self.size - 1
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
        if not is_wanted(entry.value) then
            self.entries[key], self.size = nil, self.size - 1
        end
    end
end

return Cache
