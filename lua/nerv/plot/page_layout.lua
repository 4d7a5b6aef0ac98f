-- Where the parts of a chart go on a page. Lengths are in pixels, and follow from `em`, the size of the labels.
local label = require("nerv.plot.label")

local layout = {}

---Sizes of fonts, in ems.
layout.TITLE, layout.SMALL = 1.15, 0.85
local SMALL, SMALLEST, KEY_ROW = layout.SMALL, 0.55, 1.3

---@class nerv.Box
---@field left number
---@field top number
---@field right number
---@field bottom number

---The ticks of an axis, as they are lettered.
---@class nerv.Ruler
---@field ticks nerv.Tick[]
---@field size number of the font
---@field depth number how far the texts reach from the axis
---@field crosswise boolean? whether they stand at a right angle to it

---@alias nerv.KeyEntry { text: string, style: integer?, x: number, y: number } placed from the box's top left corner

---@class nerv.Sheet
---@field em number
---@field hair number the thickness of a rule
---@field frame nerv.Box the chart's part of the page
---@field box nerv.Box within the axes
---@field x nerv.Ruler
---@field y nerv.Ruler
---@field bar nerv.Ruler? of the colour bar
---@field key nerv.KeyEntry[]

local function size_of(box) return box.right - box.left, box.bottom - box.top end

---@param frame nerv.Box
---@return integer em
function layout.em(frame)
    local width, height = size_of(frame)
    return math.floor(math.min(7 + math.sqrt(width * height) / 75, math.min(width, height) / 16))
end

---Names shrink before any is left out, and are cut to `room`.
local function crosswise_ruler(axis, length, room, em)
    local size = SMALL * em
    if axis.names then size = math.min(size, math.max(SMALLEST * em, 0.9 * length / #axis.names)) end
    local ticks, depth = axis:ticks(length, 3.2 * em, function() return size end), 0
    for _, tick in ipairs(ticks) do
        tick.text = label.within_ems(tick.text, axis.names and room / size or math.huge)
        depth = math.max(depth, label.ems(tick.text) * size)
    end
    return { ticks = ticks, size = size, depth = depth, crosswise = true }
end

local function level_ruler(axis, length, room, em)
    local size = SMALL * em
    local ticks = axis:ticks(length, 5 * em, function(text) return (label.ems(text) + 0.5) * size end)
    if axis.names and #ticks < #axis.names then return crosswise_ruler(axis, length, room, em) end
    for _, tick in ipairs(ticks) do
        tick.text = label.within_ems(tick.text, length / size)
    end
    return { ticks = ticks, size = size, depth = size }
end

---The names of the curves, in rows. Those that would make it taller than `room` are counted instead.
---@return nerv.KeyEntry[] entries, integer rows
local function key_of(curves, width, room, em)
    local entries, x, rows = {}, math.huge, 0
    for k, curve in ipairs(curves) do
        if curve.name then
            local text = label.within_ems(curve.name, (width / em - 2) / SMALL)
            local length = (1.8 + label.ems(text) * SMALL) * em
            if x + length > width then
                x, rows = 0, rows + 1
            end
            if rows > 1 and rows * KEY_ROW * em > room then
                table.insert(entries, { text = ("and %d more"):format(#curves - k + 1), x = 0, row = rows })
                break
            end
            table.insert(entries, { text = text, style = curve.style, x = x, row = rows })
            x = x + length + 1.2 * em
        end
    end
    for _, entry in ipairs(entries) do
        entry.y = -(0.9 + KEY_ROW * (rows - entry.row)) * em
    end
    return entries, rows
end

local function ems_for(present, ems) return present and ems or 0 end

---@param chart nerv.Chart
---@param grid nerv.ImageGrid?
---@param frame nerv.Box
---@param is_panel boolean leave room for a key and notes anyway, so that charts side by side line up
---@return nerv.Sheet
function layout.sheet(chart, grid, frame, is_panel)
    local em, width, height = layout.em(frame), size_of(frame)
    local box = { left = frame.left + width / 5, right = frame.right, top = frame.top, bottom = frame.bottom }
    local sheet = { em = em, hair = math.max(1, math.floor(em / 14)), frame = frame, box = box }
    local has_notes = is_panel or #(grid or chart).notes > 0
    -- The margins depend on the ticks and the ticks on the box, so they take turns.
    for _ = 1, 3 do
        local key, key_rows = key_of(chart.curves or {}, box.right - box.left, height / 4, em)
        sheet.key, sheet.x = key, level_ruler(chart.x, box.right - box.left, height / 5, em)
        local above = 1.2 + ems_for(chart.title, 1.5) + KEY_ROW * math.max(key_rows, is_panel and 1 or 0)
        local below = 1.2 + ems_for(chart.x.label, 1.4) + ems_for(has_notes, 1.2)
        box.top = math.floor(frame.top + above * em)
        box.bottom = math.max(math.floor(frame.bottom - below * em - sheet.x.depth), box.top + 2)

        sheet.y = crosswise_ruler(chart.y, box.bottom - box.top, width / 5, em)
        sheet.bar = grid and crosswise_ruler(grid.bar, box.bottom - box.top, math.huge, em)
        local beside = grid and (3 + ems_for(grid.bar.label, 1.4)) * em + sheet.bar.depth or 1.6 * em
        box.left = math.floor(frame.left + (1.3 + ems_for(chart.y.label, 1.4)) * em + sheet.y.depth)
        box.right = math.max(math.floor(frame.right - beside), box.left + 2)
    end
    return sheet
end

return layout
