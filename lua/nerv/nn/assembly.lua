-- Turns a list of makers and layers into layers on one device.
local blueprint = require("nerv.nn.blueprint")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local placement = require("nerv.nn.placement")

local assembly = {}

---@param part any
---@return boolean
function assembly.is_layer(part) return class.is_type(part, "nerv.Layer") end

local is_layer = assembly.is_layer

local PART = checks.rule(
    "a layer, or a maker such as nn.relu()",
    function(part) return is_layer(part) or class.is_type(part, "nerv.LayerMaker") end
)

---@param where string
---@param parts any
---@return (nerv.LayerMaker|nerv.Layer)[] copy
function assembly.checked_parts(where, parts)
    local count = #checks.sorted_keys(checks.value(where, "the layers", parts, checks.table))
    if count == 0 or getmetatable(parts) then errors.raise("%s: the layers must be a list of at least one", where) end
    local list, by_id = {}, {}
    for k = 1, count do
        local part = checks.value(where, "entry " .. k, parts[k], PART)
        if part.id then
            if by_id[part.id] and not (by_id[part.id] == part and is_layer(part)) then
                errors.raise("%s: two layers have the id %s", where, part.id)
            end
            by_id[part.id] = part
        end
        list[k] = part
    end
    return list
end

---Layers that already exist decide "auto". Any that are on another device are replaced by copies.
---@param where string
---@param parts (nerv.LayerMaker|nerv.Layer)[]
---@param wanted "auto"|nerv.Device
---@return nerv.Device
function assembly.settle_device(where, parts, wanted)
    local device = wanted ~= "auto" and placement.resolve(where, wanted) or nil
    local strays, places = {}, {}
    for k, part in ipairs(parts) do
        local own = is_layer(part) and placement.device_of(part --[[@as nerv.Layer]]) or nil
        device = device or own
        if own and own ~= device then
            table.insert(strays, part)
            table.insert(places, k)
        end
    end
    device = device or placement.resolve(where, "auto")
    for n, copy in ipairs(blueprint.copy_layers(strays, device)) do
        parts[places[n]] = copy
    end
    return device
end

local function unused_id(stem, taken)
    for number = 1, math.huge do
        if not taken[stem .. number] then
            taken[stem .. number] = true
            return stem .. number
        end
    end
end

---@param parts (nerv.LayerMaker|nerv.Layer)[]
---@param gconf table
---@param width integer of the input
---@param prefix string for the ids of the layers that are given none
---@return nerv.Layer[]
function assembly.build(parts, gconf, width, prefix)
    local layers, taken = {}, {}
    for _, part in ipairs(parts) do
        if part.id then taken[part.id] = true end
    end
    for k, part in ipairs(parts) do
        layers[k] = is_layer(part) and part
            or part._build(part.id or unused_id(prefix .. part._kind, taken), gconf, { width })
        width = layers[k].dim_out[1]
    end
    return layers
end

return assembly
