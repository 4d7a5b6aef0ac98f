-- Groups elementwise ops, and the reductions beside them, into chains that each run as one kernel.
--
-- A value that some other kernel needs pulls in all the unfinished work behind it. That work joins an earlier chain if
-- the two share anything and it need not wait. What an earlier chain has worked out is worked out again if that reads
-- no more memory than storing it would, which is how a backward pass comes to keep so little.
local matrix = require("nerv.matrix")
local products = require("nerv.engine.rules.products")
local trace = require("nerv.engine.trace")
local values = require("nerv.engine.values")

---One kernel: a single op, or a chain.
---@class nerv.Step
---@field value nerv.Value? of a single op
---@field members nerv.Value[]? of a chain, in their order
---@field has table<nerv.Value, true> the members, and what they read
---@field reads nerv.Value[]
---@field stores nerv.Value[]
---@field model nerv.Value has the chain's rows
---@field width integer
---@field Class nerv.MatrixClass that it computes in
---@field position integer
---@field product nerv.Value? that a chain works out first; it is among the stores
---@field keeps_product boolean? later steps read that too
---@field overlaps boolean? it may run beside the later steps, until the next such one
---@field [string] any what later passes add

-- kernels/chain.h has the hard limits. These keep a thread's values in its registers, and leave room for stores.
local MOST = { members = 112, reads = 20, dropout = 4, constant = 32 }
local MOST_STORES, MOST_REPEATED = 12, 12
-- Of unstored values, to bound the recursion; and the steps that a weight's gradient may wait.
local MOST_DEPTH, MOST_WAITED = 1024, 8
local WIDEST_REDUCED, WIDEST = 8192, 2 ^ 25

local BYTES = { BFloat16 = 2, Float = 4, Double = 8 }

local function bytes_of(value) return BYTES[matrix.type_of(value.Class)] end

---The class that a value would be computed in, if a chain can compute it.
local function computed_in(value, can_fuse)
    local kind, first = value.op.fuses, value.inputs[1]
    if not kind or value.width < 1 or value.width > WIDEST or not can_fuse(value.Class) then return nil end
    if kind == "reduce_rows" and (first.width < 2 or first.width > WIDEST_REDUCED) then return nil end
    if kind ~= "cast" then return trace.is_wide(value.Class) and value.Class or nil end
    if matrix.device_of(first.Class) ~= matrix.device_of(value.Class) or not bytes_of(first) then return nil end
    if trace.is_wide(value.Class) then return values.rows_of(first) == values.rows_of(value) and value.Class or nil end
    return bytes_of(value) and bytes_of(first) == BYTES.Float and first.Class or nil
end

---@class nerv.Fusion
---@field steps nerv.Step[]
---@field class_of table<nerv.Value, nerv.MatrixClass> what each value that can be fused is computed in
---@field is_stored table<nerv.Value, true>
---@field home table<nerv.Value, nerv.Step> where a value is first worked out
---@field last_user table<nerv.Value, nerv.Step> the last chain that has it
---@field sources table<nerv.Value, any[]>
---@field waiting { product: nerv.Value, source: nerv.Value, since: integer }[]
local Fusion = {}
Fusion.__index = Fusion

local function is_scalar(value) return values.rows_of(value) == 1 and value.width == 1 end

-- What costs no memory, and so is never stored for a chain's sake.
local function is_free(value) return value.op.fuses == "constant" or value.op.fuses == "dropout" end

---Whether a chain can hand `input` to `user` without storing it.
function Fusion:passes(input, user)
    local kind = user.op.fuses
    if not self.class_of[user] or self.class_of[input] ~= self.class_of[user] or input.Class ~= self.class_of[user] then
        return false
    end
    if kind == "take" or kind == "dropout" or input.op.fuses == "column_sums" then return false end
    local is_number = is_scalar(input) and (input.op.fuses == "map" or input.op.fuses == "constant")
    return is_number or values.rows_of(input) == values.rows_of(user) or kind == "column_sums"
end

function Fusion:mark_stored(order)
    local depth = {}
    for _, value in ipairs(order) do
        depth[value] = 1
        for _, input in ipairs(value.inputs) do
            if not self:passes(input, value) then self.is_stored[input] = true end
            depth[value] = math.max(depth[value], self.is_stored[input] and 1 or depth[input] + 1)
        end
        local must = value.is_root or not self.class_of[value] or value.op.fuses == "column_sums"
        self.is_stored[value] = must or depth[value] >= MOST_DEPTH or nil
    end
end

---The one whole matrix that a value can be worked out from again, or false if it needs none, and how many ops that is.
---If storing the value is better, it is its own source.
function Fusion:source_of(value)
    if self.is_stored[value] or not self.sources[value] then self.sources[value] = { self:find_source(value) } end
    return unpack(self.sources[value])
end

function Fusion:find_source(value)
    if value.width == 1 or values.rows_of(value) == 1 or is_free(value) then return false, is_free(value) and 1 or 0 end
    if self.is_stored[value] then return value, 0 end
    local source, cost = false, 1
    for _, input in ipairs(value.inputs) do
        local own, its_cost = self:source_of(input)
        if value.op.reads_little then own = false end
        if own and source and own ~= source then return value, 0 end
        source, cost = source or own, cost + its_cost
        if cost > MOST_REPEATED then return value, 0 end
    end
    if source and (bytes_of(source) or 8) > bytes_of(value) then return value, 0 end
    return source, cost
end

function Fusion:is_worked_again(value)
    if value.op.fuses == "constant" then return true end
    if self.is_stored[value] or not self.class_of[value] then return false end
    if not self.home[value] or is_free(value) or is_scalar(value) and value.op.fuses == "map" then return true end
    return value.width > 1 and self:source_of(value) ~= value
end

local function add_to(counts, value)
    local kind = is_free(value) and value.op.fuses or "reads"
    counts[kind] = counts[kind] + 1
end

local function exceeds(counts)
    for kind, most in pairs(MOST) do
        if counts[kind] > most then return true end
    end
    return false
end

---All the unfinished work behind a root, as a chain of its own.
function Fusion:gather(root)
    local model = root.op.fuses == "column_sums" and root.inputs[1] or root
    local chain = { members = {}, reads = {}, has = {}, stores = {}, model = model, width = model.width }
    chain.Class = self.class_of[root]
    local is_settled = model.width > 1 or root ~= model or root.pads_cols

    local function fits(value)
        local width = value.op.fuses == "reduce_rows" and value.inputs[1].width or value.width
        local is_own_shape = values.rows_of(value) == values.rows_of(model)
        if not is_own_shape then return value.op.fuses == "map" or value.op.fuses == "constant" end
        if value.op.fuses == "reduce_rows" and not is_settled then
            chain.width, is_settled = width, true
        end
        if value.op.fuses ~= "dropout" then return width == chain.width or width == 1 end
        is_settled = true
        return width == chain.width
    end

    -- A value that a member takes counts as a read, until it has become a member itself.
    local counts, is_counted = { members = 0, reads = 1, dropout = 0, constant = 0 }, { [root] = true }
    local function find_room(value)
        if is_free(value) then return true end
        local after = { members = counts.members + 1, reads = counts.reads - 1 }
        after.dropout, after.constant = counts.dropout, counts.constant
        for _, input in ipairs(value.inputs) do
            if not is_counted[input] then add_to(after, input) end
        end
        if value ~= root and exceeds(after) then return false end
        for _, input in ipairs(value.inputs) do
            is_counted[input] = true
        end
        counts = after
        return true
    end

    local function visit(value, passes)
        if chain.has[value] then return end
        chain.has[value] = true
        local is_wanted = passes and (value == root or self:is_worked_again(value))
        if is_wanted and (value.op.fuses == "column_sums" or fits(value)) and find_room(value) then
            for _, input in ipairs(value.inputs) do
                visit(input, self:passes(input, value))
            end
            return table.insert(chain.members, value)
        end
        table.insert(chain.reads, value)
    end

    visit(root, true)
    return chain
end

local function is_within_limits(members, reads)
    local counts = { members = 0, reads = #reads, dropout = 0, constant = 0 }
    for _, value in ipairs(members) do
        local kind = is_free(value) and value.op.fuses or "members"
        counts[kind] = counts[kind] + 1
    end
    return not exceeds(counts)
end

---The members and reads that `earlier` would have with `chain` in it, unless the two cannot be one.
function Fusion:merged(earlier, chain)
    local is_alike = values.rows_of(earlier.model) == values.rows_of(chain.model) and earlier.Class == chain.Class
    if not is_alike or earlier.width ~= chain.width then return nil end
    local members, reads, is_member = { unpack(earlier.members) }, { unpack(earlier.reads) }, {}
    for _, member in ipairs(members) do
        is_member[member] = true
    end
    for _, member in ipairs(chain.members) do
        for _, input in ipairs(member.inputs) do
            if is_member[input] and not self:passes(input, member) then return nil end
        end
        members[#members + 1] = not earlier.has[member] and member or nil
    end
    for _, read in ipairs(chain.reads) do
        if self.home[read].position > earlier.position then return nil end
        reads[#reads + 1] = not earlier.has[read] and read or nil
    end
    if is_within_limits(members, reads) then return members, reads end
end

function Fusion:add_step(step)
    table.insert(self.steps, step)
    step.position = #self.steps
    return step
end

function Fusion:join_earlier(chain)
    local latest
    for _, list in ipairs({ chain.members, chain.reads }) do
        for _, value in ipairs(list) do
            local shares = not is_scalar(value) and values.rows_of(value) == values.rows_of(chain.model)
            local other = shares and self.last_user[value]
            if other and (not latest or other.position > latest.position) then latest = other end
        end
    end
    local members, reads
    if latest and #latest.stores < MOST_STORES then
        members, reads = self:merged(latest, chain)
    end
    if not members then return nil end
    latest.members, latest.reads = members, assert(reads)
    return latest
end

---Has a value stored by the chain that works it out, or failing that by a new one.
function Fusion:store(value)
    local home = self.home[value]
    self.is_stored[value] = true
    if home and (home.value or home.is_storing[value]) then return end
    if not home or #home.stores >= MOST_STORES then return self:schedule(value) end
    table.insert(home.stores, value)
    home.is_storing[value] = true
end

function Fusion:schedule(root)
    local chain = self:gather(root)
    -- What was left out for want of room comes first. That may change what is best gathered.
    local asked = {}
    for _, value in ipairs(chain.reads) do
        local home, is_missing = self.home[value], self.class_of[value] and not self.is_stored[value]
        if home and is_missing then asked[home] = (asked[home] or #home.stores) + 1 end
        if is_missing and (not home or asked[home] > MOST_STORES) then
            self:store(value)
            return self:schedule(root)
        end
    end

    local step = self:join_earlier(chain) or self:add_step(chain)
    step.is_storing = step.is_storing or {}
    for _, member in ipairs(chain.members) do
        local is_own_shape = values.rows_of(member) == values.rows_of(step.model)
        if member == root or is_own_shape and not self.home[member] then self.home[member] = step end
        step.has[member], self.last_user[member] = true, step
    end
    for _, read in ipairs(chain.reads) do
        if self.home[read] ~= step then self:store(read) end
        step.has[read], self.last_user[read] = true, step
    end
    self:store(root)
end

function Fusion:add_op(value)
    local step = { value = value, reads = value.inputs, stores = { value } }
    self.home[value] = self:add_step(step)
end

---A weight's gradient needs the rounded input of its layer. Kept since the forward pass, such inputs would be a third
---of all memory. So the product waits for the next chain of the backward pass, which can write that input again.
function Fusion:lets_wait(product)
    local rounded = product.op == products.PRODUCT and product.settings[2] and product.inputs[1]
    if not (rounded and rounded.op.fuses == "cast" and self.class_of[rounded]) then return false end
    if self.home[rounded].position > #self.steps - MOST_WAITED then return false end
    local wide = rounded.inputs[1]
    local source = self:passes(wide, rounded) and self:is_worked_again(wide) and self:source_of(wide)
    if source then table.insert(self.waiting, { product = product, source = source, since = #self.steps }) end
    return source
end

function Fusion:write_again(product)
    local rounded = product.inputs[1]
    local again = values.like(rounded, rounded.op, rounded.inputs, rounded.Class)
    again.pads_cols, again.pads_rows = rounded.pads_cols, rounded.pads_rows
    product.inputs, self.class_of[again] = { again, product.inputs[2] }, self.class_of[rounded]
    self:store(again)
end

---Adds the products whose chain has come, and those that cannot wait for it any longer.
---@param following nerv.Value? nil at the end
function Fusion:end_waits(following)
    local waiting = self.waiting
    self.waiting = {}
    for _, wait in ipairs(waiting) do
        local chain, is_due = self.last_user[wait.source], not following or #self.steps > wait.since + MOST_WAITED
        for _, input in ipairs(following and following.inputs or {}) do
            is_due = is_due or input == wait.product
        end
        local has_come = chain and chain.position > wait.since
        if has_come then self:write_again(wait.product) end
        if has_come or is_due then
            self:add_op(wait.product)
        else
            table.insert(self.waiting, wait)
        end
    end
end

---@param order nerv.Value[]
---@param can_fuse fun(Class: nerv.MatrixClass): boolean
---@return nerv.Step[]
return function(order, can_fuse)
    local fusion = { steps = {}, class_of = {}, is_stored = {}, home = {}, last_user = {}, sources = {}, waiting = {} }
    setmetatable(fusion, Fusion)
    for _, value in ipairs(order) do
        fusion.class_of[value] = computed_in(value, can_fuse)
    end
    fusion:mark_stored(order)
    for _, value in ipairs(order) do
        fusion:end_waits(value)
        if not fusion.class_of[value] then
            if not fusion:lets_wait(value) then fusion:add_op(value) end
        elseif fusion.is_stored[value] then
            fusion:store(value)
        end
    end
    fusion:end_waits(nil)
    return fusion.steps
end
