-- A canvas that becomes an SVG file. matrix/bind/system/picture.cc has the same methods for PNG.
local bit = require("bit")
local class = require("nerv.class")
local native = require("nerv.native")

---Lengths are in pixels from the top left corner.
---@class nerv.Canvas
---@field private parts string[]
---@overload fun(width: integer, height: integer): nerv.Canvas
local Svg = class.internal("nerv.SvgCanvas")

local DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;" }
local ANCHORS = { [0] = "start", [0.5] = "middle", [1] = "end" }

local function base64(bytes)
    return (
        bytes:gsub("..?.?", function(group)
            local a, b, c = group:byte(1, 3)
            local bits, digits = a * 0x10000 + (b or 0) * 0x100 + (c or 0), ""
            for k = 0, #group do
                local digit = bit.band(bit.rshift(bits, 18 - 6 * k), 63) + 1
                digits = digits .. DIGITS:sub(digit, digit)
            end
            return digits .. ("="):rep(3 - #group)
        end)
    )
end

local function round(x) return math.floor(x + 0.5) end

local function placed(left, top, right, bottom)
    left, top = round(left), round(top)
    return ('x="%d" y="%d" width="%d" height="%d"'):format(left, top, round(right) - left, round(bottom) - top)
end

local function add(svg, pattern, ...) table.insert(svg.parts, pattern:format(...)) end

function Svg:__init(width, height)
    self.parts = {
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"',
        (' width="%d" height="%d" viewBox="0 0 %d %d"'):format(width, height, width, height),
        ' font-family="DejaVu Sans, Verdana, sans-serif" stroke-linecap="round" stroke-linejoin="round">',
    }
    self:fill(0, 0, width, height, 0xffffff)
end

function Svg:fill(left, top, right, bottom, colour)
    add(self, '<rect %s fill="#%06x"/>', placed(left, top, right, bottom), colour)
end

---Spreads an MMatrixInt of colours over a box. Some readers blur an enlarged image, so it is enlarged here.
function Svg:stretch(left, top, right, bottom, colours)
    local function sharp(cells, length) return cells * math.max(1, math.floor(2 * length / cells)) end
    local width, height = sharp(colours:ncol(), right - left), sharp(colours:nrow(), bottom - top)
    local pixels = native.picture.Canvas(width, height)
    native.canvas.stretch(pixels, 0, 0, width, height, colours)
    local pattern = '<image %s preserveAspectRatio="none" xlink:href="data:image/png;base64,%s"/>'
    add(self, pattern, placed(left, top, right, bottom), base64(native.canvas.encode(pixels)))
end

---`path` is x, y, x, y, ... One point gives a dot.
function Svg:stroke(path, thickness, colour)
    if #path == 2 then
        return add(self, '<circle cx="%.2f" cy="%.2f" r="%.2f" fill="#%06x"/>', path[1], path[2], thickness / 2, colour)
    end
    local points = {}
    for k = 1, #path, 2 do
        points[#points + 1] = ("%.2f,%.2f"):format(path[k], path[k + 1])
    end
    local pattern = '<polyline fill="none" stroke="#%06x" stroke-width="%.2f" points="%s"/>'
    add(self, pattern, colour, thickness, table.concat(points, " "))
end

---`text` has been through nerv.plot.label. `anchor` is the share of it that comes before the point on its baseline.
function Svg:write(text, x, y, anchor, size, colour, turned)
    local turn = turned and (' transform="rotate(-90 %.1f %.1f)"'):format(x, y) or ""
    local pattern = '<text x="%.1f" y="%.1f" text-anchor="%s" font-size="%d" fill="#%06x"%s>%s</text>'
    add(self, pattern, x, y, ANCHORS[anchor], round(size), colour, turn, (text:gsub("[&<>]", ENTITIES)))
end

---@return string bytes
function Svg:encode() return table.concat(self.parts, "\n") .. "\n</svg>\n" end

return Svg
