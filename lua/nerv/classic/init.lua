-- Loads what classic NERV's scripts need besides matrices and layers, and the tools for those who write layers.
local nerv = require("nerv.namespace")

require("nerv.data.sgd_buffer")

nerv.gradcheck = require("nerv.layers.gradcheck")
