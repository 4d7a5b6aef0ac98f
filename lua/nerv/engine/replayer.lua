-- Runs the programs of a trainer, or of inference: in one arena, and on the GPU as a graph from the second time on.
local Arena = require("nerv.engine.arena")
local Cache = require("nerv.engine.cache")
local Copies = require("nerv.engine.copies")
local Program = require("nerv.engine.program")
local class = require("nerv.class")
local cuda = require("nerv.cuda")
local key_of = require("nerv.engine.key")
local layouts = require("nerv.engine.layout")
local listing = require("nerv.engine.listing")
local native = require("nerv.native")

require("nerv.engine.rules")

---A program at one set of sizes.
---@class nerv.Instance
---@field program nerv.Program
---@field plan nerv.MemoryPlan
---@field may_capture boolean
---@field staged table<nerv.Value, nerv.Matrix>? views of the arena
---@field graphs nerv.cuda.Graph[]? for each part of the program
---@field assumed any[]? what the last run took for granted; a graph is good while that stays the same
---@field [string] any what the caller keeps with it

---@class nerv.Replayer
---@field copies nerv.ParameterCopies
---@field arena nerv.Arena
---@field private programs nerv.Cache
---@field private instances nerv.Cache
---@field private workspace nerv.Matrix? that the graphs share for their products
---@field private sides table<string, nerv.cuda.Stream[]>
---@field private side_workspace nerv.Matrix?
---@field private last_seen table<nerv.MatrixParam, nerv.Matrix>
---@overload fun(device: nerv.Device, programs_kept: integer?, instances_kept: integer?): nerv.Replayer
local Replayer = class.internal("nerv.Replayer")

local PROGRAMS_KEPT, INSTANCES_KEPT = 128, 512

-- At once, since they keep the arena's block and the parameters alive.
local function drop_graphs(instance)
    for _, graph in ipairs(instance.graphs or {}) do
        native.engine.drop_graph(graph)
    end
    instance.graphs = nil
end

function Replayer:__init(device, programs_kept, instances_kept)
    self.arena, self.copies, self.last_seen = Arena(device), Copies(), setmetatable({}, { __mode = "k" })
    self.programs, self.sides = Cache(programs_kept or PROGRAMS_KEPT), {}
    self.instances = Cache(instances_kept or INSTANCES_KEPT, drop_graphs)
end

---@private
function Replayer:drop_unreachable_instances()
    local is_kept = {}
    for _, entry in pairs(self.programs.entries) do
        is_kept[entry.value] = true
    end
    self.instances:keep_only(function(instance) return is_kept[instance.program] end)
end

---@param recorded nerv.Trace
---@param extras any[] whatever else the goal depends on
---@param find_goal fun(): nerv.Goal called only for a trace of a new kind
---@return nerv.Program
function Replayer:program_for(recorded, extras, find_goal)
    local layout_count = #recorded.layouts
    return self.programs:get(key_of(recorded, extras), function()
        local goal = find_goal()
        assert(#recorded.layouts == layout_count, "the gradient needs a layout that the key does not hold")
        self:drop_unreachable_instances()
        local made = Program(recorded, goal)
        made.notes, made.name = goal.notes, tostring(made)
        return made
    end)
end

---@param program nerv.Program
---@param recorded nerv.Trace gives the sizes
---@param may_capture boolean
---@return nerv.Instance
function Replayer:instance_of(program, recorded, may_capture)
    local key = ("%s %s %s"):format(program.name, may_capture, layouts.capacities(recorded))
    return self.instances:get(key, function()
        local captures = may_capture and program.is_on_gpu
        return { program = program, may_capture = captures, plan = self.arena:plan_for(program, recorded, captures) }
    end)
end

---Every instance loses its graphs, and this field.
---@private
function Replayer:forget(field)
    for _, entry in pairs(self.instances.entries) do
        entry.value[field] = nil
        drop_graphs(entry.value)
    end
end

-- The graphs of other sizes would keep a replaced matrix alive.
---@private
function Replayer:note_parameter(node)
    local before = self.last_seen[node.param]
    if rawequal(before, node.matrix) then return end
    self.last_seen[node.param] = node.matrix
    if before then self:forget("assumed") end
end

-- A small batch says little about a far larger one, and windows make rows that are not quite in proportion.
local MOST_FORESEEN, MARGIN = 8, 1.03

---The bytes that a program would need for utterances of `growth` times these frames.
---@private
function Replayer:foresee(instance, recorded, growth)
    local larger, first = { layouts = {} }, recorded.layouts[1]
    if not first or growth <= 1 then return 0 end
    local frames = layouts.rounded(math.ceil(first:total() * math.min(growth, MOST_FORESEEN)), first.device)
    for k, layout in ipairs(recorded.layouts) do
        local factor = layout.is_per_utterance and 1 or MARGIN * frames / first.capacity
        larger.layouts[k] = { capacity = math.ceil(factor * layout.capacity) }
    end
    return self.arena:plan_for(instance.program, larger --[[@as nerv.Trace]], instance.may_capture).bytes
end

---@private
function Replayer:make_room(instance, recorded, growth)
    local arena = self.arena
    if not arena:holds(instance.plan.bytes) then
        self:forget("staged")
        arena:grow(math.max(instance.plan.bytes, self:foresee(instance, recorded, growth or 1)))
    end
    arena.plan = instance.plan
    if not instance.staged then
        instance.staged = {}
        for _, value in ipairs(instance.program.inputs) do
            local is_staged = Arena.stages(value, instance.may_capture)
            instance.staged[value] = is_staged and arena:take(value, Program.extent_of(value, recorded)) or nil
        end
    end
    arena.staged = instance.staged
end

local function is_same_list(a, b)
    for k = 1, math.max(#a, #b) do
        if not rawequal(a[k], b[k]) then return false end
    end
    return true
end

---@private
function Replayer:capture(program, run, finish)
    local graphs = {}
    for k, part in ipairs(program.parts) do
        graphs[k] = cuda.capture(function()
            self:share_workspace(program)
            program:queue(run, part)
            if finish and k == #program.parts then finish() end
        end)
    end
    return graphs
end

-- Products that run at the same time cannot share one.
---@private
function Replayer:share_workspace(program)
    local block = self.arena.block
    self.workspace = native.cuda.share_workspace(block, self.workspace)
    if not program.has_overlaps then return end
    local main, side = cuda.current_stream(), self.sides.overlaps[1]
    side:wait(main):run(function() self.side_workspace = native.cuda.share_workspace(block, self.side_workspace) end)
    main:wait(side)
end

---The streams for the steps that a program runs aside, if it has any worth that.
---@private
---@return nerv.cuda.Stream[]?
function Replayer:sides_for(program)
    if program.has_overlaps then
        self.sides.overlaps = self.sides.overlaps or { cuda.Stream() }
        return self.sides.overlaps
    elseif program.is_on_gpu and program.notes and program.notes.descends then
        local background = { background = true }
        self.sides.updates = self.sides.updates or { cuda.Stream(background), cuda.Stream(background) }
        return self.sides.updates
    end
end

---@param instance nerv.Instance
---@param run nerv.Run it gains the memory, the copies and the side streams
---@param given any[] all that a graph would freeze, other than the parameters
---@param finish function? queues what follows the program: in its graph, unless `run.finishes_outside`
function Replayer:run(instance, run, given, finish)
    -- The caller may fill the same list for the next run, which must be compared with this one.
    local assumed = table.move(given, 1, #given, 1, {})
    local program, nodes = instance.program, run.trace.nodes
    self:make_room(instance, run.trace, run.growth)
    run.memory, run.copies, run.sides = self.arena, self.copies, self:sides_for(program)
    listing.note(program, run.trace)
    for _, value in ipairs(program.inputs) do
        local node, out = nodes[value.source], instance.staged[value]
        if value.is_parameter then
            assumed[#assumed + 1] = node.matrix
            self:note_parameter(node)
        end
        if out and (node.value or node.matrix) then
            out:copy_from(node.value or node.matrix)
        elseif out then
            node.write(out)
        end
    end
    for _, value in ipairs(instance.may_capture and program.own_outputs or {}) do
        run.outputs[value.output] = self.arena:take(value, Program.extent_of(value, run.trace))
    end
    program:refresh(run)
    for _, value in ipairs(program.copied) do
        table.insert(assumed, (self.copies:of(nodes[value.inputs[1].source].matrix)))
    end

    -- The first run makes whatever is made on first use.
    local is_warm = instance.assumed and is_same_list(instance.assumed, assumed)
    if not is_warm then
        instance.assumed = nil
        drop_graphs(instance)
    end
    if is_warm and instance.may_capture and not native.cuda.is_capturing() and not native.profile.is_on() then
        instance.graphs = instance.graphs or self:capture(program, run, not run.finishes_outside and finish)
        for k, graph in ipairs(instance.graphs) do
            graph:replay()
            program:conclude(run, program.parts[k])
        end
        if run.finishes_outside and finish then finish() end
    else
        if native.cuda.is_capturing() then self:share_workspace(program) end
        program:run(run)
        if finish then finish() end
    end
    instance.assumed = assumed
    program:mark(run)
end

return Replayer
