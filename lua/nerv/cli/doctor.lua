-- nerv doctor: what nerv can use on this machine. Each part is tried, not only looked for.
local doctor = {}

local USAGE = [[
usage: nerv doctor

Reports the SIMD, threads, BLAS and GPUs that nerv uses here, or why it cannot.
The status is 1 if something is broken. Having no GPU is not that.
]]

-- OpenBLAS's names for its kernels.
local FALLBACK_CORE, FITTING_CORES = "Prescott", { AVX2 = "Haswell", ["AVX-512"] = "SkylakeX", AMX = "SkylakeX" }

local function native() return require("nerv.native") end

local function with_setting(text, variable)
    local value = os.getenv(variable)
    return value and ("%s (%s=%s)"):format(text, variable, value) or text
end

local function try_product(Class)
    local m = Class(64, 64):fill(0.5)
    local sum = (m * m):sum()
    if sum ~= 64 ^ 3 / 4 then error(("a product that should sum to %d sums to %g"):format(64 ^ 3 / 4, sum), 0) end
end

local function describe_library() return debug.getinfo(require("nerv").seed, "S").source:match("^@(.*)/") end

local function describe_simd()
    local simd = native().machine.simd()
    if simd ~= "AMX" or native().machine.uses_amx() then return with_setting(simd, "NERV_SIMD") end
    return with_setting("AVX-512", "NERV_SIMD") .. "\nThe processor has AMX, but Linux does not permit it."
end

local function describe_blas()
    local blas = native().machine.blas()
    try_product(nerv.MMatrixFloat)
    local lines =
        { with_setting(("%s, %s kernels"):format(blas.config:match("^%S+ %S+"), blas.core), "OPENBLAS_CORETYPE") }
    local fitting_core = FITTING_CORES[native().machine.simd()]
    if blas.core == FALLBACK_CORE and fitting_core then
        table.insert(
            lines,
            "These are slow: OpenBLAS may not know this processor. Try OPENBLAS_CORETYPE=" .. fitting_core
        )
    end
    if blas.threading ~= "OpenMP" then
        table.insert(lines, "This build does not share nerv's threads; the one in libopenblas-openmp-dev does.")
    end
    return table.concat(lines, "\n")
end

local function describe_gpus()
    local available, why = nerv.cuda.available()
    if not available then return with_setting("none is usable: " .. why, "CUDA_VISIBLE_DEVICES") end
    local lines = {}
    for k, gpu in ipairs(native().machine.gpus()) do
        nerv.cuda.set_device(k - 1)
        lines[k] = ("%d: %s, %.1f GiB, compute capability %s"):format(
            k - 1,
            gpu.name,
            gpu.bytes / 2 ^ 30,
            gpu.capability
        )
        local works, problem = pcall(try_product, nerv.CuMatrixFloat)
        if not works then error(("%s: %s"):format(lines[k], require("nerv.errors").without_place(problem)), 0) end
    end
    return table.concat(lines, "\n")
end

local PARTS = {
    { "SIMD", describe_simd },
    { "Threads", function() return with_setting(tostring(native().machine.threads()), "OMP_NUM_THREADS") end },
    { "BLAS", describe_blas },
    { "GPU", describe_gpus },
}

---@return boolean healthy
local function report(name, describe)
    local healthy, text = pcall(describe)
    if not healthy then text = "BROKEN: " .. tostring(text):gsub("^[^\n]-:%d+: ", "") end
    io.stdout:write(("%-9s%s\n"):format(name, (text:gsub("\n", "\n         "))))
    io.stdout:flush()
    return healthy
end

---@param words string[] what follows `nerv doctor`
---@return integer status
function doctor.run(words)
    if words[1] then
        local asked = words[1] == "-h" or words[1] == "--help"
        io[asked and "stdout" or "stderr"]:write(USAGE)
        return asked and 0 or 2
    end
    report("nerv", function() return ("%s, on %s (%s)"):format(require("nerv.version"), jit.version, jit.arch) end)
    if not report("Library", describe_library) then return 1 end
    local status = 0
    for _, part in ipairs(PARTS) do
        if not report(part[1], part[2]) then status = 1 end
    end
    return status
end

return doctor
