-- Help as text for a terminal.
local entry = require("nerv.help.entry")
local style = require("nerv.style")

local text = {}

local MAX_WIDTH, MAX_SUMMARIES, MAX_TYPE_COLUMN = 110, 48, 28

local function width() return math.min(style.width() - 1, MAX_WIDTH) end

---`words` after `lead`, in lines that fit the screen; the later ones start with `indent` spaces.
local function wrapped(lead, words, indent)
    local lines, is_first = { lead }, true
    for word in words:gmatch("%S+") do
        local line = lines[#lines]
        if #line + #word >= width() and #line > indent then
            lines[#lines], lines[#lines + 1] = line:gsub(" +$", ""), (" "):rep(indent) .. word
        else
            lines[#lines] = line .. (is_first and "" or " ") .. word
        end
        is_first = false
    end
    return (table.concat(lines, "\n"):gsub(" +$", ""))
end

local function prose(source)
    local paragraphs = {}
    for paragraph in (source .. "\n\n"):gmatch("(%S.-)\n\n") do
        -- Lists and formulas keep their lines.
        local is_laid_out = paragraph:find("\n[ -]") or paragraph:find("^%- ")
        paragraphs[#paragraphs + 1] = is_laid_out and "  " .. paragraph:gsub("\n", "\n  ")
            or wrapped("  ", paragraph, 2)
    end
    return table.concat(paragraphs, "\n\n")
end

local function padded(word, length) return word .. (" "):rep(length - #word) .. "  " end

local function item_rows(items)
    local names, types, rows = 0, 0, {}
    for _, item in ipairs(items) do
        names, types = math.max(names, #item.name), math.max(types, #item.type <= MAX_TYPE_COLUMN and #item.type or 0)
    end
    for k, item in ipairs(items) do
        rows[k] = wrapped("  " .. padded(item.name, names) .. padded(item.type, types), item.text, names + types + 6)
    end
    return table.concat(rows, "\n")
end

---A line for each topic: its name and the start of what it does.
---@param topics nerv.Topic[]
---@param field "name"|"key" which name to show
---@return string
function text.list(topics, field)
    local names, longest, rows = {}, 0, {}
    for k, topic in ipairs(topics) do
        names[k], longest = topic[field], math.max(longest, #topic[field])
    end
    if #topics > MAX_SUMMARIES then
        table.sort(names)
        return "  " .. style.columns(names, width() - 2):gsub("\n", "\n  ")
    end
    for k, topic in ipairs(topics) do
        local summary, room = entry.summary(topic.doc), math.max(width() - longest - 4, 20)
        if #summary > room then summary = summary:sub(1, room - 3):gsub("%s+%S*$", "") .. "..." end
        rows[k] = "  " .. style.paint("cyan", padded(names[k], longest)) .. summary
    end
    return table.concat(rows, "\n")
end

local function code(source, colour) return "  " .. style.paint(colour, (source:gsub("\n", "\n  "))) end

---@param topic nerv.Topic
---@return string
function text.page(topic)
    local said = topic.doc and entry.of(topic) or { signatures = { topic.name }, prose = "", items = {}, tables = {} }
    local parts = { style.paint("bold", table.concat(said.signatures, "\n")) }
    if said.prose ~= "" then parts[1] = parts[1] .. "\n" .. prose(said.prose) end
    if #said.items > 0 then parts[#parts + 1] = item_rows(said.items) end
    for _, fields in ipairs(said.tables) do
        parts[#parts + 1] = ("Fields of %s:\n%s"):format(fields.name, item_rows(fields.fields))
    end
    if said.example then
        local setup = said.setup and code(said.setup, "dim") .. "\n" or ""
        parts[#parts + 1] = "Example:\n" .. setup .. code(said.example, "cyan")
    end
    local members, classes = {}, {}
    for _, member in ipairs(topic.members) do
        table.insert(member.kind == "class" and classes or members, member)
    end
    if #members > 0 then parts[#parts + 1] = "Members:\n" .. text.list(members, "key") end
    if #classes > 0 then parts[#parts + 1] = "Classes:\n" .. text.list(classes, "key") end
    if topic.parent then parts[#parts + 1] = ("It also has the methods of %s."):format(topic.parent.name) end
    return table.concat(parts, "\n\n")
end

return text
