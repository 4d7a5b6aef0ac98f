-- Times wav2vec2 from 15 s of samples an utterance to scores, as peers/wav2vec2.py does its peers.
local layers = require("nerv.pretrained.wav2vec2.layers")
local timing = nerv.include("timing.lua")

local nn = nerv.nn

local parser =
    require("argparse")("wav2vec2.lua", "Prints TSV: device, batch, precision, run-time, median milliseconds.")
parser:argument("model", "a name or a folder; by default random weights, in the shapes of wav2vec2-base"):args("?")
parser:option("--device", "host or cuda", "host"):choices({ "host", "cuda" })
parser:option("--batch", "numbers of utterances", { 1 }):args("+"):convert(tonumber)
parser:option("--precision", "by default bf16 on the GPU, and fp32 on the host"):args("+")
parser:flag("--new-lengths", "Give each utterance a random length from 1 to 29 s.")
local arguments = parser:parse()
local device = arguments.device

local function random_base()
    local makers = {
        layers.features({
            widths = { 512, 512, 512, 512, 512, 512, 512 },
            kernels = { 10, 3, 3, 3, 3, 2, 2 },
            strides = { 5, 2, 2, 2, 2, 2, 2 },
            bias = false,
        }),
        layers.projection({ width = 768, norm = true, dropout = 0 }),
        layers.positions({ kernel = 128, groups = 16, dropout = 0.1 }),
    }
    for _ = 1, 12 do
        table.insert(makers, layers.block({ heads = 12, inner_width = 3072, inner_dropout = 0.1, dropout = 0.1 }))
    end
    table.insert(makers, layers.head({ classes = 32, dropout = 0.1 }))
    return nn.sequential(makers, { dim_in = 1, device = device })
end

local RATE = 16000
local net = arguments.model and nerv.pretrained(arguments.model, { device = device }).net or random_base()
local Float = device == "cuda" and nerv.CuMatrixFloat or nerv.MMatrixFloat

for _, precision in ipairs(arguments.precision or { device == "cuda" and "bf16" or "fp32" }) do
    for _, batch in ipairs(arguments.batch) do
        local samples = Float(batch * 29 * RATE, 1):normal()
        local function step()
            local utterances = {}
            for b = 1, batch do
                local first = (b - 1) * 29 * RATE
                local length = arguments.new_lengths and math.random(RATE, 29 * RATE) or 15 * RATE
                utterances[b] = samples:rows(first, first + length)
            end
            net:forward(utterances, { precision = precision })
        end
        -- Until most rounded sizes have been met.
        for _ = 1, arguments.new_lengths and device == "cuda" and 1000 / batch or 0 do
            step()
        end
        local seconds = timing.median(step, device == "cuda" and nerv.cuda.synchronize or nil)
        nerv.printf("%s\t%d\t%s\tnerv\t%.2f\n", device, batch, precision, 1e3 * seconds)
    end
end
