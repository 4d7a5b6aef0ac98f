-- How the prompt shows a value. A table shows its contents, within limits of depth and length.
local checks = require("nerv.checks")
local class = require("nerv.class")
local native = require("nerv.native")
local syntax = require("nerv.prompt.syntax")

local MAX_DEPTH, MAX_ENTRIES, MAX_STRING, INDENT = 3, 40, 200, "    "

local function prints_itself(value)
    local metatable = getmetatable(value)
    return type(metatable) == "table" and rawget(metatable, "__tostring") ~= nil
end

local function quoted(text)
    local escaped = ("%q"):format(text:sub(1, MAX_STRING)):gsub("\\\n", "\\n")
    return #text > MAX_STRING and ("%s... (%d bytes)"):format(escaped, #text) or escaped
end

---A value in one short line.
local function brief(value)
    if type(value) == "string" then return quoted(value) end
    if type(value) == "function" then return "function" end
    if native.core.is_matrix(value) and not native.core.is_freed(value) then
        return ("[%s %d x %d]"):format(value.__typename, value:nrow(), value:ncol())
    end
    if prints_itself(value) then return (tostring(value):match("[^\n]*$")) end
    return class.typename(value) or type(value) == "table" and "{...}" or tostring(value)
end

local function label(key)
    local is_name = type(key) == "string" and key:find("^[%a_][%w_]*$") and not syntax.KEYWORDS[key]
    return (is_name and key or "[" .. brief(key) .. "]") .. " = "
end

---The keys to show, and how many are left out. The list comes first. An object's private fields do not count.
local function shown_keys(value)
    local keys, others, length, count = {}, {}, 0, 0
    while rawget(value, length + 1) ~= nil do
        length = length + 1
        if length <= MAX_ENTRIES then keys[length] = length end
    end
    for key in next, value do
        local in_list = type(key) == "number" and key % 1 == 0 and key >= 1 and key <= length
        local is_private = getmetatable(value) and type(key) == "string" and key:sub(1, 1) == "_"
        if not in_list and not is_private then
            others[key], count = true, count + 1
        end
    end
    for _, key in ipairs(checks.sorted_keys(others)) do
        if #keys == MAX_ENTRIES then break end
        keys[#keys + 1] = key
    end
    return keys, length, length + count - #keys
end

---Short entries of a list share lines.
local function filled(entries, width)
    local lines = {}
    for _, entry in ipairs(entries) do
        local last = lines[#lines]
        local fits = last and #last + #entry + 3 <= width and not (last .. entry):find("[\n{=]")
        lines[#lines + (fits and 0 or 1)] = fits and last .. ", " .. entry or entry
    end
    return lines
end

local function contents_of(value, width, depth, open)
    if type(value) ~= "table" or prints_itself(value) or open[value] or depth > MAX_DEPTH then return brief(value) end
    local keys, length, left_out = shown_keys(value)
    local entries = {}
    open[value] = true
    for k, key in ipairs(keys) do
        local prefix, entry = k <= length and "" or label(key), rawget(value, key)
        -- The objects within an object would each bring their whole graph.
        local is_part = class.typename(entry) and class.typename(value)
        entries[k] = prefix
            .. (is_part and brief(entry) or contents_of(entry, width - #INDENT - #prefix, depth + 1, open))
    end
    open[value] = nil
    if left_out > 0 then entries[#entries + 1] = ("... %d more"):format(left_out) end
    local name = class.typename(value) and class.typename(value) .. " " or ""
    local line = name .. "{" .. table.concat(entries, ", ") .. "}"
    if #entries == 0 or #line <= width and not line:find("\n") then return line end
    local body = table.concat(filled(entries, width - #INDENT), ",\n"):gsub("\n", "\n" .. INDENT)
    return ("%s{\n%s%s,\n}"):format(name, INDENT, body)
end

---@param value any
---@param width integer of the screen
---@return string
return function(value, width)
    if type(value) ~= "table" or prints_itself(value) then return tostring(value) end
    return contents_of(value, width, 1, {})
end
