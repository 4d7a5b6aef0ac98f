-- Times the operations of peers/ops.py, with the same arguments and output. Where the peer allocates, so does this.
local timing = nerv.include("timing.lua")

local parser = require("argparse")("ops.lua", "Prints TSV: op, shape, median microseconds, GB/s.")
parser:option("--device", "", "cuda"):choices({ "cuda", "cpu" })
local on_gpu = parser:parse().device == "cuda"

local Float = on_gpu and nerv.CuMatrixFloat or nerv.MMatrixFloat
local Half = on_gpu and nerv.CuMatrixHalf or nerv.MMatrixHalf
local SHAPES = on_gpu and { { 16, 16 }, { 16384, 3001 }, { 2 ^ 20, 40 } }
    or { { 16, 16 }, { 4096, 3001 }, { 2 ^ 18, 40 } }

-- The name, the matrices moved, and the operation on a destination c (t when transposed) and operands a and b.
local OPS = {
    { "copy", 2, function(m) m.c:copy_from(m.a) end },
    { "add", 3, function(m) m.c:add(m.a, m.b, 1, 0.5) end },
    { "sigmoid", 2, function(m) m.c:sigmoid(m.a) end },
    { "add_row", 2, function(m) m.c:add_row(m.a[0]) end },
    { "softmax", 2, function(m) m.c:softmax(m.a) end },
    { "rowsum", 1, function(m) m.a:rowsum() end },
    { "colsum", 1, function(m) m.a:colsum() end },
    { "rowmax_idx", 1, function(m) m.a:rowmax_idx() end },
    { "trans", 2, function(m) m.t:trans(m.a) end },
    { "to_half", 1.5, function(m) m.a:to(Half) end },
}

for _, shape in ipairs(SHAPES) do
    local nrow, ncol = shape[1], shape[2]
    local function random() return Float(nrow, ncol):normal() end
    -- Three sets take turns, so that large operands never sit in the cache.
    local sets, turn = {}, 0
    for k = 1, 3 do
        sets[k] = { c = random(), a = random(), b = random(), t = Float(ncol, nrow):normal() }
    end
    for _, op in ipairs(OPS) do
        local name, moved, run = unpack(op)
        local seconds = timing.median(function()
            turn = turn % #sets + 1
            run(sets[turn])
        end, on_gpu and nerv.cuda.synchronize or nil)
        print(
            ("%s\t%dx%d\t%.2f\t%.0f"):format(name, nrow, ncol, 1e6 * seconds, moved * nrow * ncol * 4 / seconds / 1e9)
        )
    end
end
