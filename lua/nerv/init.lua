-- Everything that `require "nerv"` gives. contents.lua lists the rest, which loads on first use.
local class = require("nerv.class")
local native = require("nerv.native")
local utilities = require("nerv.utilities")

---@class nerv
local nerv = require("nerv.namespace")

---The version of nerv, such as "0.1.0".
---@type string
nerv.version = require("nerv.version")

nerv.class = class.define
nerv.typename = class.typename
nerv.is_type = class.is_type
nerv.get_type = class.named
nerv.getmetatable = class.named

nerv.printf = utilities.printf
nerv.sprintf = utilities.sprintf
nerv.info = utilities.info
nerv.warning = utilities.warning
nerv.error = utilities.error
nerv.error_method_not_implemented = utilities.error_method_not_implemented
nerv.include = utilities.include

require("nerv.matrix")
nerv.cuda = require("nerv.cuda")
nerv.from_dlpack = require("nerv.matrix.foreign").from_dlpack

for name, value in pairs(require("nerv.files")) do
    nerv[name] = value
end

require("nerv.classic")

---Joins matrices of one class and width, each below the last.
---@type fun(parts: nerv.Matrix[]): nerv.Matrix
nerv.vcat = native.core.vcat

---Joins matrices of one class and height, side by side.
---@type fun(parts: nerv.Matrix[]): nerv.Matrix
nerv.hcat = native.core.hcat

---Restarts the random numbers of both devices, and Lua's own.
---@param seed integer
function nerv.seed(seed)
    native.core.seed(seed)
    math.randomseed(seed)
end

---Seconds on a clock that never goes back.
---@type fun(): number
nerv.clock = native.system.clock

---The names in a folder, sorted.
---@type fun(path: string): string[]
nerv.list_folder = native.system.list_folder

_G.nerv = nerv
return nerv
