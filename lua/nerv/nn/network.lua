-- A network: layers in a row, on one device.
local Stream = require("nerv.nn.stream")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local exchange = require("nerv.nn.exchange")
local matrix = require("nerv.matrix")
local model_file = require("nerv.nn.model_file")
local native = require("nerv.native")
local placement = require("nerv.nn.placement")
local support = require("nerv.layers.support")
local utterances = require("nerv.nn.utterances")
local windows = require("nerv.layers.windows")

---Layers in a row, on one device. `nn.sequential` and `nn.load` make it, and printing it lists the layers.
---```lua
---local nn = nerv.nn
---local net = nn.sequential({ nn.tdnn(64), nn.relu(), nn.affine(10) }, { dim_in = 40, device = "host" })
---```
---@class nerv.Network
---@field device nerv.Device
---@field dim_in integer
---@field dim_out integer
---@field transform nerv.Transform? turns a recording into the network's input
---@field metadata table the user's own, but `fit` on a corpus sets `class_frame_counts`; saved with the model
---@field _layers nerv.Layer[]
---@field _spanning nerv.Layer? the first that looks across frames
---@field _gconfs table<table, true>
---@overload fun(layers: nerv.Layer[], device: nerv.Device, extras: table): nerv.Network
local Network = class.internal("nerv.Network")

local NETWORK = class.rule("nerv.Network")

---@param layers nerv.Layer[]
---@param device nerv.Device
---@param extras { transform: nerv.Transform?, metadata: table? }
function Network:__init(layers, device, extras)
    support.require_chain(layers)
    self._layers, self._gconfs, self.device = layers, placement.gconfs(layers), device
    self._spanning = support.find_spanning(layers)
    self.dim_in, self.dim_out = layers[1].dim_in[1], layers[#layers].dim_out[1]
    self.transform, self.metadata = extras.transform, extras.metadata or {}
    -- Refuses two parameters with one id.
    self:params()
end

---The layers, which `nn.sequential` can reuse with their weights.
---```lua
---print(net:layers()[2].id) --> relu1
---```
---@return nerv.Layer[]
function Network:layers() return { unpack(checks.receiver("layers", self, NETWORK)._layers) } end

---The parameters in the order of their layers. Each has an `id`, and its matrix in `trans`.
---```lua
---print(net:params()[1].id) --> tdnn1.weight
---```
---@return nerv.MatrixParam[]
function Network:params()
    local all, list = support.params_of(checks.receiver("params", self, NETWORK)._layers), {}
    for k, id in ipairs(all:ids()) do
        list[k] = all.params[id]
    end
    return list
end

---Raises an error unless `x` is a matrix of the width that the network takes.
---@param where string
---@param x nerv.Matrix
function Network:_require_input(where, x)
    if checks.value(where, "the input", x, checks.matrix):ncol() == self.dim_in then return end
    errors.raise("%s: the network takes %d columns, but the input is %s", where, self.dim_in, errors.describe(x))
end

local function layers_up_to(net, id)
    local ids = {}
    for k, layer in ipairs(net._layers) do
        if layer.id == id then return { unpack(net._layers, 1, k) } end
        ids[k] = layer.id
    end
    errors.raise("forward: there is no layer %s; the layers are %s", id, table.concat(ids, ", "))
end

local function propagate(net, layers, x, lengths)
    local Class, count = getmetatable(x), lengths and #lengths or 1
    local column = lengths and utterances.column(lengths, net.device)
    if lengths then x = native.ops.zero_padding(x:create(), x, column) end
    for _, layer in ipairs(layers) do
        local y = Class(windows.rows_after(layer, x:nrow(), count), layer.dim_out[1])
        if y:nrow() > 0 then
            placement.set_batch(net._gconfs, x:nrow(), column)
            placement.prepare(layer, x:nrow())
            support.call(layer, "propagate", { x }, { y })
        end
        if lengths and not windows.keeps_frames(layer._window) then
            lengths = windows.lengths_after(layer, lengths)
            column = utterances.column(lengths, net.device)
        end
        x = lengths and native.ops.zero_padding(y, y, column) or y
    end
    return { x, lengths }
end

local FORWARD_OPTIONS = { upto = checks.string, lengths = utterances.LENGTHS }

---@class nerv.ForwardOptions
---@field upto string? the id of the last layer to run
---@field lengths integer[]|nerv.Matrix|nil of the utterances in a batch that `nn.pack` made

---Runs the network in evaluation mode, and returns a new matrix on its device.
---A list of utterances runs as one batch, and gives a list. A batch with `lengths` gives a batch and its lengths.
---```lua
---print(net:forward(nerv.MMatrixFloat(100, 40)):ncol()) --> 10
---local outputs = net:forward({ nerv.MMatrixFloat(100, 40), nerv.MMatrixFloat(70, 40) })
---print(outputs[2]:nrow()) --> 70
---```
---@param x nerv.Matrix|nerv.Matrix[] any number of rows, on either device
---@param options nerv.ForwardOptions?
---@return any output a matrix, or a list of them
---@return nerv.Matrix? lengths a column of Int on the host
function Network:forward(x, options)
    checks.receiver("forward", self, NETWORK)
    local settings, is_list, lengths = checks.options("forward", options, FORWARD_OPTIONS), utterances.is_list(x), nil
    if is_list then
        if settings.lengths then errors.raise("forward: a list of utterances takes no lengths") end
        if next(x) == nil then return {} end
        lengths = utterances.lengths_of("forward", x, self.dim_in)
        x = utterances.pack(x, utterances.measure(lengths), #lengths, "Float")
    end
    self:_require_input("forward", x)
    lengths = lengths or settings.lengths and utterances.checked_lengths("forward", settings.lengths, x)
    local layers = settings.upto and layers_up_to(self, settings.upto) or self._layers
    x = matrix.brought_to(x, matrix.class(self.device, "Float"))
    x, lengths = unpack(placement.in_mode(self._gconfs, false, x:nrow(), propagate, self, layers, x, lengths))
    if is_list then return utterances.unpack(x, lengths) end
    if lengths then return x, utterances.column(lengths, "host") end
    return x
end

---How many frames the network gives for an utterance of this many. A stride makes them fewer.
---```lua
---print(nn.sequential({ nn.stack(3) }, { dim_in = 40 }):output_frames(100)) --> 34
---```
---@param frames integer
---@return integer
function Network:output_frames(frames)
    checks.receiver("output_frames", self, NETWORK)
    checks.value("output_frames", "the number of frames", frames, checks.whole)
    for _, layer in ipairs(self._layers) do
        frames = windows.frames_from(layer._window, frames)
    end
    return frames
end

---Starts an utterance that arrives in chunks. The stream's outputs, joined, are what `forward` gives for the whole.
---```lua
---local stream = net:stream()
---local early = stream:forward(nerv.MMatrixFloat(20, 40))
---print(early:nrow(), stream:finish():nrow()) --> 19
---```
---@return nerv.NetworkStream
function Network:stream() return Stream(checks.receiver("stream", self, NETWORK)) end

---Writes the layers, weights, transform and metadata to a safetensors file. Under mpirun only rank 0 writes it.
---```lua
---net:save("model.safetensors")
---print(nn.load("model.safetensors").dim_out) --> 10
---```
---@param path string
function Network:save(path)
    model_file.save(checks.value("save", "the path", path, checks.string), checks.receiver("save", self, NETWORK))
end

---Takes the weights from a safetensors file, such as a PyTorch `state_dict`. Unless every tensor matches, it raises an
---error that lists those that do not, and changes nothing.
---```lua
---local model = nerv.nn.sequential({ nerv.nn.lstm(8) }, { dim_in = 40 })
---model:export("rnn.safetensors", { layout = "torch", names = { lstm1 = "encoder" } })
---print(#model:import("rnn.safetensors", { layout = "torch", strict = false }).missing) --> 4
---```
---@param path string
---@param options nerv.ImportOptions?
---@return nerv.ImportReport
function Network:import(path, options)
    checks.receiver("import", self, NETWORK)
    return exchange.import(self, path, options)
end

---Writes the weights alone to a safetensors file. With `layout = "torch"` it is a PyTorch `state_dict`.
---```lua
---local model = nerv.nn.sequential({ nerv.nn.affine(8) }, { dim_in = 40 })
---model:export("linear.safetensors", { layout = "torch", names = { affine1 = "head" } })
---print(nerv.open("linear.safetensors"):get("head.weight"):nrow()) --> 8
---```
---@param path string
---@param options nerv.ExportOptions?
function Network:export(path, options) exchange.export(checks.receiver("export", self, NETWORK), path, options) end

function Network:__tostring__()
    local ROW = "%-14s %-22s %6s %2s %-6s %10s"
    local lines = { ROW:format("layer", "class", "in", "", "out", "parameters") }
    local function count(params)
        local sum = 0
        for _, param in pairs(params) do
            sum = sum + (param.trans and param.trans:nrow() * param.trans:ncol() or 0)
        end
        return sum
    end
    for k, layer in ipairs(self._layers) do
        local size = count(layer:get_params().params)
        local line =
            ROW:format(layer.id, layer.__typename, layer.dim_in[1], "->", layer.dim_out[1], size > 0 and size or "")
        lines[k + 1] = line:gsub(" +$", "")
    end
    local total = count(self:params())
    return ("%s\n[nerv.Network on %s, %d parameters]"):format(table.concat(lines, "\n"), self.device, total)
end

return Network
