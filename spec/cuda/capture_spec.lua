local support = require("spec.support")

local Float, cuda, near, raises = nerv.CuMatrixFloat, nerv.cuda, support.near, support.raises

describe("a captured graph #gpu", function()
    it("runs only when replayed, on the matrices' values at that time", function()
        local x, total = Float({ { 1, 2 }, { 3, 4 } }), Float(1, 2)
        local graph, square = cuda.capture(function()
            local product = x * x
            total:add(total, Float(2, 2):add_row(product:colsum()):colmean())
            return product
        end)
        near({ { 0, 0 } }, total)
        graph:replay()
        x:fill(1)
        graph()
        near({ { 26, 36 } }, total)
        near({ { 2, 2 }, { 2, 2 } }, square)
    end)

    it("keeps its matrices alive", function()
        local y = Float(300, 300)
        local x = Float(300, 300):fill(3)
        local graph = cuda.capture(function() y:copy_from(x * 2) end)
        x:free()
        collectgarbage()
        local others = { Float(300, 300):fill(9), Float(300, 300):fill(9) }
        graph:replay()
        near({ 6, 6, 9, 9 }, { y:min(), y:max(), others[1]:min(), others[2]:min() })
    end)

    it("keeps no memory for each of its BFloat16 products", function()
        local x, sums = nerv.CuMatrixBFloat16(1024, 1024):fill(1), nerv.CuMatrixBFloat16(1024, 1024)
        collectgarbage()
        local before = cuda.memory().active
        local graph = cuda.capture(function()
            for k = 1, 32 do
                sums:mul(x:cols(0, 32 * k), x:rows(0, 32 * k))
            end
        end)
        assert.is_true(cuda.memory().active - before < 64 * 2 ^ 20)
        graph:replay()
        near({ 1024, 1024 }, { sums:min(), sums:max() })
    end)

    it("keeps the owner of wrapped memory alive", function()
        local y, watch = Float(1, 4), setmetatable({ { memory = Float(1, 4):fill(3) } }, { __mode = "v" })
        local graph = (function(owner)
            local wrapped = Float.wrap(owner.memory:ptr() + 0, 1, 4, { owner = owner })
            return cuda.capture(function() y:copy_from(wrapped) end)
        end)(watch[1])
        collectgarbage()
        collectgarbage()
        graph:replay()
        near({ 12, 12 }, { y:sum(), watch[1].memory:sum() })
    end)

    it("survives garbage that is collected while it is recorded", function()
        local y, doomed = Float(2, 2), Float(500, 500)
        local garbage = { Float(500, 500), cuda.Stream(), nerv.CuTexture(4, 4) }
        cuda.capture(function()
            garbage = nil
            doomed:free()
            collectgarbage()
            y:fill(garbage or 1)
        end):replay()
        near(4, y:sum())
    end)

    it("draws the random numbers that its ops would", function()
        local a, b = Float(5, 7), Float(5, 7)
        local function draw() a:add(a:uniform(), b:normal()) end
        local function twice(run)
            nerv.seed(3)
            run()
            local first = a:clone()
            run()
            return nerv.vcat({ first, a, b:uniform() })
        end
        near(twice(draw), twice(cuda.capture(draw)))
    end)

    it("takes in other streams that wait and are waited for", function()
        local side, x, y = cuda.Stream(), Float(64, 64):fill(1), Float(64, 64)
        cuda.capture(function()
            side:wait(cuda.current_stream()):run(y.mul, y, x, x)
            cuda.current_stream():wait(side)
            y:add(y, 1)
        end):replay()
        near(65, y:max())
        raises(function()
            cuda.capture(function() side:run(y.fill, y, 1) end)
        end, "must first wait")
        raises(function()
            cuda.capture(function() side:wait(cuda.current_stream()):run(y.fill, y, 1) end)
        end, "must wait for")
        near(65, side:run(y.max, y))
    end)

    it("explains what cannot be captured, and leaves the stream usable", function()
        local m, on_host = Float(2, 2), nerv.MMatrixFloat(2, 2)
        for cause, body in pairs({
            ["a copy or a read between the host and the GPU"] = function() m:sum() end,
            ["an op on a host matrix"] = function() on_host:fill(1) end,
            ["a wait for the GPU"] = cuda.synchronize,
            ["another capture"] = function() cuda.capture(print) end,
            ["an event"] = function() cuda.Event():record() end,
        }) do
            raises(function() cuda.capture(body) end, "capture_spec.lua", cause .. " cannot be captured")
            near(4, m:fill(1):sum())
        end
    end)
end)
