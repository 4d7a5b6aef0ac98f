-- What each kind of chart draws within its axes in a terminal.
local bit = require("bit")
local colours = require("nerv.plot.colours")
local label = require("nerv.plot.label")

local marks = {}

---@class nerv.TerminalMarks
---@field lines nerv.TerminalCell[][]
---@field columns integer
---@field key nerv.TerminalCell[][] entries that explain the colours
---@field notes string[]

local SHADES =
    { [true] = { " ", "░", "▒", "▓", "█" }, [false] = { " ", ".", ":", "-", "=", "+", "*", "%", "#", "@" } }
local EIGHTHS = {
    [true] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" },
    [false] = { "_", "_", "_", "#", "#", "#", "#", "#" },
}
local MARKERS = { "*", "o", "+", "x", "#", "@", "%", "=" }
local BRAILLE_BITS = { [0] = 0x01, 0x08, 0x02, 0x10, 0x04, 0x20, 0x40, 0x80 }
local BLANK, BAR_COLUMNS, USUAL_CELL_COLUMNS, LONGEST_NAME = { " " }, 20, 4, 10

local function lines_of(rows, columns, cell_at)
    local lines = {}
    for row = 1, rows do
        lines[row] = {}
        for column = 1, columns do
            lines[row][column] = cell_at(row - 1, column - 1) or BLANK
        end
    end
    return lines
end

local function swatch(terminal, palette, level, columns)
    if terminal.colours then return { (" "):rep(columns), nil, colours.of_level(palette, level) } end
    local shades = SHADES[terminal.unicode]
    return { (level ~= level and "?" or shades[math.min(math.floor(level * #shades) + 1, #shades)]):rep(columns) }
end

local function colour_key(terminal, grid, room)
    local digits, low, high = 2, "", ""
    while low == high do
        digits = digits + 1
        local pattern = "%." .. (grid.bar.whole and math.max(digits, 7) or digits) .. "g"
        low, high = pattern:format(grid.bar.low), pattern:format(grid.bar.high)
    end
    local bar, swatches = { { "[" } }, math.min(BAR_COLUMNS, room - 2)
    for k = 1, swatches do
        bar[k + 1] = swatch(terminal, grid.palette, (k - 0.5) / swatches, 1)
    end
    bar[swatches + 2] = { "]" }
    local key = { { { low } }, bar, { { high } } }
    if #low + #high + swatches + 4 <= room then
        key, bar[1], bar[#bar] = { bar }, { low .. " [" }, { "] " .. high }
    end
    key[#key + 1] = grid.bar.label and { { grid.bar.label } }
    key[#key + 1] = grid.has_nan and { swatch(terminal, grid.palette, 0 / 0, 2), { " NaN" } } or nil
    return key
end

---How many lines the image takes. In colour a line can show two rows, so this may end in a half.
---@param terminal nerv.TerminalStyle
---@param chart nerv.ImageChart
---@param most integer
---@return number
function marks.image_height(terminal, chart, most)
    if chart.down <= most then return math.max(chart.down, 1) end
    return terminal.colours and terminal.unicode and math.min(chart.down / 2, most) or most
end

---@param terminal nerv.TerminalStyle
---@param chart nerv.ImageChart
---@return nerv.TerminalMarks
function marks.image(terminal, chart, height, most_columns)
    local is_halved = chart.down > height and terminal.colours and terminal.unicode
    local grid = chart:grid(is_halved and 2 * height or height, most_columns)
    if grid.nrow == 0 then
        return { lines = { {} }, columns = math.min(BAR_COLUMNS, most_columns), key = {}, notes = grid.notes }
    end

    local room, longest = math.floor(most_columns / grid.ncol), grid.longest_number
    local has_numbers = not is_halved and longest < room
    local wanted = math.max(USUAL_CELL_COLUMNS, has_numbers and longest + 2 or 0)
    for _, name in ipairs(room > wanted and chart.x.names or {}) do
        wanted = math.max(wanted, math.min(label.columns(tostring(name)), LONGEST_NAME) + 1)
    end
    local width = math.min(room, wanted)
    local lines = lines_of(math.ceil(height), grid.ncol, function(i, j)
        if is_halved then
            return {
                ("▀"):rep(width),
                grid.colour(2 * i, j),
                2 * i + 1 < grid.nrow and grid.colour(2 * i + 1, j) or nil,
            }
        end
        if not has_numbers then return swatch(terminal, grid.palette, grid.level(i, j), width) end
        local number = grid.number(i, j) .. (" "):rep(math.floor((width - longest) / 2))
        return { (" "):rep(width - #number) .. number, colours.legible_on(grid.colour(i, j)), grid.colour(i, j) }
    end)
    local key = (terminal.colours or not has_numbers) and colour_key(terminal, grid, most_columns) or {}
    return { lines = lines, columns = width * grid.ncol, key = key, notes = grid.notes }
end

---Calls `visit(x, y)` for each dot on the paths, in a grid that is counted from the top left.
local function trace(paths, across, down, visit)
    local function dot(position, count) return math.min(math.floor(position * count), count - 1) end
    for _, path in ipairs(paths) do
        for k = 1, #path, 2 do
            local before = math.max(k - 2, 1)
            local x0, y0 = dot(path[before], across), dot(1 - path[before + 1], down)
            local dx, dy = dot(path[k], across) - x0, dot(1 - path[k + 1], down) - y0
            local steps = math.max(math.abs(dx), math.abs(dy), 1)
            for step = 0, steps do
                visit(math.floor(x0 + dx * step / steps + 0.5), math.floor(y0 + dy * step / steps + 0.5))
            end
        end
    end
end

local function braille(dots) return string.char(0xe2, 0xa0 + bit.rshift(dots, 6), 0x80 + bit.band(dots, 0x3f)) end

---Braille has 2 x 4 dots in a character. Without colour only markers tell the curves apart.
---@param terminal nerv.TerminalStyle
---@param chart nerv.LineChart
---@return nerv.TerminalMarks
function marks.line(terminal, chart, rows, columns)
    local cells, key = {}, {}
    for _, curve in ipairs(chart.curves) do
        local colour, marker = colours.of_series(curve.style), MARKERS[(curve.style - 1) % #MARKERS + 1]
        local is_dotted = terminal.unicode and (terminal.colours or curve.style == 1)
        local across, down = is_dotted and 2 or 1, is_dotted and 4 or 1
        trace(chart:paths(curve, across * columns), across * columns, down * rows, function(x, y)
            local at = math.floor(y / down) * columns + math.floor(x / across)
            local dots = is_dotted and bit.bor(cells[at] and cells[at].dots or 0, BRAILLE_BITS[y % 4 * 2 + x % 2])
            cells[at] = { dots and braille(dots) or marker, colour, dots = dots }
        end)
        local sample = (is_dotted and braille(0x36) or marker):rep(2)
        key[#key + 1] = curve.name and { { sample, colour }, { " " .. curve.name } }
    end
    local lines = lines_of(rows, columns, function(row, column) return cells[row * columns + column] end)
    return { lines = lines, columns = columns, key = key, notes = chart.notes }
end

---@param terminal nerv.TerminalStyle
---@param chart nerv.HistogramChart
---@return nerv.TerminalMarks
function marks.histogram(terminal, chart, rows, most_columns)
    local bins = #chart.heights
    local columns = bins <= most_columns and bins * math.floor(most_columns / bins) or most_columns
    local heights = chart:tallest(columns)
    local lines = lines_of(rows, columns, function(row, column)
        local height = heights[column + 1]
        local eighths = math.max(math.floor(8 * rows * height + 0.5), height > 0 and 1 or 0) - 8 * (rows - 1 - row)
        return eighths > 0 and { EIGHTHS[terminal.unicode][math.min(eighths, 8)], colours.of_series(1) }
    end)
    return { lines = lines, columns = columns, key = {}, notes = chart.notes }
end

return marks
