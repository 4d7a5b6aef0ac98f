-- What the library's layers and networks share.
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")

local support = {}

---Raises an error unless two of a layer's widths agree.
---@param layer nerv.Layer
---@param first integer
---@param second integer
function support.require_equal_widths(layer, first, second)
    if first ~= second then
        errors.raise("layer %s: its ports must be equally wide, not %d and %d", layer.id, first, second)
    end
end

---Returns `conf[name]`, which must be a matrix parameter of this shape.
---@param layer nerv.Layer
---@param conf table
---@param name string
---@param nrow integer
---@param ncol integer
---@return nerv.MatrixParam
function support.require_param(layer, conf, name, nrow, ncol)
    local where = "layer " .. layer.id
    local param = checks.value(where, name, conf[name], class.rule("nerv.MatrixParam"))
    local trans = checks.value(where, name .. ".trans", param.trans, checks.matrix)
    if trans:nrow() ~= nrow or trans:ncol() ~= ncol then
        errors.raise("%s: %s must be %dx%d, but %s is %s", where, name, nrow, ncol, param.id, errors.describe(trans))
    end
    return param
end

local function name_layer(layer, message)
    if type(message) ~= "string" then return message end
    local rest = errors.without_place(message)
    local place, inner = message:sub(1, #message - #rest), rest:match("^in layer (.*)$")
    return ("%sin layer %s%s"):format(place, tostring(layer.id), inner and "/" .. inner or ": " .. rest)
end

---Calls one of a layer's methods. An error gains the layer's id, and so in a nested network the path to it.
---@param layer nerv.Layer
---@param method string
---@param ... any
function support.call(layer, method, ...)
    local succeeded, problem = pcall(layer[method], layer, ...)
    if not succeeded then error(name_layer(layer, problem), 0) end
end

---The layers inside a layer, if it says that it has any.
---@param layer nerv.Layer|{ _sublayers: nerv.Layer[]? }
---@return nerv.Layer[]
function support.sublayers(layer) return layer._sublayers or {} end

return support
