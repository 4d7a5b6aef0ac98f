-- nerv.nn: networks, built from the same layer classes that classic scripts use.
local Network = require("nerv.nn.network")
local Transform = require("nerv.nn.transform")
local blueprint = require("nerv.nn.blueprint")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local makers = require("nerv.nn.makers")
local model_file = require("nerv.nn.model_file")
local placement = require("nerv.nn.placement")

local nn = {}

for _, family in ipairs({ makers, require("nerv.nn.recurrent_makers") }) do
    for name, maker in pairs(family) do
        nn[name] = maker
    end
end

local function is_layer(value) return class.is_type(value, "nerv.Layer") end

local PART = checks.rule(
    "a layer, or a maker such as nn.relu()",
    function(part) return is_layer(part) or class.is_type(part, "nerv.LayerMaker") end
)

local function checked_parts(parts)
    local count = #checks.sorted_keys(checks.value("nn.sequential", "the layers", parts, checks.table))
    if count == 0 or getmetatable(parts) then
        errors.raise("nn.sequential: the layers must be a list of at least one")
    end
    local list, by_id = {}, {}
    for k = 1, count do
        local part = checks.value("nn.sequential", "entry " .. k, parts[k], PART)
        if part.id then
            if by_id[part.id] and not (by_id[part.id] == part and is_layer(part)) then
                errors.raise("nn.sequential: two layers have the id %s", part.id)
            end
            by_id[part.id] = part
        end
        list[k] = part
    end
    return list, by_id
end

-- Layers that already exist decide "auto". Any that are on another device are replaced by copies.
local function settle_device(parts, wanted)
    local device = wanted ~= "auto" and placement.resolve("nn.sequential", wanted) or nil
    local strays, places = {}, {}
    for k, part in ipairs(parts) do
        local own = is_layer(part) and placement.device_of(part) or nil
        device = device or own
        if own and own ~= device then
            table.insert(strays, part)
            table.insert(places, k)
        end
    end
    device = device or placement.resolve("nn.sequential", "auto")
    for n, copy in ipairs(blueprint.copy_layers(strays, device)) do
        parts[places[n]] = copy
    end
    return device
end

local function unused_id(kind, taken)
    for number = 1, math.huge do
        if not taken[kind .. number] then
            taken[kind .. number] = true
            return kind .. number
        end
    end
end

---@class nerv.SequentialOptions
---@field dim_in integer? the input's width; a first layer that already exists knows it
---@field device "auto"|nerv.Device|nil "auto" is the GPU if there is one
---@field transform nerv.Transform?
---@field metadata table? numbers, strings, booleans, matrices and tables of them

---A network of layers in a row. Layers that already exist are shared, with their weights.
---@param parts (nerv.LayerMaker|nerv.Layer)[]
---@param options nerv.SequentialOptions?
---@return nerv.Network
function nn.sequential(parts, options)
    local layers, taken = checked_parts(parts)
    local settings = checks.options("nn.sequential", options, {
        dim_in = checks.count,
        device = placement.DEVICE,
        transform = class.rule("nerv.Transform"),
        metadata = checks.table,
    }, { device = "auto" })
    local width = is_layer(layers[1]) and layers[1].dim_in[1] or settings.dim_in
    if not width then errors.raise("nn.sequential: the option dim_in, the width of the input, is needed") end
    if settings.dim_in and settings.dim_in ~= width then
        errors.raise("nn.sequential: dim_in is %d, but layer %s takes %d columns", settings.dim_in, layers[1].id, width)
    end

    local device = settle_device(layers, settings.device)
    local gconf = placement.gconf(device)
    for k, part in ipairs(layers) do
        if not is_layer(part) then layers[k] = part.build(part.id or unused_id(part.kind, taken), gconf, { width }) end
        width = layers[k].dim_out[1]
    end
    return Network(layers, device, settings)
end

---A callable that turns a recording into a network's input.
---@param steps table[] each a name and its arguments, as in `{"splice", 5, 5}`
---@return nerv.Transform
function nn.transform(steps) return Transform(steps) end

---Reads a network that `net:save` wrote.
---@param path string
---@param options { device: "auto"|nerv.Device|nil }?
---@return nerv.Network
function nn.load(path, options)
    checks.value("nn.load", "the path", path, checks.string)
    local wanted = checks.options("nn.load", options, { device = placement.DEVICE }, { device = "auto" }).device
    return model_file.load(path, placement.resolve("nn.load", wanted), nn.sequential)
end

return nn
