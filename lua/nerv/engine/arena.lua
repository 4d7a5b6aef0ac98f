-- One block of memory for all the values of a runner's programs, which never run at the same time. A value's bytes are
-- used again once no step needs it.
local Program = require("nerv.engine.program")
local class = require("nerv.class")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local trace = require("nerv.engine.trace")

---Where each value of a program lies, for one set of sizes.
---@class nerv.MemoryPlan
---@field places table<nerv.Value, { offset: integer, stride: integer }>
---@field bytes integer

---@class nerv.Arena: nerv.Memory
---@field block nerv.Matrix?
---@field plan nerv.MemoryPlan that is being followed
---@field private device nerv.Device
---@overload fun(device: nerv.Device): nerv.Arena
local Arena = class.internal("nerv.Arena")

local ELEMENT_BYTES =
    { Bool = 1, Byte = 1, Char = 1, Short = 2, Half = 2, BFloat16 = 2, Int = 4, Float = 4, Long = 8, Double = 8 }
local ALIGNMENT = 256

local function round_up(count, unit) return math.ceil(count / unit) * unit end

-- As a new matrix's: the GPU's rows start on 16 bytes, and long ones on a cache line.
local function stride_for(device, ncol, size)
    if device == "host" or ncol <= 1 then return ncol end
    return round_up(ncol, (ncol * size < 1024 and 16 or 128) / size)
end

-- The gaps are in order, and the last has no end. The smallest that will do is taken.
local function claim(gaps, bytes)
    local best = gaps[#gaps]
    for _, gap in ipairs(gaps) do
        if gap.size >= bytes and gap.size < best.size then best = gap end
    end
    best.offset, best.size = best.offset + bytes, best.size - bytes
    return best.offset - bytes
end

local function release(gaps, offset, bytes)
    local k = 1
    while gaps[k].offset < offset + bytes do
        k = k + 1
    end
    table.insert(gaps, k, { offset = offset, size = bytes })
    for place = math.min(k, #gaps - 1), math.max(k - 1, 1), -1 do
        local gap, following = gaps[place], gaps[place + 1]
        if gap.offset + gap.size == following.offset then gap.size = gap.size + table.remove(gaps, place + 1).size end
    end
end

---Whether an input is written into the arena before a run. A graph cannot follow matrices that come and go.
---@param value nerv.Value
---@param stages_all boolean
---@return boolean
function Arena.stages(value, stages_all)
    return value.op == trace.INPUT and (value.is_staged or stages_all and not (value.is_parameter or value.is_object))
        or false
end

function Arena:__init(device) self.device = device end

---@param program nerv.Program
---@param recorded nerv.Trace gives the sizes
---@param stages_all boolean
---@return nerv.MemoryPlan
function Arena:plan_for(program, recorded, stages_all)
    local plan, gaps = { places = {}, bytes = 0 }, { { offset = 0, size = math.huge } }
    local function place(value)
        if matrix.device_of(value.Class) ~= self.device then return end
        local size, nrow, ncol = ELEMENT_BYTES[matrix.type_of(value.Class)], Program.extent_of(value, recorded)
        local stride = stride_for(self.device, ncol, size)
        local bytes = round_up(math.max(1, nrow * stride * size), ALIGNMENT)
        plan.places[value] = { offset = claim(gaps, bytes), stride = stride, bytes = bytes }
        plan.bytes = math.max(plan.bytes, plan.places[value].offset + bytes)
    end
    for _, value in ipairs(program.inputs) do
        if Arena.stages(value, stages_all) then place(value) end
    end
    local is_own_output = {}
    for _, value in ipairs(stages_all and program.own_outputs or {}) do
        is_own_output[value] = true
    end
    for _, step in ipairs(program.steps) do
        for _, value in ipairs(step.stores) do
            local owner = value.within or value
            local lies_here = owner.op.run and not owner.output or is_own_output[owner]
            if lies_here and not plan.places[owner] then place(owner) end
        end
        for _, value in ipairs(step.releases) do
            local own = not (value.is_kept or value.output) and plan.places[value]
            if own then release(gaps, own.offset, own.bytes) end
        end
    end
    return plan
end

-- Growing costs every graph, so a block that has been outgrown once gets room to spare.
local GROWTH = 1.25

---@param bytes integer
---@return boolean
function Arena:holds(bytes) return self.block ~= nil and self.block:ncol() >= bytes end

---Takes a larger block. Whatever holds the old one should have been dropped.
---@param bytes integer
function Arena:grow(bytes)
    local old = self.block
    self.block = nil
    if old then
        bytes = math.max(bytes, math.ceil(GROWTH * old:ncol()))
        old:free()
    end
    self.block = native.engine.unset(matrix.class(self.device, "Byte"), 1, math.max(bytes, ALIGNMENT))
end

function Arena:take(value, nrow, ncol)
    local place = self.plan.places[value]
    if not place then return native.engine.unset(value.Class, nrow, ncol) end
    return native.engine.place(self.block, value.Class, place.offset, nrow, ncol, place.stride)
end

function Arena:give_back(value, m)
    if not value.is_kept then m:free() end
end

return Arena
