---@meta
-- For editors and for help: the methods of streams, events, graphs and textures, which are written in C++.

---@class nerv.cuda.Stream
local Stream = {}

---Holds this stream's later work until another stream's present work, or an event, is done. The host does not wait.
---```lua
---stream:wait(nerv.cuda.current_stream())
---```
---@param other nerv.cuda.Stream|nerv.cuda.Event
---@return nerv.cuda.Stream
function Stream:wait(other) end

---Waits for the stream's work.
---```lua
---stream:synchronize()
---```
---@return nerv.cuda.Stream
function Stream:synchronize() end

---@class nerv.cuda.Event
local Event = {}

---Marks the end of the work that a stream holds now.
---```lua
---event:record(nerv.cuda.current_stream())
---```
---@param stream nerv.cuda.Stream? the current one by default
---@return nerv.cuda.Event
function Event:record(stream) end

---Whether the GPU has reached the mark.
---```lua
---print(event:synchronize():done()) --> true
---```
---@return boolean
function Event:done() end

---Waits until the GPU reaches the mark.
---```lua
---event:synchronize()
---```
---@return nerv.cuda.Event
function Event:synchronize() end

---The GPU's time between two marks. It waits for both.
---```lua
---nerv.CuMatrixFloat(1024, 1024):normal()
---print(nerv.cuda.Event():record():seconds_since(event))
---```
---@param start nerv.cuda.Event
---@return number
function Event:seconds_since(start) end

---@class nerv.cuda.Graph
local Graph = {}

---Queues the recorded work, as one launch.
---```lua
---graph:replay():replay()
---print(m:get(0, 0)) --> 2
---```
---@return nerv.cuda.Graph
function Graph:replay() end

---@class nerv.CuTexture
local CuTexture = {}

---Registers a 2-D texture of the current OpenGL context. Its rows hold the channels side by side.
---```lua
---local function draw(name, pixels) nerv.CuTexture.from_gl(name):copy_from(pixels):free() end
---```
---@param name integer
---@return nerv.CuTexture
function CuTexture.from_gl(name) end

---The height.
---```lua
---print(texture:nrow()) --> 1
---```
---@return integer
function CuTexture:nrow() end

---The width, times the number of channels.
---```lua
---print(texture:ncol()) --> 3
---```
---@return integer
function CuTexture:ncol() end

---Copies from any matrix of its shape.
---```lua
---texture:copy_from(nerv.MMatrixFloat(1, 3))
---```
---@param src nerv.Matrix
---@return nerv.CuTexture
function CuTexture:copy_from(src) end

---Copies into any matrix of its shape.
---```lua
---texture:copy_to(m:fill(0))
---print(m) --> 1 2 3
---```
---@param dst nerv.Matrix
---@return nerv.CuTexture
function CuTexture:copy_to(dst) end

---Releases the texture at once.
---```lua
---texture:free()
---```
function CuTexture:free() end
