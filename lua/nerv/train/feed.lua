-- What passes between the trainer and a data set. A data set is any object whose `_open_feed(request)` gives a feed.
local checks = require("nerv.checks")
local errors = require("nerv.errors")
local inputs = require("nerv.nn.inputs")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local targets = require("nerv.train.targets")

---@class nerv.FeedRequest
---@field where string starts an error message
---@field net nerv.Network
---@field batch_size integer of all ranks together; `feeds.open` fills in the default
---@field batch_frames integer? the most frames in a batch, unless it is one utterance
---@field device nerv.Device where the batches will be used
---@field dim_in integer|table<string, integer> the width that the network takes
---@field ignored integer? a label that is allowed besides
---@field classes integer? a target of one column must hold whole numbers below this
---@field ctc nerv.CTCLayer? the loss, if it takes transcripts
---@field has_scripts_loss boolean? a function, which alone knows what targets fit
---@field wants_probabilities boolean? in a target of several columns
---@field spanning string? the id of a layer that looks across frames, so that utterances must stay whole
---@field rank integer
---@field size integer
---@field shuffle boolean
---@field seed integer

---One rank's share of a batch, in a form that `step` takes. Its matrices may be on either device, and last until the
---next batch is asked for.
---@class nerv.Batch
---@field input any nil if the share is empty, and then so is the target
---@field target any
---@field lengths integer[]? given if it holds utterances, in a list or padded
---@field names any[]? of those, for messages
---@field label_room integer? the labels to keep room for under CTC; one number for every batch makes for fewer graphs
---@field weight number? the frames in all the shares; a step puts there what it divides their summed loss by
---@field frames integer? in all the shares, if not `weight`
---@field growth number? how many times these frames the largest batch to come has
---@field first integer? the row of the whole batch where this share starts, so that dropout can ignore how it was cut

---An epoch's batches follow from the request's seed and the epoch's number alone: not from the global random state, nor
---from the number of ranks. Every rank gets a share of every batch.
---@class nerv.Feed
---@field target_width integer|table<string, integer>
---@field sample nerv.Batch? any batch, for a script's loss to be tried on
---@field deals_utterances boolean?
---@field skipped integer? utterances that it leaves out, because their transcripts cannot fit
---@field identity table plain data; a checkpoint of a feed with another identity is refused
---@field frames integer? in an epoch, over all ranks, if known
---@field done number? the share of the epoch that has been dealt, where `frames` is not known
---@field start fun(self: nerv.Feed, epoch: integer, place: integer?) goes to a place, or without one to the beginning
---@field next fun(self: nerv.Feed): nerv.Batch? nil at the end of the epoch
---@field place fun(self: nerv.Feed): integer where the next batch starts, which is equal on all ranks
---@field close fun(self: nerv.Feed)

local feeds = {}

local DEFAULT_FRAMES, DEFAULT_UTTERANCES = 256, 16

---The part of [0, count) that a rank takes. The earlier ranks take what is left over.
---@param count integer
---@param rank integer
---@param size integer
---@return integer first
---@return integer stop
function feeds.share(count, rank, size)
    local each, over = math.floor(count / size), count % size
    local first = rank * each + math.min(rank, over)
    return first, first + each + (rank < over and 1 or 0)
end

---0 to count - 1, in an order that depends on the arguments alone.
---@param count integer
---@param seed integer
---@param epoch integer
---@param part integer? tells apart the orders of one epoch
---@return nerv.Matrix order a row of Int on the host
function feeds.order(count, seed, epoch, part) return native.core.keyed_permutation(count, seed, epoch, part or 0) end

---A seed for a feed, from the stream that `nerv.seed` restarts.
---@return integer
function feeds.draw_seed() return math.floor(matrix.class("host", "Double")(1, 1):uniform(0, 2 ^ 52):get(0, 0)) end

---Checks that a target goes with an input, and returns it with a row for each frame.
---@param where string
---@param x nerv.Matrix
---@param target nerv.Matrix
---@return nerv.Matrix
function feeds.target_for(where, x, target)
    checks.value(where, "the target", target, checks.matrix)
    local rows = x:nrow()
    if rows > 1 and target:nrow() == 1 and target:ncol() == rows then target = target:trans() end
    if rows == 0 or target:nrow() ~= rows then
        local message = "%s: the input and the target need the same number of rows, at least one, but are %s and %s"
        errors.raise(message, where, errors.describe(x), errors.describe(target))
    end
    return target
end

---Finds a bad class number before training starts, not an hour into it.
---@param where string
---@param labels nerv.Matrix
---@param classes integer
function feeds.require_labels(where, labels, classes)
    local low, high = labels:min(), labels:max()
    if not (low >= 0 and high < classes) then
        errors.raise("%s: the labels must be 0 to %d, but they run from %s to %s", where, classes - 1, low, high)
    end
    local wholes = labels:to(matrix.class(matrix.device_of(labels), "Long")):to(getmetatable(labels))
    if wholes:eq(labels):min() == 0 then errors.raise("%s: the labels must be whole numbers", where) end
end

---Checks a target as far as a built-in loss allows before the first step.
---@param where string
---@param target nerv.Matrix
---@param request nerv.FeedRequest
function feeds.require_target(where, target, request)
    if request.classes and target:ncol() == 1 then
        local kept = request.ignored and target:ne(request.ignored):where(target, 0) or target
        return feeds.require_labels(where, kept, request.classes)
    end
    if request.wants_probabilities then targets.require_probabilities(where, target) end
end

---@param data table a data set, or `{input = , target = }`
---@param request nerv.FeedRequest
---@return nerv.Feed
function feeds.open(data, request)
    local where, spanning = request.where, request.spanning
    local function refuse()
        local message = "%s: layer %s looks across frames, so the data must hold utterances, not single frames"
        errors.raise(message, where, spanning)
    end
    local is_list = not checks.value(where, "the data", data, checks.table)._open_feed and inputs.is_list(data.input)
    local is_whole = spanning or is_list or data._keeps_utterances_whole
    if request.batch_frames then
        -- A batch has no more utterances than frames.
        request.batch_size = math.min(request.batch_size or math.huge, request.batch_frames)
    end
    request.batch_size = request.batch_size or is_whole and DEFAULT_UTTERANCES or DEFAULT_FRAMES
    if not data._open_feed then
        if is_list then return require("nerv.train.list_feed")(data, request) end
        if spanning then refuse() end
        return require("nerv.train.matrix_feed")(data, request)
    end
    local feed = data:_open_feed(request)
    if spanning and not feed.deals_utterances then
        feed:close()
        refuse()
    end
    return feed
end

return feeds
