local support = require("spec.support")

-- Returns what `fn` prints through nerv.printf, and what it returns.
local function printed(fn, ...)
    local printf, lines = nerv.printf, {}
    nerv.printf = function(...) table.insert(lines, nerv.sprintf(...)) end
    local succeeded, result = pcall(fn, ...)
    nerv.printf = printf
    assert(succeeded, result)
    return table.concat(lines), result
end

local function by_op(rows)
    local found = {}
    for _, row in ipairs(rows) do
        found[row.op] = { row.device, row.calls, row.bytes }
        assert.is_true(row.seconds > 0)
    end
    return found
end

support.on_each_device("nerv.profile", function(device)
    it("gives each op's calls, time and bytes", function()
        local x, y, row = device.Float(10, 25), device.Float(10, 25), device.Float(1, 25)
        local text, rows = printed(nerv.profile, function(count)
            for _ = 1, count do
                y:sigmoid(x)
            end
            y:add_row(row)
            y:rows(0, x:nrow() - 5):rowsum()
        end, 3)
        local on = device.name
        assert.same({ sigmoid = { on, 3, 6000 }, add_row = { on, 1, 2100 }, rowsum = { on, 1, 520 } }, by_op(rows))
        assert.matches("\nsigmoid +" .. on .. " +3 +[%d.]+ +[%d.]+%% +[%d.]+\n", text)
    end)

    it("nests, and stops measuring after an error", function()
        local x = device.Float(1, 1)
        local inner
        local _, outer = printed(nerv.profile, function()
            inner = nerv.profile(function() x:fill(1) end)
            x:fill(2)
        end)
        assert.same({ 1, 2 }, { by_op(inner).fill[2], by_op(outer).fill[2] })

        support.raises(function() nerv.profile(error, "it broke") end, "it broke")
        nerv.CuMatrix.clear_profile()
        x:fill(3)
        assert.equal("", (printed(nerv.CuMatrix.print_profile)))
    end)
end)

describe("print_profile", function()
    local SCRIPT = [[
        local m = nerv.MMatrixFloat(2, 2)
        m:tanh(m)
        nerv.CuMatrix.clear_profile()
        m:exp(m)
        nerv.CuMatrix.print_profile()
    ]]

    it("shows what a whole script did since clear_profile, under NERV_PROFILE=1", function()
        local out = support.shell("NERV_PROFILE=1 ./nerv -e " .. support.quote(SCRIPT)).out
        assert.matches("^op [^\n]*\nexp +host +1 [^\n]*\n$", out)
    end)

    it("says how to turn profiling on", function()
        local result = support.nerv("-e", SCRIPT)
        assert.equal("", result.out)
        assert.matches("NERV_PROFILE=1", result.err)
    end)
end)
