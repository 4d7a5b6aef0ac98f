-- Colours and columns for text on a terminal.
local native = require("nerv.native")

local style = {}

local CODES = { bold = 1, dim = 2, red = 31, green = 32, cyan = 36 }
local USUAL_WIDTH = 80

style.STDIN, style.STDOUT, style.STDERR = 0, 1, 2

---The width of the terminal that standard output goes to, or a usual one.
---@return integer
function style.width() return native.system.terminal_width(style.STDOUT) or USUAL_WIDTH end

---Whether a descriptor leads to a terminal that understands escape sequences.
---@param descriptor integer
---@return boolean
function style.is_screen(descriptor)
    return native.system.terminal_width(descriptor) ~= nil and (os.getenv("TERM") or "dumb") ~= "dumb"
end

---Whether a descriptor leads to a screen, and NO_COLOR is not set.
---@param descriptor integer
---@return boolean
function style.has_colours(descriptor) return style.is_screen(descriptor) and (os.getenv("NO_COLOR") or "") == "" end

---`text` in a colour, if where it goes has colours.
---@param colour "bold"|"dim"|"red"|"green"|"cyan"
---@param text string
---@param descriptor integer? standard output by default
---@return string
function style.paint(colour, text, descriptor)
    if not style.has_colours(descriptor or style.STDOUT) then return text end
    return ("\27[%dm%s\27[0m"):format(CODES[colour], text)
end

---The code points of some UTF-8.
---@param text string
---@return integer
function style.length(text) return #text:gsub("[\128-\191]", "") end

---Words in columns that read downwards, as `ls` has them.
---@param words string[]
---@param width integer
---@return string
function style.columns(words, width)
    local cell = 0
    for _, word in ipairs(words) do
        cell = math.max(cell, #word + 2)
    end
    local rows, lines = math.ceil(#words / math.max(1, math.floor(width / cell))), {}
    for k, word in ipairs(words) do
        local row = (k - 1) % rows + 1
        lines[row] = (lines[row] or "") .. word .. (words[k + rows] and (" "):rep(cell - #word) or "")
    end
    return table.concat(lines, "\n")
end

return style
