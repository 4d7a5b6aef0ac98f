local gpu = require("spec.support.gpu")
local support = require("spec.support")

local MIB = 2 ^ 20

local function need_memory_limits()
    if os.getenv("NERV_SANITIZED") then support.skip("AddressSanitizer cannot run under a memory limit") end
end

describe("host memory", function()
    it("is reclaimed without collectgarbage", function()
        local peak_kib = support.run([[
            for _ = 1, 1000 do
                -- One element in each huge page, and some of the small ones.
                nerv.MMatrixFloat(32, 2 ^ 19):cols(0, 2 ^ 14):fill(1)
            end
            print(io.open("/proc/self/status"):read("*a"):match("VmHWM:%s*(%d+)"))
        ]])
        assert.is_true(tonumber(peak_kib) < 1024 * 1024)
    end)

    it("is collected before an allocation fails", function()
        need_memory_limits()
        local result = support.shell([[ulimit -v 4000000; OMP_NUM_THREADS=1 ./nerv -e '
            collectgarbage("stop")
            local m = nerv.MMatrixByte(2500, 2 ^ 20)
            m = nil
            print(nerv.MMatrixByte(2500, 2 ^ 20):nrow(), pcall(nerv.MMatrixByte, 5000, 2 ^ 20))']])
        assert.matches("^2500\tfalse\t.*out of host memory: cannot allocate 4.9 GiB", result.out)
    end)

    it("is collected for BLAS and for threads, which raise an error if that leaves too little", function()
        need_memory_limits()
        local result = support.shell([[ulimit -s 8192; ulimit -v 1500000; OMP_NUM_THREADS=4 timeout 60 ./nerv -e '
            local a, hoard = nerv.MMatrixFloat(500, 500), {}
            local function exhaust()
                pcall(function() while true do hoard[#hoard + 1] = nerv.MMatrixByte(8, 2 ^ 20) end end)
            end
            exhaust()
            print(pcall(a.fill, a, 1))
            hoard = {}
            local product = a:fill(1):create()
            exhaust()
            print(pcall(product.mul, product, a, a))
            hoard = {}
            product:mul(a, a)
            exhaust()
            print(product:mul(a, a):get(0, 0))']])
        assert.matches(
            "^false\t[^\n]*4 threads need .*\nfalse\t[^\n]*OpenBLAS needs .*\n500\n$",
            result.out,
            result.err
        )
    end)

    it("must hold the threads' stacks, at the size that OpenMP was told", function()
        need_memory_limits()
        local command =
            "ulimit -v 2000000; OMP_NUM_THREADS=4 OMP_STACKSIZE=%s ./nerv -e 'nerv.MMatrixFloat(500, 500):fill(1)'"
        assert.matches("4 threads need 3 GiB", support.shell(command:format("1g")).err)
        assert.equal(0, support.shell(command:format("20000")).status)
    end)

    it("is collected then also from behind weak keys, as a dead network's buffers are", function()
        need_memory_limits()
        local result = support.shell([[ulimit -v 4000000; OMP_NUM_THREADS=1 ./nerv -e '
            local kept = setmetatable({}, { __mode = "k" })
            local function hide(value)
                for _ = 1, 8 do
                    local key = {}
                    kept[key], value = value, key
                end
            end
            hide(nerv.MMatrixByte(2500, 2 ^ 20))
            print(nerv.MMatrixByte(2500, 2 ^ 20):nrow(), next(kept))']])
        assert.equal("2500\tnil\n", result.out, result.err)
    end)

    it(
        "serves a child that forks after threads have run",
        function()
            assert.equal(
                "0\n",
                support.run([[
            local ffi = require("ffi")
            ffi.cdef("int fork(void); int wait(int *); void _exit(int); unsigned alarm(unsigned);")
            local m = nerv.MMatrixFloat(600, 600):fill(1)
            local function work() return (m * m):sum() == 600 ^ 3 end
            assert(work())
            if ffi.C.fork() == 0 then
                ffi.C.alarm(60)
                ffi.C._exit(work() and 0 or 1)
            end
            local status = ffi.new("int[1]")
            ffi.C.wait(status)
            print(status[0])
        ]])
            )
        end
    )
end)

describe("GPU memory #gpu", function()
    local function limit_to(bytes)
        collectgarbage()
        collectgarbage()
        nerv.cuda.set_limit(nerv.cuda.memory().active + bytes)
        finally(function() nerv.cuda.set_limit(nil) end)
    end

    it("is reclaimed without collectgarbage", function()
        limit_to(256 * MIB)
        local m
        for k = 1, 1000 do
            m = nerv.CuMatrixFloat(4096, 4096):set(1, 1, k)
        end
        support.near(1000, m:sum())
    end)

    it("is not lost to cached blocks", function()
        limit_to(100 * MIB)
        nerv.CuMatrixByte(50, MIB)
        local m = nerv.CuMatrixByte(80, MIB)
        support.raises(function() nerv.CuMatrixByte(200, MIB) end, "out of GPU memory", "200 MiB")
        support.near({ 0, 4 }, { m:sum(), nerv.CuMatrixFloat(2, 2):fill(1):sum() })
    end)

    it("is counted, and kept until trimmed", function()
        local before = gpu.settled_memory()
        local m = nerv.CuMatrixByte(512, MIB)
        support.near(before.active + 512 * MIB, nerv.cuda.memory().active)
        m:free()
        nerv.cuda.synchronize()
        local after = nerv.cuda.memory()
        support.near(before.active, after.active)
        assert.is_true(after.cached >= 512 * MIB and after.peak >= 512 * MIB)
        nerv.cuda.trim()
        assert.is_true(nerv.cuda.memory().cached <= before.cached)
    end)

    it("holds a matrix of more than 2^31 elements", function()
        if nerv.cuda.memory().available < 7 * 2 ^ 30 then support.skip("too little GPU memory") end
        local nrow, ncol = 2 ^ 16 + 3, 2 ^ 15 + 1
        local m = nerv.CuMatrixByte(nrow, ncol):fill(1):set(nrow - 1, ncol - 1, 9)
        local on_host = m:to(nerv.MMatrixByte)
        local line = nerv.CuMatrixChar(1, nrow * ncol):copy_from(on_host:reshape(1, nrow * ncol))
        for _, copy in ipairs({ m, on_host, line }) do
            support.near({ nrow * ncol + 8, 9 }, { copy:sum(), copy:max() })
        end
        support.near({ ncol + 8, nrow + 8 }, { m:rowsum():get(nrow - 1, 0), m:colsum():get(0, ncol - 1) })
        support.near(nrow * ncol - 1, nerv.CuMatrixLong(1, 1):argmax(line):get(0, 0))
        line:free()
        support.near(9, m:trans():get(ncol - 1, nrow - 1))
    end)
end)
