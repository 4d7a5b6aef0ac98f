-- A trace, rewritten into a list of kernels. It holds no data, and serves every trace with the same key.
local class = require("nerv.class")
local columns = require("nerv.engine.columns")
local cuda = require("nerv.cuda")
local epilogues = require("nerv.engine.epilogues")
local errors = require("nerv.errors")
local fuse = require("nerv.engine.fuse")
local lower_chain = require("nerv.engine.chain")
local matrix = require("nerv.matrix")
local listing = require("nerv.engine.listing")
local native = require("nerv.native")
local precision = require("nerv.engine.precision")
local products = require("nerv.engine.rules.products")
local profile = require("nerv.classic.profile")
local schedule = require("nerv.engine.schedule")
local shortcuts = require("nerv.engine.shortcuts")
local trace = require("nerv.engine.trace")
local values = require("nerv.engine.values")

---Where a run's values lie.
---@class nerv.Memory
---@field take fun(self: nerv.Memory, value: nerv.Value, nrow: integer, ncol: integer): nerv.Matrix
---@field give_back fun(self: nerv.Memory, value: nerv.Value, m: nerv.Matrix)
---@field staged table<nerv.Value, nerv.Matrix>? inputs that it holds already

---What one run is given. Ops get it as their context, so a caller may add to it.
---@class nerv.Run
---@field trace nerv.Trace
---@field outputs nerv.Matrix[] one that has room is given with its padding
---@field memory nerv.Memory
---@field copies nerv.ParameterCopies
---@field sides nerv.cuda.Stream[]? for the steps that may run aside; just one if the program `has_overlaps`
---@field growth number? how many times these frames a later run will have, so that an arena need grow only once
---@field [string] any

---Steps that one graph can hold. The last may be of an op with `between_graphs`, which is called after them.
---@class nerv.ProgramPart
---@field first integer
---@field last integer

---@class nerv.Program
---@field steps nerv.Step[]
---@field parts nerv.ProgramPart[]
---@field numbers { source: integer, cell: nerv.Matrix, last: number? }[]
---@field copied nerv.Value[] the copies of parameters that it reads
---@field packed nerv.Value[] and the panels
---@field own_outputs nerv.Value[] those that a graph leaves in the arena
---@field inputs nerv.Value[]
---@field is_foreign boolean it runs a script's code
---@field is_on_gpu boolean all of it
---@field has_overlaps boolean
---@field [string] any what its maker notes
---@overload fun(recorded: nerv.Trace, goal: nerv.Goal): nerv.Program
local Program = class.internal("nerv.Program")

local can_run_chains = {}

local function can_fuse(Class)
    local device = matrix.device_of(Class)
    if can_run_chains[device] == nil then can_run_chains[device] = native.chain.can_run(Class) end
    return can_run_chains[device]
end

-- An op that is alone has a kernel already.
local function settle(step)
    local only = step.members and not (step.members[2] or step.product) and step.members[1]
    if only and not (only.starts or only.pads_cols or only.inputs[1] and only.inputs[1].starts) then
        step.members, step.value, step.reads = nil, only, only.inputs
    end
    local model = step.members and step.model or step.value.op.fuses and step.value
    step.starts = model and model.starts or nil
    if step.members then lower_chain(step) end
end

local function rewritten(recorded, goal)
    local order = values.of(recorded, goal)
    if goal.is_inference then order = values.needed(shortcuts.for_products(order, recorded.precision)) end
    order = precision.apply(order, recorded.precision)
    return columns.apply(values.needed(goal.is_inference and shortcuts.for_sums(order) or order))
end

function Program:__init(recorded, goal)
    local order = rewritten(recorded, goal)
    self.packed, self.own_outputs = {}, {}
    self.steps = schedule.hoisted(epilogues(fuse(order, can_fuse)))
    self.numbers, self.copied, self.inputs, self.is_foreign, self.is_on_gpu = {}, {}, {}, false, true
    self.parts = { { first = 1, last = #self.steps } }
    for k, step in ipairs(self.steps) do
        settle(step)
        if step.value and step.value.op.between_graphs and k < #self.steps then
            self.parts[#self.parts].last = k
            table.insert(self.parts, { first = k + 1, last = #self.steps })
        end
    end
    for _, value in ipairs(order) do
        if value.op == trace.NUMBER then
            value.cell = value.Class(1, 1)
            table.insert(self.numbers, value)
        end
        if value.op == precision.COPY then table.insert(self.copied, value) end
        if value.op == shortcuts.PANELS then table.insert(self.packed, value) end
        if value.output and goal.is_inference then table.insert(self.own_outputs, value) end
        if value.op == trace.INPUT then table.insert(self.inputs, value) end
        self.is_foreign = self.is_foreign or value.op.is_foreign or false
        self.is_on_gpu = self.is_on_gpu and matrix.device_of(value.Class) == "cuda"
    end
    self.has_overlaps = self.is_on_gpu and schedule.find_overlaps(self.steps)
    schedule.find_releases(self.steps)
end

---@param value nerv.Value
---@param recorded nerv.Trace
---@return integer
function Program.height_of(value, recorded)
    return value.layout and recorded.layouts[value.layout].capacity or value.height
end

---The size of a value's memory.
---@param value nerv.Value
---@param recorded nerv.Trace
---@return integer nrow
---@return integer ncol
function Program.extent_of(value, recorded)
    local height = Program.height_of(value, recorded)
    return value.pads_rows and precision.padded(height) or height,
        value.pads_cols and precision.padded(value.width) or value.width
end

---Brings up to date what the program reads besides its inputs. A captured graph must not do this.
---@param run nerv.Run
function Program:refresh(run)
    local nodes = run.trace.nodes
    for _, value in ipairs(self.numbers) do
        local number = nodes[value.source].number
        if value.last ~= number or native.cuda.is_capturing() then value.cell:fill(number) end
        value.last = not native.cuda.is_capturing() and number or nil
    end
    for _, value in ipairs(self.copied) do
        run.copies:refresh(nodes[value.inputs[1].source].matrix, value.Class)
    end
end

---Notes that the run has kept the copies of its parameters up to date.
---@param run nerv.Run
function Program:mark(run)
    for _, value in ipairs(self.copied) do
        run.copies:mark(run.trace.nodes[value.inputs[1].source].matrix)
    end
    for _, value in ipairs(self.is_foreign and {} or self.packed) do
        run.copies:mark_panels(run.trace.nodes[value.inputs[1].source].matrix)
    end
end

local function corner(m, nrow, ncol)
    if m:nrow() == nrow and m:ncol() == ncol then return m end
    return m:rows(0, nrow):cols(0, ncol)
end

-- `run.held` has each value's matrix, and `run.whole` that with its padding.
local function allocate(run, value)
    if run.held[value] then return run.held[value] end
    local whole = value.within and allocate(run, value.within):cols(value.col, value.col + value.width)
        or value.output and run.outputs[value.output]
        or run.memory:take(value, Program.extent_of(value, run.trace))
    local is_padded = value.pads_cols or value.pads_rows or value.has_room
    run.whole[value] = whole
    run.held[value] = is_padded and corner(whole, Program.height_of(value, run.trace), value.width) or whole
    return run.held[value]
end

local function clear_padding(run, value, has_cleared_cols)
    local whole, m = run.whole[value], run.held[value]
    if value.pads_cols and not has_cleared_cols then whole:cols(m:ncol(), whole:ncol()):fill(0) end
    if value.pads_rows then whole:rows(m:nrow(), whole:nrow()):fill(0) end
end

local function as_factor(run, value, with_rows)
    local whole, m = run.whole[value], run.held[value]
    if not (value.pads_cols or value.pads_rows) then return m end
    return corner(whole, (with_rows and whole or m):nrow(), whole:ncol())
end

local function fetch(run, value)
    local node = run.trace.nodes[value.source]
    local m = value.cell or run.memory.staged and run.memory.staged[value] or node.value or node.matrix
    if m then return m end
    node.write(allocate(run, value))
    return run.held[value]
end

local function run_op(run, step)
    local value, held, inputs = step.value, run.held, {}
    local op = value.op
    for k, input in ipairs(value.inputs) do
        inputs[k] = value.padded_rows and as_factor(run, input, value.padded_rows[k]) or held[input]
    end
    if value.source then
        held[value] = fetch(run, value)
    elseif op == precision.COPY then
        held[value], run.whole[value] = run.copies:of(inputs[1])
    elseif op.view then
        held[value] = op.view(inputs, value, Program.height_of(value, run.trace))
    elseif op.make then
        held[value] = op.make(inputs, value, run)
    elseif value.padded_rows then
        allocate(run, value)
        op.run(as_factor(run, value, value.padded_rows[3]), inputs, value, run)
        if not value.padded_rows[3] then clear_padding(run, value, true) end
    else
        op.run(allocate(run, value), inputs, value, run)
        -- The rounding of an input may come before the starts. Its tail is finite as it is.
        if held[step.starts] then native.packed.zero_tail(held[value], held[step.starts]) end
        clear_padding(run, value)
    end
end

local function run_chain(run, step)
    local arguments = {}
    for k, value in ipairs(step.operands) do
        if step.is_storing[value] or value == step.product then allocate(run, value) end
        local is_wide = step.is_storing[value] and value.pads_cols and value.op.fuses ~= "column_sums"
        arguments[k] = is_wide and as_factor(run, value) or run.held[value]
    end
    for _, draw in ipairs(step.draws) do
        table.insert(arguments, run.held[draw])
    end
    native.chain.chain(step.chain, Program.height_of(step.model, run.trace), run.held[step.starts], unpack(arguments))
    for _, value in ipairs(step.stores) do
        if value ~= step.product or step.keeps_product then
            clear_padding(run, value, value.op.fuses ~= "column_sums" and value ~= step.product)
        end
    end
end

-- The side streams take turns, so that one step starts as another ends. The last has nothing to run beside.
local function run_steps(program, run, part)
    local sides, turns, is_profiled = run.sides, 0, native.profile.is_on()
    local main = sides and cuda.current_stream()
    for k = part.first, part.last do
        local step = program.steps[k]
        run.step = step
        if is_profiled then profile.enter_layer((step.value or step.stores[1]).path) end
        if step.members then
            run_chain(run, step)
        elseif sides and (step.value.op.is_aside or step.overlaps) and k < part.last then
            if step.overlaps and turns > 0 then main:wait(sides[1]) end
            -- A side stream that followed this one alone would start early, and fill the GPU ahead of the next product.
            for _, side in ipairs(turns == 0 and sides or {}) do
                side:wait(main)
            end
            turns = turns + 1
            sides[(turns - 1) % #sides + 1]:wait(main):run(run_op, run, step)
        else
            run_op(run, step)
        end
        for _, value in ipairs(step.releases) do
            if run.whole[value] and not value.output and value.op ~= precision.COPY then
                run.memory:give_back(value, run.whole[value])
            end
            run.held[value], run.whole[value] = nil, nil
        end
    end
    for _, side in ipairs(turns > 0 and sides or {}) do
        main:wait(side)
    end
end

---Queues the steps of a part. The parts must be given one run, in their order.
---@param run nerv.Run
---@param part nerv.ProgramPart
function Program:queue(run, part)
    if part.first == 1 then
        run.held, run.whole = {}, {}
    end
    local before = products.precision()
    local succeeded, problem = pcall(run_steps, self, run, part)
    native.ops.with_precision(before)
    if native.profile.is_on() then profile.enter_layer(false) end
    if succeeded then return end
    local value = run.step.value or run.step.stores[1]
    -- A script's layer has named itself.
    local path = value.path and value.op.names_itself and value.path:match("^(.*)/")
        or not value.op.names_itself and value.path
    error(path and errors.in_layer(path, problem) or problem, 0)
end

---Does what must follow a part, and what no graph may hold.
---@param run nerv.Run
---@param part nerv.ProgramPart
function Program:conclude(run, part)
    local value = part.last > 0 and self.steps[part.last].value
    if value and value.op.between_graphs then value.op.between_graphs(value, run) end
end

---Queues all the steps.
---@param run nerv.Run
function Program:run(run)
    for _, part in ipairs(self.parts) do
        self:queue(run, part)
        self:conclude(run, part)
    end
end

-- Each value comes from the device's pool, and goes back after its last use.
local POOL = {
    take = function(_, value, nrow, ncol) return native.engine.unset(value.Class, nrow, ncol) end,
    give_back = function(_, value, m)
        if not value.is_kept then m:free() end
    end,
}

---A whole run that keeps no memory.
---@param run nerv.Run it gains the memory
function Program:run_in_pool(run)
    run.memory = POOL
    listing.note(self, run.trace)
    self:refresh(run)
    self:run(run)
    self:mark(run)
end

return Program
