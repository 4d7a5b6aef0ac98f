-- A saved network: a safetensors file with the weights as tensors and all else as JSON in its metadata.
-- docs/networks.md describes the format.
local Transform = require("nerv.nn.transform")
local blueprint = require("nerv.nn.blueprint")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local json = require("nerv.json")
local native = require("nerv.native")
local nerv = require("nerv.namespace")

local model_file = {}

local FORMAT_VERSION = 1

---@param path string
---@param net nerv.Network
function model_file.save(path, net)
    local writer = blueprint.Writer()
    local transform = net.transform
        and checks.value("save", "net.transform", net.transform, class.rule("nerv.Transform"))
    local model = {
        sequence = writer:value(net:layers(), "save", 0),
        transform = writer:value(transform and transform.steps, "cannot save the transform", 0),
        metadata = writer:value(net.metadata, "cannot save the metadata", 0),
    }
    model.layers, model.params = writer.layers, writer.params
    local header = { ["nerv.format_version"] = tostring(FORMAT_VERSION), ["nerv.model"] = json.encode(model) }
    if native.dist.yield_to_first() then return end
    nerv.save(path, writer.tensors, { format = "safetensors", metadata = header })
end

local function read_model(file, device, assemble)
    local header = file:metadata()
    local version = header["nerv.format_version"]
    if not version then errors.raise("it holds tensors, but no nerv model") end
    if version ~= tostring(FORMAT_VERSION) then
        errors.raise("it is in model format %s, and this nerv reads up to %d", errors.describe(version), FORMAT_VERSION)
    end
    local model = checks.value("it is damaged", "the model", json.decode(header["nerv.model"] or "0"), checks.table)
    for _, part in ipairs({ "sequence", "layers", "params" }) do
        checks.value("it is damaged", part, model[part], checks.table)
    end
    local reader = blueprint.Reader(model, function(name) return (file:get(name)) end, device)
    return assemble(reader:value(model.sequence), {
        device = device,
        transform = model.transform and Transform(reader:value(model.transform)),
        metadata = reader:value(model.metadata),
    })
end

---@param path string
---@param device nerv.Device
---@param assemble fun(layers: nerv.Layer[], options: table): nerv.Network
---@return nerv.Network
function model_file.load(path, device, assemble)
    local file = nerv.open(path, { format = "safetensors" })
    local succeeded, result = pcall(read_model, file, device, assemble)
    file:close()
    if not succeeded then errors.raise("nn.load: %s: %s", path, errors.without_place(result)) end
    return result
end

return model_file
