-- Sums of the scores of many batches, kept on the device so that no step waits for them.
local class = require("nerv.class")
local dist = require("nerv.dist")
local matrix = require("nerv.matrix")
local native = require("nerv.native")

---@class nerv.Tally
---@field private cells nerv.Matrix
---@field private columns nerv.Matrix[] the first cell, and the first two
---@field private finite nerv.Matrix
---@overload fun(device: nerv.Device): nerv.Tally
local Tally = class.internal("nerv.Tally")

---@class nerv.Sums
---@field score number
---@field correct number
---@field finite integer the batches before the first whose score was not finite, since the sum then stays so

function Tally:__init(device)
    local cells = matrix.class(device, "Double")(1, 3)
    self.cells, self.columns, self.finite = cells, { cells:cols(0, 1), cells:cols(0, 2) }, cells:cols(2, 3)
end

---@param scores nerv.Matrix? one or two columns; nil for a share without rows
function Tally:add(scores)
    if scores then native.ops.accumulate_colsums(self.columns[scores:ncol()], scores) end
    native.optim.count_finite(self.finite, self.columns[1])
end

---Waits for the GPU.
---@return nerv.Sums sums of this rank alone
function Tally:read_own()
    local row = self.cells:totable()[1]
    return { score = row[1], correct = row[2], finite = row[3] }
end

---Waits for the GPU, and for the other ranks.
---@return nerv.Sums
function Tally:read()
    local own = self:read_own()
    local score, correct = dist._combine("sum", own.score, own.correct)
    return { score = score, correct = correct, finite = dist._combine("min", own.finite) }
end

---@param sums nerv.Sums? what `read` is to give; zeros by default
---@return nerv.Tally self
function Tally:reset(sums)
    self.cells:fill(0)
    if not sums then return self end
    if dist.rank() == 0 then self.cells:set(0, 0, sums.score):set(0, 1, sums.correct) end
    self.finite:fill(sums.finite)
    return self
end

return Tally
