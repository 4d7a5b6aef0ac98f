-- Programs as text.
local checks = require("nerv.checks")
local matrix = require("nerv.matrix")

local listing = {}

---The programs that have run within `explain`, and their texts.
---@type table?
local seen

local function shape_of(value, recorded)
    local height = value.layout and recorded.layouts[value.layout].capacity or value.height
    return ("%s %dx%d"):format(matrix.type_of(value.Class), height, value.width)
end

local function line_for(step, recorded)
    local names, results, layers, has_layer = {}, {}, {}, {}
    local all = step.product and { step.product, unpack(step.members) } or step.members or { step.value }
    for _, value in ipairs(all) do
        if value.op.fuses ~= "constant" or not step.members then table.insert(names, value.op.name) end
        if value.path and not has_layer[value.path] then table.insert(layers, value.path) end
        has_layer[value.path] = true
    end
    for _, value in ipairs(step.stores) do
        local is_written = not value.op.make and (value ~= step.product or step.keeps_product)
        if is_written then table.insert(results, shape_of(value, recorded)) end
    end
    local what = step.members and "fused(" .. table.concat(names, " ") .. ")" or names[1]
    return what
        .. (results[1] and " -> " .. table.concat(results, ", ") or "")
        .. (layers[1] and "  in " .. table.concat(layers, ", ") or "")
end

local function text_of(program, recorded)
    local lines = {}
    for _, step in ipairs(program.steps) do
        local op = step.value and step.value.op
        if not (op and (step.value.source or op.view or op.is_silent)) then
            lines[#lines + 1] = ("%4d  %s"):format(#lines + 1, line_for(step, recorded))
        end
    end
    return ("a program of %d kernels\n%s"):format(#lines, table.concat(lines, "\n"))
end

---Hears of each run.
---@param program nerv.Program
---@param recorded nerv.Trace
function listing.note(program, recorded)
    if not seen or seen[program] then return end
    seen[program], seen[#seen + 1] = true, text_of(program, recorded)
end

---Runs `fn(...)`, and returns the kernels of each program that ran within it: a line for each, with the ops that were
---fused into it, what it writes, and its layers.
---```lua
---local distance = nerv.compile(function(a, b) return (a - b):pow(2):rowsum():sqrt() end)
---local a = nerv.MMatrixFloat(100, 40)
---print(nerv.explain(distance, a, a:clone())) --> fused(subtract mul_elem rowsum sqrt) -> Float 100x1
---```
---@param fn function
---@param ... any
---@return string
function listing.explain(fn, ...)
    local outer, own = seen, {}
    checks.value("explain", "the argument", fn, checks.callback)
    seen = own
    local succeeded, problem = pcall(fn, ...)
    seen = outer
    if not succeeded then error(problem, 0) end
    return own[1] and table.concat(own, "\n\n") or "no program ran"
end

return listing
