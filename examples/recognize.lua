-- Prints the digit that is spoken in each file.
local parser = require("argparse")("recognize.lua", "Prints the digit that is spoken in each file.")
parser:argument("model", "a model that digits.lua saved")
parser:argument("files", "recordings, at any rate"):args("+")
local args = parser:parse()

local net = nerv.nn.load(args.model, { device = "host" })
if not net.transform then nerv.error("%s has no input transform, so it cannot take recordings", args.model) end
for _, file in ipairs(args.files) do
    local frames = net.transform(file)
    if frames:nrow() == 0 then nerv.error("%s is too short to hold a digit", file) end
    print(("%s: %d"):format(file, net:forward(frames):log_softmax():colsum():argmax():get(0, 0)))
end
