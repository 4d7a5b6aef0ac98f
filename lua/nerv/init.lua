-- Everything that `require "nerv"` gives. contents.lua lists the rest, which loads on first use.
local class = require("nerv.class")
local native = require("nerv.native")
local utilities = require("nerv.utilities")

---@class nerv
local nerv = require("nerv.namespace")

---The version of nerv, such as "0.2.0".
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
---```lua
---print(nerv.vcat{nerv.MMatrixFloat{{1, 2}}, nerv.MMatrixFloat{{3, 4}}}) --> 2 x 2
---```
---@type fun(parts: nerv.Matrix[]): nerv.Matrix
nerv.vcat = native.core.vcat

---Joins matrices of one class and height, side by side.
---```lua
---print(nerv.hcat{nerv.MMatrixFloat{{1, 2}}, nerv.MMatrixFloat{{3}}}) --> 1 2 3
---```
---@type fun(parts: nerv.Matrix[]): nerv.Matrix
nerv.hcat = native.core.hcat

---Restarts the random numbers of both devices, and Lua's own.
---```lua
---nerv.seed(7)
---local first = nerv.MMatrixFloat(1, 4):uniform()
---nerv.seed(7)
---print(first:eq(first:create():uniform())) --> 1 1 1 1
---```
---@param seed integer
function nerv.seed(seed)
    native.core.seed(seed)
    math.randomseed(seed)
end

---Seconds on a clock that never goes back.
---```lua
---local start = nerv.clock()
---print(nerv.clock() - start >= 0) --> true
---```
---@type fun(): number
nerv.clock = native.system.clock

---The names in a folder, sorted.
---```lua
---print(table.concat(nerv.list_folder("."), " ")) --> seven.wav
---```
---@type fun(path: string): string[]
nerv.list_folder = native.system.list_folder

---Prints what a function, a class, a module or an object does. At the prompt it is also `help(x)`, or `?name`.
---```lua
---nerv.help(nerv.hcat) --> side by side
---nerv.help("mel cepstra") --> nerv.speech.mfcc
---```
---@param subject any a value, a name, or words to search for; without it, how to use the prompt
function nerv.help(subject) require("nerv.help").show(subject) end

_G.nerv = nerv
return nerv
