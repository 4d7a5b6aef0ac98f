-- Options as Kaldi's programs take them: `--name=value` words, on the command line or in files named by `--config`.
local errors = require("nerv.errors")
local native = require("nerv.native")

---@class nerv.CommandOption
---@field name string spelled with `_`
---@field default boolean|number|string also gives the option's type
---@field help string? an option without any is not listed

local command_options = {}

local FLAGS = { ["true"] = true, t = true, ["1"] = true, [""] = true, ["false"] = false, f = false, ["0"] = false }

local function refuse(format, ...) error(format:format(...), 0) end
local function spelled(name) return "--" .. name:gsub("_", "-") end

---@return string? name
---@return string? value
local function split(word)
    local name, rest = word:match("^%-%-([^=]+)(.*)$")
    return name and (name:lower():gsub("-", "_")), name and rest:match("^=%s*(.-)%s*$")
end

---@param option nerv.CommandOption
---@param text string?
local function value_of(option, text)
    ---@type any, string
    local value, wanted = text, "a value"
    if type(option.default) == "boolean" then
        value, wanted = FLAGS[(text or ""):lower()], "true or false"
    elseif type(option.default) == "number" then
        value, wanted = tonumber(text), "a number"
    end
    if value == nil then refuse("%s needs %s, not %s", spelled(option.name), wanted, errors.describe(text or "")) end
    return value
end

local function read_config(path, known, values)
    local readable, text = pcall(native.files.read_text, path)
    if not readable then refuse("cannot read the config %s", text:match("read_text: (.*)")) end
    local number = 0
    for line in text:gmatch("([^\n]*)\n?") do
        number = number + 1
        local word = line:gsub("#.*", ""):match("^%s*(.-)%s*$")
        local name, value = split(word)
        if name then
            if name == "config" then refuse("%s:%d: a config cannot name another", path, number) end
            if not known[name] then refuse("%s:%d: unknown option %s", path, number, spelled(name)) end
            values[name] = value_of(known[name], value)
        elseif word ~= "" then
            refuse("%s:%d: expected --name=value, not %s", path, number, errors.describe(word))
        end
    end
end

---An option named `config` names a file of others. The command line overrides those, whatever their order.
---@param words string[]
---@param options nerv.CommandOption[]
---@return table<string, any> values of the options that were given
---@return string[] operands
function command_options.parse(words, options)
    local known, values, given, operands = {}, {}, {}, {}
    for _, option in ipairs(options) do
        known[option.name] = option
    end
    local at = 1
    while words[at] do
        local name, text = split(words[at])
        local option = known[name]
        if not name then
            operands[#operands + 1] = words[at]
        elseif not option then
            refuse("unknown option %s", spelled(name))
        else
            if not text and type(option.default) ~= "boolean" then
                at = at + 1
                text = words[at]
            end
            given[name] = value_of(option, text)
            if name == "config" then read_config(text, known, values) end
        end
        at = at + 1
    end
    for name, value in pairs(given) do
        values[name] = value
    end
    return values, operands
end

---@param options nerv.CommandOption[]
---@return string lines one for each option, with its default
function command_options.describe(options)
    local lines = {}
    for _, option in ipairs(options) do
        local default = type(option.default) == "number" and ("%g"):format(option.default) or tostring(option.default)
        if option.help then
            lines[#lines + 1] = ("  %-32s%s\n"):format(spelled(option.name) .. "=" .. default, option.help)
        end
    end
    return table.concat(lines)
end

return command_options
