-- The ops that know where utterances lie: between the packed and the padded form, and windows over frames.
local batching = require("nerv.engine.batching")
local layouts = require("nerv.engine.layout")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local shapes = require("nerv.engine.rules.shapes")
local trace = require("nerv.engine.trace")
local windows = require("nerv.engine.windows")

local utterances = {}

local function take_rows(out, inputs) native.packed.take_rows(out, inputs[1], inputs[2]) end

-- A stream is one utterance, and has no padding.
local function as_it_is(_, _, chunk) return chunk end

local PAD = { name = "pad", fuses = "take", run = take_rows, stream = as_it_is }
local PACK = { name = "pack", fuses = "take", run = take_rows, stream = as_it_is }

---A batch in the public form, where frame t of utterance b is row t B + b, with zeros for padding.
---@param x nerv.Node
---@param padded nerv.Layout? if not the least that will do
---@return nerv.Node
function utterances.padded(x, padded)
    local layout = x.layout --[[@as nerv.Layout]]
    padded = padded or layout:padded()
    return trace.node(PAD, { x, layout:row_map("padding", padded) }, padded, x.width, x.Class)
end

---@param x nerv.Node a padded batch
---@param layout nerv.Layout
---@return nerv.Node
function utterances.packed(x, layout)
    return trace.node(PACK, { x, layout:row_map("packing", layout) }, layout, x.width, x.Class)
end

function PAD.gradient(g, _, x) return utterances.packed(g, x.layout) end
function PACK.gradient(g, _, x) return utterances.padded(g, x.layout) end

---Calls `record` with `x` as a batch. A value without a layout is one utterance.
---@param x nerv.Node
---@param record fun(x: nerv.Node, layout: nerv.Layout): nerv.Node
---@return nerv.Node
function utterances.as_batch(x, record)
    if x.layout then return record(x, x.layout) end
    local layout = layouts.lone(x.height, matrix.device_of(x.Class))
    -- This batch is no value of an outer function's, which one that takes utterances in turn must refuse.
    local current = trace.current
    local utterance = current.utterance
    current.utterance = nil
    local y = record(shapes.relabelled(x, layout), layout)
    current.utterance = utterance
    return shapes.relabelled(y, y.height)
end

local function window_op(name)
    local function run(out, inputs, node)
        native.packed[name](out, inputs[1], inputs[2], inputs[3], windows.from_settings(node.settings, 1))
    end
    return { name = name, moves = true, run = run }
end

local UNFOLD, FOLD = window_op("unfold"), window_op("fold")
utterances.UNFOLD = UNFOLD

local function through(op, x, layout, width, settings)
    return trace.node(op, { x, layout:starts(), x.layout:starts() }, layout, width, x.Class, settings)
end

function UNFOLD.gradient(g, y, x) return through(FOLD, g, x.layout, x.width, y.settings) end
function FOLD.gradient(g, y, x) return through(UNFOLD, g, x.layout, x.width, y.settings) end

function UNFOLD.stream(state, node, chunk, is_last)
    local window = windows.from_settings(node.settings, 1)
    local ready, frames = windows.advance(window, state, chunk, is_last)
    local function starts(rows) return layouts.column({ 0, rows }):to(node.inputs[2].Class) end
    local out = node.Class(frames, node.width)
    return native.packed.unfold(out, ready, starts(frames), starts(ready:nrow()), windows.unpadded(window))
end

---For each frame that a window makes, the frames that it sees, side by side.
---@param x nerv.Node
---@param window nerv.Window
---@return nerv.Node
function utterances.unfolded(x, window)
    batching.note_spanning()
    -- A stream supplies the zeros to a layer that it calls by its classic methods.
    if trace.current.is_in_chunks then window = windows.unpadded(window) end
    return utterances.as_batch(
        x,
        function(batch, layout)
            return through(UNFOLD, batch, layout:after(window), window.size * x.width, windows.as_settings(window, {}))
        end
    )
end

return utterances
