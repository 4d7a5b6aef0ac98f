-- Deals a data set in memory out as shuffled batches.
local class = require("nerv.class")
local cuda = require("nerv.cuda")
local matrix = require("nerv.matrix")
local nerv = require("nerv.namespace")

---@class nerv.Batches
---@field private sources nerv.Matrix[] the input and the target
---@field private buffers table<integer, nerv.Matrix[]> by number of rows
---@field private size integer
---@overload fun(sources: nerv.Matrix[], size: integer, device: nerv.Device): nerv.Batches
local Batches = class.internal("nerv.Batches")

local BYTES_PER_FLOAT = 4

-- Shuffling on the GPU is much the quicker, but the network must keep room to train.
local function fits_on_gpu(sources)
    local bytes = 0
    for _, source in ipairs(sources) do
        if matrix.device_of(source) == "host" then bytes = bytes + BYTES_PER_FLOAT * source:nrow() * source:ncol() end
    end
    return bytes <= cuda.memory().available / 4
end

function Batches:__init(sources, size, device)
    self.sources, self.buffers, self.size = {}, {}, size
    local upload = device == "cuda" and fits_on_gpu(sources)
    for k, source in ipairs(sources) do
        local moves = upload and matrix.device_of(source) == "host"
        self.sources[k] = moves and source:to(matrix.class("cuda", "Float")) or source
    end
end

function Batches:buffers_for(rows)
    if not self.buffers[rows] then
        local buffers = {}
        for k, source in ipairs(self.sources) do
            buffers[k] = getmetatable(source)(rows, source:ncol())
        end
        self.buffers[rows] = buffers
    end
    return self.buffers[rows]
end

---Iterates over one epoch in a new order. The last batch may be short, and each is overwritten by the next.
---@return fun(): nerv.Matrix?, nerv.Matrix?
function Batches:each()
    local total, first = self.sources[1]:nrow(), 0
    local orders = { host = nerv.MMatrixInt.perm_gen(total) }
    return function()
        if first == total then return nil end
        local stop = math.min(first + self.size, total)
        local buffers = self:buffers_for(stop - first)
        for k, source in ipairs(self.sources) do
            local device = matrix.device_of(source)
            orders[device] = orders[device] or orders.host:to(matrix.class(device, "Int"))
            buffers[k]:gather_rows(source, orders[device]:cols(first, stop))
        end
        first = stop
        return buffers[1], buffers[2]
    end
end

return Batches
