local gpu = require("spec.support.gpu")
local support = require("spec.support")

local cuda, near = nerv.cuda, support.near

describe("a stream #gpu", function()
    it("is current inside run, which passes on results and errors", function()
        local first, stream = cuda.current_stream(), cuda.Stream()
        assert.same({ true, 7 }, { stream:run(function(x) return cuda.current_stream() == stream, x end, 7) })
        support.raises(function() stream:run(error, "on purpose") end, "on purpose")
        assert.is_true(cuda.current_stream() == first)
    end)

    it("does not have its matrices reused early", function()
        local x, y = nerv.CuMatrixFloat(1000, 1000):fill(3), nerv.CuMatrixFloat(1000, 1000)
        local stream = cuda.Stream()
        stream:run(function()
            gpu.keep_busy()
            y:copy_from(x)
        end)
        x = nil -- luacheck: ignore 311
        collectgarbage()
        nerv.CuMatrixFloat(1000, 1000):fill(9)
        stream:synchronize()
        near({ 3, 3 }, { y:min(), y:max() })
    end)

    it("sees a matrix that another stream is still making", function()
        gpu.keep_busy()
        local x = nerv.CuMatrixFloat(100, 100):fill(3)
        near(3, cuda.Stream():run(function() return x:min() end))
    end)

    it("waits for another stream or an event, and otherwise runs beside it", function()
        if os.getenv("NERV_SANITIZED") then support.skip("compute-sanitizer makes one stream wait for another") end
        local x, stream = nerv.CuMatrixFloat(10, 10), cuda.Stream()
        for value, point in ipairs({ cuda.current_stream, function() return cuda.Event():record() end }) do
            stream:run(x.max, x)
            local busy = gpu.keep_busy()
            x:fill(value)
            stream:synchronize()
            assert.is_false(busy:done())
            near(value, stream:wait(point()):run(x.max, x))
        end
    end)

    it("has events that time it", function()
        local start = cuda.Event():record()
        local stop = gpu.keep_busy()
        assert.is_true(stop:seconds_since(start) > 0 and stop:done())
        support.raises(function() cuda.Event():synchronize() end, "not been recorded")
        support.raises(function() cuda.Stream():wait(5) end, "a stream or an event")
    end)
end)

describe("the GPU's resources #gpu", function()
    it("all come back after 10,000 rounds #slow", function()
        local function round()
            local stream, m = cuda.Stream(), nerv.CuMatrixFloat(64, 64)
            stream:run(function() nerv.CuTexture(m):copy_to(m) end)
            cuda.Event():record(stream)
        end
        local function rounds(count)
            for k = 1, count do
                round()
                if k % 100 == 0 then collectgarbage() end
            end
            return gpu.settled_memory()
        end
        -- The driver keeps tables that grow to the most objects that were ever alive together.
        local before = rounds(300)
        -- Under compute-sanitizer a wait gets slower with every stream that the process has had.
        local after = rounds(os.getenv("NERV_SANITIZED") and 1000 or 10000)
        assert.same({ before.active, before.cached }, { after.active, after.cached })
        assert.is_true(after.available >= before.available)
    end)

    it(
        "are torn down cleanly in any order, with work still queued",
        function()
            assert.equal(
                "done\n",
                support.run([[
            local stream, event = nerv.cuda.Stream(), nerv.cuda.Event()
            local late = newproxy(true)
            kept = { late, stream, event, nerv.CuTexture(8, 8), nerv.MMatrixFloat(2048, 2048, { pinned = true }) }
            local m = stream:run(function() return nerv.CuMatrixFloat(2048, 2048) end)
            kept.graph = nerv.cuda.capture(function() m:sigmoid(m) end)
            getmetatable(late).__gc = function()
                pcall(m.sum, m)
                print(nerv.CuMatrixFloat(2, 2):fill(1):sum() == 4 and "done")
            end
            stream:run(function() kept[5]:copy_from(m * m) end)
        ]])
            )
        end
    )

    describe("in a forked child", function()
        local FORKING = [[
            local ffi = require("ffi")
            ffi.cdef("int fork(void); int wait(int *);")
            local function in_child(body)
                io.stdout:flush()
                if ffi.C.fork() == 0 then
                    print((select(2, pcall(body))))
                    os.exit(0, true)
                end
                local status = ffi.new("int[1]")
                ffi.C.wait(status)
                assert(status[0] == 0)
            end
        ]]

        it("are usable if it forked before the first use", function()
            local printed = support.run(FORKING .. [[
                local function use() return nerv.CuMatrixFloat(2, 2):fill(1):sum() end
                nerv.seed(1)
                in_child(use)
                print(use())
            ]])
            assert.equal("4\n4\n", printed)
        end)

        it("are refused after that, and stay usable in the parent", function()
            if os.getenv("NERV_SANITIZED") then support.skip("compute-sanitizer hangs a parent that has forked") end
            local printed = support.run(FORKING .. [[
                local m = nerv.CuMatrixFloat(2, 2):fill(1)
                in_child(function() return m:sum() end)
                print(m:sum())
            ]])
            assert.matches("^[^\n]*fork[^\n]*\n4\n$", printed)
        end)
    end)

    it("are not held by the matrices that dead streams have used", function()
        local x, y = nerv.CuMatrixFloat(64, 64), nerv.CuMatrixFloat(64, 64)
        local function rounds(count)
            for _ = 1, count do
                cuda.Stream():run(y.mul, y, x, x):sum()
            end
            return gpu.settled_memory().available
        end
        local before = rounds(10)
        assert.is_true(rounds(200) > before - 2 ^ 28)
    end)

    it("are on the device that was chosen", function()
        support.raises(function() cuda.set_device(cuda.device_count()) end, "there is no GPU")
        cuda.set_device(0)
        near(0, nerv.CuMatrixFloat(1, 1):sum())
    end)
end)

describe("without a GPU", function()
    it("each use of one raises a line that says what is missing", function()
        local result = support.shell([[CUDA_VISIBLE_DEVICES=-1 ./nerv -e '
            assert(not nerv.cuda.available() and nerv.cuda.device_count() == 0)
            for _, use in ipairs({ nerv.cuda.Stream, nerv.cuda.memory, nerv.cuda.synchronize }) do
                assert(select(2, pcall(use)):find("no GPU is usable: "))
            end
            nerv.CuMatrixFloat(1, 1)']])
        assert.matches("^%(command line%):6: CuMatrixFloat: no GPU is usable: [^\n]+\n$", result.err)
    end)

    it(
        "loading nerv does not touch the driver",
        function()
            assert.equal(
                "nil\n",
                support.run([[nerv.seed(1) print((io.open("/proc/self/maps"):read("*a"):match("cuda%.so")))]])
            )
        end
    )
end)
