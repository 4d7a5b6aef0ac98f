-- nerv.cuda. Nothing here touches the driver until it is called.
local native = require("nerv.native")

local cuda = {}

---Whether a GPU is usable, and if not, why.
---@type fun(): boolean, string?
cuda.available = native.cuda.available

---How many GPUs are usable.
---@type fun(): integer
cuda.device_count = native.cuda.device_count

---Chooses the GPU, counted from 0, that new matrices go to.
---@type fun(number: integer)
cuda.set_device = native.cuda.set_device

---Waits for all work on the current GPU.
---@type fun()
cuda.synchronize = native.cuda.synchronize

---Bytes on the current GPU: held by matrices, kept for reuse, the most ever held, and still to be had.
---@type fun(): { active: integer, cached: integer, peak: integer, available: integer }
cuda.memory = native.cuda.memory

---Limits the bytes that matrices may hold on the current GPU. nil lifts the limit.
---@type fun(bytes: number?)
cuda.set_limit = native.cuda.set_limit

---Gives cached memory back to the driver.
---@type fun()
cuda.trim = native.cuda.trim

return cuda
