local native = require("nerv.native")
local support = require("spec.support")

local LENGTHS = { 5, 0, 1, 9 }
local WINDOWS = {
    { size = 3, dilation = 2, stride = 1, left = 2, right = 2 },
    { size = 3, dilation = 1, stride = 2, left = 0, right = 0 },
}
-- A GPU moves the largest packs that the width and the first column allow, four to a thread.
local WIDTHS, FIRST_COLUMNS = { 1, 2, 7, 12, 24, 40, 70, 264 }, { 0, 2, 8 }

---The starts of both batches, and a {window, tap, frame} for each frame that a window sees.
local function sightings(window)
    local frames, windows, seen = { 0 }, { 0 }, {}
    for b, length in ipairs(LENGTHS) do
        local count, last = 0, length + window.right - 1 - (window.size - 1) * window.dilation
        for first = -window.left, length > 0 and last or -math.huge, window.stride do
            for tap = 0, window.size - 1 do
                local frame = first + tap * window.dilation
                if frame >= 0 and frame < length then
                    table.insert(seen, { windows[b] + count, tap, frames[b] + frame })
                end
            end
            count = count + 1
        end
        frames[b + 1], windows[b + 1] = frames[b] + length, windows[b] + count
    end
    return frames, windows, seen
end

support.on_each_device("windows over a packed batch", function(device)
    local function column(numbers) return device.Int({ numbers }):trans() end

    local function check(Class, window, width, first_column)
        local frames, windows, seen = sightings(window)
        local function small_numbers(nrow, ncol) return (nerv.MMatrixFloat(nrow, ncol):normal() * 8):round() end
        local x, dy = small_numbers(frames[#frames], width), small_numbers(windows[#windows], window.size * width)
        local y, dx = dy:create(), x:create()
        for _, sighting in ipairs(seen) do
            local row, tap, frame = unpack(sighting)
            local function tap_of(wide) return wide:rows(row, row + 1):cols(tap * width, (tap + 1) * width) end
            tap_of(y):copy_from(x:rows(frame, frame + 1))
            dx:rows(frame, frame + 1):copy_from(dx:rows(frame, frame + 1) + tap_of(dy))
        end

        local function between_guards(content)
            local whole = Class(content:nrow(), 8 * math.ceil(content:ncol() / 8) + 16):fill(99)
            return whole:cols(first_column, first_column + content:ncol()):copy_from(content), whole
        end
        local function gives(name, expected, operand, out_starts, in_starts)
            local out, whole = between_guards(expected + 1)
            native.packed[name](out, between_guards(operand), column(out_starts), column(in_starts), window)
            local context = ("%s of width %d from column %d"):format(name, width, first_column)
            support.near(select(2, between_guards(expected)), whole, 0, context)
        end
        gives("unfold", y, x, windows, frames)
        gives("fold", dx, dy, frames, windows)
    end

    for _, element_type in ipairs({ "BFloat16", "Float", "Double" }) do
        it("unfold and fold " .. element_type .. " frames of any width and alignment", function()
            nerv.seed(1)
            for _, window in ipairs(WINDOWS) do
                for _, width in ipairs(WIDTHS) do
                    for _, first_column in ipairs(FIRST_COLUMNS) do
                        check(device[element_type], window, width, first_column)
                    end
                end
            end
        end)
    end
end)
