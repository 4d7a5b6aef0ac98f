-- What is said of a topic, in parts that the terminal and the reference each lay out in their own way.
local comments = require("nerv.help.comments")
local sources = require("nerv.help.sources")

---@class nerv.Entry
---@field signatures string[]
---@field prose string
---@field items nerv.DocItem[] the arguments and the results that say more than the signature
---@field tables { name: string, fields: nerv.DocItem[] }[] the fields of its options, and of its own objects
---@field setup string? the example of its class or module, which its own continues
---@field example string?

local entry = {}

---The arguments and results of a type such as `fun(a: T, b: U?): V`.
local function parse_function_type(text)
    local list, results = text:match("^fun(%b()):?%s*(.*)")
    local params, rest = {}, list:sub(2, -2)
    while rest:find("%S") do
        local name, after = rest:match("^[%s,]*([%w_.?]+):?%s*(.*)")
        if not name then break end
        -- A comma outside brackets ends the type.
        local length = after
            :gsub("%b()", function(s) return ("x"):rep(#s) end)
            :gsub("%b{}", function(s) return ("x"):rep(#s) end)
            :gsub("%b<>", function(s) return ("x"):rep(#s) end)
            :find(",") or #after + 1
        if name ~= "self" then params[#params + 1] = comments.item(name, after:sub(1, length - 1)) end
        rest = after:sub(length)
    end
    return { params = params, results = results }
end

---Each way to call what a comment describes, as its `params` and the text of its `results`.
---@param doc nerv.Doc
---@return { params: nerv.DocItem[], results: string }[]
function entry.forms(doc)
    local alias = sources.types[doc.type]
    if alias and alias.alias then return entry.forms(alias) end
    local forms, results = {}, {}
    for k, result in ipairs(doc.returns) do
        results[k] = result.type .. (result.optional and "?" or "")
    end
    if doc.arguments or #doc.params + #results > 0 then
        forms[1] = { params = doc.params, results = table.concat(results, ", ") }
    end
    for _, text in ipairs({ doc.type or "", unpack(doc.overloads) }) do
        if text:find("^fun%b()") then forms[#forms + 1] = parse_function_type(text) end
    end
    return forms
end

local function signature(name, form, with_results)
    local text, open = "", 0
    for k, param in ipairs(form.params) do
        local comma = k > 1 and ", " or ""
        if param.optional and open == 0 then
            comma, open = k > 1 and " [, " or "[", 1
        end
        if not param.optional and open > 0 then
            comma, open = "]" .. comma, 0
        end
        text = text .. comma .. param.name:gsub("^_+(%a)", "%1")
    end
    local results = with_results and form.results ~= "" and " -> " .. form.results or ""
    return ("%s(%s%s)%s"):format(name, text, ("]"):rep(open), results)
end

local function public_fields(doc)
    local fields = {}
    for _, field in ipairs(doc.fields) do
        if field.name:find("^%a") then fields[#fields + 1] = field end
    end
    return fields
end

-- A field of its own hides an inherited one.
local function gather_fields(doc, fields, is_listed)
    -- A class that stands above a definition has objects, and a topic of its own.
    if not (doc and doc.class) or doc.name then return fields end
    for _, field in ipairs(public_fields(doc)) do
        fields[#fields + 1] = not is_listed[field.name] and field or nil
        is_listed[field.name] = true
    end
    for _, parent in ipairs(doc.parents) do
        gather_fields(sources.types[parent], fields, is_listed)
    end
    return fields
end

---Adds the fields of each plain table, such as one of options, that a type names.
local function add_tables(tables, type_text)
    for name in type_text:gmatch("nerv%.[%w.]+") do
        local fields = gather_fields(sources.types[name], {}, {})
        if #fields > 0 and not tables[name] then
            tables[#tables + 1], tables[name] = { name = name, fields = fields }, true
        end
    end
end

local function add_calls(result, topic, doc)
    local listed = {}
    for _, form in ipairs(entry.forms(doc)) do
        table.insert(result.signatures, signature(topic.name, form, topic.kind == "function"))
        for _, param in ipairs(form.params) do
            local alias = sources.types[param.type]
            local text = param.text == "" and alias and alias.alias and alias.prose or param.text
            if not listed[param.name] then
                table.insert(result.items, { name = param.name:gsub("^_+(%a)", "%1"), type = param.type, text = text })
            end
            listed[param.name] = true
            add_tables(result.tables, param.type)
        end
        add_tables(result.tables, form.results)
    end
    for _, item in ipairs(doc.returns) do
        if item.text ~= "" then
            table.insert(result.items, { name = "-> " .. (item.name or ""), type = item.type, text = item.text })
        end
    end
end

local function setup_of(topic)
    local owner = topic.doc.owner
    if owner and owner.class and not owner.example then owner = sources.types[owner.class] end
    return owner and owner.example
end

---@param topic nerv.Topic that has a comment
---@return nerv.Entry
function entry.of(topic)
    local doc = assert(topic.doc)
    local result = { signatures = {}, items = {}, tables = {}, prose = doc.prose, example = doc.example }
    local calls = topic.kind == "function" and doc or topic.constructor
    if calls then add_calls(result, topic, calls) end
    result.signatures[1] = result.signatures[1] or topic.name
    if topic.kind == "class" and #public_fields(doc) > 0 then
        table.insert(result.tables, { name = topic.name, fields = public_fields(doc) })
    end
    result.setup = doc.example and setup_of(topic)
    return result
end

---A comment's first sentence.
---@param doc nerv.Doc?
---@return string
function entry.summary(doc)
    local prose = doc and doc.prose:gsub("%s+", " ") or ""
    return prose:match("^(.-[^.]%.) ") or prose
end

return entry
