-- usage: nerv bench/files.lua FOLDER [GIGABYTES]
-- Times reading a large Kaldi archive against reading its bytes, and look-ups through a script file of a million
-- lines. It writes its files into FOLDER, and removes them. The archive is in the page cache, the harder case for nerv.
local ffi = require("ffi")
ffi.cdef([[
int open(const char *path, int flags, ...);
ssize_t read(int descriptor, void *into, size_t count);
int close(int descriptor);
]])

local folder = assert(arg[1], "usage: nerv bench/files.lua FOLDER [GIGABYTES]")
local gigabytes = tonumber(arg[2]) or 4
local archive, script = folder .. "/bench.ark", folder .. "/bench.scp"
local ROUNDS, LINES = 5, 1000000

local function process_figure(file, name)
    local status = assert(io.open("/proc/self/" .. file))
    local figure = tonumber(status:read("*a"):match(name .. ":%s*(%d+)"))
    status:close()
    return figure
end

---@return number wall
---@return number cpu
local function seconds(work)
    local wall, cpu = nerv.clock(), os.clock()
    work()
    return nerv.clock() - wall, os.clock() - cpu
end

-- Utterances of 2 to 15 s, with 80 features every 10 ms.
local function write_utterances()
    local frames, writer, bytes, count = nerv.MMatrixFloat(1500, 80):normal(0, 1), nerv.writer(archive), 0, 0
    while bytes < gigabytes * 1e9 do
        local nrow = math.random(200, 1500)
        bytes, count = bytes + nrow * 80 * 4, count + 1
        writer:write("utterance-" .. count, frames:rows(0, nrow))
    end
    writer:close()
    return count
end

-- As cat does, without writing.
local function read_bytes()
    local size = 128 * 1024
    local descriptor, buffer = ffi.C.open(archive, 0), ffi.new("char[?]", size)
    repeat
        local got = ffi.C.read(descriptor, buffer, size)
    until got <= 0
    ffi.C.close(descriptor)
end

local function bench_sequence()
    local count = write_utterances()
    local function read_matrices()
        local seen = 0
        for _ in nerv.open(archive):each() do
            seen = seen + 1
        end
        assert(seen == count)
    end
    local plain, ours = { math.huge, math.huge }, { math.huge, math.huge }
    local function keep_best(best, wall, cpu)
        best[1], best[2] = math.min(best[1], wall), math.min(best[2], cpu)
    end
    for _ = 1, ROUNDS do
        keep_best(plain, seconds(read_bytes))
        keep_best(ours, seconds(read_matrices))
    end
    nerv.printf("%g GB in %d matrices, best of %d\n", gigabytes, count, ROUNDS)
    nerv.printf("  bytes     %.2f s wall, %.2f s CPU\n", plain[1], plain[2])
    nerv.printf("  matrices  %.2f s wall, %.2f s CPU\n", ours[1], ours[2])
    nerv.printf("  ratio     %.2f wall, %.2f CPU\n", ours[1] / plain[1], ours[2] / plain[2])
    nerv.printf("  peak memory %.0f MB\n", process_figure("status", "VmHWM") * 1024 / 1e6)
end

local function bench_look_ups()
    local writer, m = nerv.writer(("ark,scp:%s,%s"):format(archive, script)), nerv.MMatrixFloat(10, 13)
    for k = 1, LINES do
        writer:write("utterance-" .. k, m)
    end
    writer:close()

    local list
    local opening = seconds(function()
        list = nerv.open(script)
        list:get("utterance-1")
    end)
    local look_ups, read_before = 10000, process_figure("io", "rchar")
    local looking = seconds(function()
        for _ = 1, look_ups do
            list:get("utterance-" .. math.random(LINES))
        end
    end)
    local bytes_each = (process_figure("io", "rchar") - read_before) / look_ups
    nerv.printf("a script file of %d lines\n", LINES)
    nerv.printf("  opening and the first look-up  %.2f s\n", opening)
    nerv.printf("  each later look-up             %.1f us, %.0f bytes read\n", looking / look_ups * 1e6, bytes_each)
end

nerv.seed(1)
bench_sequence()
bench_look_ups()
os.remove(archive)
os.remove(script)
