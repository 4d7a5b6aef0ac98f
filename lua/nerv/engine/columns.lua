-- Lets chains pass through blocks of columns, as a gate's halves are. Work is done on the blocks and not on the whole,
-- and the parts of a join are written straight into their places.
local broadcast = require("nerv.engine.rules.broadcast")
local elementwise = require("nerv.engine.rules.elementwise")
local matrix = require("nerv.matrix")
local shapes = require("nerv.engine.rules.shapes")
local values = require("nerv.engine.values")

local columns = {}

-- A chain is quick only if its operands' rows start on 16 bytes.
local ALIGNMENT = 8

local JOINED = { name = "join", run = function() end, is_silent = true }

local function is_block(value) return value.op == shapes.SLICE and value.settings[1] == shapes.ALL_ROWS end

local function is_side_by_side(value)
    local fits = value.op == shapes.JOIN and value.settings[1] == "covering"
    for k = 1, fits and #value.inputs or 0 do
        fits = fits and value.settings[2 * k] == shapes.ALL_ROWS
    end
    return fits
end

columns.is_block, columns.is_side_by_side = is_block, is_side_by_side

local function is_cast(value)
    return value.op == elementwise.CAST and matrix.device_of(value.Class) == matrix.device_of(value.inputs[1].Class)
end

local function note_uses(users, value)
    for _, input in ipairs(value.inputs) do
        users[input] = users[input] or {}
        table.insert(users[input], value)
    end
end

local function all(list, holds)
    for _, value in ipairs(list or {}) do
        if not holds(value) then return false end
    end
    return list ~= nil
end

local function narrower(model, op, input, width, settings)
    local value = values.like(model, op, { input }, model.Class)
    value.width, value.settings = width, settings
    return value
end

local function with_new(order, before)
    local whole = {}
    local function add(value)
        for _, new in ipairs(before[value] or {}) do
            add(new)
        end
        table.insert(whole, value)
    end
    for _, value in ipairs(order) do
        add(value)
    end
    return values.needed(whole)
end

local function is_only_cut_up(x, users)
    local width = 0
    local function feeds_chains(block)
        width = width + block.width
        return is_block(block) and not block.is_root and all(users[block], function(user) return user.op.fuses end)
    end
    return (x.op.fuses == "map" or is_cast(x)) and not x.is_root and all(users[x], feeds_chains) and width <= x.width
end

-- f(x):cols(a, b) becomes f(x:cols(a, b)).
local function cut_early(order)
    local users, before = {}, {}
    for k = #order, 1, -1 do
        local x = order[k]
        if not is_only_cut_up(x, users) then note_uses(users, x) end
        for _, block in ipairs(is_only_cut_up(x, users) and users[x] or {}) do
            local inputs = {}
            before[block] = {}
            for place, input in ipairs(x.inputs) do
                inputs[place] = input.width < x.width and input
                    or narrower(input, shapes.SLICE, input, block.width, block.settings)
                if inputs[place] ~= input then table.insert(before[block], inputs[place]) end
            end
            values.replace(block, x.op, inputs)
            for _, made in ipairs({ block, unpack(before[block]) }) do
                note_uses(users, made)
            end
        end
    end
    return with_new(order, before)
end

local function treats_columns_alone(value) return is_cast(value) or value.op == broadcast.COLUMN_SUMS end

-- f(hcat{a, b}) becomes hcat{f(a), f(b)}.
local function join_late(order)
    local users, before = {}, {}
    for _, value in ipairs(order) do
        note_uses(users, value)
    end
    for _, join in ipairs(order) do
        local moves = is_side_by_side(join) and not join.is_root and all(users[join], treats_columns_alone)
        for _, user in ipairs(moves and users[join] or {}) do
            before[user] = {}
            for k, part in ipairs(join.inputs) do
                before[user][k] = narrower(user, user.op, part, part.width, user.settings)
            end
            user.op, user.inputs, user.settings = shapes.JOIN, { unpack(before[user]) }, join.settings
        end
    end
    return with_new(order, before)
end

local function place_parts(join)
    local placed = 0
    for k, part in ipairs(join.inputs) do
        local col = join.settings[2 * k + 1]
        local has_own_memory = part.within or part.output or part.pads_cols or part.pads_rows
        if part.op.fuses and not has_own_memory and col % ALIGNMENT == 0 and part.width > 1 then
            part.within, part.col, placed = join, col, placed + 1
        end
    end
    if placed == #join.inputs then join.op = JOINED end
end

---@param order nerv.Value[] all needed
---@return nerv.Value[] order
function columns.apply(order)
    order = join_late(cut_early(order))
    for _, value in ipairs(order) do
        if is_side_by_side(value) then place_parts(value) end
    end
    return order
end

return columns
