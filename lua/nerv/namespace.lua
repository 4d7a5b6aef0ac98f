-- The table `nerv` itself, for modules that must see what a script has put in it. init.lua fills it.

---@class nerv
---@field [string] any
local nerv = {}

return nerv
