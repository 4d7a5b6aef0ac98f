-- Deals a corpus out as batches of frames. A place is a frame's number in the epoch.
local class = require("nerv.class")
local errors = require("nerv.errors")
local feeds = require("nerv.train.feed")
local matrix = require("nerv.matrix")
local model = require("nerv.corpus.model")
local native = require("nerv.native")

---@class nerv.CorpusFeed: nerv.Feed
---@field private request nerv.FeedRequest
---@field private stream userdata
---@field private dealt integer
---@field private input nerv.Matrix
---@field private target nerv.Matrix
---@overload fun(corpus: nerv.Corpus, request: nerv.FeedRequest): nerv.CorpusFeed
local CorpusFeed = class.internal("nerv.CorpusFeed")

function CorpusFeed:__init(corpus, request)
    model.require_fit(corpus, request)
    self.request, self.frames, self.target_width = request, corpus.frames, 1
    self.identity = {
        utterances = corpus.utterances,
        frames = corpus.frames,
        hash_of_keys_and_labels = corpus._summary.fingerprint,
        transform = tostring(corpus._applied),
        buffer_bytes = corpus._buffer_bytes,
    }
    local Float = matrix.class(request.device, "Float")
    local _, most_rows = feeds.share(math.min(request.batch_size, self.frames), 0, request.size)
    self.input, self.target = Float(most_rows, corpus.dim), matrix.class(request.device, "Int")(most_rows, 1)
    local seed = request.shuffle and request.seed or nil
    self.stream =
        errors.as(request.where, native.corpus_stream.open, corpus._native, Float, corpus._buffer_bytes, false, seed)
    if request.shuffle then model.record(corpus, request.net) end
end

function CorpusFeed:start(epoch, place)
    self.dealt = place or 0
    errors.as(self.request.where, native.corpus_stream.start, self.stream, epoch)
end

function CorpusFeed:next()
    local request = self.request
    local count = math.min(request.batch_size, self.frames - self.dealt)
    if count <= 0 then return nil end
    local first, stop = feeds.share(count, request.rank, request.size)
    local batch = { weight = count, first = first }
    if stop > first then
        batch.input, batch.target = self.input:rows(0, stop - first), self.target:rows(0, stop - first)
        errors.as(request.where, native.corpus_stream.deal, self.stream, batch.input, batch.target, self.dealt + first)
    end
    self.dealt = self.dealt + count
    return batch
end

function CorpusFeed:place() return self.dealt end

function CorpusFeed:close() native.corpus_stream.close(self.stream) end

return CorpusFeed
