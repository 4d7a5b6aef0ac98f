local checks = require("nerv.checks")
local class = require("nerv.class")

---A layer whose input width and device are not known yet. `nn.sequential` builds it, as a trainer does its loss.
---```lua
---local hidden = nerv.nn.affine(64, { id = "hidden" })
---print(nerv.nn.sequential({ hidden }, { dim_in = 40, device = "host" }):params()[1].id) --> hidden.weight
---```
---@class nerv.LayerMaker
---@field _kind string what the layer's id starts with, unless one is given
---@field id string?
---@field _per_utterance boolean? as the layer will be
---@field _build fun(id: string, gconf: table, dim_in: integer[]): nerv.Layer
local LayerMaker = class.internal("nerv.LayerMaker")

---@class nerv.MakerOptions
---@field id string? names the layer, and so its parameters

---@param kind string
---@param options table? the user's
---@param build fun(id: string, gconf: table, dim_in: integer[], settings: table): nerv.Layer
---@param rules table<string, nerv.Rule>? for the options other than `id`
---@param defaults table?
---@return nerv.LayerMaker
return function(kind, options, build, rules, defaults)
    local all_rules = { id = checks.string }
    for name, rule in pairs(rules or {}) do
        all_rules[name] = rule
    end
    local settings = checks.options("nn." .. kind, options, all_rules, defaults)
    local function build_with_settings(id, gconf, dim_in) return build(id, gconf, dim_in, settings) end
    return setmetatable({ _kind = kind, id = settings.id, _build = build_with_settings }, LayerMaker)
end
