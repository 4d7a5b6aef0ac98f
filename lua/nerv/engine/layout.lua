-- How the rows of a value belong to the utterances of a batch: they lie end to end, perhaps with spare rows after the
-- last, its tail. There a value is finite and a gradient is zero, so that neither adds to a product. Where utterances
-- start is worked out on the device, so one program serves all lengths.
local class = require("nerv.class")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local trace = require("nerv.engine.trace")
local windows = require("nerv.engine.windows")

---@class nerv.Layout
---@field number integer in its trace
---@field count integer of the utterances
---@field capacity integer its rows, with the tail
---@field has_tail boolean
---@field is_per_utterance boolean? each utterance has one row
---@field is_lone boolean? it is one matrix taken as an utterance, and no part of the batch
---@field device nerv.Device
---@field frames integer? that each utterance takes when the batch is padded, if that is settled
---@field package known integer[]? the lengths
---@field package find fun(): integer[]
---@field package nodes table<string, nerv.Node>
---@field package derived table<any, nerv.Layout>
local Layout = class.internal("nerv.Layout")

local layouts = {}

local STEPS_PER_DOUBLING, LEAST_STEP = 8, 4

---@param number number
---@return integer
function layouts.power_of_two_from(number)
    local power = 1
    while power < number do
        power = 2 * power
    end
    return power
end

local function step_for(size) return math.max(LEAST_STEP, layouts.power_of_two_from(size) / 2 / STEPS_PER_DOUBLING) end

local function round_up(size, step) return math.max(1, math.ceil(size / step)) * step end

---@param lengths integer[]
---@return integer longest
---@return integer total
function layouts.measure(lengths)
    local longest, total = 0, 0
    for _, length in ipairs(lengths) do
        longest, total = math.max(longest, length), total + length
    end
    return longest, total
end

---What an utterance is padded to. The GPU keeps a graph for each size, so it gets few: eight to a doubling.
---@param frames integer
---@param device nerv.Device
---@return integer
function layouts.rounded(frames, device) return device == "cuda" and round_up(frames, step_for(frames)) or frames end

---The sizes that a trace's key leaves out, as part of another key.
---@param recorded nerv.Trace
---@return string
function layouts.capacities(recorded)
    local sizes = {}
    for k, layout in ipairs(recorded.layouts) do
        sizes[k] = layout.capacity
    end
    return table.concat(sizes, " ")
end

local function new_layout(count, capacity, has_tail, device)
    local all = trace.current.layouts
    all[#all + 1] = setmetatable({
        number = #all + 1,
        count = count,
        capacity = capacity,
        has_tail = has_tail,
        device = device,
        nodes = {},
        derived = {},
    }, Layout)
    return all[#all]
end

local function by_lengths()
    trace.current.by_lengths = trace.current.by_lengths or {}
    return trace.current.by_lengths
end

local function name_of(lengths) return table.concat(lengths, " ") .. " " end

local FILLED = { name = "fill", gradient = false, run = trace.CONSTANT.run }

local function ints(device) return matrix.class(device, "Int") end

---Numbers as a new column of Int on the host.
---@param numbers integer[]
---@return nerv.Matrix
function layouts.column(numbers)
    local column = ints("host")(#numbers, 1)
    local cells = column:ptr()
    for b, number in ipairs(numbers) do
        cells[b - 1] = number
    end
    return column
end

-- The starts come before any value that has a tail, since those are stored with zeros there.
local function settled(layout)
    if layout.has_tail then layout:starts() end
    return layout
end

---The layout of a row for each utterance.
---@param count integer
---@param device nerv.Device
---@return nerv.Layout
function layouts.per_utterance(count, device)
    local name = ("1 "):rep(count)
    if by_lengths()[name] then return by_lengths()[name] end
    local layout = new_layout(count, count, false, device)
    layout.is_per_utterance, layout.known, by_lengths()[name] = true, {}, layout
    for b = 1, count do
        layout.known[b] = 1
    end
    layout.nodes.lengths = trace.node(FILLED, {}, count, 1, ints(device), { 1 })
    return layout
end

-- One layout serves all values whose utterances are equally long.
local function interned(lengths, device, make)
    local name, longest, total = name_of(lengths), layouts.measure(lengths)
    if longest == 1 and total == #lengths then return layouts.per_utterance(#lengths, device) end
    if not by_lengths()[name] then
        by_lengths()[name] = make(total)
        by_lengths()[name].known = lengths
    end
    return by_lengths()[name]
end

-- In a large batch the spare rows cost more than the graphs that they save.
local FINE_STEP, MOST_STEPS_PER_DOUBLING = 1024, 32

local function capacity_for(total, most)
    local current, coarse = trace.current, step_for(total)
    if not current.rounds then return total end
    local step = math.min(coarse, math.max(FINE_STEP, coarse * STEPS_PER_DOUBLING / MOST_STEPS_PER_DOUBLING))
    -- A short input beside a long one takes its steps, or every pair of sizes would need a graph.
    current.step = math.max(current.step or 0, step)
    return math.min(round_up(total, current.step), most)
end

---@param lengths integer[]
---@param device nerv.Device
---@param frames integer? that the utterances come padded to
---@return nerv.Layout
function layouts.of(lengths, device, frames)
    return interned(lengths, device, function(total)
        local capacity = capacity_for(total, frames and math.max(1, frames * #lengths) or math.huge)
        local layout = new_layout(#lengths, capacity, trace.current.rounds or false, device)
        layout.frames = layout.has_tail and frames or nil
        layout.nodes.lengths = trace.staged(
            #lengths,
            1,
            ints(device),
            function(out) out:copy_from(layouts.column(lengths)) end
        )
        return settled(layout)
    end)
end

---The layout of one matrix taken as an utterance. It is no part of the batch.
---@param height integer
---@param device nerv.Device
---@return nerv.Layout
function layouts.lone(height, device)
    local layout = new_layout(1, height, false, device)
    layout.known, layout.is_lone = { height }, true
    layout.nodes.lengths = trace.node(FILLED, {}, 1, 1, ints(device), { height })
    return layout
end

local STARTS = {
    name = "starts",
    gradient = false,
    run = function(out, inputs, node)
        native.packed.starts(out, inputs[1], node.settings[1], windows.from_settings(node.settings, 2))
    end,
}

local MOST_FRAMES = 2 ^ 31

local function starts_after(layout, window, most)
    local settings = windows.as_settings(window or windows.ONE_FRAME, { most or MOST_FRAMES })
    return trace.node(STARTS, { layout:lengths() }, layout.count + 1, 1, ints(layout.device), settings)
end

---The layout of a padded batch whose lengths lie on the device. They are read only if some op has no batched form.
---@param column nerv.Matrix Int
---@param frames integer that each utterance is padded to
---@return nerv.Layout
function layouts.on_device(column, frames)
    local count, device = column:nrow() * column:ncol(), matrix.device_of(column)
    local layout = new_layout(count, count * frames, true, device)
    layout.frames, layout.nodes.lengths = frames, trace.input(column)
    layout.nodes.starts, layout.nodes.lengths = starts_after(layout, nil, frames), nil
    function layout.find()
        local lengths = column:reshape(1, count):totable()[1]
        for b, length in ipairs(lengths) do
            lengths[b] = math.max(0, math.min(length, frames))
        end
        return lengths
    end
    return layout
end

---The utterances' lengths, on the host.
---@return integer[]
function Layout:list()
    if trace.current then trace.current.has_read_lengths = true end
    if not self.known then
        self.known = self.find()
        local name = name_of(self.known)
        by_lengths()[name] = by_lengths()[name] or self
    end
    return self.known
end

---@return number frames of the shortest utterance, or infinity while the lengths are known only to the device
function Layout:shortest()
    local least = math.huge
    for _, length in ipairs(self.known or {}) do
        least = math.min(least, length)
    end
    return least
end

---@return integer rows without the tail
function Layout:total() return (select(2, layouts.measure(self:list()))) end

local DIFFERENCES = {
    name = "lengths",
    gradient = false,
    run = function(out, inputs) out:add(inputs[1]:rows(1, out:nrow() + 1), inputs[1]:rows(0, out:nrow()), 1, -1) end,
}

---@return nerv.Node lengths a column of Int
function Layout:lengths()
    self.nodes.lengths = self.nodes.lengths
        or trace.node(DIFFERENCES, { self:starts() }, self.count, 1, ints(self.device))
    return self.nodes.lengths
end

---@return nerv.Node starts each utterance's first row, and then the end of the last
function Layout:starts()
    self.nodes.starts = self.nodes.starts or starts_after(self)
    return self.nodes.starts
end

local ROW_MAPS = {}
for _, name in ipairs({ "owners", "packing", "padding", "by_utterance" }) do
    ROW_MAPS[name] =
        { name = name, gradient = false, run = function(out, inputs) native.packed[name](out, inputs[1]) end }
end

---A column that lists rows, as kernels::RowMap describes.
---@param kind "owners"|"packing"|"padding"|"by_utterance"
---@param rows integer|nerv.Layout
---@return nerv.Node
function Layout:row_map(kind, rows)
    local name = kind .. (type(rows) == "table" and "@" .. rows.number or rows)
    self.nodes[name] = self.nodes[name] or trace.node(ROW_MAPS[kind], { self:starts() }, rows, 1, ints(self.device))
    return self.nodes[name]
end

---The layout of what a window makes of these utterances.
---@param window nerv.Window
---@return nerv.Layout
function Layout:after(window)
    if windows.keeps_frames(window) then return self end
    local function lengths() return windows.lengths_after(window, self.known or self:list()) end
    local function make(total)
        -- A capacity that follows from this one's adds no graphs.
        local gain = math.max(0, window.left + window.right - windows.span(window) + window.stride)
        local capacity = self.has_tail and math.ceil((self.capacity + self.count * gain) / window.stride) or total
        local layout = new_layout(self.count, capacity, self.has_tail, self.device)
        layout.frames = self.frames and windows.frames_from(window, self.frames)
        layout.find, layout.nodes.starts = lengths, starts_after(self, window)
        return layout
    end
    if self.is_lone then return layouts.lone(windows.frames_from(window, self.capacity), self.device) end
    if self.known then
        local current, layout = trace.current, interned(lengths(), self.device, make)
        current.derivations = current.derivations or {}
        table.insert(current.derivations, { from = self, window = window, to = layout })
        return layout
    end
    local name = table.concat(windows.as_settings(window, {}), " ")
    self.derived[name] = self.derived[name] or make()
    return self.derived[name]
end

---The rows of this batch when it is padded, so that frame t of utterance b is row t B + b.
---@param frames integer? to pad to; by default enough
---@return nerv.Layout
function Layout:padded(frames)
    frames = frames or self.frames
    if not frames then
        local longest = layouts.measure(self:list())
        frames = self.has_tail and layouts.rounded(longest, "cuda") or longest
    end
    self.derived[frames] = self.derived[frames] or new_layout(self.count, frames * self.count, false, self.device)
    return self.derived[frames]
end

---Several rows for each of these, for an op's own use.
---@param factor integer
---@return nerv.Layout
function Layout:times(factor)
    local name = "times " .. factor
    self.derived[name] = self.derived[name] or new_layout(self.count, factor * self.capacity, false, self.device)
    return self.derived[name]
end

local function are_equal(a, b)
    for k, length in ipairs(a) do
        if length ~= b[k] then return false end
    end
    return true
end

---Gives a whole trace the lengths of one that has only its inputs so far, in layouts of the same sizes. It declines if
---the layers might have recorded something else for those lengths.
---@param whole nerv.Trace
---@param begun nerv.Trace
---@return boolean
function layouts.follow(whole, begun)
    local lengths_of = {}
    local function settle(layout, lengths)
        local is_fixed = layout.is_per_utterance or whole.has_read_lengths
        local settled_as = lengths_of[layout] or is_fixed and layout.known
        lengths_of[layout] = lengths
        if settled_as then return are_equal(settled_as, lengths) end
        if not layout.has_tail and select(2, layouts.measure(lengths)) ~= layout.capacity then return false end
        -- Some ops refuse an utterance without frames.
        for _, length in ipairs(lengths) do
            if length == 0 then return false end
        end
        return true
    end
    for k, layout in ipairs(begun.layouts) do
        if layout.known and not settle(whole.layouts[k], layout.known) then return false end
    end
    for _, step in ipairs(whole.derivations or {}) do
        local before = lengths_of[step.from] or step.from.known
        if not settle(step.to, windows.lengths_after(step.window, before)) then return false end
    end
    local named = {}
    for _, layout in pairs(whole.by_lengths or {}) do
        local name = name_of(lengths_of[layout] or layout.known)
        if named[name] or name == ("1 "):rep(layout.count) and not layout.is_per_utterance then return false end
        named[name] = layout
    end
    for layout, lengths in pairs(lengths_of) do
        layout.known = lengths
    end
    whole.by_lengths = named
    return true
end

return layouts
