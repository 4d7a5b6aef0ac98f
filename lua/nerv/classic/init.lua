-- What classic NERV adds to the matrix classes, and the profiler.
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local profile = require("nerv.classic.profile")

for _, Class in pairs(native.classes) do
    function Class.load(handle) return native.chunk_reader.load(Class, handle) end
end

nerv.profile = profile.run
nerv.Matrix.print_profile = profile.print
nerv.Matrix.clear_profile = profile.clear
