-- Deals a corpus out as batches of whole utterances. A batch comes from one chunk of the buffer, and a place is its
-- number in the epoch.
local CorpusFeed = require("nerv.corpus.feed")
local batches = require("nerv.train.utterance_batch")
local class = require("nerv.class")
local feeds = require("nerv.train.feed")
local grouping = require("nerv.train.grouping")
local native = require("nerv.native")

---@class nerv.CorpusUtteranceFeed: nerv.CorpusFeed
---@field private groups { firsts: integer[], lengths: integer[], frames: integer }[] the epoch's batches
---@field private input nerv.Matrix?
---@field private target nerv.Matrix
---@overload fun(corpus: nerv.Corpus, request: nerv.FeedRequest): nerv.CorpusUtteranceFeed
local UtteranceFeed = class.internal("nerv.CorpusUtteranceFeed", CorpusFeed)

UtteranceFeed.deals_utterances = true

function UtteranceFeed:start(epoch, place)
    CorpusFeed.start(self, epoch, place)
    self.groups = {}
    local frame = 0
    for chunk, row in ipairs(native.corpus_stream.lengths(self.stream)) do
        local lengths, firsts = row:totable()[1], {}
        for k, length in ipairs(lengths) do
            firsts[k], frame = frame, frame + length
        end
        for _, members in ipairs(grouping.groups(self.request, lengths, epoch, chunk)) do
            local group = { firsts = {}, lengths = {}, frames = 0 }
            for b, k in ipairs(members) do
                group.firsts[b], group.lengths[b], group.frames = firsts[k], lengths[k], group.frames + lengths[k]
            end
            table.insert(self.groups, group)
        end
    end
end

function UtteranceFeed:next()
    local request, group = self.request, self.groups[self.dealt + 1]
    if not group then return nil end
    if not self.input or self.input:nrow() < group.frames then
        self.input, self.target = self:make_room(group.frames)
    end
    local first, stop = feeds.share(#group.lengths, request.rank, request.size)
    local inputs, targets, row = {}, {}, 0
    for b, length in ipairs(group.lengths) do
        inputs[b], targets[b] = self.input:rows(row, row + length), self.target:rows(row, row + length)
        -- Of the other ranks' utterances only the lengths count.
        if b > first and b <= stop then self:fill(inputs[b], targets[b], group.firsts[b]) end
        row = row + length
    end
    self.dealt = self.dealt + 1
    local examples = batches.examples(request.where, request.net, nil, { input = inputs, target = targets })
    return grouping.share(request, examples)
end

return UtteranceFeed
