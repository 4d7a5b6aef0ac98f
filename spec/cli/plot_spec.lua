local learning_curves = require("nerv.plot.learning_curves")
local support = require("spec.support")

local RUN = [[
{"event":"start","version":1}
{"event":"step","epoch":1,"step":10,"loss":4,"accuracy":0.25,"lrate":0.5}
{"event":"step","epoch":1,"step":20,"loss":null,"accuracy":0.5,"lrate":0.5}
{"event":"epoch","epoch":1,"step":25,"loss":3,"validation_loss":3.5,"lrate":0.5}
{"event":"yet to be invented"}
{"event":"step","epoch":2,"step":30,"loss":2,"accuracy":0.75,"lrate":0.25,"new":[]}
{"event":"epoch","epoch":2,"step":50,"loss":2,"validation_loss":3.75,"lrate":0.25,"rejected":true}
]]

local function run_with(metrics)
    local folder = support.scratch_folder()
    support.write_file(folder .. "/metrics.jsonl", metrics)
    return folder
end

local function points(curve) return nerv.vcat({ curve.x, curve.y }) end

describe("nerv plot", function()
    it("draws each step's loss, accuracy and learning rate, and each epoch's validation", function()
        local loss, accuracy, lrate = unpack(learning_curves.charts({ run_with(RUN) }))
        support.near({ { 10, 20, 30 }, { 4, 0 / 0, 2 } }, points(loss.curves[1]))
        support.near({ { 25, 50 }, { 3.5, 3.75 } }, points(loss.curves[2]))
        support.near({ { 10, 20, 30 }, { 25, 50, 75 } }, points(accuracy.curves[1]))
        support.near({ { 10, 20, 30 }, { 0.5, 0.5, 0.25 } }, points(lrate.curves[1]))
        assert.same({ "1 NaN", "rejected epochs: 2" }, loss.notes)
    end)

    it("reads what fit writes", function()
        local nn, folder = nerv.nn, support.scratch_folder()
        local data = { input = nerv.MMatrixFloat(8, 3):normal(), target = nerv.MMatrixInt(8, 1) }
        local net = nn.sequential({ nn.affine(2) }, { dim_in = 3, device = "host" })
        local trainer = nerv.Trainer(net, { loss = nn.softmax_ce(), optimizer = nerv.optim.sgd({ lrate = 0.5 }) })
        local epochs =
            trainer:fit(data, { epochs = 2, batch_size = 4, log_every = 1, validation = data, checkpoint = folder })
        local loss, accuracy, lrate = unpack(learning_curves.charts({ folder }))
        support.near({ { 2, 4 }, { epochs[1].validation_loss, epochs[2].validation_loss } }, points(loss.curves[2]))
        support.near(100 * epochs[2].validation_accuracy, accuracy.curves[2].y:get(0, 1))
        support.near({ { 1, 2, 3, 4 }, { 0.5, 0.5, 0.5, 0.5 } }, points(lrate.curves[1]))
    end)

    it("draws a run that is cut off at any byte, as far as its lines are whole", function()
        local folder = support.scratch_folder()
        for length = 0, #RUN do
            support.write_file(folder .. "/metrics.jsonl", RUN:sub(1, length))
            local _, steps = RUN:sub(1, length):gsub('{"event":"step"[^\n]*}', "")
            assert.equal(steps, learning_curves.charts({ folder })[1].curves[1].y:ncol())
        end
    end)

    it("reads the file as an editor or a crash may leave it", function()
        local expected = support.nerv("plot", run_with(RUN)).out
        assert.matches("loss\n.*training.*validation.*accuracy.*learning rate", expected)
        local from_windows = "\239\187\191" .. RUN:gsub("\n", "\r\n\r\n")
        for _, variant in ipairs({ from_windows, RUN:sub(1, -2), RUN .. ("\0"):rep(99) }) do
            assert.equal(expected, support.nerv("plot", run_with(variant) .. "/metrics.jsonl").out)
        end
    end)

    it("compares runs in a file", function()
        local first, second = run_with(RUN), run_with(RUN)
        assert.equal(0, support.nerv("plot", first, second, "--log", "--file", first .. "/a.svg").status)
        local svg = support.read_file(first .. "/a.svg")
        assert.matches(">" .. first .. "<.*>" .. second .. ", validation<", svg)
    end)

    it("says in one line what is wrong", function()
        for _, case in ipairs({
            { 1, "metrics.jsonl: No such file", support.scratch_folder() },
            { 1, "line 2 is not a record", run_with('{"event":"start","version":1}\n{"eve\n' .. RUN) },
            { 1, "line 1 has no step", run_with('{"event":"step"}\n') },
            { 1, "has version 2, and this nerv reads 1", run_with('{"event":"start","version":2}\n') },
            { 1, "plot: file must be a path that ends in .png or .svg", run_with(RUN), "--file", "a.pdf" },
            { 2, "missing argument" },
        }) do
            local result = support.nerv("plot", unpack(case, 3))
            assert.equal(case[1], result.status)
            assert.matches("^nerv plot: [^\n:]*[^\n]*\n$", result.err)
            assert.matches(case[2], result.err, 1, true)
            assert.is_nil(result.err:find("plot: plot"))
        end
    end)
end)
