-- An affine map for a decoder's few rows, with what comes just before and after it. Its cost is that of reading the
-- weights. The host keeps them as panels of columns that lie in the order in which they are read, and as Half if that
-- changes none of them. The GPU keeps a row for each output, and does all in one kernel.
local class = require("nerv.class")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local nerv = require("nerv.namespace")

---@class nerv.ProjectionOptions
---@field transposed boolean? the weight has a row for each output
---@field int8 boolean? it is rounded to 8 bits, on the host
---@field Class nerv.MatrixClass? of the factors, on a GPU
---@field bias nerv.Matrix?
---@field gain nerv.Matrix? of a layer normalization that comes first
---@field shift nerv.Matrix? likewise
---@field gelu boolean? follows
---@field adds boolean? the result is added to its destination

---@class nerv.ProjectionOperands
---@field bias nerv.Matrix? for a projection that has none
---@field rounded nerv.Matrix? the residual stream as BFloat16: one that adds writes it too, and another reads it for `x`
---@field cache nerv.Matrix? its rows at `places` also get the result's last columns
---@field places nerv.Matrix?

---It has its own copy of each matrix.
---@class nerv.Projection
---@field width integer of its result
---@field private plan table as `native.few_rows.affine` takes it
---@field private weight nerv.Matrix?
---@field private scales nerv.Matrix?
---@field private panels nerv.Matrix?
---@overload fun(weight: nerv.Matrix, options: nerv.ProjectionOptions): nerv.Projection
local Projection = class.internal("nerv.Projection")

local LARGEST_CHAR, EPSILON = 127, 1e-5

---Whole numbers that fit a Char, and a row with the scale of each output.
local function rounded(weight, is_transposed)
    local whole = weight:abs()
    local scales = (is_transposed and whole:rowmax() or whole:colmax()):max_elem(1e-30) / LARGEST_CHAR
    return whole:round(whole:div_elem(weight, scales)), is_transposed and scales:trans() or scales
end

local function unset(Class, nrow, ncol) return native.engine.unset(Class, nrow, ncol) end

-- All of a layer normalization is linear but the division by each row's deviation, so the weights can do the rest.
local function folded(weight, plan)
    local scaled = weight:mul_elem(plan.gain)
    plan.gain, plan.shift = nil, nerv.cuda.with_precision("fp32", plan.shift.mul, plan.shift, weight, "N", "T")
    return scaled:add(scaled, scaled:rowmean(), 1, -1)
end

function Projection:__init(weight, options)
    local is_transposed = options.transposed or false
    self.width = is_transposed and weight:nrow() or weight:ncol()
    self.plan = { epsilon = EPSILON, gelu = options.gelu, adds = options.adds }
    for _, name in ipairs({ "bias", "gain", "shift" }) do
        self.plan[name] = options[name] and options[name]:clone()
    end
    local source = weight
    if matrix.device_of(weight) ~= "host" then
        source = is_transposed and weight or weight:trans()
        if options.gain then source = folded(source, self.plan) end
        self.weight = unset(options.Class, source:nrow(), source:ncol()):copy_from(source)
        -- The kernel reads them without waiting for those before it.
        nerv.cuda.current_stream():synchronize()
    else
        if options.int8 then
            source, self.scales = rounded(weight, is_transposed)
        end
        self.panels = native.panels.pack(source, is_transposed)
    end
    if not rawequal(source, weight) then source:free() end
end

local function normalized(x, plan, Class)
    local statistic = x:rowmean()
    local y = x - statistic
    y:div_elem(y, statistic:sqrt(statistic:add(statistic:rowvar(x), EPSILON)))
    if plan.gain then y:add(y:mul_elem(y, plan.gain), plan.shift) end
    return Class == getmetatable(y) and y or y:to(Class)
end

---@private
function Projection:apply_in_steps(out, x, plan)
    local Out = getmetatable(out)
    local factor = plan.shift and normalized(x, plan, getmetatable(self.weight or x)) or x
    local sums = plan.adds and unset(Out, out:nrow(), out:ncol()) or out
    if self.panels then
        native.panels.multiply(sums, factor, self.panels)
    else
        native.engine.mul(sums, factor, self.weight, false, true)
    end
    if self.scales then sums:mul_elem(sums, self.scales) end
    local bias = plan.shift and not plan.gain and plan.shift + (plan.bias or 0) or plan.bias
    if bias then sums:add(sums, getmetatable(bias) == Out and bias or bias:to(Out)) end
    if plan.gelu then sums:gelu(sums) end
    if plan.shift then factor:free() end
    if plan.adds then
        out:add(out, sums)
        sums:free()
    end
    if plan.rounded and plan.adds then plan.rounded:copy_from(out) end
    if plan.cache then
        native.beams.put_rows(plan.cache, out:cols(self.width - plan.cache:ncol(), self.width), plan.places)
    end
    return out
end

---@param out nerv.Matrix Float, or of the factors' class
---@param x nerv.Matrix Float if it is to be normalized, and otherwise of the factors' class
---@param more nerv.ProjectionOperands?
---@return nerv.Matrix out
function Projection:apply(out, x, more)
    local plan = {}
    for _, fields in ipairs({ self.plan, more }) do
        for name, value in pairs(fields) do
            plan[name] = value
        end
    end
    local weight = self.weight
    if not (weight and native.few_rows.suits(weight, x:nrow())) then return self:apply_in_steps(out, x, plan) end
    if not plan.adds then
        x, plan.rounded =
            plan.rounded or getmetatable(x) == getmetatable(weight) and x or x:to(getmetatable(weight)), nil
    end
    return native.few_rows.affine(out, x, weight, plan)
end

return Projection
