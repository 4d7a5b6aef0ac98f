-- A flat start: each state of an utterance's digit gets an equal share of its frames.
local words = nerv.include("words.lua")
local parser = require("argparse")("align.lua", "Writes equal alignments.")
parser:argument("data", "a folder with feats.scp and text")
parser:argument("alignments", "such as ark:ali.ark")
local args = parser:parse()

local digits, out = words.read_text(args.data .. "/text"), nerv.writer(args.alignments)
for key, features in nerv.open("scp:" .. args.data .. "/feats.scp"):each() do
    local frames = features:nrow()
    local function class_of(_, frame) return digits[key] * words.STATES + math.floor(frame * words.STATES / frames) end
    if digits[key] and frames >= words.STATES then out:write(key, nerv.MMatrixInt(1, frames):generate(class_of)) end
end
out:close()
