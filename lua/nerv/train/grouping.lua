-- Which utterances go into a batch together, and which of those a rank takes.
local batches = require("nerv.train.utterance_batch")
local feeds = require("nerv.train.feed")

local grouping = {}

-- Utterances are sorted within pools of this many batches. Sorting them all would give the same batches every epoch.
local POOL_BATCHES = 32

-- The numbers from 1 to `count`.
local function order_of(request, count, epoch, part)
    local shuffled, order = request.shuffle and feeds.order(count, request.seed, epoch, part), {}
    for k = 1, count do
        order[k] = shuffled and shuffled:get(0, k - 1) + 1 or k
    end
    return order
end

---Batches of utterances of nearly one length, in an order that follows from the arguments alone.
---@param request nerv.FeedRequest
---@param lengths integer[]
---@param epoch integer
---@param part integer tells apart the calls of one epoch
---@return integer[][] groups of places in `lengths`
function grouping.groups(request, lengths, epoch, part)
    local size, sorted, groups = request.batch_size, {}, {}
    for turn, number in ipairs(order_of(request, #lengths, epoch, 2 * part)) do
        sorted[turn] = { number = number, pool = math.ceil(turn / (POOL_BATCHES * size)), turn = turn }
    end
    table.sort(sorted, function(a, b)
        if a.pool ~= b.pool then return a.pool < b.pool end
        if lengths[a.number] ~= lengths[b.number] then return lengths[a.number] < lengths[b.number] end
        return a.turn < b.turn
    end)
    for k, number in ipairs(order_of(request, math.ceil(#sorted / size), epoch, 2 * part + 1)) do
        groups[k] = {}
        for at = (number - 1) * size + 1, math.min(number * size, #sorted) do
            table.insert(groups[k], sorted[at].number)
        end
    end
    return groups
end

---This rank's share of a batch.
---@param request nerv.FeedRequest
---@param examples nerv.Example[] of the whole batch, each with a weight above 0
---@param target_width integer? one for every batch, which under CTC makes for fewer graphs
---@return nerv.Batch
function grouping.share(request, examples, target_width)
    local first, stop = feeds.share(#examples, request.rank, request.size)
    local own, weight, frames = {}, 0, 0
    for k, example in ipairs(examples) do
        weight, frames = weight + example.weight, frames + example.input:nrow()
        if k > first and k <= stop then table.insert(own, example) end
    end
    if #own == 0 then return { weight = weight, frames = frames } end
    local batch = batches.packed(own, request.device)
    batch.weight, batch.frames, batch.shape.target_width = weight, frames, target_width or batch.shape.target_width
    return batch
end

return grouping
