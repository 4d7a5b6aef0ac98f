-- Loads what classic NERV's scripts need besides matrices and layers, and the tools for those who write layers.
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local profile = require("nerv.classic.profile")

require("nerv.classic.chunk_file")
require("nerv.data.sgd_buffer")

for _, Class in pairs(native.classes) do
    function Class.load(handle) return native.chunk_reader.load(Class, handle) end
end

nerv.profile = profile.run
nerv.Matrix.print_profile = profile.print
nerv.Matrix.clear_profile = profile.clear

---Checks a layer's gradients by finite differences. Few scripts do, so it is loaded on first use.
---@param layer nerv.Layer
---@param options nerv.GradcheckOptions?
---@return boolean right
---@return string report
function nerv.gradcheck(layer, options) return require("nerv.layers.gradcheck")(layer, options) end
