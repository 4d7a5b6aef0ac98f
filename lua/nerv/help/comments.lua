-- Reads the LuaCATS comments of a source file: the one source of help, of the reference and of what editors show.
local comments = {}

---An argument, a result or a field.
---@class nerv.DocItem
---@field name string?
---@field type string
---@field optional boolean
---@field text string

---@class nerv.Doc
---@field line integer of the definition that follows the comment
---@field module string? that it stands in
---@field prose string
---@field example string?
---@field params nerv.DocItem[]
---@field returns nerv.DocItem[]
---@field fields nerv.DocItem[]
---@field overloads string[]
---@field type string? of an `@type`, or what an alias stands for
---@field class string?
---@field parents string[]? of a class
---@field alias string?
---@field holder string? `a` in `function a.b` or `a.b =`
---@field name string? `b` there, or the name of a local
---@field is_method boolean?
---@field arguments string[]? as the definition names them
---@field owner nerv.Doc? of the local that `holder` names

---Cuts a type from the front of a text. It ends at a space that is outside brackets and does not follow `:` or `|`.
---@param text string
---@return string type
---@return string rest
function comments.split_type(text)
    local at = 1
    while true do
        local group = text:match("^%b()", at) or text:match("^%b{}", at) or text:match("^%b<>", at)
        local piece = group or text:match('^"[^"]*"', at) or text:match("^[:|,] +", at) or text:match("^%S", at)
        if not piece then return text:sub(1, at - 1), (text:sub(at):gsub("^[%s#]+", "")) end
        at = at + #piece
    end
end

---@param name string?
---@param text string a type, and then what is said of it
---@return nerv.DocItem
function comments.item(name, text)
    local written, rest = comments.split_type(text)
    local bare_name = name and name:gsub("%?$", "")
    local bare_type = written:find("^fun%(") and written or written:gsub("%?$", ""):gsub("|nil$", "")
    return { name = bare_name, type = bare_type, optional = bare_type ~= written or bare_name ~= name, text = rest }
end

local TAGS = {}

function TAGS.param(doc, text) table.insert(doc.params, comments.item(text:match("^(%S+)%s*(.*)"))) end
function TAGS.field(doc, text) table.insert(doc.fields, comments.item(text:match("^(%S+)%s*(.*)"))) end
function TAGS.overload(doc, text) table.insert(doc.overloads, (comments.split_type(text))) end
function TAGS.type(doc, text) doc.type = comments.split_type(text) end

function TAGS.class(doc, text)
    doc.class, doc.parents = text:match("^[%w_.]+"), {}
    for parent in (text:match("^[%w_.]+%s*:(.*)") or ""):gmatch("nerv%.[%w_.]+") do
        table.insert(doc.parents, parent)
    end
end

function TAGS.alias(doc, text)
    local name, rest = text:match("^(%S+)%s*(.*)")
    local meaning, said = comments.split_type(rest)
    doc.alias, doc.type, doc.prose = name, meaning, doc.prose .. said
end

-- The first word after a result's type is its name.
TAGS["return"] = function(doc, text)
    local result = comments.item(nil, text)
    if not text:find("^%S+%s+#") then
        result.name, result.text = result.text:match("^([%w_.]*)%s*(.*)")
    end
    if result.name == "" then result.name = nil end
    table.insert(doc.returns, result)
end

local function parse_comment(lines)
    local doc = { prose = "", params = {}, returns = {}, fields = {}, overloads = {} }
    local fenced, last_item
    for _, line in ipairs(lines) do
        local tag, text = line:match("^@(%a+)%s*(.*)")
        if line:find("^```") then
            fenced, last_item = not fenced, nil
        elseif fenced then
            doc.example = (doc.example and doc.example .. "\n" or "") .. line
        elseif tag then
            if TAGS[tag] then TAGS[tag](doc, text) end
            local list = ({ param = doc.params, field = doc.fields, ["return"] = doc.returns })[tag]
            last_item = list and list[#list]
        elseif doc.alias and line:find("^|") then
            table.insert(doc.overloads, (comments.split_type(line:match("^|%s*(.*)"))))
        elseif last_item and line:find("^%s") then
            last_item.text = last_item.text .. " " .. line:match("^%s*(.*)")
        else
            doc.prose = doc.prose .. line .. "\n"
        end
    end
    doc.prose = doc.prose:match("^%s*(.-)%s*$")
    return doc
end

local function parse_definition(doc, line)
    local holder, separator, name = line:match("^%s*function ([%w_.]+)([.:])([%w_]+)")
    if not holder then
        holder, separator, name = line:match("^%s*([%w_.]+)(%.)([%w_]+) =")
    end
    doc.holder, doc.is_method = holder, separator == ":"
    doc.name = name or line:match("^%s*local function ([%w_]+)") or line:match("^local ([%w_]+)")
    local list = line:match("^[^(]*function[^(]*%(([^)]*)%)")
    if not list then return end
    doc.arguments = {}
    for argument in list:gmatch("[^%s,]+") do
        table.insert(doc.arguments, argument)
    end
end

---@param source string
---@return nerv.Doc[]
function comments.parse(source)
    local docs, locals, lines, number = {}, {}, {}, 0
    for line in (source .. "\n"):gmatch("([^\n]*)\n") do
        number = number + 1
        local comment = line:match("^%s*%-%-%-(.*)")
        if comment then
            lines[#lines + 1] = comment
        elseif #lines > 0 then
            local doc = parse_comment(lines)
            parse_definition(doc, line)
            doc.line, doc.owner, docs[#docs + 1], lines = number, locals[doc.holder], doc, {}
            if doc.name and not doc.holder then locals[doc.name] = doc end
        end
    end
    return docs
end

return comments
