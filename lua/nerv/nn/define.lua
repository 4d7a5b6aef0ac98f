local DefinedLayer = require("nerv.layers.defined")
local checks = require("nerv.checks")
local errors = require("nerv.errors")
local maker = require("nerv.nn.maker")

local NAME = checks.rule(
    'a name such as "my_layer"',
    function(name) return type(name) == "string" and name:find("^[%a_][%w_.]*$") end
)

---@class nerv.DefineOptions
---@field pure boolean? the function reads nothing but its arguments and `self`, so nerv need not call it at every step

local OPTIONS = { pure = checks.flag }

---A kind of layer, from its forward pass on one utterance. It returns a function like `nn.affine`, which takes a table
---for `self.conf` and gives a maker. nerv supplies the gradient and the batch. Define it before loading such a model.
---```lua
---local nn = nerv.nn
---local pooled = nn.define("pooled", function(self, x)
---    return self:layer("out", nn.affine(self.conf.width))(x:colmean())
---end)
---local net = nn.sequential({ pooled({ width = 6 }) }, { dim_in = 40, device = "host" })
---print(net:forward(nerv.MMatrixFloat(100, 40))) --> 1 x 6
---```
---@param name string starts the ids of its layers, and stands for the function in saved models
---@param forward fun(self: nerv.DefinedLayer, ...: any): ...
---@param options nerv.DefineOptions?
---@return fun(conf: table?): nerv.LayerMaker
local function define(name, forward, options)
    checks.value("nn.define", "the name", name, NAME)
    checks.value("nn.define", "the second argument", forward, checks.callback)
    if name == "network" then errors.raise('nn.define: the name "network" is that of a network inside another') end
    if checks.options("nn.define", options, OPTIONS).pure then DefinedLayer._IS_PURE[forward] = true end
    DefinedLayer._BODIES[name] = forward
    return function(conf)
        conf = checks.value(name, "the argument", conf or {}, checks.table)
        local function unprobed(id, gconf)
            local saved = { definition = name, conf = conf }
            return DefinedLayer(id, gconf, saved, forward)
        end
        local made = maker(name, { id = conf.id }, function(id, gconf, dim_in)
            local layer = unprobed(id, gconf)
            layer:_probe(dim_in)
            return layer
        end)
        made._is_defined, made._unprobed, made._recipe = true, unprobed, { name, conf }
        return made
    end
end

return define
