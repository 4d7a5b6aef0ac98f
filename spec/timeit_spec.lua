local native = require("nerv.native")
local support = require("spec.support")

describe("nerv.timeit", function()
    it("leaves the first call out, and gives the median and the extremes of its runs", function()
        local now, calls, clock = 0, 0, native.system.clock
        finally(function() native.system.clock = clock end)
        native.system.clock = function() return now end
        local costs = { 100, 0.5, 0.5, 0.25, 2 }
        local timing = nerv.timeit(function()
            calls = calls + 1
            now = now + costs[calls]
        end, { runs = 3 })
        assert.equal("500 ms a call (median of 3 runs of 1; from 250 to 2000)", tostring(timing))
    end)

    it("does not start CUDA", function()
        local script = "nerv.timeit(os.clock, {seconds = 0}) print(require('nerv.native').cuda.in_use())"
        assert.equal("false\n", support.run(script))
    end)

    it("waits for the #gpu", function()
        local busy
        nerv.timeit(function() busy = require("spec.support.gpu").keep_busy() end, { seconds = 0, runs = 1 })
        assert.is_true(busy:done())
    end)

    it("refuses what is not a function, and unknown options", function()
        support.raises(function() nerv.timeit("x") end, "timeit: the first argument must be a function")
        support.raises(function() nerv.timeit(print, { times = 3 }) end, "unknown option")
    end)
end)
