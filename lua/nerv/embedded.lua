-- The Lua side of embed/nerv_net.h. Each state holds one network, and pointers arrive as light userdata.
local errors = require("nerv.errors")
local ffi = require("ffi")
local matrix = require("nerv.matrix")
local nerv = require("nerv")

local embedded = {}

-- As in nerv.h.
local DESCRIPTOR = ffi.typeof("struct { void *data; int64_t nrow, ncol, stride; int32_t space, type; } *")
local DEVICES = { [0] = "host", "host", "cuda" }
local TYPES = { [0] = "Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double" }

---@type nerv.Network, nerv.Matrix
local net, features

---Runs `body(m)` on the caller's matrix, and lets go of it at once, which waits for the GPU to finish with it.
local function with_matrix(pointer, body)
    local given = ffi.cast(DESCRIPTOR, pointer) --[[@as table]]
    local device, element_type = DEVICES[given.space], TYPES[given.type]
    if not (device and element_type) then errors.raise("a matrix has no valid memory space and element type") end
    local Class = matrix.class(device, element_type)
    local nrow, ncol = assert(tonumber(given.nrow)), assert(tonumber(given.ncol))
    local m = Class.wrap(given.data, nrow, ncol, { stride = tonumber(given.stride) })
    local succeeded, problem = pcall(body, m)
    m:free()
    if not succeeded then error(problem, 0) end
end

---@param path string
---@param device string
---@param layers string?
function embedded.open(path, device, layers)
    if layers then dofile(layers) end
    net = nerv.nn.load(path, { device = device })
end

---@param dim_in lightuserdata
---@param dim_out lightuserdata
function embedded.dims(dim_in, dim_out)
    ffi.cast("int64_t *", dim_in)[0] = net.dim_in
    ffi.cast("int64_t *", dim_out)[0] = net.dim_out
end

---Works the features out and reports their shape, so that the caller can allocate for them.
---@param utterance lightuserdata
---@param shape lightuserdata
function embedded.transform(utterance, shape)
    if not net.transform then errors.raise("the model has no input transform") end
    with_matrix(utterance, function(m) features = net.transform(m:to(matrix.class(net.device, "Float"))) end)
    local result = ffi.cast(DESCRIPTOR, shape) --[[@as table]]
    result.nrow, result.ncol = features:nrow(), features:ncol()
end

---@param destination lightuserdata
function embedded.deliver_features(destination)
    with_matrix(destination, function(m) m:copy_from(features) end)
    features:free()
end

---@param frames lightuserdata
---@param result lightuserdata
function embedded.output_frames(frames, result)
    ffi.cast("int64_t *", result)[0] = net:output_frames(tonumber(ffi.cast("int64_t *", frames)[0]) --[[@as integer]])
end

---@param input lightuserdata
---@param output lightuserdata
function embedded.forward(input, output)
    with_matrix(input, function(x)
        with_matrix(output, function(y) y:copy_from(net:forward(x)) end)
    end)
end

return embedded
