-- Collects paths within the unit square, and cuts off whatever leaves it.
local class = require("nerv.class")

---@class nerv.Pen
---@field paths number[][] each is x, y, x, y, ...
---@field points integer in all the paths
---@field private x number?
---@field private y number?
---@field private path number[]? the one that ends at x, y
---@overload fun(): nerv.Pen
local Pen = class.internal("nerv.Pen")

function Pen:__init()
    self.paths, self.points = {}, 0
end

function Pen:lift()
    self.x, self.y, self.path = nil, nil, nil
end

---Narrows the part of a segment from `enter` to `leave` to where one coordinate lies in [0, 1].
local function narrowed(enter, leave, from, to)
    if from == to then return enter, (from < 0 or from > 1) and -1 or leave end
    local at_zero, at_one = from / (from - to), (from - 1) / (from - to)
    return math.max(enter, math.min(at_zero, at_one)), math.min(leave, math.max(at_zero, at_one))
end

local function between(from, to, share) return math.min(math.max(from * (1 - share) + to * share, 0), 1) end

---@param x number
---@param y number
function Pen:draw_to(x, y)
    local from_x, from_y = self.x or x, self.y or y
    local enter, leave = narrowed(0, 1, from_x, x)
    enter, leave = narrowed(enter, leave, from_y, y)
    local function add(share)
        table.insert(self.path, between(from_x, x, share))
        table.insert(self.path, between(from_y, y, share))
        self.points = self.points + 1
    end
    if enter <= leave then
        if not self.path then
            self.path = {}
            table.insert(self.paths, self.path)
            if self.x then add(enter) end
        end
        add(leave)
    end
    self.x, self.y = x, y
    if leave < 1 or enter > leave then self.path = nil end
end

return Pen
