-- What a trainer's loss gives for a batch: columns of losses, whose means are added up.
local broadcast = require("nerv.engine.rules.broadcast")
local checks = require("nerv.checks")
local dist = require("nerv.dist")
local errors = require("nerv.errors")
local nerv = require("nerv.namespace")
local support = require("nerv.layers.support")
local trace = require("nerv.engine.trace")
local tree = require("nerv.engine.tree")

---@class nerv.Losses
---@field names string[]? if the loss has given a table
---@field columns nerv.Node[]
---@field terms integer[] in each column's mean, on this rank
---@field scores nerv.Node? what a built-in loss adds to its totals; the first column is the loss, or its negative

local losses = {}

local RECORD_FIELDS = "epoch step loss accuracy lrate frames frames_per_second seconds rejected skipped event version"

local function require_name(loss, name)
    if type(name) ~= "string" then
        trace.blame(loss._body, "in layer %s: several losses go in a table by name, not in a list", loss.id)
    end
    local is_taken = (" " .. RECORD_FIELDS .. " "):find(" " .. name .. " ", 1, true) or name:find("^validation_")
    if not is_taken then return end
    trace.blame(
        loss._body,
        "in layer %s: a loss cannot be named %s, which an epoch's record uses itself",
        loss.id,
        errors.describe(name)
    )
end

local function checked_column(loss, column, name)
    if getmetatable(column) == trace.Value and column.width == 1 and trace.is_floating(column.Class) then
        return column
    end
    local message = ("in layer %s: %s must be a column, with a loss for each row, not %s"):format(
        loss.id,
        name,
        errors.describe(column)
    )
    if loss._body then trace.blame(loss._body, "%s; rowsum or rowmean makes one", message) end
    errors.raise("%s", message)
end

-- CTC leaves some utterances out of its mean, and so does a multiple of it.
local function terms_of(column)
    local own = column
    while own and not own.terms do
        local batches = {}
        for _, input in ipairs((own.op.fuses == "map" or own.op.is_identity) and own.inputs or {}) do
            batches[#batches + 1] = input.layout and input or nil
        end
        own = not batches[2] and batches[1] or nil
    end
    return own and own.terms or column.layout and column.layout:total() or column.height
end

---@param loss nerv.Layer
---@param result any what it has returned
---@param Float nerv.MatrixClass
---@return nerv.Losses
function losses.of(loss, result, Float)
    local found = { columns = {}, terms = {} }
    if tree.is_branch(result) and next(result) ~= nil then found.names = checks.sorted_keys(result) end
    for k, name in ipairs(found.names or { "the loss" }) do
        if found.names then require_name(loss, name) end
        local column = checked_column(loss, found.names and result[name] or result, name)
        found.terms[k] = terms_of(column)
        found.columns[k] = column:to(Float)
    end
    found.scores = loss._is_loss and support.is_traceable(loss) and result.scores or nil
    return found
end

---What each column's sum is divided by, over all ranks. A rank without rows takes part too, and learns the names.
---@param found nerv.Losses?
---@param loss nerv.Layer|nerv.LayerMaker
---@return number[] weights
---@return string[]? names
function losses.weigh(found, loss)
    local names, terms = found and found.names, {}
    if dist.size() > 1 and loss._is_defined then
        local first = dist._on_first(function() return names end)
        if found and table.concat(first or {}, " ") ~= table.concat(names or {}, " ") then
            errors.raise("step: the loss must give the same names on every rank")
        end
        names = first
    end
    for k = 1, names and #names or 1 do
        terms[k] = found and found.terms[k] or 0
    end
    return { dist._combine("sum", unpack(terms)) }, names
end

---The weight that the optimizer divides by: that of the first column which has any.
---@param weights number[]
---@return number
function losses.reference(weights)
    for _, weight in ipairs(weights) do
        if weight > 0 then return weight end
    end
    return 0
end

---Records what the gradient starts from, and what is kept of the step.
---@param found nerv.Losses
---@param weights number[]
---@return { node: nerv.Node, gradient: nerv.Node }[] seeds
---@return nerv.Node scores whose first column adds up to the loss times the reference weight, or its negative
---@return any sums of each named loss, in a row
function losses.record(found, weights)
    local seeds, sums, total = {}, {}, nil
    for k, column in ipairs(found.columns) do
        local share = weights[k] > 0 and losses.reference(weights) / weights[k] or 0
        local factor = found.names and trace.number(share, column.Class) or trace.constant(1, column.Class)
        seeds[k] = { node = column, gradient = trace.like(column, broadcast.EXPAND, { factor }) }
        if found.names then
            sums[k] = trace.node(broadcast.COLUMN_SUMS, { broadcast.cleared(column) }, 1, 1, column.Class)
            total = total and total + sums[k]:mul_elem(factor) or sums[k]:mul_elem(factor)
        end
    end
    if total then return seeds, total, nerv.hcat(sums) end
    return seeds, broadcast.cleared(found.scores or found.columns[1])
end

return losses
