-- Lua table literals as data: tables, strings, numbers and booleans, on one line. Nothing is ever run.
local checks = require("nerv.checks")
local errors = require("nerv.errors")

local literal = {}

local MAX_DEPTH = 100
local NAME = "[%a_][%w_]*"

-- The words for infinity and NaN are those that `tostring` gives.
local WORDS =
    { ["true"] = true, ["false"] = false, inf = math.huge, ["-inf"] = -math.huge, nan = 0 / 0, ["-nan"] = 0 / 0 }
local ESCAPES =
    { a = "\a", b = "\b", f = "\f", n = "\n", r = "\r", t = "\t", v = "\v", ["\\"] = "\\", ['"'] = '"', ["'"] = "'" }

---@class nerv.LiteralCursor
---@field text string
---@field at integer
---@field where string starts an error message

local function refuse(cursor, wanted)
    local message = "%s: its metadata is not plain data: %s is expected at column %d"
    errors.raise(message, cursor.where, wanted, cursor.text:match("^%s*()", cursor.at))
end

---Moves past `pattern` if it comes next, and returns its capture.
---@param cursor nerv.LiteralCursor
---@return string?
local function take(cursor, pattern)
    local _, last, capture = cursor.text:find("^" .. pattern, cursor.at)
    if last then cursor.at = last + 1 end
    return last and (capture or "")
end

local function token(cursor, pattern) return take(cursor, "%s*" .. pattern) end

local function parse_escape(cursor)
    local hex = take(cursor, "x(%x%x)")
    local code = hex and tonumber(hex, 16) or tonumber(take(cursor, "(%d%d?%d?)"))
    if code then return code < 256 and string.char(code) or refuse(cursor, "a smaller character code") end
    return ESCAPES[take(cursor, "(.)")] or refuse(cursor, "an escape such as \\n")
end

local function parse_string(cursor, quote)
    local parts = {}
    while true do
        table.insert(parts, (take(cursor, "([^\\" .. quote .. "]*)")))
        if take(cursor, quote) then return table.concat(parts) end
        if not take(cursor, "\\") then refuse(cursor, "a closing quote") end
        table.insert(parts, parse_escape(cursor))
    end
end

local parse_value

local function parse_key(cursor, depth)
    if not token(cursor, "%[") then return token(cursor, "(" .. NAME .. ")%s*=") end
    local key = parse_value(cursor, depth)
    if key == nil or key ~= key or not token(cursor, "%]%s*=") then refuse(cursor, "a key and ]=") end
    return key
end

local function parse_table(cursor, depth)
    if depth > MAX_DEPTH then refuse(cursor, ("nesting at most %d deep"):format(MAX_DEPTH)) end
    local result, count = {}, 0
    while not token(cursor, "}") do
        local key = parse_key(cursor, depth)
        if key == nil then
            count = count + 1
            key = count
        end
        result[key] = parse_value(cursor, depth)
        if not token(cursor, "[,;]") and not cursor.text:find("^%s*}", cursor.at) then refuse(cursor, ", or }") end
    end
    return result
end

function parse_value(cursor, depth)
    if token(cursor, "{") then return parse_table(cursor, depth + 1) end
    local quote = token(cursor, "([\"'])")
    if quote then return parse_string(cursor, quote) end
    local start, word = cursor.at, token(cursor, "([%w_.+-]+)")
    if word == "nil" or WORDS[word] ~= nil then return WORDS[word] end
    if tonumber(word) then return tonumber(word) end
    cursor.at = start
    return refuse(cursor, "a string, a number, a boolean or a table")
end

---@param where string starts an error message
---@param text string
---@return table
function literal.parse(where, text)
    local cursor = { text = text, at = 1, where = where }
    if not token(cursor, "{") then refuse(cursor, "{") end
    local result = parse_table(cursor, 1)
    if not token(cursor, "$") then refuse(cursor, "the end of the line") end
    return result
end

local function format_number(x)
    for digits = 15, 16 do
        local text = ("%." .. digits .. "g"):format(x)
        if tonumber(text) == x then return text end
    end
    return ("%.17g"):format(x)
end

local function escape(character)
    return character:find("%c") and ("\\%03d"):format(character:byte()) or "\\" .. character
end

local KEYWORDS = " and break do else elseif end false for function goto if in local nil not or repeat return then"
    .. " true until while "

local format_value

local function format_table(where, value, depth)
    if depth > MAX_DEPTH then
        errors.raise("%s: tables are nested more than %d deep, or in a loop", where, MAX_DEPTH)
    end
    local fields, listed = {}, {}
    for k, entry in ipairs(value) do
        fields[k], listed[k] = format_value(where, entry, depth), true
    end
    for _, key in ipairs(checks.sorted_keys(value)) do
        if not listed[key] then
            local is_name = type(key) == "string"
                and key:find("^" .. NAME .. "$")
                and not KEYWORDS:find(" " .. key .. " ", 1, true)
            local name = is_name and key or "[" .. format_value(where, key, depth) .. "]"
            table.insert(fields, name .. "=" .. format_value(where, value[key], depth))
        end
    end
    return "{" .. table.concat(fields, ",") .. "}"
end

function format_value(where, value, depth)
    local kind = type(value)
    if kind == "boolean" then return tostring(value) end
    if kind == "number" then return format_number(value) end
    if kind == "string" then return '"' .. value:gsub('[%c"\\]', escape) .. '"' end
    if kind == "table" then return format_table(where, value, depth + 1) end
    return errors.raise("%s: its info holds %s, which is not data", where, errors.describe(value))
end

---Equal tables give equal text.
---@param where string starts an error message
---@param value table
---@return string
function literal.format(where, value) return format_table(where, value, 1) end

return literal
