-- docs/reference.md, which `make reference` writes from the same comments that `help` shows.
local catalog = require("nerv.help.catalog")
local entry = require("nerv.help.entry")

local HEAD = [[
# Reference

Every public function and class. `make reference` writes this page from the comments in the source, which `help(x)`
and `?name` show at the prompt. An example continues the one at the top of its section, and `-->` gives what it prints.
`seven.wav` stands for a second of 8 kHz audio, and `feats.ark`, `feats.scp` and `ali.ark` for Kaldi's tables.
]]

local function fenced(code) return "```lua\n" .. code .. "\n```" end

local function link(name) return ("[%s](#%s)"):format(name, name:lower():gsub("[^%w_-]", "")) end

local function bullets(items)
    local rows, is_described = {}, false
    for k, item in ipairs(items) do
        is_described = is_described or item.text ~= ""
        local name = item.name:find("^%->") and "Returns" .. item.name:sub(3):gsub("%S+", "`%0`")
            or "`" .. item.name .. "`"
        rows[k] = ("%s (`%s`)%s"):format(name, item.type, item.text ~= "" and ": " .. item.text or "")
    end
    return "- " .. table.concat(rows, is_described and "\n- " or ", ")
end

---@param shown table<any, string> under which topic each set-up and each table of fields stands
local function add_topic(parts, topic, level, shown)
    local others = {}
    for _, other in ipairs(catalog.topics) do
        if other.same_as == topic and other.key ~= topic.key then others[#others + 1] = "`" .. other.name .. "`" end
    end
    parts[#parts + 1] = level .. " " .. topic.name
    if not topic.doc then return end
    local said = entry.of(topic)
    if said.signatures[1] ~= topic.name then
        parts[#parts + 1] = "`" .. table.concat(said.signatures, "`\\\n`") .. "`"
    end
    parts[#parts + 1] = said.prose .. (#others > 0 and "\nAlso " .. table.concat(others, ", ") .. "." or "")
    if topic.parent then parts[#parts + 1] = ("It also has the methods of %s."):format(link(topic.parent.name)) end
    if #said.items > 0 then parts[#parts + 1] = bullets(said.items) end
    for _, fields in ipairs(said.tables) do
        local earlier = shown[fields.name]
        parts[#parts + 1] = earlier and ("%s has the fields of `%s`."):format(link(earlier), fields.name)
            or ("Fields of `%s`:\n\n%s"):format(fields.name, bullets(fields.fields))
        shown[fields.name] = earlier or topic.name
    end
    local is_at_top = topic.owner and topic.owner.doc and topic.owner.doc.example == said.setup
    if said.example then
        parts[#parts + 1] = fenced((said.setup and not is_at_top and said.setup .. "\n" or "") .. said.example)
    end
end

---@return string
return function()
    local sections, links, parts, shown = {}, {}, {}, {}
    for _, topic in ipairs(catalog.topics) do
        if topic.kind ~= "function" then sections[#sections + 1] = topic end
    end
    table.sort(sections, function(a, b)
        if a.kind ~= b.kind then return a.kind == "module" end
        return a.name:lower() < b.name:lower()
    end)
    for _, section in ipairs(sections) do
        if not section.same_as then
            links[#links + 1] = link(section.name)
            add_topic(parts, section, "##", shown)
        end
        for _, member in ipairs(section.members) do
            if member.kind == "function" and not member.same_as then add_topic(parts, member, "###", shown) end
        end
    end
    return ("%s\n%s\n\n%s\n"):format(HEAD, table.concat(links, " ·\n"), table.concat(parts, "\n\n"))
end
