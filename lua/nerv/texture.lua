-- nerv.CuTexture: a CUDA array that the GPU can sample with interpolation, or an OpenGL texture.
local class = require("nerv.class")
local native = require("nerv.native")

---A CUDA array that the GPU samples with interpolation, or an OpenGL texture. Its `type` is Byte, Char, Short, Int,
---Half or Float.
---```lua
----- needs a GPU
---local m = nerv.CuMatrixFloat{{1, 2, 3}}
---local texture = nerv.CuTexture(m)
---```
---@class nerv.CuTexture
---@overload fun(nrow: integer, ncol: integer, options: { type: string? }?): nerv.CuTexture
---@overload fun(m: nerv.Matrix, options: { type: string? }?): nerv.CuTexture
local CuTexture = class.adopt(native.texture, "nerv.CuTexture", nil, native.cuda.CuTexture)

return CuTexture
