-- What the functions of nerv.linalg ask of their matrices. `where` is the function that the user called.
local checks = require("nerv.checks")
local errors = require("nerv.errors")
local matrix = require("nerv.matrix")

local operands = {}

local WORKING_TYPES = { Half = "Float", BFloat16 = "Float", Float = "Float", Double = "Double" }
local EPSILONS = { Half = 2 ^ -10, BFloat16 = 2 ^ -7, Float = 2 ^ -23, Double = 2 ^ -52 }
-- Far more than rounding, and far less than a mistake.
local ASYMMETRY = 1e-2
-- The same for one element. It exceeds the root of bf16's rounding, which a large row may leave in a small one.
local LOCAL_ASYMMETRY = 0.1

---Raises "WHERE: NAME, a description of m, PROBLEM".
function operands.refuse(where, name, m, problem)
    errors.raise("%s: %s (%s) %s", where, name, errors.describe(m), problem)
end

---Whether a value stands for a matrix, in a function that the engine is recording.
---@return boolean?
function operands.is_traced(m)
    local kind = type(m) == "table" and getmetatable(m)
    return type(kind) == "table" and rawget(kind, "__traced")
end

---@return nerv.MatrixClass
function operands.class_of(m) return operands.is_traced(m) and m.Class or getmetatable(m) end

---The class that a floating matrix is worked on in. `like` is a matrix whose class it must share.
---@return nerv.MatrixClass
function operands.working_class(where, name, m, like)
    local Class = operands.class_of(operands.is_traced(m) and m or checks.value(where, name, m, checks.matrix))
    local device, working = matrix.device_of(Class), WORKING_TYPES[matrix.type_of(Class)]
    if like and Class ~= operands.class_of(like) then
        local problem = "differs in class from %s; convert with m:to(%s)"
        operands.refuse(where, name, m, problem:format(errors.describe(like), like.__typename))
    elseif not working then
        local Float = matrix.class(device, "Float")
        operands.refuse(where, name, m, ("needs a floating type; convert with m:to(%s)"):format(Float.__typename))
    end
    return matrix.class(device, working)
end

---`m` itself if it is of that class, else a copy that is.
---@return nerv.Matrix
function operands.working(m, Class) return operands.class_of(m) == Class and m or m:to(Class) end

---`m` as Float or Double, and its Frobenius norm. LAPACK may hang on NaN, so none gets through.
---@return nerv.Matrix
---@return number
function operands.finite(where, name, m, like)
    local working = matrix.brought_to(m, operands.working_class(where, name, m, like))
    local norm = errors.as(where, working.norm, working)
    if norm ~= norm then operands.refuse(where, name, m, "holds NaN") end
    if norm == math.huge and working:isfinite():min() == 0 then operands.refuse(where, name, m, "holds an infinity") end
    return working, norm
end

---As `finite`, for a square matrix.
---@return nerv.Matrix
---@return number
function operands.square(where, name, m, like)
    local working, norm = operands.finite(where, name, m, like)
    if m:nrow() ~= m:ncol() then operands.refuse(where, name, m, "is not square") end
    return working, norm
end

-- A few large elements would hide the rest from the norm, so each is also judged by the sizes of its row and column.
-- Those may hold nothing but the noise of a cancellation, which is why gaps as small as that pass.
local function is_nearly_symmetric(m, mirrored, norm, epsilon)
    local gaps, noise = mirrored - m, 4 * epsilon * norm
    local gap = gaps:norm()
    if gap > ASYMMETRY * norm then return false end
    if gap <= noise then return true end
    local roots = m:abs():max_elem(mirrored:abs()):rowmax():sqrt()
    return (gaps:abs(gaps) - roots * LOCAL_ASYMMETRY * roots:trans()):max() <= noise
end

---A new matrix: the mean of a nearly symmetric one and its transpose.
---@return nerv.Matrix
function operands.symmetric(where, name, m, like)
    local working, norm = operands.square(where, name, m, like)
    local mirrored = working:trans()
    if not is_nearly_symmetric(working, mirrored, norm, operands.epsilon(m)) then
        operands.refuse(where, name, m, "is not symmetric")
    end
    return mirrored:add(mirrored, working, 0.5, 0.5)
end

---The distance from 1 to the next number, in a floating matrix.
---@return number
function operands.epsilon(m) return EPSILONS[matrix.type_of(m)] end

---a' b, as a new matrix.
---@return nerv.Matrix
function operands.column_products(a, b)
    if operands.is_traced(a) then return a:trans() * b end
    return getmetatable(a)(a:ncol(), b:ncol()):mul(a, b, "T", "N")
end

---a b', as a new matrix.
---@return nerv.Matrix
function operands.row_products(a, b) return getmetatable(a)(a:nrow(), b:nrow()):mul(a, b, "N", "T") end

---Working matrices, in the class of `like`.
---@return nerv.Matrix ...
function operands.results(like, first, ...)
    if first then return operands.working(first, operands.class_of(like)), operands.results(like, ...) end
end

return operands
