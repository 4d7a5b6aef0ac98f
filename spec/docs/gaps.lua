-- What a topic's comment lacks. `./nerv -e 'require("spec.docs.gaps").print()'` lists it for all that is public.
local catalog = require("nerv.help.catalog")
local entry = require("nerv.help.entry")

local gaps = {}

local function untyped_argument(doc)
    local typed = {}
    for _, param in ipairs(doc.params) do
        typed[param.name] = param.type ~= ""
    end
    for _, name in ipairs(not doc.type and doc.arguments or {}) do
        if not typed[name] then return name end
    end
end

---@param topic nerv.Topic
---@return string?
function gaps.of(topic)
    local doc = topic.doc
    if topic.name == "nerv" then return nil end
    if not doc or doc.prose == "" then return "no help" end
    if topic.kind ~= "module" and not doc.example then return "no example" end
    if topic.kind == "function" and #entry.forms(doc) == 0 then return "no type annotation" end
    local untyped = topic.kind ~= "module" and untyped_argument(topic.constructor or doc)
    return untyped and "no type for " .. untyped or nil
end

---@return string[]
function gaps.all()
    local found = {}
    for _, topic in ipairs(catalog.topics) do
        local gap = not topic.same_as and gaps.of(topic)
        if gap then found[#found + 1] = topic.name .. ": " .. gap end
    end
    return found
end

function gaps.print() print(table.concat(gaps.all(), "\n")) end

return gaps
