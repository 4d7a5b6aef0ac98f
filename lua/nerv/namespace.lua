-- The table `nerv` itself, for modules that must see what a script has put in it. init.lua fills it, but for the
-- parts that contents.lua lists, which come when they are first read.
local contents = require("nerv.contents")

---@class nerv
---@field [string] any
local nerv = {}

local function load_part(_, name)
    local module = contents[name]
    if not module then return nil end
    local value = require(module)
    if rawget(nerv, name) == nil then rawset(nerv, name, value) end
    return rawget(nerv, name)
end

return setmetatable(nerv, { __index = load_part })
