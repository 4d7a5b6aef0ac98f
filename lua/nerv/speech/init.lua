-- nerv.speech: features, as Kaldi computes them.
local native = require("nerv.native")

local speech = {}

---Each row beside `left` rows before it and `right` after, with the end rows repeated.
---@type fun(features: nerv.Matrix, left: integer, right: integer): nerv.Matrix
speech.splice = native.speech.splice

return speech
