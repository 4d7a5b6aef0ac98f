-- A network: layers in a row, on one device.
local Inference = require("nerv.engine.inference")
local Stream = require("nerv.nn.stream")
local assembly = require("nerv.nn.assembly")
local call = require("nerv.layers.call")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local exchange = require("nerv.nn.exchange")
local forward = require("nerv.nn.forward")
local inputs = require("nerv.nn.inputs")
local layouts = require("nerv.engine.layout")
local matrix = require("nerv.matrix")
local model_file = require("nerv.nn.model_file")
local support = require("nerv.layers.support")
local trace = require("nerv.engine.trace")
local tree = require("nerv.engine.tree")

---Layers in a row, on one device. `nn.sequential` and `nn.load` make it, and printing it lists the layers.
---```lua
---local nn = nerv.nn
---local net = nn.sequential({ nn.tdnn(64), nn.relu(), nn.affine(10) }, { dim_in = 40, device = "host" })
---```
---@class nerv.Network
---@field device nerv.Device
---@field dim_in integer|table<string, integer> a width, or widths by name
---@field dim_out integer|table<string, integer>
---@field transform nerv.Transform? turns a recording into the network's input
---@field tokenizer nerv.Tokenizer? turns its labels into text; `fit` on a corpus with transcripts sets it
---@field metadata table the user's own, saved with the model; `fit` may set `class_frame_counts` and `ctc_blank`
---@field _layers nerv.Layer[]
---@field _inference nerv.Inference
---@overload fun(layers: nerv.Layer[], device: nerv.Device, extras: table): nerv.Network
local Network = class.internal("nerv.Network")

local NETWORK = class.rule("nerv.Network")

---@param layers nerv.Layer[]
---@param device nerv.Device
---@param extras { transform: nerv.Transform?, metadata: table? }
function Network:__init(layers, device, extras)
    support.require_chain(layers)
    assembly.separate_ids(layers)
    self._layers, self._inference, self.device = layers, Inference(layers, device), device
    self.dim_in, self.dim_out = support.takes(layers[1]), support.gives(layers[#layers])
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

---Raises an error unless `x` is a matrix of the width that the network takes, or a table of such by name.
---@param where string
---@param x any
function Network:_require_input(where, x)
    inputs.each(where, self.dim_in, x, function(m, width, name)
        if checks.value(where, name or "the input", m, checks.matrix):ncol() == width then return end
        errors.raise(
            "%s: the network takes %d columns, but %s is %s",
            where,
            width,
            name or "the input",
            errors.describe(m)
        )
    end)
end

---@param x any traced
---@return any
function Network:_record(x) return call.in_turn(self._layers, x) end

-- `net(x)`, as a layer is called. Only `self:layer` or a trainer puts a network in training mode.
function Network:__call__(x) return call.directly(call.evaluating, self._record, self, x) end

---@class nerv.ForwardOptions
---@field upto string? the id of the last layer to run
---@field lengths integer[]|nerv.Matrix|nil of the utterances in a batch that `nn.pack` made
---@field precision "fp32"|"tf32"|"bf16"|"int8"|nil how far products may round their factors; "int8" is for the host

---Runs the network in evaluation mode, and returns a new matrix on its device.
---A list of utterances runs as one batch, and gives a list. A batch with `lengths` gives a batch and its lengths.
---```lua
---print(net:forward(nerv.MMatrixFloat(100, 40)):ncol()) --> 10
---local outputs = net:forward({ nerv.MMatrixFloat(100, 40), nerv.MMatrixFloat(70, 40) })
---print(outputs[2]:nrow()) --> 70
---```
---@param x any a matrix of any number of rows on either device, or a list of them; or a table of either by name
---@param options nerv.ForwardOptions?
---@return any output a matrix, or a list of them
---@return nerv.Matrix? lengths a column of Int on the host
function Network:forward(x, options) return forward(checks.receiver("forward", self, NETWORK), x, options) end

---The rows of what some of the layers give for one utterance.
---@param layers nerv.Layer[]
---@param frames any of the input, or of each by name
---@return any
function Network:_frames_after(layers, frames)
    local Float = matrix.class(self.device, "Float")
    local function placeholder(width, name)
        local layout = layouts.of({ type(frames) == "table" and frames[name] or frames }, self.device)
        return trace.staged(layout, width, Float, function(out) out:fill(1) end)
    end
    local recorded = trace.new({ training = false, is_abstract = true })
    local output = trace.within(
        recorded,
        function() return call.in_turn(layers, inputs.map(self.dim_in, placeholder)) end
    )
    return tree.map(output, function(y) return y.height end)
end

---How many frames the network gives for an utterance of this many. A stride makes them fewer.
---```lua
---print(nn.sequential({ nn.stack(3) }, { dim_in = 40 }):output_frames(100)) --> 34
---```
---@param frames integer
---@return integer|table<string, integer> frames by name, if the outputs are
function Network:output_frames(frames)
    checks.receiver("output_frames", self, NETWORK)
    return self:_frames_after(self._layers, checks.value("output_frames", "the number of frames", frames, checks.whole))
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
        local takes, gives =
            support.describe_widths(support.takes(layer)), support.describe_widths(support.gives(layer))
        local kind = layer._is_defined and layer._conf.definition or layer.__typename
        local line = ROW:format(layer.id, kind, takes, "->", gives, size > 0 and size or "")
        lines[k + 1] = line:gsub(" +$", "")
    end
    local total = count(self:params())
    return ("%s\n[nerv.Network on %s, %d parameters]"):format(table.concat(lines, "\n"), self.device, total)
end

return Network
