-- Sharing memory with C and with other libraries, through FFI pointers.
local checks = require("nerv.checks")
local errors = require("nerv.errors")
local ffi = require("ffi")
local native = require("nerv.native")

local foreign = {}

---"pointer" or "array" for such cdata, and nil for anything else.
local function kind_of(value)
    if type(value) ~= "cdata" then return nil end
    local ctype = tostring(ffi.typeof(value))
    return ctype:find("%*>$") and "pointer" or ctype:find("%]>$") and "array" or nil
end

-- A light userdata has no metatable; a full one, such as a file or a matrix, is not memory to share.
local POINTER = checks.rule(
    "an FFI pointer or array",
    function(value) return kind_of(value) or (type(value) == "userdata" and not getmetatable(value)) end
)
local ANYTHING = checks.rule("anything", function() return true end)

local function address_of(pointer) return tonumber(ffi.cast("uintptr_t", ffi.cast("const void *", pointer))) end

---Makes `Class.wrap`.
---@param Class nerv.MatrixClass
---@param element_size integer
---@return fun(pointer: ffi.cdata*, nrow: integer, ncol: integer, options: { stride: integer?, owner: any }?): nerv.Matrix
function foreign.wrapper(Class, element_size)
    return function(pointer, nrow, ncol, options)
        checks.value("wrap", "the memory", pointer, POINTER)
        local settings = checks.options("wrap", options, { stride = checks.whole, owner = ANYTHING })
        local stride = settings.stride or ncol
        local m = native.foreign.wrap(Class, address_of(pointer), nrow, ncol, stride, { pointer, settings.owner })
        local bytes = nrow > 0 and ((nrow - 1) * stride + ncol) * element_size or 0
        if kind_of(pointer) == "array" and bytes > ffi.sizeof(pointer) then
            errors.raise(
                "wrap: %s needs %d bytes, but the array has %d",
                errors.describe(m),
                bytes,
                ffi.sizeof(pointer)
            )
        end
        return m
    end
end

---A `DLManagedTensor *` that shares the matrix's memory. Whoever takes it must call its deleter.
---@param m nerv.Matrix
---@return ffi.cdata*
function foreign.to_dlpack(m) return ffi.cast("void *", native.foreign.to_dlpack(m)) end

local taken = setmetatable({}, { __mode = "k" })

---A matrix that shares the memory of a `DLManagedTensor *`, and calls its deleter when it is done.
---@param tensor ffi.cdata*
---@return nerv.Matrix
function foreign.from_dlpack(tensor)
    checks.value("from_dlpack", "the tensor", tensor, POINTER)
    if taken[tensor] then errors.raise("from_dlpack: this tensor has been taken already") end
    local m = native.foreign.from_dlpack(address_of(tensor))
    taken[tensor] = type(tensor) == "cdata" or nil
    return m
end

return foreign
