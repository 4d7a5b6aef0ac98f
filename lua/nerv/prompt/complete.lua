-- What Tab offers: names, fields and methods, and within a string, paths. It calls nothing that the user typed.
local checks = require("nerv.checks")
local native = require("nerv.native")
local names = require("nerv.prompt.names")
local syntax = require("nerv.prompt.syntax")

local function paths(typed)
    local folder, start = typed:match("^(.-)([^/]*)$")
    local listed, entries = pcall(native.system.list_folder, folder == "" and "." or folder)
    local offers = {}
    for _, name in ipairs(listed and entries or {}) do
        -- Names that a Lua string would have to escape are left out.
        if name:sub(1, #start) == start and (start ~= "" or name:sub(1, 1) ~= ".") and not name:find("[%c\\'\"]") then
            local as_folder = io.open(folder .. name .. "/.")
            offers[#offers + 1] = as_folder and as_folder:close() and name .. "/" or name
        end
    end
    return start, offers
end

local function members(before, locals)
    local path, separator, start = before:match("([%w_.%[%]]*)([.:])([%a_]?[%w_]*)$")
    local found = {}
    if separator and not before:find("%.%.[%w_]*$") then
        -- An index that is still open starts a name of its own.
        local open = path:gsub("%[%d+%]", function(index) return ("x"):rep(#index) end):match(".*%[()")
        found = names.members(names.resolve(path:sub(open or 1):gsub("^.*%.%.", ""), locals))
    else
        start, separator = before:match("[%w_]*$"), nil
        for _, source in ipairs({ names.members(_G), locals, start ~= "" and syntax.KEYWORDS or {} }) do
            for name, value in pairs(source) do
                found[name] = value
            end
        end
    end
    local offers = {}
    for _, name in ipairs(checks.sorted_keys(found)) do
        local is_hidden = start == "" and name:sub(1, 1) == "_"
        if name:sub(1, #start) == start and not is_hidden and (separator ~= ":" or type(found[name]) == "function") then
            offers[#offers + 1] = name
        end
    end
    return start, offers
end

---@param before string the input up to the cursor
---@param locals table<string, any>
---@return string start the part of a word that has been typed
---@return string[] offers whole words, sorted
return function(before, locals)
    local tokens = syntax.tokens(before)
    local last = tokens[#tokens]
    if not (last and last.unfinished) then return members(before, locals) end
    if last.kind == "comment" then return "", {} end
    return paths((before:sub(last.first + 1):gsub("^[%a,]+:", "")))
end
