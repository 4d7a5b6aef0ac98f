-- Which device layers run on, and the settings they read from `gconf`.
local checks = require("nerv.checks")
local cuda = require("nerv.cuda")
local errors = require("nerv.errors")
local matrix = require("nerv.matrix")
local support = require("nerv.layers.support")

local placement = {}

placement.DEVICE = checks.one_of("auto", "host", "cuda")

---@param where string
---@param wanted "auto"|nerv.Device
---@return nerv.Device
function placement.resolve(where, wanted)
    if wanted == "host" then return "host" end
    local available, why = cuda.available()
    if wanted == "cuda" and not available then errors.raise("%s: no GPU is usable: %s", where, why) end
    return available and "cuda" or "host"
end

---@param device nerv.Device
---@return table gconf for new layers on that device
function placement.gconf(device)
    return { cumat_type = matrix.class(device, "Float"), mmat_type = matrix.class("host", "Float") }
end

---The device of a layer's parameters, or else the one that its `gconf` names, if any.
---@param layer nerv.Layer
---@return nerv.Device?
function placement.device_of(layer)
    local repo = layer:get_params()
    local first = repo.params[repo:ids()[1]] --[[@as nerv.MatrixParam?]]
    return matrix.device_of(first and first.trans or layer.gconf and layer.gconf.cumat_type)
end

---The distinct `gconf` tables of some layers and of the layers inside them.
---@param layers nerv.Layer[]
---@return table<table, true>
function placement.gconfs(layers, found)
    found = found or {}
    for _, layer in ipairs(layers) do
        if type(layer.gconf) == "table" then found[layer.gconf] = true end
        placement.gconfs(support.sublayers(layer), found)
    end
    return found
end

---Within `in_mode`, tells the layers about the batch that the next of them will get.
---@param gconfs table<table, true>
---@param rows integer
---@param lengths nerv.Matrix?
---@param carry table?
function placement.set_batch(gconfs, rows, lengths, carry)
    for gconf in pairs(gconfs) do
        gconf.batch_size, gconf.lengths, gconf.carry = rows, lengths, carry
    end
end

---Runs `body(...)` with `training` and a batch of one utterance set in each `gconf`. A script may share those tables
---with a classic loop, so they are put back afterwards.
---@param gconfs table<table, true>
---@param training boolean
---@param rows integer
---@param body function
---@param ... any
---@return any result
function placement.in_mode(gconfs, training, rows, body, ...)
    local before = {}
    for gconf in pairs(gconfs) do
        before[gconf] = { gconf.training, gconf.batch_size, gconf.lengths, gconf.carry }
        gconf.training = training
    end
    placement.set_batch(gconfs, rows)
    local succeeded, result = pcall(body, ...)
    for gconf, saved in pairs(before) do
        gconf.training, gconf.batch_size, gconf.lengths, gconf.carry = saved[1], saved[2], saved[3], saved[4]
    end
    if not succeeded then error(result, 0) end
    return result
end

local prepared_rows = setmetatable({}, { __mode = "k" })

---Calls a layer's `init` if its last batch had another size.
---@param layer nerv.Layer
---@param rows integer
---@return boolean called
function placement.prepare(layer, rows)
    if prepared_rows[layer] == rows then return false end
    prepared_rows[layer] = nil
    support.call(layer, "init", rows)
    prepared_rows[layer] = rows
    return true
end

return placement
