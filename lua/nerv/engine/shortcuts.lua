-- Kernels that only inference takes, because they need weights that stay the same, or keep nothing for a gradient.
local broadcast = require("nerv.engine.rules.broadcast")
local columns = require("nerv.engine.columns")
local elementwise = require("nerv.engine.rules.elementwise")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local precision = require("nerv.engine.precision")
local products = require("nerv.engine.rules.products")
local shapes = require("nerv.engine.rules.shapes")
local utterances = require("nerv.engine.rules.utterances")
local values = require("nerv.engine.values")
local windows = require("nerv.engine.windows")

local shortcuts = {}

---A parameter as the host's products read it. Its settings are those of `native.panels.pack`.
shortcuts.PANELS = {
    name = "panels",
    is_silent = true,
    make = function(inputs, value, run) return run.copies:panels(inputs[1], unpack(value.settings)) end,
}

local BY_PANELS = { name = "mul", run = function(out, inputs) native.panels.multiply(out, inputs[1], inputs[2]) end }

-- Its settings are the precision, the groups and the window.
local function convolution(kernel, op)
    function op.run(out, inputs, value)
        local window = windows.from_settings(value.settings, 3)
        native.packed[kernel](out, inputs[1], inputs[2], inputs[3], inputs[4], window, value.settings[2])
    end
    return op
end

local CONVOLVE_BY_PANELS = convolution("convolve_panels", { name = "convolve" })
local CONVOLVE_GROUPS = convolution("convolve_groups", { name = "convolve", factors = true, rounds = true })

local function convolve(y, op, x, weights, product, groups)
    local unfolded, setting = product.inputs[1], product.settings[1]
    values.replace(y, op, { x, weights, unfolded.inputs[2], unfolded.inputs[3] })
    y.settings = { setting, groups, unpack(unfolded.settings) }
end

local function is_convolution(y)
    return y.op == products.PRODUCT and y.inputs[1].op == utterances.UNFOLD and not (y.settings[2] or y.settings[3])
end

local function is_share(block, whole, k, count)
    return columns.is_block(block)
        and block.inputs[1] == whole
        and block.width * count == whole.width
        and block.settings[2] == (k - 1) * block.width
end

---The input and the weights of a convolution in groups, if a value is one.
local function grouped(join)
    local parts = join.inputs
    if not (columns.is_side_by_side(join) and is_convolution(parts[1])) then return nil end
    local first = parts[1].inputs[1]
    local x, weights = first.inputs[1].inputs[1], parts[1].inputs[2].inputs[1]
    for k, part in ipairs(parts) do
        local unfolded = is_convolution(part) and part.inputs[1]
        local fits = unfolded
            and is_share(unfolded.inputs[1], x, k, #parts)
            and is_share(part.inputs[2], weights, k, #parts)
            and part.settings[1] == parts[1].settings[1]
            and table.concat(unfolded.settings, " ") == table.concat(first.settings, " ")
        if not fits then return nil end
    end
    return x, weights
end

-- Most of a panel would be zeros beside fewer columns.
local LEAST_PACKED_WIDTH = 16
local HOST_FLOAT = matrix.class("host", "Float")

-- With narrower vectors than AVX2's, BLAS is the quicker.
local function is_packed(weights, is_turned)
    local is_host = weights.Class == HOST_FLOAT and not precision.DEVICES.host and native.machine.simd() ~= "baseline"
    local depth, width = weights[is_turned and "width" or "height"], weights[is_turned and "height" or "width"]
    return is_host and weights.is_parameter and depth > 0 and width >= LEAST_PACKED_WIDTH
end

local function suits_tensor_cores(join, x)
    local first = join.inputs[1]
    local is_rounded = first.settings[1] == "bf16" and matrix.type_of(x.Class) == "Float" and not join.output
    local window = windows.from_settings(first.inputs[1].settings, 1)
    return is_rounded
        and x.op ~= shapes.SLICE
        and native.packed.can_convolve_groups(x.Class, x.width / #join.inputs, first.width, window)
end

---Changes a value to use packed weights, or the GPU's kernel for groups. `pack` gives the panels of some weights.
local function shorten(y, pack)
    local x, weights = grouped(y)
    if x and is_packed(weights) then
        convolve(y, CONVOLVE_BY_PANELS, x, pack(weights, y.inputs[1], #y.inputs), y.inputs[1], #y.inputs)
    elseif x and weights and weights.op ~= shapes.SLICE and suits_tensor_cores(y, x) then
        convolve(y, CONVOLVE_GROUPS, x, weights, y.inputs[1], #y.inputs)
    elseif is_convolution(y) and is_packed(y.inputs[2]) then
        convolve(y, CONVOLVE_BY_PANELS, y.inputs[1].inputs[1], pack(y.inputs[2], y, 1), y, 1)
    elseif y.op == products.PRODUCT and not y.settings[2] and is_packed(y.inputs[2], y.settings[3]) then
        values.replace(y, BY_PANELS, { y.inputs[1], pack(y.inputs[2], y, 1) })
    end
end

---Comes before the pass of precision.
---@param order nerv.Value[]
---@param usual string? how far the host may round the products that ask for bf16
---@return nerv.Value[] order with values that nothing may need any more
function shortcuts.for_products(order, usual)
    local early, late, is_foreign = {}, {}, false
    for _, y in ipairs(order) do
        -- Any use of a parameter's memory looks like a change, so panels are checked before all that only reads it.
        is_foreign = is_foreign or y.op.is_foreign or false
        shorten(y, function(weights, product, groups)
            local panels = values.like(weights, shortcuts.PANELS, { weights }, weights.Class)
            panels.settings = { product.settings[3], groups, product.settings[1] == "bf16" and usual or "fp32" }
            table.insert(is_foreign and late or early, panels)
            return panels
        end)
        table.insert(y.is_parameter and early or late, y)
    end
    return table.move(late, 1, #late, #early + 1, early)
end

local SUMS = { name = "utterance_sum" }
function SUMS.run(out, inputs) native.packed.sum_utterances(out, unpack(inputs)) end

---`x` and `centres`, if `squares` is (x - centres) ^ 2 with a row of centres for each utterance.
local function as_deviations(squares)
    local difference = squares.inputs[1]
    if squares.op.name ~= "mul_elem" or difference ~= squares.inputs[2] or difference.op.name ~= "subtract" then
        return
    end
    local x, spread = unpack(difference.inputs)
    local is_alike = x.layout == squares.layout and x.width == squares.width and spread.width == squares.width
    if is_alike and spread.op == broadcast.SPREAD then return x, spread.inputs[1] end
end

-- The host's kernel goes along the rows.
local LEAST_SUMMED_WIDTH = 16

---Has the sums over utterances read their terms as they lie, so that a norm over time stores nothing on the way. Comes
---after the pass of precision.
---@param order nerv.Value[]
---@return nerv.Value[] order with values that nothing may need any more
function shortcuts.for_sums(order)
    for _, y in ipairs(order) do
        local device = matrix.device_of(y.Class)
        local suits = matrix.type_of(y.Class) == "Float" and (device ~= "host" or y.width >= LEAST_SUMMED_WIDTH)
        if y.op == broadcast.UTTERANCE_SUMS and suits then
            local x, centres = as_deviations(y.inputs[1])
            x = x or y.inputs[1]
            local was_narrow = x.op == elementwise.CAST and x.inputs[1].Class == matrix.class(device, "BFloat16")
            values.replace(y, SUMS, { was_narrow and x.inputs[1] or x, y.inputs[2], centres })
        end
    end
    return order
end

return shortcuts
