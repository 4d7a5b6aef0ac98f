-- Tracing a large network takes longer than a GPU takes to run it. So while its layers are pure and their fields stay
-- the same, an earlier trace of inputs of the same rounded size stands in for a new one.
local Cache = require("nerv.engine.cache")
local Snapshot = require("nerv.engine.snapshot")
local class = require("nerv.class")
local key_of = require("nerv.engine.key")
local layouts = require("nerv.engine.layout")
local trace = require("nerv.engine.trace")

---A trace of some layers. The caller may record more in it.
---@class nerv.Recording
---@field trace nerv.Trace
---@field output any its nodes, in tables as the last layer gave them
---@field package slot { recording: nerv.Recording? }?
---@field package input_count integer
---@field package node_count integer
---@field package notes table<table, table>? the fields of the trace's tables, as the layers left them
---@field package is_reused boolean?
---@field [string] any what the caller keeps with it

---@class nerv.Recordings
---@field private layers nerv.Layer[]
---@field private room integer
---@field private slots nerv.Cache
---@field private snapshot nerv.Snapshot?
---@overload fun(layers: nerv.Layer[], room: integer): nerv.Recordings
local Recordings = class.internal("nerv.Recordings")

function Recordings:__init(layers, room)
    self.layers, self.room, self.slots = layers, room, Cache(room)
end

local function is_repeatable(recorded)
    return not (recorded.has_run_impure or recorded.has_read or recorded.places or recorded.has_borrowed)
end

local function notes_of(recorded)
    local notes = {}
    local function note(original)
        local fields = {}
        for key, value in next, original do
            fields[key] = value
        end
        notes[original] = fields
    end
    for _, owner in ipairs({ recorded, unpack(recorded.layouts) }) do
        note(owner)
        for _, value in next, owner do
            local is_shared = value == recorded.learned or value == owner.known
            if type(value) == "table" and value ~= recorded.nodes and not is_shared then note(value) end
        end
    end
    return notes
end

local function restore(notes)
    for original, fields in pairs(notes) do
        for key in next, original do
            if fields[key] == nil then original[key] = nil end
        end
        for key, value in next, fields do
            original[key] = value
        end
    end
end

-- Without a trace to take them from, it takes them away.
local function set_inputs(recording, begun)
    for k = 1, recording.input_count do
        local node, other = recording.trace.nodes[k], begun and begun.nodes[k] or {}
        if node then
            node.matrix, node.write = other.matrix, other.write
        end
    end
end

---@private
function Recordings:slot_for(begun, name)
    if self.snapshot and not self.snapshot:still_holds() then
        self.snapshot, self.slots = nil, Cache(self.room)
    end
    return self.slots:get(key_of(begun, {}) .. name .. " " .. layouts.capacities(begun), function() return {} end)
end

---Records `body(x)`, or finds that done.
---@param begun nerv.Trace that has only the inputs so far
---@param body fun(x: any): any
---@param x any those inputs
---@param name string? the same for calls that only take the same layers in the same way
---@return nerv.Recording
function Recordings:take(begun, body, x, name)
    local slot = name and self:slot_for(begun, name)
    local recording = slot and slot.recording
    if slot and recording then
        -- If the caller fails, it is not used again.
        slot.recording = nil
        restore(recording.notes)
        if layouts.follow(recording.trace, begun) then
            set_inputs(recording, begun)
            recording.is_reused = true
            return recording
        end
    end
    recording = { trace = begun, slot = slot, input_count = #begun.nodes }
    recording.output = trace.within(begun, body, x)
    recording.node_count, recording.notes = #begun.nodes, slot and is_repeatable(begun) and notes_of(begun) or nil
    return recording
end

---Keeps a recording that has run, if nothing in it could turn out otherwise.
---@param recording nerv.Recording
---@return boolean is_kept
function Recordings:put_back(recording)
    local nodes = recording.trace.nodes
    if not (recording.notes and is_repeatable(recording.trace)) then return false end
    for k = #nodes, recording.node_count + 1, -1 do
        nodes[k] = nil
    end
    set_inputs(recording, nil)
    -- Tracing may have given the layers further fields.
    if not (recording.is_reused or self.snapshot and self.snapshot:still_holds()) then
        self.snapshot = Snapshot(self.layers)
    end
    recording.slot.recording = recording
    return true
end

return Recordings
