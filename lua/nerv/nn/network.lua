-- A network: layers in a row, on one device.
local ParamRepo = require("nerv.params.repo")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local exchange = require("nerv.nn.exchange")
local matrix = require("nerv.matrix")
local model_file = require("nerv.nn.model_file")
local placement = require("nerv.nn.placement")
local support = require("nerv.layers.support")

---@class nerv.Network
---@field device nerv.Device
---@field dim_in integer
---@field dim_out integer
---@field transform nerv.Transform? turns a recording into the network's input
---@field metadata table the user's own; saved with the model
---@field _layers nerv.Layer[]
---@field _gconfs table<table, true>
---@overload fun(layers: nerv.Layer[], device: nerv.Device, extras: table): nerv.Network
local Network = class.internal("nerv.Network")

local NETWORK = class.rule("nerv.Network")

local function require_chain(layers)
    for k, layer in ipairs(layers) do
        layer:check_dim_len(1, 1)
        local before = layers[k - 1]
        if before and before.dim_out[1] ~= layer.dim_in[1] then
            local message = "layer %s takes %d columns, but layer %s before it gives %d"
            errors.raise(message, layer.id, layer.dim_in[1], before.id, before.dim_out[1])
        end
    end
end

---@param layers nerv.Layer[]
---@param device nerv.Device
---@param extras { transform: nerv.Transform?, metadata: table? }
function Network:__init(layers, device, extras)
    require_chain(layers)
    self._layers, self._gconfs, self.device = layers, placement.gconfs(layers), device
    self.dim_in, self.dim_out = layers[1].dim_in[1], layers[#layers].dim_out[1]
    self.transform, self.metadata = extras.transform, extras.metadata or {}
    -- Refuses two parameters with one id.
    self:params()
end

---The layers, which `nn.sequential` can reuse with their weights.
---@return nerv.Layer[]
function Network:layers() return { unpack(checks.receiver("layers", self, NETWORK)._layers) } end

---The parameters in the order of their layers. Each has an `id`, and its matrix in `trans`.
---@return nerv.MatrixParam[]
function Network:params()
    local repos, list = {}, {}
    for k, layer in ipairs(checks.receiver("params", self, NETWORK)._layers) do
        repos[k] = layer:get_params()
    end
    local all = ParamRepo.merge(repos)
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

local function propagate(layers, x)
    local Class, rows = getmetatable(x), x:nrow()
    for _, layer in ipairs(layers) do
        local y = Class(rows, layer.dim_out[1])
        if rows > 0 then
            placement.prepare(layer, rows)
            support.call(layer, "propagate", { x }, { y })
        end
        x = y
    end
    return x
end

---Runs the network in evaluation mode, and returns a new matrix on its device.
---@param x nerv.Matrix any number of rows, on either device
---@param options { upto: string? }? `upto` names the last layer to run
---@return nerv.Matrix
function Network:forward(x, options)
    checks.receiver("forward", self, NETWORK):_require_input("forward", x)
    local upto = checks.options("forward", options, { upto = checks.string }).upto
    local layers = upto and layers_up_to(self, upto) or self._layers
    x = matrix.brought_to(x, matrix.class(self.device, "Float"))
    return placement.in_mode(self._gconfs, false, x:nrow(), propagate, layers, x)
end

---Writes the layers, weights, transform and metadata to a safetensors file.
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
function Network:import(path, options) return exchange.import(checks.receiver("import", self, NETWORK), path, options) end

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
    local lines = {}
    local function count(params)
        local sum = 0
        for _, param in pairs(params) do
            sum = sum + (param.trans and param.trans:nrow() * param.trans:ncol() or 0)
        end
        return sum
    end
    for k, layer in ipairs(self._layers) do
        local size = count(layer:get_params().params)
        local line = ("%-14s %-22s %6d -> %-6d"):format(layer.id, layer.__typename, layer.dim_in[1], layer.dim_out[1])
        lines[k] = size > 0 and ("%s %10d"):format(line, size) or line:gsub(" +$", "")
    end
    local total = count(self:params())
    return ("%s\n[nerv.Network on %s, %d parameters]"):format(table.concat(lines, "\n"), self.device, total)
end

return Network
