-- Times copies between the host and the GPU, beside the plain CUDA calls on the same memory.
-- Prints TSV: direction, memory, shape, nerv's GB/s, the plain call, its GB/s, and the ratio.
local ffi = require("ffi")
local timing = nerv.include("timing.lua")

ffi.cdef([[
    int cudaMemcpy(void *dst, const void *src, size_t bytes, int kind);
    int cudaMemcpy2D(void *dst, size_t dst_pitch, const void *src, size_t pitch, size_t width, size_t rows, int kind);
]])
local runtime = ffi.load(os.getenv("CUDA_HOME") and os.getenv("CUDA_HOME") .. "/lib64/libcudart.so" or "cudart")
local BY_ADDRESS, FLOAT = 4, 4

local function contiguous(dst, src)
    local to, from, bytes = dst:ptr(), src:ptr(), dst:nrow() * dst:ncol() * FLOAT
    return function() assert(runtime.cudaMemcpy(to, from, bytes, BY_ADDRESS) == 0) end
end

local function pitched(dst, src)
    local to, from, width = dst:ptr(), src:ptr(), dst:ncol() * FLOAT
    return function()
        assert(
            runtime.cudaMemcpy2D(to, dst:stride() * FLOAT, from, src:stride() * FLOAT, width, dst:nrow(), BY_ADDRESS)
                == 0
        )
    end
end

local function compare(direction, memory, dst, src, plain_name, plain)
    local gigabytes = dst:nrow() * dst:ncol() * FLOAT / 1e9
    local ours = gigabytes / timing.median(function() dst:copy_from(src) end, nerv.cuda.synchronize)
    local theirs = gigabytes / timing.median(plain(dst, src), nerv.cuda.synchronize)
    local shape = dst:nrow() .. "x" .. dst:ncol()
    print(
        ("%s\t%s\t%s\t%.1f\t%s\t%.1f\t%.2f"):format(direction, memory, shape, ours, plain_name, theirs, ours / theirs)
    )
end

for _, shape in ipairs({ { 16384, 2048 }, { 16384, 3001 }, { 524288, 39 } }) do
    local remote = nerv.CuMatrixFloat(shape[1], shape[2]):uniform()
    for _, memory in ipairs({ "pinned", "pageable" }) do
        local host = nerv.MMatrixFloat(shape[1], shape[2], { pinned = memory == "pinned" }):uniform()
        compare("up", memory, remote, host, "cudaMemcpy", contiguous)
        compare("down", memory, host, remote, "cudaMemcpy", contiguous)
        if shape[2] == 39 then compare("up", memory, remote, host, "cudaMemcpy2D", pitched) end
    end
end
