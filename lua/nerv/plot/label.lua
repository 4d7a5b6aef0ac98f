-- A user's text as a picture shows it: on one line, without control characters, and cut to fit.
local native = require("nerv.native")

local label = {}

---A line of text is centred on a point when its baseline lies this many ems lower.
label.CENTRE = 0.36

local LONGEST_BYTES = 4096

local function characters(text) return native.picture.characters(text:sub(1, LONGEST_BYTES)) end

local function columns_of(character) return character.columns end

-- DejaVu Sans is about this wide. An SVG's reader chooses the font, so a page is not laid out by exact measures.
local function ems_of(character)
    if character.utf8:find("^[ ijlftrI.,:;!|'()/-]") then return 0.38 end
    if character.utf8:find("^[mwMW%%@]") then return 0.95 end
    return character.utf8:find("^%u") and 0.72 or ({ [0] = 0, 0.64, 1 })[character.columns]
end

local function measure(text, size_of)
    local size = 0
    for _, character in ipairs(characters(text)) do
        size = size + size_of(character)
    end
    return size
end

local function cut(text, room, size_of, ellipsis)
    local kept, ending = {}, ""
    if measure(text, size_of) > room then
        ending, room = ellipsis, room - measure(ellipsis, size_of)
    end
    for k, character in ipairs(characters(text)) do
        room = room - size_of(character)
        if room < 0 and ending ~= "" then break end
        kept[k] = character.utf8
    end
    return table.concat(kept) .. ending
end

---@param text string
---@return integer columns in a terminal
function label.columns(text) return measure(text, columns_of) end

---@param text string
---@return number ems roughly, on a page
function label.ems(text) return measure(text, ems_of) end

---@param text string
---@param columns integer
---@return string
function label.within_columns(text, columns) return cut(text, columns, columns_of, "..") end

---@param text string
---@param ems number
---@return string
function label.within_ems(text, ems) return cut(text, ems, ems_of, "…") end

return label
