local gpu = require("spec.support.gpu")
local support = require("spec.support")

local near = support.near

local function pinned(nrow, ncol) return nerv.MMatrixFloat(nrow, ncol, { pinned = true }) end

describe("a pinned matrix #gpu", function()
    it("starts as zeros, also in reused memory", function()
        pinned(100, 39):fill(1):free()
        near(0, pinned(100, 39):norm())
        support.raises(function() nerv.CuMatrixFloat(1, 1, { pinned = true }) end, "only a host matrix")
    end)

    it("is not rewritten while its upload runs", function()
        local m, remote = pinned(1000, 39):fill(1), nerv.CuMatrixFloat(1000, 39)
        gpu.keep_busy()
        remote:copy_from(m)
        m:fill(2)
        near({ 1, 1 }, { remote:min(), remote:max() })
    end)

    it("is read only once its download has finished", function()
        for _, read in ipairs({ function(m) return m:get(999, 38) end, function(m) return m[999]:ptr()[38] end }) do
            local m, remote = pinned(1000, 39), nerv.CuMatrixFloat(1000, 39)
            gpu.keep_busy()
            m:copy_from(remote:fill(5))
            near(5, read(m))
        end
    end)

    it("copies without blocking, and waits only for its own copies", function()
        local early, late, remote = pinned(1000, 39), pinned(1000, 39), nerv.CuMatrixFloat(1000, 39):fill(5)
        early:copy_from(remote:copy_from(late:fill(5)))
        late:sum()
        local busy = gpu.keep_busy()
        remote:copy_from(late):copy_to(late)
        near(5, early:get(0, 0))
        assert.is_false(busy:done())
        near(5, late:get(0, 0))
        assert.is_true(busy:done())
    end)

    it("orders its copies across streams", function()
        local m, source, target = pinned(1000, 40), nerv.CuMatrixFloat(1000, 40):fill(3), nerv.CuMatrixFloat(1000, 40)
        nerv.cuda.Stream():run(function()
            gpu.keep_busy()
            m:copy_from(source)
        end)
        near(3, target:copy_from(m):min())
    end)

    it("is not handed out again while a copy reads it", function()
        local remote = nerv.CuMatrixFloat(1000, 40)
        local m = pinned(1000, 40):fill(1)
        gpu.keep_busy()
        remote:copy_from(m)
        m:free()
        pinned(1000, 40):fill(2)
        near(1, remote:max())
    end)

    it("copies between views and types", function()
        nerv.seed(1)
        local values = nerv.MMatrixFloat(50, 37):uniform(0, 100)
        for _, element_type in ipairs({ "Byte", "Half", "Int", "Float", "Double" }) do
            for _, margin in ipairs({ 0, 3 }) do
                local whole = pinned(50, 37 + margin)
                local view = whole:cols(margin, 37 + margin):copy_from(values)
                local remote = support.cuda[element_type](50, 42):cols(1, 38):copy_from(view)
                near(values:to(support.host[element_type]), view:fill(0):copy_from(remote))
                near(0, whole:cols(0, margin):norm())
            end
        end
    end)
end)
