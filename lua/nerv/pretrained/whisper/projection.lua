-- An affine map for a decoder's few rows, with what comes just before and after it. Its cost is that of reading the
-- weights. The host keeps them as panels of columns that lie in the order in which they are read, and as Half if that
-- changes none of them. The GPU keeps a row for each output, and does all in one kernel.
local class = require("nerv.class")
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local nerv = require("nerv.namespace")

---@class nerv.ProjectionOptions
---@field transposed boolean? the weight has a row for each output
---@field rounding "int8"|"bf16"? on the host: of the weights to 8 bits, or of both factors, which suits many rows
---@field Class nerv.MatrixClass? of the factors, on a GPU
---@field bias nerv.Matrix?
---@field gain nerv.Matrix? of a layer normalization that comes first
---@field shift nerv.Matrix? likewise
---@field gelu boolean? follows
---@field adds boolean? the result is added to its destination

---@class nerv.ProjectionOperands
---@field bias nerv.Matrix? added besides its own
---@field rounded nerv.Matrix? the residual stream as BFloat16: one that adds writes it, and another reads it for `x`
---@field cache nerv.Matrix? its rows at `places` also get the result's last columns
---@field places nerv.Matrix?

---It has its own copy of each matrix.
---@class nerv.Projection
---@field width integer of its result
---@field private plan table as `native.few_rows.affine` takes it
---@field private weight nerv.Matrix?
---@field private scales nerv.Matrix?
---@field private panels nerv.Matrix?
---@field private gain nerv.Matrix? on the host, where folding it in would change weights that Half holds
---@field private shift nerv.Matrix?
---@overload fun(weight: nerv.Matrix, options: nerv.ProjectionOptions): nerv.Projection
local Projection = class.internal("nerv.Projection")

local LARGEST_CHAR, EPSILON = 127, 1e-5

---Whole numbers that fit a Char, and a row with the scale of each output.
local function quantized(weight, is_transposed)
    local whole = weight:abs()
    local scales = (is_transposed and whole:rowmax() or whole:colmax()):max_elem(1e-30) / LARGEST_CHAR
    return whole:round(whole:div_elem(weight, scales)), is_transposed and scales:trans() or scales
end

local function unset(Class, nrow, ncol) return native.engine.unset(Class, nrow, ncol) end

---All of a layer normalization is linear but the division by each row's deviation, so the weights can do the rest.
---@return nerv.Matrix weight
---@return nerv.Matrix bias
local function folded(weight, options)
    local scaled = weight:mul_elem(options.gain)
    local shift = nerv.cuda.with_precision("fp32", options.shift.mul, options.shift, weight, "N", "T")
    return scaled:add(scaled, scaled:rowmean(), 1, -1), shift:add(shift, options.bias or 0)
end

---@private
function Projection:pack_for_gpu(weight, options)
    local turned = options.transposed and weight:clone() or weight:trans()
    local source = turned
    if options.gain then
        source, self.plan.bias = folded(turned, options)
    end
    self.weight = unset(options.Class, source:nrow(), source:ncol()):copy_from(source)
    turned:free()
    source:free()
    -- The kernel reads them without waiting for those before it.
    nerv.cuda.current_stream():synchronize()
end

---@private
function Projection:pack_for_host(weight, options)
    local source, is_transposed = weight, options.transposed or false
    if options.rounding == "int8" then
        source, self.scales = quantized(weight, is_transposed)
    end
    self.panels = native.panels.pack(source, is_transposed, 1, options.rounding == "bf16" and "bf16" or "fp32")
    if self.scales then source:free() end
    if options.gain then
        self.gain, self.shift = options.gain:clone(), options.shift:clone()
    end
end

function Projection:__init(weight, options)
    self.width = options.transposed and weight:nrow() or weight:ncol()
    self.plan = { normalizes = options.gain ~= nil, epsilon = EPSILON, gelu = options.gelu, adds = options.adds }
    self.plan.bias = options.bias and options.bias:clone()
    if matrix.device_of(weight) == "host" then
        self:pack_for_host(weight, options)
    else
        self:pack_for_gpu(weight, options)
    end
end

---@private
function Projection:normalized(x)
    local statistic, Class = x:rowmean(), getmetatable(self.weight or x)
    local y = x - statistic
    y:div_elem(y, statistic:sqrt(statistic:add(statistic:rowvar(x), EPSILON)))
    if self.gain then y:add(y:mul_elem(y, self.gain), self.shift) end
    return Class == getmetatable(y) and y or y:to(Class)
end

---@private
function Projection:apply_in_steps(out, x, plan)
    local Out = getmetatable(out)
    local factor = plan.normalizes and self:normalized(x) or x
    local sums = plan.adds and unset(Out, out:nrow(), out:ncol()) or out
    if self.panels then
        native.panels.multiply(sums, factor, self.panels)
    else
        native.engine.mul(sums, factor, self.weight, false, true)
    end
    if self.scales then sums:mul_elem(sums, self.scales) end
    if plan.bias then sums:add(sums, getmetatable(plan.bias) == Out and plan.bias or plan.bias:to(Out)) end
    if plan.gelu then sums:gelu(sums) end
    if plan.normalizes then factor:free() end
    if plan.adds then
        out:add(out, sums)
        sums:free()
    end
    if plan.rounded then plan.rounded:copy_from(out) end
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
    more = more or {}
    local plan, weight = { cache = more.cache, places = more.places }, self.weight
    for name, value in pairs(self.plan) do
        plan[name] = value
    end
    if more.bias then plan.bias = plan.bias and plan.bias + more.bias or more.bias end
    if plan.adds then plan.rounded = more.rounded end
    if not (weight and native.few_rows.suits(weight, x:nrow())) then return self:apply_in_steps(out, x, plan) end
    if getmetatable(x) ~= getmetatable(weight) then x = more.rounded or x:to(getmetatable(weight)) end
    return native.few_rows.affine(out, x, weight, plan)
end

return Projection
