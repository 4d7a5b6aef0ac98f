-- Checks utterances and their targets against a network and its loss, and makes the batches that a pass takes.
local checks = require("nerv.checks")
local errors = require("nerv.errors")
local transcripts = require("nerv.ctc.transcripts")
local utterances = require("nerv.nn.utterances")

---@class nerv.Example
---@field name string|integer
---@field input nerv.Matrix
---@field target any a transcript, or a matrix with a row for each frame of the output
---@field scored integer the frames of the output that the loss sees: all, or none if the transcript cannot fit them
---@field weight integer its terms in the mean loss
---@field skipped boolean?

---@class nerv.UtteranceBatch: nerv.Batch
---@field lengths integer[]
---@field target any transcripts, or a matrix packed like the output
---@field scored integer[] as in an example
---@field shape nerv.BatchShape what the pass is to be made for; it may have more frames than the input
---@field terms integer in the mean loss of this share alone
---@field skipped integer

local batches = {}

local STEPS_PER_DOUBLING, LEAST_STEP, LEAST_LABELS = 8, 4, 16

local function power_of_two_from(number)
    local power = 1
    while power < number do
        power = 2 * power
    end
    return power
end

---What the longest utterance is padded to. The GPU keeps a graph for each length, so it gets few: eight to a doubling.
---@param frames integer
---@param device nerv.Device
---@return integer
function batches.padded_frames(frames, device)
    local step = device == "cuda" and math.max(LEAST_STEP, power_of_two_from(frames) / 2 / STEPS_PER_DOUBLING) or 1
    return math.ceil(frames / step) * step
end

local function with_transcript(example, labels)
    example.target, example.skipped = labels, transcripts.least_frames(labels) > example.scored
    -- One label in no frames is as impossible, and takes no room.
    if example.skipped then
        example.target, example.scored = { labels[1] }, 0
    end
    example.weight = math.min(example.scored, 1)
    return example
end

local function frame_targets(where, name, target, frames, width)
    if checks.value(where, name, target, checks.matrix):nrow() == 1 and frames ~= 1 and target:ncol() == frames then
        target = target:trans()
    end
    if target:nrow() ~= frames or target:ncol() ~= (width or target:ncol()) then
        local message = "%s: %s must be %dx%d, with a row for each row of the network's output, not %s"
        errors.raise(message, where, name, frames, width or target:ncol(), errors.describe(target))
    end
    return target
end

---@param where string
---@param net nerv.Network
---@param ctc nerv.CTCLayer? the loss, if it takes transcripts
---@param data { input: any, target: any, names: any[]? }
---@return nerv.Example[]
function batches.examples(where, net, ctc, data)
    local lengths = utterances.lengths_of(where, data.input, net.dim_in, data.names)
    local targets = checks.list(where, "the targets", checks.value(where, "the targets", data.target, checks.table))
    if #targets ~= #lengths then
        errors.raise("%s: there are %d targets for %d utterances", where, #targets, #lengths)
    end
    local examples = {}
    for b, target in ipairs(targets) do
        local name = data.names and data.names[b] or b
        local example = { name = name, input = data.input[b], scored = net:output_frames(lengths[b]) }
        if ctc then
            with_transcript(example, transcripts.checked(where, name, target, net.dim_out, ctc.blank))
        else
            local width = examples[1] and examples[1].target:ncol()
            example.target = frame_targets(where, "the target of utterance " .. name, target, example.scored, width)
            example.weight = example.scored
        end
        examples[b] = example
    end
    return examples
end

local function each(examples, field)
    local values = {}
    for b, example in ipairs(examples) do
        values[b] = example[field]
    end
    return values
end

local function batch_of(examples, x, lengths, frames)
    local batch = { input = x, lengths = lengths, target = each(examples, "target"), scored = each(examples, "scored") }
    batch.shape, batch.terms, batch.skipped = { frames = frames, count = #lengths }, 0, 0
    for _, example in ipairs(examples) do
        batch.terms, batch.skipped = batch.terms + example.weight, batch.skipped + (example.skipped and 1 or 0)
    end
    return batch
end

---The columns that a pass keeps for these transcripts. Few widths are used, for the sake of few graphs.
---@param all integer[][]
---@return integer
function batches.label_room(all) return math.max(LEAST_LABELS, power_of_two_from(transcripts.longest(all))) end

---@param examples nerv.Example[] at least one
---@param device nerv.Device of the network
---@return nerv.UtteranceBatch
function batches.packed(examples, device)
    local inputs, lengths = each(examples, "input"), {}
    for b, x in ipairs(inputs) do
        lengths[b] = x:nrow()
    end
    local frames = utterances.measure(lengths)
    local x = utterances.pack(inputs, frames, #inputs, "Float")
    local batch = batch_of(examples, x, lengths, batches.padded_frames(frames, device))
    if checks.matrix.accepts(examples[1].target) then
        batch.target = utterances.pack(batch.target, utterances.measure(batch.scored), #inputs, "Float")
        batch.shape.target_width = batch.target:ncol()
    else
        batch.shape.target_width = batches.label_room(batch.target)
    end
    return batch
end

-- A batch that the user has packed keeps its padding.
local function prepacked(net, ctc, x, target, given)
    local lengths, examples = utterances.checked_lengths("step", given, x), {}
    local all = ctc and transcripts.checked_all("step", target, #lengths, net.dim_out, ctc.blank)
    for b, length in ipairs(lengths) do
        local frames = net:output_frames(length)
        examples[b] = all and with_transcript({ scored = frames }, all[b]) or { scored = frames, weight = frames }
    end
    local batch = batch_of(examples, x, lengths, x:nrow() / #lengths)
    if ctc then
        batch.shape.target_width = batches.label_room(batch.target)
    else
        batch.target = frame_targets("step", "the target", target, #lengths * net:output_frames(batch.shape.frames))
        batch.shape.target_width = batch.target:ncol()
    end
    return batch
end

---@param net nerv.Network
---@param ctc nerv.CTCLayer?
---@param x any a list of utterances, a batch with its lengths, or one utterance
---@param target any
---@param lengths any
---@return nerv.UtteranceBatch
function batches.for_step(net, ctc, x, target, lengths)
    if utterances.is_list(x) then
        if lengths then errors.raise("step: a list of utterances takes no lengths") end
        return batches.packed(batches.examples("step", net, ctc, { input = x, target = target }), net.device)
    end
    net:_require_input("step", x)
    local batch = prepacked(net, ctc, x, target, lengths or { x:nrow() })
    if not lengths then batch.shape.frames = batches.padded_frames(x:nrow(), net.device) end
    return batch
end

return batches
