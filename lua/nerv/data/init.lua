-- The protocols of classic NERV's data path: readers give utterances, and buffers deal them out as batches.
local class = require("nerv.class")
local utilities = require("nerv.utilities")

---The base of classic readers, which give utterances.
---```lua
---local Noise = nerv.class("Noise", "nerv.DataReader")
---```
---@class nerv.DataReader
---@field __typename string
local DataReader = class.define("nerv.DataReader")

---The next utterance as matrices by name, equal in rows, or nil after the last.
---```lua
---function Noise:get_data() return {frames = nerv.MMatrixFloat(100, 40):normal()} end
---```
---@return table<string, nerv.Matrix>?
function DataReader:get_data() utilities.error_method_not_implemented() end

---The base of classic buffers, which give batches.
---```lua
---local Zeros = nerv.class("Zeros", "nerv.DataBuffer")
---```
---@class nerv.DataBuffer
---@field __typename string
local DataBuffer = class.define("nerv.DataBuffer")

---The next batch as matrices by name, or nil after the last.
---```lua
---function Zeros:get_data() return {frames = nerv.MMatrixFloat(256, 40)} end
---```
---@return table<string, nerv.Matrix>?
function DataBuffer:get_data() utilities.error_method_not_implemented() end

return { DataReader = DataReader, DataBuffer = DataBuffer }
