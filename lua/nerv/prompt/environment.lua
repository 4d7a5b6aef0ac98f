-- The globals as typed code sees them. A variable called `type` or `debug` must not take Lua's own from the prompt and
-- from nerv, so assignments to those names stay in this table. All others go on to _G.

local function is_standard(name, value)
    return rawequal(package.loaded[name], value) or type(value) == "function" and debug.getinfo(value, "S").what == "C"
end

---@return table
return function()
    local standard = {}
    for name, value in pairs(_G) do
        -- Scripts replace `print` to capture everybody's output.
        standard[name] = name ~= "print" and is_standard(name, value)
    end
    local function assign(environment, name, value)
        if standard[name] then
            rawset(environment, name, value)
        else
            _G[name] = value
        end
    end
    return setmetatable({}, { __index = _G, __newindex = assign })
end
