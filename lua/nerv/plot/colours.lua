-- Colours are numbers, 0xRRGGBB.
local colours = {}

colours.INK, colours.FAINT_INK, colours.GRID, colours.WHITE = 0x24292f, 0x6a727c, 0xe4e7eb, 0xffffff

local SERIES = { 0x2b7bdc, 0xee7d1b, 0x22a060, 0xd93a49, 0x9160d1, 0x14a7bb, 0xa06c40, 0xe168b4 }

-- "heat" grows steadily lighter, so it also reads in grey. No palette comes near its colour for NaN.
local PALETTES = {
    heat = { 0x0b0c26, 0x2a1f68, 0x62268c, 0xa0338a, 0xd84d68, 0xf67f45, 0xfcba4f, 0xfdf4b8, nan = 0x00e0c0 },
    gray = { 0x000000, 0xffffff, nan = 0xff2a2a },
    signed = { 0x123a7a, 0x3b7cc4, 0x9cc3e4, 0xf7f6f4, 0xf3b196, 0xd6574a, 0x7d1226, nan = 0x10c040 },
}

---@param colour integer
---@return integer red, integer green, integer blue
function colours.channels(colour)
    return math.floor(colour / 0x10000), math.floor(colour / 0x100) % 0x100, colour % 0x100
end

---@param number integer from 1
---@return integer colour
function colours.of_series(number) return SERIES[(number - 1) % #SERIES + 1] end

---@param palette string
---@param level number from 0 to 1, or NaN
---@return integer colour
function colours.of_level(palette, level)
    local stops = PALETTES[palette]
    if level ~= level then return stops.nan end
    local place = level * (#stops - 1)
    local below = math.min(math.floor(place), #stops - 2)
    local function mix(from, to) return math.floor(from + (to - from) * (place - below) + 0.5) end
    local r1, g1, b1 = colours.channels(stops[below + 1])
    local r2, g2, b2 = colours.channels(stops[below + 2])
    return mix(r1, r2) * 0x10000 + mix(g1, g2) * 0x100 + mix(b1, b2)
end

---@param background integer
---@return integer colour for text on it
function colours.legible_on(background)
    local red, green, blue = colours.channels(background)
    return 0.3 * red + 0.59 * green + 0.11 * blue > 135 and colours.INK or colours.WHITE
end

return colours
