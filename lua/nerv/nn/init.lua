-- nerv.nn: networks, built from the same layer classes that classic scripts use.
local Network = require("nerv.nn.network")
local Transform = require("nerv.nn.transform")
local assembly = require("nerv.nn.assembly")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local makers = require("nerv.nn.makers")
local matrix = require("nerv.matrix")
local model_file = require("nerv.nn.model_file")
local placement = require("nerv.nn.placement")
local utterances = require("nerv.nn.utterances")

---Networks, and the makers of their layers.
---```lua
---local nn = nerv.nn
---```
local nn = {}

for _, family in ipairs({ makers, require("nerv.nn.recurrent_makers"), require("nerv.nn.sequence_makers") }) do
    for name, maker in pairs(family) do
        nn[name] = maker
    end
end

---@class nerv.SequentialOptions
---@field dim_in integer? the input's width; a first layer that already exists knows it
---@field device "auto"|nerv.Device|nil "auto" is the GPU if there is one
---@field transform nerv.Transform?
---@field metadata table? numbers, strings, booleans, matrices and tables of them

---A network of layers in a row. Layers that already exist are shared, with their weights.
---```lua
---local net = nn.sequential({nn.affine(64), nn.relu(), nn.affine(10)}, {dim_in = 40})
---print(net) --> 3274 parameters
---```
---@param parts (nerv.LayerMaker|nerv.Layer)[]
---@param options nerv.SequentialOptions?
---@return nerv.Network
function nn.sequential(parts, options)
    local layers = assembly.checked_parts("nn.sequential", parts)
    local settings = checks.options("nn.sequential", options, {
        dim_in = checks.count,
        device = placement.DEVICE,
        transform = class.rule("nerv.Transform"),
        metadata = checks.table,
    }, { device = "auto" })
    if settings.transform then settings.transform:_require_known_rate("nn.sequential") end
    local width = assembly.is_layer(layers[1]) and layers[1].dim_in[1] or settings.dim_in
    if not width then errors.raise("nn.sequential: the option dim_in, the width of the input, is needed") end
    if settings.dim_in and settings.dim_in ~= width then
        errors.raise("nn.sequential: dim_in is %d, but layer %s takes %d columns", settings.dim_in, layers[1].id, width)
    end

    local device = assembly.settle_device("nn.sequential", layers, settings.device)
    return Network(assembly.build(layers, placement.gconf(device), width, ""), device, settings)
end

---A callable that turns a recording into a network's input.
---```lua
---local transform = nn.transform{{"fbank"}, {"cmvn"}, {"splice", 5, 5}}
---print(transform("seven.wav")) --> 98 x 253
---```
---@param steps table[] each a name and its arguments, as in `{"splice", 5, 5}`
---@return nerv.Transform
function nn.transform(steps) return Transform(steps) end

---Reads a network that `net:save` wrote.
---```lua
---nn.sequential({nn.affine(10)}, {dim_in = 40}):save("model.safetensors")
---print(nn.load("model.safetensors", {device = "host"}).dim_out) --> 10
---```
---@param path string
---@param options { device: "auto"|nerv.Device|nil }?
---@return nerv.Network
function nn.load(path, options)
    checks.value("nn.load", "the path", path, checks.string)
    local wanted = checks.options("nn.load", options, { device = placement.DEVICE }, { device = "auto" }).device
    return model_file.load(path, placement.resolve("nn.load", wanted), nn.sequential)
end

---Utterances as one matrix, padded with zeros to the longest: frame t of utterance b, of B, is row t B + b.
---```lua
---local x, lengths = nerv.nn.pack({ nerv.MMatrixFloat(5, 40), nerv.MMatrixFloat(3, 40) })
---print(x:nrow(), lengths:get(1, 0)) --> 10
---```
---@param list nerv.Matrix[] of one width
---@return nerv.Matrix batch of the first one's class
---@return nerv.Matrix lengths a column of Int on the host
function nn.pack(list)
    local lengths = utterances.lengths_of("nn.pack", list)
    local batch = utterances.pack(list, utterances.measure(lengths), #list, matrix.type_of(list[1]))
    return batch, utterances.column(lengths, "host")
end

---The utterances of a batch, each as a new matrix without its padding.
---```lua
---print(nerv.nn.unpack(nerv.MMatrixFloat(10, 40), { 5, 3 })[2]:nrow()) --> 3
---```
---@param batch nerv.Matrix
---@param lengths integer[]|nerv.Matrix
---@return nerv.Matrix[]
function nn.unpack(batch, lengths)
    checks.value("nn.unpack", "the batch", batch, checks.matrix)
    return utterances.unpack(batch, utterances.checked_lengths("nn.unpack", lengths, batch))
end

return nn
