-- How a matrix prints: aligned, and elided when large. Only the cells that are shown leave the GPU.
local native = require("nerv.native")

local format = {}

local WHOLE_ROWS, WHOLE_COLS, EDGE = 20, 16, 4
local STDOUT, WIDTH_IN_FILES = 1, 120

---The ranges to show of `count` rows or columns; a gap lies between two.
local function shown_ranges(count, edge)
    if count <= 2 * edge then return { { 0, count } } end
    return { { 0, edge }, { count - edge, count } }
end

---A grid of numbers, with `false` for each cell of a gap.
local function shown_cells(m, edge)
    local grid, col_ranges = {}, shown_ranges(m:ncol(), edge)
    for band, rows in ipairs(shown_ranges(m:nrow(), m:nrow() <= WHOLE_ROWS and WHOLE_ROWS or EDGE)) do
        if band > 1 then grid[#grid + 1] = {} end
        local top = #grid
        for part, cols in ipairs(col_ranges) do
            for i, values in ipairs(m:rows(rows[1], rows[2]):cols(cols[1], cols[2]):totable()) do
                local line = grid[top + i] or {}
                grid[top + i] = line
                if part > 1 then line[#line + 1] = false end
                for _, value in ipairs(values) do
                    line[#line + 1] = value
                end
            end
        end
    end
    return grid
end

---One format for all cells, so that their points line up.
local function number_format(grid)
    local largest, all_whole = 0, true
    for _, line in ipairs(grid) do
        for _, value in ipairs(line) do
            if value and value - value == 0 then
                largest, all_whole = math.max(largest, math.abs(value)), all_whole and value % 1 == 0
            end
        end
    end
    if all_whole and largest <= 2 ^ 53 then return "%.0f" end
    return (largest >= 1e5 or largest < 1e-2) and "%.4e" or "%.4f"
end

local function aligned(grid)
    local pattern, width, lines = number_format(grid), 1, {}
    for _, line in ipairs(grid) do
        for j = 1, #grid[1] do
            line[j] = line[j] and pattern:format(line[j]) or "..."
            width = math.max(width, #line[j])
        end
    end
    for i, line in ipairs(grid) do
        for j, cell in ipairs(line) do
            line[j] = (" "):rep(width - #cell) .. cell
        end
        lines[i] = table.concat(line, "  ")
    end
    return lines
end

---The rows, with as many columns from each edge as fit the screen.
local function fitted_rows(m)
    local screen = native.system.terminal_width(STDOUT) or WIDTH_IN_FILES
    local edge = m:ncol() <= WHOLE_COLS and WHOLE_COLS or EDGE
    local lines = aligned(shown_cells(m, edge))
    while #lines[1] > screen and edge > 1 do
        edge = math.min(edge - 1, EDGE)
        lines = aligned(shown_cells(m, edge))
    end
    return lines
end

---@param m nerv.Matrix
---@return string
function format.matrix(m)
    if native.core.is_matrix(m) and native.core.is_freed(m) then return ("[%s, freed]"):format(m.__typename) end
    local nrow, ncol = native.matrix.nrow(m), m:ncol()
    local lines = nrow > 0 and ncol > 0 and fitted_rows(m) or {}
    lines[#lines + 1] = ("[%s %d x %d]"):format(m.__typename, nrow, ncol)
    return table.concat(lines, "\n")
end

return format
