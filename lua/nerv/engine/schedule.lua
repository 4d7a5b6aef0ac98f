-- Settles the order of a program's steps, and how long each value is needed.
local precision = require("nerv.engine.precision")
local products = require("nerv.engine.rules.products")
local values = require("nerv.engine.values")

local schedule = {}

-- An update must also follow the products that read a copy of its weights.
local function origin_of(value)
    local base = values.base_of(value)
    return base.op == precision.COPY and base.inputs[1] or base
end

---Moves each step that is to run early to just after the last one that it must follow.
---@param steps nerv.Step[]
---@return nerv.Step[]
function schedule.hoisted(steps)
    local kept, made_at, read_at, after = {}, {}, {}, {}
    for _, step in ipairs(steps) do
        if not (step.value and step.value.op.is_early) then
            table.insert(kept, step)
            for _, value in ipairs(step.stores) do
                made_at[value] = #kept
            end
            for _, value in ipairs(step.reads) do
                read_at[origin_of(value)] = #kept
            end
        end
    end
    for _, step in ipairs(steps) do
        local op, place = step.value and step.value.op, 0
        if op and op.is_early then
            for _, value in ipairs(step.reads) do
                place = math.max(place, made_at[value])
            end
            for _, k in ipairs(op.writes or {}) do
                place = math.max(place, read_at[step.reads[k]] or 0)
            end
            -- Behind an update that fills the GPU, even a small kernel would hold up the next product for long.
            while op.writes and kept[place + 1] and kept[place + 1].members do
                place = place + 1
            end
            after[place] = after[place] or {}
            table.insert(after[place], step)
        end
    end
    local all = {}
    for place = 0, #kept do
        all[#all + 1] = kept[place]
        for _, step in ipairs(after[place] or {}) do
            all[#all + 1] = step
        end
    end
    return all
end

-- A product with a larger result fills a GPU by itself, and would only slow what runs beside it.
local MOST_OVERLAPPED = 512 * 512

---Marks the products that give small weights' gradients as `overlaps`. No later step reads one, so it may run beside
---those on another stream. It has ended before the next one starts.
---@param steps nerv.Step[]
---@return boolean has_any
function schedule.find_overlaps(steps)
    local is_read, has_any = {}, false
    for _, step in ipairs(steps) do
        local op = step.value and step.value.op
        if op and (op.is_foreign or op.writes) then return false end
        for _, value in ipairs(op and op.between_graphs and {} or step.reads) do
            is_read[values.base_of(value)] = true
        end
    end
    for _, step in ipairs(steps) do
        local value = step.value
        if value and value.op == products.PRODUCT and value.has_room and not is_read[value] then
            step.overlaps = value.height * value.width <= MOST_OVERLAPPED
            has_any = has_any or step.overlaps or false
        end
    end
    return has_any
end

---Lists with each step the values that no later one needs, as `releases`. What a script's code or another stream has
---been given is `is_kept` instead.
---@param steps nerv.Step[]
function schedule.find_releases(steps)
    local last_use, is_made, overlapping = {}, {}, {}
    for _, step in ipairs(steps) do
        for _, value in ipairs(step.reads) do
            assert(is_made[value], "a step reads what no earlier one has made")
        end
        for _, value in ipairs(step.stores) do
            is_made[value] = true
        end
        local op = step.value and step.value.op
        for _, list in ipairs({ step.stores, step.reads, { step.starts }, step.overlaps and overlapping or nil }) do
            for _, value in ipairs(list) do
                local base = values.base_of(value)
                last_use[base], base.is_kept = step, base.is_kept or op and (op.is_foreign or op.is_aside)
            end
        end
        step.releases, overlapping = {}, step.overlaps and step.reads or overlapping
    end
    for _, value in ipairs(overlapping) do
        last_use[values.base_of(value)] = steps[#steps]
    end
    for _, step in ipairs(steps) do
        for _, value in ipairs(step.stores) do
            if last_use[value] then table.insert(last_use[value].releases, value) end
        end
    end
end

return schedule
