-- What each kind of chart draws within its axes on a page.
local colours = require("nerv.plot.colours")
local label = require("nerv.plot.label")
local nerv = require("nerv.namespace")

local marks = {}

local MOST_DOTTED_POINTS = 30

local function colour_matrix(nrow, ncol, colour_of)
    local m = nerv.MMatrixInt(nrow, ncol)
    local cells = m:ptr()
    for i = 0, nrow - 1 do
        for j = 0, ncol - 1 do
            cells[i * ncol + j] = colour_of(i, j)
        end
    end
    return m
end

---@param palette string
---@return nerv.Matrix colours a column, with the highest level first
function marks.gradient(palette)
    return colour_matrix(256, 1, function(i) return colours.of_level(palette, 1 - i / 255) end)
end

---@param canvas nerv.Canvas
---@param sheet nerv.Sheet
---@param grid nerv.ImageGrid
function marks.image(canvas, sheet, grid)
    local box = sheet.box
    if grid.nrow == 0 then return end
    canvas:stretch(box.left, box.top, box.right, box.bottom, colour_matrix(grid.nrow, grid.ncol, grid.colour))

    local width, height = (box.right - box.left) / grid.ncol, (box.bottom - box.top) / grid.nrow
    local size = math.min(0.85 * sheet.em, 0.75 * height, 0.85 * width / (grid.longest_number * label.ems("0")))
    if size < 0.5 * sheet.em then return end
    for i = 0, grid.nrow - 1 do
        for j = 0, grid.ncol - 1 do
            local x, y = box.left + (j + 0.5) * width, box.top + (i + 0.5) * height + label.CENTRE * size
            canvas:write(grid.number(i, j), x, y, 0.5, size, colours.legible_on(grid.colour(i, j)))
        end
    end
end

---@param canvas nerv.Canvas
---@param sheet nerv.Sheet
---@param chart nerv.LineChart
function marks.line(canvas, sheet, chart)
    local box = sheet.box
    local width, height = box.right - box.left, box.bottom - box.top
    for _, curve in ipairs(chart.curves) do
        local colour, count = colours.of_series(curve.style), curve.y:nrow() * curve.y:ncol()
        local thickness = sheet.em / (count > width / 2 and 13 or 8)
        for _, path in ipairs(chart:paths(curve, width)) do
            local dots = {}
            for k = 1, #path, 2 do
                local is_cut = path[k + 1] == 0 or path[k + 1] == 1
                path[k], path[k + 1] = box.left + path[k] * width, box.bottom - path[k + 1] * height
                if #path == 2 or count <= MOST_DOTTED_POINTS and not is_cut then
                    dots[#dots + 1] = { path[k], path[k + 1] }
                end
            end
            if #path > 2 then canvas:stroke(path, thickness, colour) end
            for _, dot in ipairs(dots) do
                canvas:stroke(dot, 3 * thickness, colour)
            end
        end
    end
end

---@param canvas nerv.Canvas
---@param sheet nerv.Sheet
---@param chart nerv.HistogramChart
function marks.histogram(canvas, sheet, chart)
    local box = sheet.box
    local heights = chart:tallest(math.min(#chart.heights, box.right - box.left))
    local width = (box.right - box.left) / #heights
    local gap = width >= 5 * sheet.hair and sheet.hair or 0
    for k, height in ipairs(heights) do
        if height > 0 then
            local top = box.bottom - math.max(height * (box.bottom - box.top), sheet.hair)
            local left, right = box.left + (k - 1) * width + gap, box.left + k * width
            canvas:fill(left, top, right, box.bottom, colours.of_series(1))
        end
    end
end

return marks
