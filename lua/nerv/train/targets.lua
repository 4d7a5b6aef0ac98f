-- Checks the targets of a batch against what the network has given for it, and brings them into the trace.
local checks = require("nerv.checks")
local errors = require("nerv.errors")
local inputs = require("nerv.nn.inputs")
local labels = require("nerv.layers.labels")
local layouts = require("nerv.engine.layout")
local matrix = require("nerv.matrix")
local trace = require("nerv.engine.trace")
local transcripts = require("nerv.ctc.transcripts")
local tree = require("nerv.engine.tree")
local utterances = require("nerv.nn.utterances")
local windows = require("nerv.engine.windows")

local targets = {}

---A target with a row for each frame of the network's output.
---@param where string
---@param name string
---@param given any
---@param frames integer
---@param width integer? if not its own
---@return nerv.Matrix
function targets.for_frames(where, name, given, frames, width)
    local target = labels.as_matrix(where, name, given)
    if frames == 0 and target:nrow() + target:ncol() == 0 then return getmetatable(target)(0, width or 1) end
    if target:nrow() == 1 and frames ~= 1 and target:ncol() == frames then target = target:trans() end
    if target:nrow() ~= frames or target:ncol() ~= (width or target:ncol()) then
        local message = "%s: %s must be %dx%d, with a row for each row of the network's output, not %s"
        errors.raise(message, where, name, frames, width or target:ncol(), errors.describe(target))
    end
    return target
end

---@param where string
---@param given any
---@param count integer of the utterances
---@param name string? of the entry, if the targets are by name
---@return any[] list
function targets.listed(where, given, count, name)
    local what = name and "the targets " .. name or "the targets"
    local list = checks.list(where, what, checks.value(where, what, given, checks.table))
    if #list ~= count then errors.raise("%s: there are %d %s for %d utterances", where, #list, what:sub(5), count) end
    return list
end

---Finds logits that were given in place of probabilities.
---@param where string
---@param target nerv.Matrix
function targets.require_probabilities(where, target)
    local least = target:nrow() > 0 and target:min() or 0
    if least < 0 then
        errors.raise(
            "%s: the targets must be class numbers or probabilities, but one is %s; are they logits?",
            where,
            least
        )
    end
end

local function is_soft_on_host(target, classes)
    return checks.matrix.accepts(target)
        and matrix.device_of(target) == "host"
        and classes > 1
        and target:ncol() == classes
end

---The same for a batch of any form, as far as that needs no wait for the GPU.
---@param where string
---@param batch nerv.Batch
---@param classes integer
function targets.require_probabilities_on_host(where, batch, classes)
    local given, lengths = batch.target, batch.lengths
    local list = utterances.is_list(given) and given or { given }
    if lengths and list ~= given then
        -- Padding may hold anything.
        local is_as_input = is_soft_on_host(given, classes) and given:nrow() == inputs.first(batch.input):nrow()
        list = is_as_input and utterances.unpack(given, lengths) or {}
    end
    for b, target in ipairs(list) do
        local may_be_labels = lengths and lengths[b] ~= 1 and checks.matrix.accepts(target) and target:nrow() == 1
        if is_soft_on_host(target, classes) and not may_be_labels then targets.require_probabilities(where, target) end
    end
end

local function name_of(batch, b) return "the target of utterance " .. (batch.names and batch.names[b] or b) end

---Targets for a script's loss, which alone knows what fits.
---@param where string
---@param list any[]
---@param names any[]? of the utterances
---@return nerv.Matrix[]
function targets.of_one_width(where, list, names)
    local matrices = {}
    for b, given in ipairs(list) do
        local name = name_of({ names = names }, b)
        matrices[b] = labels.as_matrix(where, name, given)
        if matrices[b]:ncol() ~= matrices[1]:ncol() then
            local message = "%s: %s must have %d columns, as the first has, but is %s; labels go in a list or a column"
            errors.raise(message, where, name, matrices[1]:ncol(), errors.describe(matrices[b]))
        end
    end
    return matrices
end

local function has_defined(layers)
    for _, layer in ipairs(layers) do
        if layer._is_defined then return true end
    end
    return false
end

-- The frames that each utterance takes in a padded target.
local function padded_frames(net, batch, layout, target)
    if has_defined(net._layers) then
        return math.max(math.floor(target:nrow() / layout.count), (layouts.measure(layout:list())))
    end
    local frames = inputs.first(batch.input):nrow() / layout.count
    for _, layer in ipairs(net._layers) do
        frames = windows.frames_from(layer._window, frames)
    end
    return frames
end

local function for_built_in(where, net, loss, output, batch)
    local layout, given = output.layout, batch.target
    if not (layout or checks.matrix.accepts(given)) then
        errors.raise("%s: the output, %s, has no rows for each utterance", where, errors.describe(output))
    end
    if not layout then return trace.input(given, matrix.class(net.device, "Float")) end
    local is_list = inputs.is_list(batch.input)
    if loss._per_utterance then
        local lists = is_list and targets.listed(where, given, layout.count)
        return { lists = lists or transcripts.split(where, given, layout.count), names = batch.names }
    end
    if not is_list then
        local target = labels.as_matrix(where, "the target", given)
        local rows = layout.count * padded_frames(net, batch, layout, target)
        return inputs.traced_padded(targets.for_frames(where, "the target", target, rows), layout)
    end
    local list = targets.listed(where, given, layout.count)
    for b, frames in ipairs(layout:list()) do
        list[b] = targets.for_frames(where, name_of(batch, b), list[b], frames, b > 1 and list[1]:ncol() or nil)
    end
    return inputs.traced_list(list, net.device)
end

-- A padded target has the rows of an output, or else those of the input, or one for each utterance.
local function padded_for_script(where, net, outputs, batch, target)
    local count, frames = #batch.lengths, target:nrow() / #batch.lengths
    local chosen = target:nrow() == inputs.first(batch.input):nrow() and layouts.of(batch.lengths, net.device)
    for _, output in ipairs(tree.leaves(outputs)) do
        local is_frames = output.layout and not output.layout.is_per_utterance
        chosen = chosen
            or is_frames and frames > 1 and layouts.measure(output.layout:list()) <= frames and output.layout
    end
    chosen = chosen or frames == 1 and layouts.per_utterance(count, net.device)
    if chosen and frames % 1 == 0 then return inputs.traced_padded(target, chosen) end
    errors.raise("%s: the target, %s, is not padded as the input or an output is", where, errors.describe(target))
end

local function for_script(where, net, outputs, batch)
    local count = batch.lengths and #batch.lengths
    return inputs.map(inputs.by_name(where, batch.target), function(given, name)
        if not count then
            local target = labels.as_matrix(where, name or "the target", given)
            return trace.input(target, matrix.class(net.device, "Float"))
        end
        if not (utterances.is_list(given) or inputs.is_list(batch.input)) then
            return padded_for_script(
                where,
                net,
                outputs,
                batch,
                checks.value(where, name or "the target", given, checks.matrix)
            )
        end
        local list = targets.listed(where, given, count, name)
        local target = inputs.traced_list(targets.of_one_width(where, list, batch.names), net.device)
        -- So that CTC can check them, and count those that do not fit.
        target.lists, target.names = {}, batch.names
        for b, entry in ipairs(list) do
            target.lists[b] = type(entry) == "number" and { entry } or entry
        end
        return target
    end)
end

---@param where string
---@param net nerv.Network
---@param loss nerv.Layer|nerv.LayerMaker
---@param output any what the network has given
---@param batch nerv.Batch
---@return any target as the loss takes it
function targets.traced(where, net, loss, output, batch)
    if loss._is_defined then return for_script(where, net, output, batch) end
    if tree.is_named(output) then
        errors.raise("%s: the network's outputs are by name, so the loss must be a function", where)
    end
    return for_built_in(where, net, loss, output, batch)
end

return targets
