-- Errors that blame the user's line, however deep in the library they start.
local native = require("nerv.native")

local errors = {}

---Raises a formatted message at the nearest line outside the library.
---@param format string
---@param ... any
function errors.raise(format, ...) error(native.core.callers_line() .. format:format(...), 0) end

---A message without the "file:line: " that it starts with.
---@param message any
---@return string
function errors.without_place(message) return (tostring(message):gsub("^[^\n]-:%d+: ", "", 1)) end

---A message that also names the layer in which its error arose.
---@param path string
---@param message any
---@return any
function errors.in_layer(path, message)
    if type(message) ~= "string" then return message end
    local rest = errors.without_place(message)
    local place, inner = message:sub(1, #message - #rest), rest:match("^in layer (.*)$")
    return ("%sin layer %s%s"):format(place, path, inner and "/" .. inner or ": " .. rest)
end

local function results_or_raise(where, succeeded, ...)
    if succeeded then return ... end
    errors.raise("%s: %s", where, (errors.without_place(...):gsub("^[%a_]+: ", "", 1)))
end

---Calls a native function whose name the user would not know, and starts its errors with `where` instead.
---@param where string
---@param native_function function
---@param ... any
---@return any ...
function errors.as(where, native_function, ...) return results_or_raise(where, pcall(native_function, ...)) end

---A short description of a value, for a message.
---@param value any
---@return string
function errors.describe(value)
    if native.core.is_matrix(value) then
        local name = value.__typename:gsub("^nerv%.", "")
        if native.core.is_freed(value) then return "a freed " .. name end
        return ("%s %dx%d"):format(name, value:nrow(), value:ncol())
    end
    local kind = type(value)
    if kind == "string" and #value <= 40 then return '"' .. value .. '"' end
    if kind == "number" or kind == "boolean" or kind == "nil" then return tostring(value) end
    if kind == "cdata" then return "a cdata, such as a traced number, which x:get(0, 0) reads" end
    local class = kind == "table" and getmetatable(value)
    if type(class) == "table" and rawget(class, "__describe") then return class.__describe(value) end
    return "a " .. (type(class) == "table" and rawget(class, "__typename") or kind)
end

return errors
