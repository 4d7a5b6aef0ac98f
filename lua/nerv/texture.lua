-- nerv.CuTexture: a CUDA array that the GPU can sample with interpolation, or an OpenGL texture.
local class = require("nerv.class")
local native = require("nerv.native")

---@class nerv.CuTexture
---@field from_gl fun(name: integer): nerv.CuTexture registers a 2-D texture of the current OpenGL context
---@field nrow fun(self: nerv.CuTexture): integer
---@field ncol fun(self: nerv.CuTexture): integer the width times the number of channels
---@field copy_from fun(self: nerv.CuTexture, src: nerv.Matrix): nerv.CuTexture
---@field copy_to fun(self: nerv.CuTexture, dst: nerv.Matrix): nerv.CuTexture
---@field free fun(self: nerv.CuTexture)
---@overload fun(nrow: integer, ncol: integer, options: { type: string? }?): nerv.CuTexture
---@overload fun(m: nerv.Matrix, options: { type: string? }?): nerv.CuTexture
local CuTexture = class.adopt(native.texture, "nerv.CuTexture", nil, native.cuda.CuTexture)

return CuTexture
