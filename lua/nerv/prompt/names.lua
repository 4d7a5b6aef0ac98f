-- Finds what a name such as `net.transform` stands for, and what a value's members are.
local contents = require("nerv.contents")
local nerv = require("nerv.namespace")

local names = {}

local function index(holder, key)
    local found, value = pcall(function() return holder[key] end)
    if found then return value end
end

---The value of a name followed by any of `.name`, `:name` and `[number]`, or nil.
---@param path string
---@param locals table<string, any>?
---@return any value
---@return any holder what the last part was taken from
function names.resolve(path, locals)
    local first, rest = path:match("^([%a_][%w_]*)(.*)$")
    if not first then return nil end
    local value, holder = (locals or {})[first], nil
    if value == nil then value = index(_G, first) end
    while rest ~= "" do
        local name, after_name = rest:match("^[.:]([%a_][%w_]*)(.*)$")
        local number, after_number = rest:match("^%[(%d+)%](.*)$")
        if not (name or number) then return nil end
        value, holder, rest = index(value, name or tonumber(number)), value, after_name or after_number
    end
    return value, holder
end

local function add_members(found, holder, seen)
    if seen[holder] then return end
    seen[holder] = true
    for key, value in next, type(holder) == "table" and holder or {} do
        if type(key) == "string" and key:find("^[%a_][%w_]*$") and found[key] == nil then found[key] = value end
    end
    local metatable = getmetatable(holder)
    if type(metatable) ~= "table" then return end
    -- A class with an `__index__` has a function for `__index`, and holds its members itself.
    local source = rawget(metatable, "__typename") and metatable or rawget(metatable, "__index")
    if type(source) == "table" then add_members(found, source, seen) end
end

---A value's fields and methods by name, with those that it inherits. A part of nerv that is not loaded yet is `true`.
---@param value any
---@return table<string, any>
function names.members(value)
    local found = {}
    if value ~= nil and value == value then add_members(found, value, {}) end
    for name in pairs(rawequal(value, nerv) and contents or {}) do
        found[name] = found[name] or true
    end
    return found
end

return names
