-- A saved network: a safetensors file with the weights as tensors and all else as JSON in its metadata.
-- docs/networks.md describes the format.
local Transform = require("nerv.nn.transform")
local blueprint = require("nerv.nn.blueprint")
local checks = require("nerv.checks")
local class = require("nerv.class")
local native = require("nerv.native")
local stored = require("nerv.stored")

local model_file = {}

local FORMAT = { name = "model", version_key = "nerv.format_version", version = 1 }

---@param path string
---@param net nerv.Network
function model_file.save(path, net)
    local writer = blueprint.Writer()
    local transform = net.transform
        and checks.value("save", "net.transform", net.transform, class.rule("nerv.Transform"))
    if transform then transform:_require_known_rate("save") end
    local model = {
        sequence = writer:value(net:layers(), "save", 0),
        transform = writer:value(transform and transform.steps, "cannot save the transform", 0),
        metadata = writer:value(net.metadata, "cannot save the metadata", 0),
    }
    model.layers, model.params = writer.layers, writer.params
    if native.dist.yield_to_first() then return end
    stored.save(FORMAT, path, model, writer.tensors)
end

---@param path string
---@param device nerv.Device
---@param assemble fun(layers: nerv.Layer[], options: table): nerv.Network
---@return nerv.Network
function model_file.load(path, device, assemble)
    return stored.load(FORMAT, path, "nn.load:", function(model, fetch)
        for _, part in ipairs({ "sequence", "layers", "params" }) do
            checks.value("it is damaged", part, model[part], checks.table)
        end
        local reader = blueprint.Reader(model, fetch, device)
        return assemble(reader:value(model.sequence), {
            device = device,
            transform = model.transform and Transform(reader:value(model.transform)),
            metadata = reader:value(model.metadata),
        })
    end)
end

return model_file
