local checks = require("nerv.checks")
local define = require("nerv.nn.define")

---A layer of the library's that is written as a script's is. Its options are checked, and fill `self.conf`.
---@param kind string its name in `nn`
---@param rules table<string, nerv.Rule> for its options other than `id`
---@param defaults table?
---@param forward fun(self: nerv.DefinedLayer, ...: any): ...
---@return fun(options: table?, arguments: table?): nerv.LayerMaker make `arguments` are checked entries of `conf`
return function(kind, rules, defaults, forward)
    -- The dot keeps it apart from a script's own layer of that name.
    local name, all_rules = "nn." .. kind, { id = checks.string }
    for option, rule in pairs(rules) do
        all_rules[option] = rule
    end
    local make = define(name, forward, { pure = true })
    return function(options, arguments)
        local conf = checks.options(name, options, all_rules, defaults)
        for key, value in pairs(arguments or {}) do
            conf[key] = value
        end
        local made = make(conf)
        made._kind = kind
        return made
    end
end
