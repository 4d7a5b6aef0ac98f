-- The frames that a layer looks at for each of its own. Such a layer keeps a `_window`, as kernels/utterances.h
-- describes it, and may change the number of frames.
local checks = require("nerv.checks")

---@class nerv.Window
---@field size integer
---@field dilation integer
---@field stride integer
---@field left integer frames of zeros before an utterance
---@field right integer and after it

local windows = {}

local MOST_FRAMES = 1024

windows.FRAMES = checks.rule(
    "a whole number from 1 to " .. MOST_FRAMES,
    function(n) return checks.count.accepts(n) and n <= MOST_FRAMES end
)

---From the first frame that a window sees to the last.
---@param window nerv.Window
---@return integer
function windows.span(window) return (window.size - 1) * window.dilation + 1 end

---How many frames a window, if there is one, makes of an utterance.
---@param window nerv.Window?
---@param frames integer
---@return integer
function windows.frames_from(window, frames)
    if not window or frames == 0 then return frames end
    local room = frames + window.left + window.right - windows.span(window)
    return room < 0 and 0 or math.floor(room / window.stride) + 1
end

---@param window nerv.Window?
---@return boolean
function windows.keeps_frames(window)
    return not window or window.stride == 1 and window.left + window.right == windows.span(window) - 1
end

---The lengths of some utterances after a layer. If it changes none, that is the same list.
---@param layer nerv.Layer
---@param lengths integer[]
---@return integer[]
function windows.lengths_after(layer, lengths)
    if windows.keeps_frames(layer._window) then return lengths end
    local after = {}
    for b, length in ipairs(lengths) do
        after[b] = windows.frames_from(layer._window, length)
    end
    return after
end

---The rows of a layer's output, for a batch of `count` utterances in `rows` rows.
---@param layer nerv.Layer
---@param rows integer
---@param count integer
---@return integer
function windows.rows_after(layer, rows, count)
    return layer._per_utterance and count or count * windows.frames_from(layer._window, rows / count)
end

---The window without its zeros, which a stream supplies itself.
---@param window nerv.Window
---@return nerv.Window
function windows.unpadded(window)
    return { size = window.size, dilation = window.dilation, stride = window.stride, left = 0, right = 0 }
end

---The window that a layer's `propagate` must use now.
---@param layer nerv.Layer
---@return nerv.Window
function windows.current(layer) return layer.gconf.carry and windows.unpadded(layer._window) or layer._window end

return windows
