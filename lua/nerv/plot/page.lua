-- Lays a chart out on a canvas: its title, key, axes and notes, around the box that page_marks.lua fills.
local colours = require("nerv.plot.colours")
local label = require("nerv.plot.label")
local marks = require("nerv.plot.page_marks")

local page = {}

---@class nerv.Box
---@field left number
---@field top number
---@field right number
---@field bottom number

---A chart's part of a canvas. All sizes follow from `em`, the size of its labels.
---@class nerv.Sheet
---@field canvas nerv.Canvas
---@field em number
---@field hair number the thickness of a rule
---@field frame nerv.Box
---@field box nerv.Box within the axes

local TITLE, SMALL, SMALLEST = 1.15, 0.85, 0.55
-- A line of text is centred on a point when its baseline lies this many ems lower.
local CENTRE = 0.36

local function fitted(text, room, size) return label.within_ems(text, room / size) end

---Ticks for texts that stand across an axis. Names shrink rather than go missing.
---@return nerv.Tick[] ticks, number size of their font, number depth of the longest
local function crosswise_ticks(axis, length, room, em)
    local size = axis.names and math.min(SMALL * em, math.max(SMALLEST * em, 0.9 * length / #axis.names)) or SMALL * em
    local found, depth = axis:ticks(length, 3.2 * em, function() return size end), 0
    for _, tick in ipairs(found) do
        tick.text = fitted(tick.text, axis.names and room or math.huge, size)
        depth = math.max(depth, label.ems(tick.text) * size)
    end
    return found, size, depth
end

---@return nerv.Tick[] ticks, number size of their font, number depth, boolean? turned
local function x_ticks(axis, length, room, em)
    local size = SMALL * em
    local found = axis:ticks(length, 5 * em, function(text) return (label.ems(text) + 0.5) * size end)
    if axis.names and #found < #axis.names then
        local turned, turned_size, depth = crosswise_ticks(axis, length, room, em)
        return turned, turned_size, depth, true
    end
    for _, tick in ipairs(found) do
        tick.text = fitted(tick.text, length, size)
    end
    return found, size, size
end

---The names of the curves, in rows. Those that would take more than a quarter of the height are counted instead.
---@return { text: string, style: integer?, x: number, row: integer }[] entries, integer rows
local function key_entries(chart, sheet, width)
    local em, entries, x, row = sheet.em, {}, 0, 1
    local most_rows = math.max(1, math.floor((sheet.frame.bottom - sheet.frame.top) / 4 / (1.3 * em)))
    for k, curve in ipairs(chart.curves or {}) do
        if curve.name then
            local text = fitted(curve.name, width - 2 * em, SMALL * em)
            local length = 1.8 * em + label.ems(text) * SMALL * em
            if x > 0 and x + length > width then
                x, row = 0, row + 1
            end
            if row > most_rows then
                table.insert(entries, { text = ("and %d more"):format(#chart.curves - k + 1), x = 0, row = row })
                break
            end
            table.insert(entries, { text = text, style = curve.style, x = x, row = row })
            x = x + length + 1.2 * em
        end
    end
    return entries, #entries > 0 and row or 0
end

local function draw_key(sheet, entries, rows)
    local canvas, em = sheet.canvas, sheet.em
    for _, entry in ipairs(entries) do
        local x, y = sheet.box.left + entry.x, sheet.box.top - (0.9 + 1.3 * (rows - entry.row)) * em
        if entry.style then canvas:stroke({ x, y, x + 1.3 * em, y }, em / 6, colours.of_series(entry.style)) end
        canvas:write(entry.text, x + 1.8 * em, y + CENTRE * SMALL * em, 0, SMALL * em, colours.INK)
    end
end

local function draw_x_axis(sheet, chart, found, size, turned)
    local canvas, box, em, hair = sheet.canvas, sheet.box, sheet.em, sheet.hair
    for _, tick in ipairs(found) do
        local x = math.min(math.floor(box.left + tick.at * (box.right - box.left)), box.right - hair)
        if chart.kind == "line" then canvas:fill(x, box.top, x + hair, box.bottom, colours.GRID) end
        canvas:fill(x, box.bottom, x + hair, box.bottom + 0.3 * em, colours.FAINT_INK)
        if turned then
            canvas:write(tick.text, x + CENTRE * size, box.bottom + 0.5 * em, 1, size, colours.INK, true)
        else
            local half = label.ems(tick.text) * size / 2
            x = math.min(math.max(x, sheet.frame.left + half), sheet.frame.right - half)
            canvas:write(tick.text, x, box.bottom + 0.5 * em + 0.9 * size, 0.5, size, colours.INK)
        end
    end
    canvas:fill(box.left - hair, box.bottom, box.right, box.bottom + hair, colours.FAINT_INK)
end

---`side` is -1 for ticks to the left of `x`, and 1 for ticks to its right.
local function draw_upright_ticks(sheet, found, size, x, side, ruled)
    local canvas, box, em, hair = sheet.canvas, sheet.box, sheet.em, sheet.hair
    local outer = x + side * 0.3 * em
    for _, tick in ipairs(found) do
        local y = math.floor(box.bottom - tick.at * (box.bottom - box.top))
        if ruled and tick.at > 0 then canvas:fill(box.left, y, box.right, y + hair, colours.GRID) end
        canvas:fill(math.min(x, outer), y, math.max(x, outer), y + hair, colours.FAINT_INK)
        canvas:write(tick.text, x + side * 0.55 * em, y + CENTRE * size, side < 0 and 1 or 0, size, colours.INK)
    end
end

local function draw_upright_label(sheet, text, x)
    local box, em = sheet.box, sheet.em
    if not text then return end
    sheet.canvas:write(
        fitted(text, box.bottom - box.top, em),
        x,
        (box.top + box.bottom) / 2,
        0.5,
        em,
        colours.INK,
        true
    )
end

local function draw_colour_bar(sheet, chart, grid)
    local box, em = sheet.box, sheet.em
    local left, right = math.floor(box.right + 0.8 * em), math.floor(box.right + 1.7 * em)
    local found, size = crosswise_ticks(grid.bar, box.bottom - box.top, math.huge, em)
    marks.colour_bar(sheet, chart.palette, left, right)
    draw_upright_ticks(sheet, found, size, right, 1)
    draw_upright_label(sheet, grid.bar.label, sheet.frame.right - 0.8 * em)
end

---Sets `sheet.box`, and draws the axes around it. Margins depend on ticks and ticks on the box, so they take turns.
local function draw_frame(sheet, chart, grid, has_notes)
    local frame, em = sheet.frame, sheet.em
    local width, height = frame.right - frame.left, frame.bottom - frame.top
    local box = { left = frame.left + width / 5, right = frame.right, top = frame.top, bottom = frame.bottom }
    local ys, y_size, y_depth, xs, x_size, x_depth, turned, key, key_rows
    sheet.box = box
    for _ = 1, 3 do
        key, key_rows = key_entries(chart, sheet, box.right - box.left)
        xs, x_size, x_depth, turned = x_ticks(chart.x, box.right - box.left, height / 5, em)
        local below = 1.2 * em + x_depth + ((chart.x.label and 1.4 or 0) + (has_notes and 1.2 or 0)) * em
        box.top = math.floor(frame.top + (1.2 + (chart.title and 1.5 or 0) + 1.3 * key_rows) * em)
        box.bottom = math.max(math.floor(frame.bottom - below), box.top + 2)

        ys, y_size, y_depth = crosswise_ticks(chart.y, box.bottom - box.top, width / 5, em)
        local beside = 1.6 * em
        if grid then
            local _, _, bar_depth = crosswise_ticks(grid.bar, box.bottom - box.top, math.huge, em)
            beside = (3 + (grid.bar.label and 1.4 or 0)) * em + bar_depth
        end
        box.left = math.floor(frame.left + (1.3 + (chart.y.label and 1.4 or 0)) * em + y_depth)
        box.right = math.max(math.floor(frame.right - beside), box.left + 2)
    end
    draw_x_axis(sheet, chart, xs, x_size, turned)
    draw_upright_ticks(sheet, ys, y_size, box.left, -1, not grid)
    sheet.canvas:fill(box.left - sheet.hair, box.top, box.left, box.bottom, colours.FAINT_INK)
    draw_upright_label(sheet, chart.y.label, frame.left + 1.4 * em)
    draw_key(sheet, key, key_rows)
    if chart.x.label then
        local text = fitted(chart.x.label, box.right - box.left, em)
        sheet.canvas:write(text, (box.left + box.right) / 2, box.bottom + x_depth + 1.8 * em, 0.5, em, colours.INK)
    end
end

---@param canvas nerv.Canvas
---@param chart nerv.Chart
---@param frame nerv.Box
function page.draw(canvas, chart, frame)
    local width, height = frame.right - frame.left, frame.bottom - frame.top
    local em = math.floor(math.min(7 + math.sqrt(width * height) / 75, math.min(width, height) / 16))
    local sheet = { canvas = canvas, em = em, hair = math.max(1, math.floor(em / 14)), frame = frame }

    -- The margins are not known yet, and no cell may fall between two pixels.
    local grid = chart.kind == "image" and chart:grid(height - 7 * em, width - 12 * em)
    local notes = table.concat((grid or chart).notes, ", ")
    draw_frame(sheet, chart, grid, notes ~= "")
    local box = sheet.box
    if grid and (grid.nrow > box.bottom - box.top or grid.ncol > box.right - box.left) then
        grid = chart:grid(box.bottom - box.top, box.right - box.left)
    end
    marks[chart.kind](sheet, chart, grid)
    if grid then draw_colour_bar(sheet, chart, grid) end

    local room = frame.right - box.left - em
    if chart.title then
        canvas:write(fitted(chart.title, room, TITLE * em), box.left, frame.top + 1.8 * em, 0, TITLE * em, colours.INK)
    end
    if notes ~= "" then
        notes = fitted(table.concat((grid or chart).notes, ", "), room, SMALL * em)
        canvas:write(notes, box.left, frame.bottom - 0.6 * em, 0, SMALL * em, colours.FAINT_INK)
    end
end

return page
