-- All that is public, with its comments: whatever `nerv` leads to, and the classes of the objects that those return.
local checks = require("nerv.checks")
local class = require("nerv.class")
local contents = require("nerv.contents")
local nerv = require("nerv")
local sources = require("nerv.help.sources")

---@class nerv.Topic
---@field name string such as "nerv.speech.fbank" or "nerv.Matrix:add"
---@field key string the name's last part
---@field kind "module"|"class"|"function"
---@field value any
---@field doc nerv.Doc?
---@field owner nerv.Topic?
---@field parent nerv.Topic? that a class inherits from
---@field members nerv.Topic[]
---@field constructor nerv.Doc? of a class that scripts can call
---@field same_as nerv.Topic? an earlier topic with the same comment

local catalog = {
    ---@type nerv.Topic[]
    topics = {},
    ---@type table<any, nerv.Topic>
    by_value = {},
}

local by_doc = {}

local function parent_of(Class) return getmetatable(Class).__index end

local function described(doc) return doc and doc.prose ~= "" and doc or nil end

local function add(topic)
    topic.members, topic.same_as = {}, by_doc[topic.doc]
    if topic.doc then by_doc[topic.doc] = topic.same_as or topic end
    catalog.by_value[topic.value] = catalog.by_value[topic.value] or topic
    table.insert(catalog.topics, topic)
    if topic.owner then table.insert(topic.owner.members, topic) end
    return topic
end

local function is_matrix_class(value) return class.derives(value, "nerv.Matrix") and value ~= nerv.Matrix end

local function comment_of(owner, key, fn)
    local holder = is_matrix_class(owner.value) and "nerv.MatrixClass" or owner.name
    local named = sources.members[holder .. "." .. key] or sources.members[owner.key .. "." .. key]
    local found = { named or false, sources.above(fn) or false, sources.in_module(key, fn) or false }
    return described(found[1]) or described(found[2]) or described(found[3]) or found[1] or found[2] or found[3] or nil
end

local add_value

local function add_function(owner, key, fn)
    local doc = comment_of(owner, key, fn)
    local parent = owner.kind == "class" and parent_of(owner.value)
    -- An override without words of its own is described by what it overrides.
    if parent and parent[key] and not (doc and doc.example) then return end
    local is_method = owner.kind == "class" and (not doc or doc.is_method or (doc.type or ""):find("^fun%(self"))
    local name = owner.name .. (is_method and ":" or ".") .. key
    add({ name = name, key = key, kind = "function", value = fn, doc = doc, owner = owner })
end

local function add_members(topic)
    local keys = {}
    for key in pairs(topic.value) do
        keys[key] = true
    end
    for key in pairs(topic.value == nerv and contents or {}) do
        keys[key] = true
    end
    -- Float comes first, and so names what all the matrix classes have.
    if topic.value == nerv then keys.MMatrixFloat = add_value(topic, "MMatrixFloat", nerv.MMatrixFloat) end
    for _, key in ipairs(checks.sorted_keys(keys)) do
        if type(key) == "string" and key:find("^%a") then add_value(topic, key, topic.value[key]) end
    end
end

local function constructor_of(Class)
    while Class do
        local doc = sources.members[Class.__typename .. ".__init"]
        if doc then return doc end
        Class = parent_of(Class)
    end
end

local function add_class(Class, owner)
    local name = Class.__typename
    local doc = sources.types[is_matrix_class(Class) and "nerv.MatrixClass" or name]
    local topic = { name = name, key = name:match("[^.]*$"), kind = "class", value = Class, doc = doc, owner = owner }
    topic.constructor = owner and (doc and doc.overloads[1] and doc or constructor_of(Class))
    add_members(add(topic))
end

function add_value(owner, key, value)
    if type(value) == "function" then return add_function(owner, key, value) end
    if type(value) ~= "table" or catalog.by_value[value] then return end
    if class.is_class(value) then return add_class(value, owner) end
    local doc, name = sources.of_module(value), owner.name .. "." .. key
    add_members(add({ name = name, key = key, kind = "module", value = value, doc = doc, owner = owner }))
end

---Adds the classes, such as a network's, that scripts meet only as results or as fields.
local function add_result_classes(doc)
    local types = { (doc.type or ""):match("^fun%b():(.*)") }
    for _, item in ipairs(doc.returns) do
        types[#types + 1] = item.type
    end
    for _, field in ipairs(doc.fields) do
        if field.name:find("^%a") then types[#types + 1] = field.type end
    end
    for name in table.concat(types, " "):gmatch("nerv%.[%w.]+") do
        local declared = sources.types[name]
        if declared and declared.name and declared.module then require(declared.module) end
        local Class = class.built_in(name)
        if Class and not catalog.by_value[Class] then add_class(Class) end
    end
end

add_members(add({ name = "nerv", key = "nerv", kind = "module", value = nerv }))
for _, topic in ipairs(catalog.topics) do
    if topic.doc then add_result_classes(topic.doc) end
end

---The topic of a class, or else of its nearest ancestor that has one of its own.
---@param Class table?
---@return nerv.Topic?
function catalog.nearest(Class)
    while Class and not catalog.by_value[Class] do
        Class = parent_of(Class)
    end
    return Class and catalog.by_value[Class]
end

for _, topic in ipairs(catalog.topics) do
    if topic.kind == "class" then
        topic.parent = catalog.nearest(is_matrix_class(topic.value) and nerv.Matrix or parent_of(topic.value))
    end
end

---The topic of `holder[key]`, which for a class or an object may be an ancestor's.
---@param holder any
---@param key string
---@return nerv.Topic?
function catalog.member(holder, key)
    local source = class.typename(holder) and getmetatable(holder) or holder
    while source do
        for _, topic in ipairs(catalog.by_value[source] and catalog.by_value[source].members or {}) do
            if topic.key == key then return topic end
        end
        source = class.is_class(source) and parent_of(source)
    end
end

return catalog
