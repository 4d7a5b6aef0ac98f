local native = require("nerv.native").beams
local support = require("spec.support")

local Float = nerv.MMatrixFloat
local END, FIRST_TIME, NEVER = 3, 4, -math.huge

support.on_each_device("beams", function(device)
    local function beams_of(beam)
        local beams = { end_label = END, first_time = FIRST_TIME, progress = device.Int(1, 3) }
        beams.trail, beams.endings, beams.limits =
            device.Double(5 * beam, 4), device.Double(beam, 3), device.Float(beam, 2)
        beams.tokens, beams.parents = device.Int(beam, 1), device.Int(beam, 1)
        return beams
    end

    local function extend(beams, rows)
        local scores = device.Float(rows)
        native.extend_beams(beams, scores, device.Float(#rows, 1), (select(2, scores:rowtopk(#rows + 1))))
    end

    it("keep a parent's row for its best successor, and finish when as many have ended as they hold", function()
        local beams, none = beams_of(2), { -9, -9, -9, -9 }
        extend(beams, { { -2, -1, -5, -9 }, { 0, 0, 0, 0 } })
        assert.same({ { 1, 0 }, { 0, 0 } }, nerv.hcat({ beams.tokens, beams.parents }):totable())
        extend(beams, { none, { -3, -4, -1, -2 } })
        assert.same({ { 0, 1 }, { 2, 1 } }, nerv.hcat({ beams.tokens, beams.parents }):totable())
        assert.same({ { 2, 1, 0 } }, beams.progress:totable())
        for _ = 1, 2 do
            extend(beams, { { -9, -9, -9, -1 }, none })
            assert.same({ { 3, 2, 1 } }, beams.progress:totable())
            assert.same({ { 1, 1, -4 }, { 2, 0, -6 } }, beams.endings:totable())
        end
    end)

    it("keep times in pairs that never go back", function()
        local beams = beams_of(1)
        local cases = { { 5, 0, math.huge }, { 1, 0, 6 }, { 6, NEVER, 6 }, { 6, 0, math.huge }, { 0, 0, 7 } }
        for _, case in ipairs(cases) do
            extend(beams, Float(1, 8):fill(-9):set(0, case[1], 0):totable())
            assert.same({ { case[2], case[3] } }, beams.limits:totable())
        end
        extend(beams, { { 0, -9, -9, -9, -9 } })
        assert.equal(5, beams.progress:get(0, 0))
    end)

    it("note a NaN", function()
        local beams = beams_of(1)
        extend(beams, { { 0, 0 / 0, 0, 0 } })
        assert.equal(2, beams.progress:get(0, 2))
    end)

    it("put rows into caches, and copy a parent's", function()
        for _, width in ipairs({ 1, 11, 3000 }) do
            local function wide(list) return Float({ list }):trans() * Float(1, width):fill(1) end
            local function column(list) return device.Int({ list }):trans() end
            local caches = wide({ 1, 2, 3, 4, 5, 6, 7, 8 }):to(device.BFloat16)
            native.put_rows(caches, wide({ 9, 10, 11 }):to(device.BFloat16), column({ 6, 8, -1 }))
            native.follow_parents(caches, column({ 1, 1 }), column({ 1, 1 }), 2)
            support.near(wide({ 3, 2, 3, 4, 9, 6, 9, 8 }), caches)
        end
    end)
end)
