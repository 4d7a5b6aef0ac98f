-- The parameters of the built-in layers, named and started as PyTorch's are.
local params = require("nerv.params")

local parameters = {}

local is_blank = false

---Calls `build(...)`, in which weights start as zeros. Drawing them would take longer than reading their real values.
---@param build function
---@param ... any
---@return any first of its results
---@return any second
function parameters.left_blank(build, ...)
    local was_blank = is_blank
    is_blank = true
    local succeeded, first, second = pcall(build, ...)
    is_blank = was_blank
    if not succeeded then error(first, 0) end
    return first, second
end

---Gives a new matrix its first values, uniform within `bound`.
---@param values nerv.Matrix
---@param bound number
---@return nerv.Matrix values
function parameters.draw(values, bound) return is_blank and values or values:uniform(-bound, bound) end

---A row of one value.
---@param id string
---@param gconf table
---@param width integer
---@param value number
---@return nerv.MatrixParam
function parameters.row(id, gconf, width, value)
    local made = params.BiasParam(id, gconf)
    made.trans = gconf.cumat_type(1, width):fill(value)
    return made
end

---Adds a maker's settings to a layer's `conf`.
---@param conf table
---@param settings table
---@return table conf
function parameters.with(conf, settings)
    for name, value in pairs(settings) do
        if name ~= "id" and conf[name] == nil then conf[name] = value end
    end
    return conf
end

---Adds `ltp` to a layer's `conf`, and `bp` unless its `bias` is false. Both are uniform within 1 / sqrt(nrow).
---@param conf table
---@param id string of the layer
---@param gconf table
---@param nrow integer
---@param ncol integer
---@return table conf
function parameters.linear(conf, id, gconf, nrow, ncol)
    local bound = 1 / math.sqrt(nrow)
    conf.ltp = params.LinearTransParam(id .. ".weight", gconf)
    conf.ltp.trans = parameters.draw(gconf.cumat_type(nrow, ncol), bound)
    if conf.bias ~= false then
        conf.bp = parameters.row(id .. ".bias", gconf, ncol, 0)
        parameters.draw(conf.bp.trans, bound)
    end
    return conf
end

return parameters
