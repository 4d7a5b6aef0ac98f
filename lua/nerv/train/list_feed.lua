-- The feed of a data set of utterances in memory. Each batch holds utterances of nearly one length.
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local examples_of = require("nerv.train.examples")
local feeds = require("nerv.train.feed")
local grouping = require("nerv.train.grouping")
local inputs = require("nerv.nn.inputs")
local labels = require("nerv.layers.labels")
local nerv = require("nerv.namespace")
local transcripts = require("nerv.ctc.transcripts")

---@class nerv.ListFeed: nerv.Feed
---@field private request nerv.FeedRequest
---@field private examples nerv.Example[] those that have something to learn from
---@field private lengths integer[]
---@field private groups integer[][] the epoch's batches
---@field private most_frames integer in one of those
---@field private label_room integer?
---@field private dealt integer
---@overload fun(data: table, request: nerv.FeedRequest): nerv.ListFeed
local ListFeed = class.internal("nerv.ListFeed")

ListFeed.deals_utterances = true

local NAME = checks.rule(
    "a string or a number",
    function(name) return type(name) == "string" or type(name) == "number" end
)

local function checked_data(where, given, dim_in)
    local data = checks.options(where, given, { input = checks.table, target = checks.table, names = checks.table })
    data.input = inputs.widened(dim_in, inputs.by_name(where, data.input))
    if not data.names then return data end
    for _, name in ipairs(checks.list(where, "the names", data.names)) do
        checks.value(where, "a name", name, NAME)
    end
    if #data.names ~= #inputs.first(data.input) then
        errors.raise("%s: there are %d names for %d utterances", where, #data.names, #inputs.first(data.input))
    end
    return data
end

function ListFeed:__init(data, request)
    local where, kept, targets, skipped = request.where, {}, {}, {}
    self.request, self.examples, self.lengths, self.frames = request, kept, {}, 0
    local all = examples_of(request, checked_data(where, data, request.dim_in))
    for _, example in ipairs(all) do
        if example.is_skipped then table.insert(skipped, example.name) end
        if not example.is_empty then
            if not (request.ctc or request.has_scripts_loss) then
                feeds.require_target(("%s: utterance %s"):format(where, example.name), example.target, request)
            end
            table.insert(kept, example)
            table.insert(targets, example.target)
            table.insert(self.lengths, example.frames)
            self.frames = self.frames + example.frames
        end
    end
    if #kept == 0 then errors.raise("%s: every utterance is too short for its target", where) end
    if #skipped > 0 and request.rank == 0 then
        local message =
            "%s: %d of %d utterances have too few frames for their transcripts, and are skipped; the first is %s"
        nerv.warning(message, where, #skipped, #all, skipped[1])
    end
    self.skipped = request.ctc and #skipped or nil
    self.label_room = request.ctc and labels.room_for(transcripts.longest(targets)) or nil
    self.target_width = (request.ctc or request.has_scripts_loss) and 1 or targets[1]:ncol()
    self.sample = grouping.batch_of({ kept[1], kept[2] })
    self.identity = { utterances = #kept, frames = self.frames }
end

function ListFeed:start(epoch, place)
    self.groups, self.dealt = grouping.groups(self.request, self.lengths, epoch, 0), place or 0
    self.most_frames = 1
    for _, group in ipairs(self.groups) do
        local frames = 0
        for _, number in ipairs(group) do
            frames = frames + self.lengths[number]
        end
        self.most_frames = math.max(self.most_frames, frames)
    end
end

function ListFeed:next()
    local numbers, group = self.groups[self.dealt + 1], {}
    if not numbers then return nil end
    for k, number in ipairs(numbers) do
        group[k] = self.examples[number]
    end
    self.dealt = self.dealt + 1
    local batch = grouping.share(self.request, group)
    batch.label_room, batch.growth = self.label_room, self.most_frames / math.max(batch.frames, 1)
    return batch
end

function ListFeed:place() return self.dealt end

function ListFeed:close()
    self.examples, self.groups, self.sample = {}, {}, nil
end

return ListFeed
