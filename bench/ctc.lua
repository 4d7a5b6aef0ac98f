-- Times the CTC loss and its gradient, softmax included, as peers/ctc.py does for PyTorch.
local timing = nerv.include("timing.lua")
local transcripts = require("nerv.ctc.transcripts")

local parser = require("argparse")("ctc.lua", "Prints TSV: frames, utterances, labels, classes, median milliseconds.")
parser:option("--device", "", "cuda"):choices({ "cuda", "cpu" })
local on_gpu = parser:parse().device == "cuda"

local Float = on_gpu and nerv.CuMatrixFloat or nerv.MMatrixFloat
local Int = on_gpu and nerv.CuMatrixInt or nerv.MMatrixInt

for _, shape in ipairs({ { 400, 32, 60, 32 }, { 400, 32, 60, 5000 }, { 1600, 32, 250, 32 } }) do
    local frames, count, length, classes = unpack(shape)
    local gconf = { lengths = Int(count, 1):fill(frames) }
    local layer = nerv.CTCLayer("ctc", gconf, { dim_in = { classes, length }, dim_out = { 1 } })
    -- Checked and uploaded once, as the peer's are.
    local labels = nerv.MMatrixDouble(count, length):uniform(1, classes):to(nerv.MMatrixInt):totable()
    local input = { Float(frames * count, classes):normal(), transcripts.write(Int(count, length), labels) }
    local output, gradient = { Float(count, 1) }, { input[1]:create() }
    local seconds = timing.median(function()
        layer:propagate(input, output)
        layer:back_propagate({}, gradient)
    end, on_gpu and nerv.cuda.synchronize or nil)
    print(("%s\t%.3f"):format(table.concat(shape, "\t"), 1e3 * seconds))
end
