-- A chart as lines of text: its title, axes, key and notes, around what terminal_marks.lua draws.
local label = require("nerv.plot.label")
local marks = require("nerv.plot.terminal_marks")
local style = require("nerv.plot.terminal_style")

local terminal = {}

local RULES = {
    [true] = { upright = "│", y_tick = "┤", corner = "└", level = "─", x_tick = "┬" },
    [false] = { upright = "|", y_tick = "+", corner = "+", level = "-", x_tick = "+" },
}

local function spaces(count) return (" "):rep(count) end

---The cell that holds a position. One on an edge goes to the later cell, however it was rounded.
local function cell_at(position, count) return math.min(math.floor(position * count + 1e-9), math.ceil(count) - 1) end

---@return table<integer, string> texts by line, from 0
---@return integer columns of the widest
local function y_texts(axis, height, spacing, room)
    local texts, widest = {}, 0
    for _, tick in ipairs(axis:ticks(height, spacing, function() return 1 end)) do
        local text = label.within_columns(tick.text, room)
        texts[cell_at(1 - tick.at, height)], widest = text, math.max(widest, label.columns(text))
    end
    return texts, widest
end

---@return string rule, string texts
local function x_axis(axis, columns, margin, width, rules)
    local rule, texts, used = {}, "", 0
    for k = 1, columns do
        rule[k] = rules.level
    end
    local function shown(text) return label.within_columns(text, axis.names and 10 or width) end
    local function size_of(text) return label.columns(shown(text)) + 1 end
    local is_few = axis.whole and axis.high - axis.low <= columns / 4
    for _, tick in ipairs(axis:ticks(columns, is_few and 4 or 9, size_of)) do
        local column, text = cell_at(tick.at, columns), shown(tick.text)
        local length = label.columns(text)
        local start = math.min(math.max(margin + column - math.floor(length / 2), 0), width - length)
        if used == 0 or start > used then
            rule[column + 1] = rules.x_tick
            texts, used = texts .. spaces(start - used) .. text, start + length
        end
    end
    return spaces(margin - 1) .. rules.corner .. table.concat(rule), texts
end

---Entries side by side, in as many lines as they need. The last cell of each is cut to fit.
local function key_lines(settings, entries, room)
    local lines, used = {}, math.huge
    for _, entry in ipairs(entries) do
        local length = 0
        for k, cell in ipairs(entry) do
            if k == #entry then cell[1] = label.within_columns(cell[1], room - length) end
            length = length + label.columns(cell[1])
        end
        if used + 3 + length <= room then
            lines[#lines], used = lines[#lines] .. "   " .. style.join(settings, entry), used + 3 + length
        else
            lines[#lines + 1], used = style.join(settings, entry), length
        end
    end
    return lines
end

---@param chart nerv.Chart
---@param settings nerv.TerminalStyle
---@param height integer the most lines within the axes
---@return string
function terminal.draw(chart, settings, height)
    local width, rules, lines = settings.columns, RULES[settings.unicode], {}
    local function add(indent, text) table.insert(lines, ((spaces(indent) .. text):gsub(" +$", ""))) end

    local image = chart.kind == "image" and chart --[[@as nerv.ImageChart]]
    local rows = image and marks.image_height(settings, image, height) or height
    local spacing = image and image.down == rows and 1 or rows > 12 and 3 or 2
    local texts, widest = y_texts(chart.y, rows, spacing, math.floor(width / (chart.y.names and 4 or 2)))
    local margin = widest + 2
    local drawn = marks[chart.kind](settings, chart, rows, width - margin)
    local function add_centred(text)
        text = label.within_columns(text, width - margin)
        add(margin + math.max(0, math.floor((drawn.columns - label.columns(text)) / 2)), text)
    end

    if chart.title then add_centred(chart.title) end
    if chart.y.label then add(0, label.within_columns(chart.y.label, width)) end
    for row, cells in ipairs(drawn.lines) do
        local text = texts[row - 1]
        local edge = text and text .. " " .. rules.y_tick or rules.upright
        add(margin - label.columns(edge), edge .. style.join(settings, cells))
    end
    for _, line in ipairs({ x_axis(chart.x, drawn.columns, margin, width, rules) }) do
        add(0, line)
    end
    if chart.x.label then add_centred(chart.x.label) end
    for _, note in ipairs(drawn.notes) do
        table.insert(drawn.key, { { "(" .. note .. ")" } })
    end
    for _, line in ipairs(key_lines(settings, drawn.key, width - margin)) do
        add(margin, line)
    end
    return table.concat(lines, "\n") .. "\n"
end

return terminal
