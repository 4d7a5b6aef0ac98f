-- The feed of a data set of utterances in memory. Each batch holds utterances of nearly one length.
local batches = require("nerv.train.utterance_batch")
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local feeds = require("nerv.train.feed")
local grouping = require("nerv.train.grouping")
local nerv = require("nerv.namespace")

---@class nerv.UtteranceFeed: nerv.Feed
---@field private request nerv.FeedRequest
---@field private examples nerv.Example[] those that have something to learn from
---@field private lengths integer[]
---@field private groups integer[][] the epoch's batches
---@field private dealt integer
---@overload fun(data: table, request: nerv.FeedRequest): nerv.UtteranceFeed
local UtteranceFeed = class.internal("nerv.UtteranceFeed")

UtteranceFeed.deals_utterances = true

local NAME = checks.rule(
    "a string or a number",
    function(name) return type(name) == "string" or type(name) == "number" end
)

local function checked_data(where, given)
    local data = checks.options(where, given, { input = checks.table, target = checks.table, names = checks.table })
    if not data.names then return data end
    for _, name in ipairs(checks.list(where, "the names", data.names)) do
        checks.value(where, "a name", name, NAME)
    end
    if #data.names ~= #data.input then
        errors.raise("%s: there are %d names for %d utterances", where, #data.names, #data.input)
    end
    return data
end

function UtteranceFeed:__init(data, request)
    local where, kept, targets, skipped = request.where, {}, {}, {}
    self.request, self.examples, self.lengths, self.frames = request, kept, {}, 0
    for _, example in ipairs(batches.examples(where, request.net, request.ctc, checked_data(where, data))) do
        if example.skipped then table.insert(skipped, example.name) end
        if example.weight > 0 then
            if request.classes and example.target:ncol() == 1 then
                feeds.require_labels(("%s: utterance %s"):format(where, example.name), example.target, request.classes)
            end
            table.insert(kept, example)
            table.insert(targets, example.target)
            table.insert(self.lengths, example.input:nrow())
            self.frames = self.frames + example.input:nrow()
        end
    end
    if #kept == 0 then errors.raise("%s: every utterance is too short for its target", where) end
    if #skipped > 0 and request.rank == 0 then
        local message =
            "%s: %d of %d utterances have too few frames for their transcripts, and are skipped; the first is %s"
        nerv.warning(message, where, #skipped, #data.input, skipped[1])
    end
    self.skipped = request.ctc and #skipped or nil
    self.target_width = request.ctc and batches.label_room(targets) or targets[1]:ncol()
    self.identity = { utterances = #kept, frames = self.frames }
end

function UtteranceFeed:start(epoch, place)
    self.groups, self.dealt = grouping.groups(self.request, self.lengths, epoch, 0), place or 0
end

function UtteranceFeed:next()
    local numbers, group = self.groups[self.dealt + 1], {}
    if not numbers then return nil end
    for k, number in ipairs(numbers) do
        group[k] = self.examples[number]
    end
    self.dealt = self.dealt + 1
    return grouping.share(self.request, group, self.target_width)
end

function UtteranceFeed:place() return self.dealt end

function UtteranceFeed:close()
    self.examples, self.groups = {}, {}
end

return UtteranceFeed
