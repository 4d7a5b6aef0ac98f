-- Loads every layer class, which puts it under its name in `nerv`.
require("nerv.layers.layer")
require("nerv.layers.activations")
require("nerv.layers.affine")
require("nerv.layers.softmax_ce")
