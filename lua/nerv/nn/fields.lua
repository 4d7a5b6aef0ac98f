-- What making a layer again from its `conf` would not bring back: options that have changed since, and parameters that
-- a script may have put in the place of others, as when it ties weights.
local checks = require("nerv.checks")
local class = require("nerv.class")
local json = require("nerv.json")

local fields = {}

---@alias nerv.Field { path: (string|integer)[], value: any } the keys that lead from a layer to a value

local MAX_DEPTH = 8
local NOT_STATE = { gconf = true, _conf = true }

local function is_param(value) return class.is_type(value, "nerv.Param") end

---A layer's `conf`, with the parameters that it holds now.
---@param layer nerv.Layer
---@return table
function fields.conf_of(layer)
    local conf = {}
    for key, value in pairs(layer._conf) do
        conf[key] = layer._mirrored[key] and is_param(value) and is_param(layer[key]) and layer[key] or value
    end
    return conf
end

---@param layer nerv.Layer
---@return nerv.Field[]
function fields.changed_options(layer)
    local found = {}
    for _, key in ipairs(checks.sorted_keys(layer._mirrored)) do
        local now, given = layer[key], layer._conf[key]
        local has_changed = type(now) == type(given) and not rawequal(now, given)
        if has_changed and not class.typename(now) and pcall(json.encode, now) then
            table.insert(found, { path = { key }, value = now })
        end
    end
    return found
end

---Adds each place where a layer holds one of its parameters: in a field, in plain tables, or in layers that it made.
---@param found nerv.Field[]
---@param layer nerv.Layer
---@param apart table<nerv.Layer, any> the layers that are saved for themselves
function fields.add_params(found, layer, apart)
    local own, seen = layer:get_params().params, {}
    local function search(holder, ...)
        seen[holder] = true
        for _, key in ipairs(checks.sorted_keys(holder)) do
            local value = holder[key]
            local is_step = (type(key) == "string" or checks.finite.accepts(key)) and not NOT_STATE[key]
            if is_step and type(value) == "table" then
                local path = { ... }
                table.insert(path, key)
                local is_part = not getmetatable(value) or class.is_type(value, "nerv.Layer") and not apart[value]
                if is_param(value) and own[value.id] == value then
                    table.insert(found, { path = path, value = value })
                end
                if is_part and not seen[value] and #path < MAX_DEPTH then search(value, unpack(path)) end
            end
        end
    end
    search(layer)
end

---Sets a field, unless the layer has not made the table that holds it.
---@param layer nerv.Layer
---@param field nerv.Field
function fields.set(layer, field)
    local path = field.path
    local holder = layer --[[@as any]]
    for k = 1, #path - 1 do
        holder = holder[path[k]]
        if type(holder) ~= "table" then return end
    end
    holder[path[#path]] = field.value
end

return fields
