-- One utterance through a network in chunks. A frame comes out as soon as all that it depends on has gone in.
local ResidualLayer = require("nerv.layers.residual")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local placement = require("nerv.nn.placement")
local support = require("nerv.layers.support")
local windows = require("nerv.layers.windows")

---An utterance on its way through a network, chunk by chunk. `net:stream()` makes it.
---```lua
---local net = nerv.nn.sequential({ nerv.nn.tdnn(8, { kernel = 5 }) }, { dim_in = 40, device = "host" })
---local stream = net:stream()
---```
---@class nerv.NetworkStream
---@field _net nerv.Network
---@field _states table[] for each layer, what it carries between chunks
---@overload fun(net: nerv.Network): nerv.NetworkStream
local Stream = class.internal("nerv.NetworkStream")

local STREAM = class.rule("nerv.NetworkStream")

-- A stream does the work of this `propagate` itself, so that of a derived class does not count.
local function is_residual(layer) return layer.propagate == ResidualLayer.propagate end

---@param outer nerv.Layer? the one that runs these layers by itself, with one `gconf.carry` for all
---@param seen table<nerv.Layer, true>? inside it
local function require_streamable(layers, outer, seen)
    for _, layer in ipairs(layers) do
        if layer.needs_whole_utterance then errors.raise("stream: layer %s needs the whole utterance", layer.id) end
        if outer and seen then
            if layer._window then
                errors.raise("stream: layer %s cannot hold frames back inside layer %s", layer.id, outer.id)
            elseif seen[layer] and layer.spans_frames then
                errors.raise("stream: layer %s cannot carry two states inside layer %s", layer.id, outer.id)
            end
            seen[layer] = true
        end
        require_streamable(
            support.sublayers(layer),
            outer or not is_residual(layer) and layer or nil,
            outer and seen or {}
        )
    end
end

function Stream:__init(net)
    require_streamable(net._layers)
    self._net, self._states = net, {}
end

local function zeros(like, rows) return getmetatable(like)(rows, like:ncol()) end

local function from_row(x, first) return x:rows(math.min(first, x:nrow()), x:nrow()) end

-- The frames that a window can now go over. Those that its next place starts with are held back; a long stride may
-- also have to skip some that are still to come.
local function frames_ready(window, state, x, is_last)
    if not state.held and x:nrow() == 0 then return x, 0 end
    local parts = { state.held or zeros(x, window.left), x, is_last and zeros(x, window.right) or nil }
    local all, skip = native.core.vcat(parts), state.skip or 0
    local ready = from_row(all, skip)
    local frames = windows.frames_from(windows.unpadded(window), ready:nrow())
    local passed = skip + frames * window.stride
    state.held, state.skip = from_row(all, passed), math.max(0, passed - all:nrow())
    return ready, frames
end

local function through_layer(gconfs, layer, state, x, is_last)
    local rows = x:nrow()
    if layer._window then
        x, rows = frames_ready(layer._window, state, x, is_last)
    end
    local y = getmetatable(x)(rows, layer.dim_out[1])
    if rows == 0 then return y end
    placement.set_batch(gconfs, x:nrow(), nil, state)
    placement.prepare(layer, x:nrow())
    support.call(layer, "propagate", { x }, { y })
    return y
end

local function through_layers(gconfs, layers, states, x, is_last)
    for k, layer in ipairs(layers) do
        states[k] = states[k] or {}
        local state = states[k]
        if is_residual(layer) then
            -- The input waits here for the branch to catch up.
            local waiting = native.core.vcat({ state.held or zeros(x, 0), x })
            x = through_layers(gconfs, support.sublayers(layer), state, x, is_last)
            x:add(x, waiting:rows(0, x:nrow()))
            state.held = from_row(waiting, x:nrow())
        else
            x = through_layer(gconfs, layer, state, x, is_last)
        end
    end
    return x
end

local function run(stream, where, chunk, is_last)
    local net = checks.receiver(where, stream, STREAM)._net
    local Float = matrix.class(net.device, "Float")
    if chunk == nil and is_last then chunk = Float(0, net.dim_in) end
    net:_require_input(where, chunk)
    local x, states = matrix.brought_to(chunk, Float), stream._states
    if is_last then stream._states = {} end
    return placement.in_mode(net._gconfs, false, x:nrow(), through_layers, net._gconfs, net._layers, states, x, is_last)
end

---Takes the next frames, and returns the output frames that are complete, which may be none.
---```lua
---print(stream:forward(nerv.MMatrixFloat(10, 40)):nrow()) --> 8
---```
---@param chunk nerv.Matrix any number of rows, on either device
---@return nerv.Matrix
function Stream:forward(chunk) return run(self, "forward", chunk, false) end

---Ends the utterance, and returns the rest of the output. The stream is then ready for another.
---```lua
---stream:forward(nerv.MMatrixFloat(10, 40))
---print(stream:finish():nrow()) --> 2
---```
---@param chunk nerv.Matrix? the last frames, if there are more
---@return nerv.Matrix
function Stream:finish(chunk) return run(self, "finish", chunk, true) end

return Stream
