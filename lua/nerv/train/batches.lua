-- The feed of a data set in memory, a frame to a row.
local checks = require("nerv.checks")
local class = require("nerv.class")
local cuda = require("nerv.cuda")
local errors = require("nerv.errors")
local feeds = require("nerv.train.feed")
local matrix = require("nerv.matrix")

---@class nerv.Batches: nerv.Feed
---@field private request nerv.FeedRequest
---@field private sources nerv.Matrix[] the input and the target
---@field private buffers nerv.Matrix[] shuffled rows of each source
---@field private gathered { first: integer, stop: integer }? the places in the epoch's order that the buffers hold
---@field private orders table<nerv.Device, nerv.Matrix>?
---@field private dealt integer
---@overload fun(data: table, request: nerv.FeedRequest): nerv.Batches
local Batches = class.internal("nerv.Batches")

local BYTES_PER_FLOAT = 4
local GATHER_BYTES = 16 * 2 ^ 20

-- Shuffling on the GPU is much the quicker, but the network must keep room to train.
local function fits_on_gpu(sources)
    local bytes = 0
    for _, source in ipairs(sources) do
        if matrix.device_of(source) == "host" then bytes = bytes + BYTES_PER_FLOAT * source:nrow() * source:ncol() end
    end
    return bytes <= cuda.memory().available / 4
end

local function checked_sources(data, request)
    local where = request.where
    data = checks.options(where, data, { input = checks.matrix, target = checks.matrix })
    local x = checks.value(where, "the input", data.input, checks.matrix)
    if x:ncol() ~= request.dim_in then
        errors.raise("%s: the network takes %d columns, but the input is %s", where, request.dim_in, errors.describe(x))
    end
    local target = feeds.target_for(where, x, data.target)
    if request.classes and target:ncol() == 1 then feeds.require_labels(where, target, request.classes) end
    return { x, target }
end

function Batches:__init(data, request)
    local sources = checked_sources(data, request)
    self.request, self.sources, self.buffers = request, sources, {}
    self.frames, self.target_width = sources[1]:nrow(), sources[2]:ncol()
    self.identity = { frames = self.frames }
    if request.device ~= "cuda" or not fits_on_gpu(sources) then return end
    for k, source in ipairs(sources) do
        if matrix.device_of(source) == "host" then sources[k] = source:to(matrix.class("cuda", "Float")) end
    end
end

function Batches:start(epoch, place)
    local request = self.request
    self.dealt, self.gathered = place or 0, nil
    self.orders = request.shuffle and { host = feeds.order(self.frames, request.seed, epoch) } or nil
end

---How many rows to gather at once. On the GPU each gather costs a launch, so one serves many batches.
---@private
---@return integer
function Batches:gather_size()
    local request, input, target = self.request, unpack(self.sources)
    local on_gpu = matrix.device_of(input) == "cuda" and matrix.device_of(target) == "cuda"
    local batch_bytes = BYTES_PER_FLOAT * request.batch_size * (input:ncol() + target:ncol())
    local batches = on_gpu and request.size == 1 and math.ceil(GATHER_BYTES / batch_bytes) or 1
    return math.min(batches * math.ceil(request.batch_size / request.size), self.frames)
end

---@private
function Batches:gather_from(first)
    local orders, size = assert(self.orders), self:gather_size()
    local stop = math.min(first + size, self.frames)
    for k, source in ipairs(self.sources) do
        local device = matrix.device_of(source)
        orders[device] = orders[device] or orders.host:to(matrix.class(device, "Int"))
        self.buffers[k] = self.buffers[k] or getmetatable(source)(size, source:ncol())
        self.buffers[k]:rows(0, stop - first):gather_rows(source, orders[device]:cols(first, stop))
    end
    self.gathered = { first = first, stop = stop }
end

---@private
---@return nerv.Matrix input, nerv.Matrix target
function Batches:rows(first, stop)
    if not self.orders then return self.sources[1]:rows(first, stop), self.sources[2]:rows(first, stop) end
    if not self.gathered or stop > self.gathered.stop then self:gather_from(first) end
    local from, to = first - self.gathered.first, stop - self.gathered.first
    return self.buffers[1]:rows(from, to), self.buffers[2]:rows(from, to)
end

function Batches:next()
    local request, start = self.request, self.dealt
    local count = math.min(request.batch_size, self.frames - start)
    if count <= 0 then return nil end
    local first, stop = feeds.share(count, request.rank, request.size)
    local batch = { weight = count, first = first }
    if stop > first then
        batch.input, batch.target = self:rows(start + first, start + stop)
    end
    self.dealt = start + count
    return batch
end

function Batches:place() return self.dealt end

function Batches:close()
    self.sources, self.buffers, self.orders = {}, {}, nil
end

return Batches
