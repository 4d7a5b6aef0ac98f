-- What the terminal can show, and its codes for colour.
local colours = require("nerv.plot.colours")
local screen = require("nerv.style")

local style = {}

---@class nerv.TerminalStyle
---@field colours false|"palette"|"true" none, xterm's 256, or 24 bits
---@field unicode boolean
---@field columns integer

local MOST_COLUMNS = 120

local function setting(name)
    local value = os.getenv(name)
    return value ~= "" and value or nil
end

---@return nerv.TerminalStyle
function style.of_standard_output()
    -- Containers often set no locale, and their terminals speak UTF-8.
    local locale = setting("LC_ALL") or setting("LC_CTYPE") or setting("LANG") or "UTF-8"
    local depth = (setting("COLORTERM") == "truecolor" or setting("COLORTERM") == "24bit") and "true" or "palette"
    return {
        colours = screen.has_colours(screen.STDOUT) and depth,
        unicode = setting("TERM") ~= "dumb" and locale:lower():find("utf%-?8") ~= nil,
        columns = math.min(screen.width(), MOST_COLUMNS),
    }
end

---The nearest of xterm's colours: a cube of 6 levels from 16, and 24 greys from 232.
local function palette_index(red, green, blue)
    local function distance(r, g, b) return (r - red) ^ 2 + (g - green) ^ 2 + (b - blue) ^ 2 end
    local function step_of(channel) return channel < 48 and 0 or math.max(1, math.floor((channel - 35) / 40)) end
    local function channel_of(step) return step == 0 and 0 or 55 + 40 * step end
    local r, g, b = step_of(red), step_of(green), step_of(blue)
    local grey_step = math.min(math.max(math.floor(((red + green + blue) / 3 - 3) / 10), 0), 23)
    local grey = 8 + 10 * grey_step
    local is_grey = math.max(red, green, blue) - math.min(red, green, blue) < 32
    if is_grey and distance(grey, grey, grey) < distance(channel_of(r), channel_of(g), channel_of(b)) then
        return 232 + grey_step
    end
    return 16 + 36 * r + 6 * g + b
end

local function code(depth, layer, colour)
    if not colour then return "" end
    if depth == "true" then return (";%d;2;%d;%d;%d"):format(layer, colours.channels(colour)) end
    return (";%d;5;%d"):format(layer, palette_index(colours.channels(colour)))
end

---@alias nerv.TerminalCell { [1]: string, [2]: integer?, [3]: integer? } a text, its colour, and the colour behind it

---@param terminal nerv.TerminalStyle
---@param cells nerv.TerminalCell[]
---@return string line that leaves the terminal's colours as they were
function style.join(terminal, cells)
    local parts, current = {}, ""
    for k, cell in ipairs(cells) do
        local wanted = terminal.colours and code(terminal.colours, 38, cell[2]) .. code(terminal.colours, 48, cell[3])
            or ""
        parts[k] = wanted == current and cell[1] or ("\27[0%sm%s"):format(wanted, cell[1])
        current = wanted
    end
    return table.concat(parts) .. (current == "" and "" or "\27[0m")
end

return style
