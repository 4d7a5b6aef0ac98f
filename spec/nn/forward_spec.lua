-- What `net:forward` keeps between calls must never show in its results.
local gpu = require("spec.support.gpu")
local native = require("nerv.native")
local support = require("spec.support")
local trace = require("nerv.engine.trace")

local Float, near, nn = nerv.MMatrixFloat, support.near, nerv.nn

local function network(device, makers, width)
    nerv.seed(1)
    return nn.sequential(makers, { dim_in = width or 8, device = device.name })
end

local function mixed(device)
    local front = nn.tdnn(32, { stride = 2, padding = "valid" })
    return network(device, { front, nn.group_norm(32), nn.gelu(), nn.attention({ heads = 2 }), nn.affine(20) })
end

---What the same layers give with none of `forward`'s shortcuts.
local function plainly(net, x) return net(x:to(getmetatable(net:params()[1].trans))) end

local function distance(expected, actual) return (actual - expected):norm() / expected:norm() end

---Counts the calls of a function of a table, until the spec ends.
local function counted(owner, name, finally)
    local original, counter = owner[name], { calls = 0 }
    finally(function() owner[name] = original end)
    owner[name] = function(...)
        counter.calls = counter.calls + 1
        return original(...)
    end
    return counter
end

local function check_lengths(net)
    local inputs, outputs = {}, {}
    for k, frames in ipairs({ 100, 100, 99, 98, 97, 100, 3, 4, 3, 300, 98, 100 }) do
        inputs[k] = Float(frames, 8):normal()
        outputs[k] = net:forward(inputs[k])
    end
    for k, x in ipairs(inputs) do
        near(plainly(net, x), outputs[k], 1e-4, k)
    end
    for _, lengths in ipairs({ { 40, 60 }, { 60, 40 }, { 41, 59 }, { 98, 2 }, { 97, 3 }, { 50, 50 } }) do
        local list = { Float(lengths[1], 8):normal(), Float(lengths[2], 8):normal() }
        for b, y in ipairs(net:forward(list)) do
            near(plainly(net, list[b]), y, 1e-4, lengths[1])
        end
    end
end

support.on_each_device("net:forward", function(device)
    it(
        "gives results that later calls leave alone, at lengths that repeat and that do not",
        function() check_lengths(mixed(device)) end
    )

    it("gives the same bits at each call", function()
        local net, x = mixed(device), Float(70, 8):normal()
        for _, precision in ipairs({ "fp32", "bf16" }) do
            local first = net:forward(x, { precision = precision })
            for _ = 1, 3 do
                near(first, net:forward(x, { precision = precision }), 0)
            end
        end
    end)

    it("follows every kind of change to weights", function()
        local net, x = network(device, { nn.affine(32) }, 64), Float(9, 64):normal()
        local layer, pointer = net:layers()[1], nil
        local trainer = nerv.Trainer(net, { loss = nn.mse(), optimizer = nerv.optim.sgd({ lrate = 3 }) })
        local changes = {
            function() layer.ltp.trans:normal() end,
            function() layer.ltp.trans:rows(3, 9):fill(2) end,
            function() layer.ltp.trans = device.Float(64, 32):normal() end,
            function() trainer:step(x, Float(9, 32)) end,
            function() layer.ltp = network(device, { nn.affine(32) }, 64):params()[1] end,
            function() layer.bp = nil end,
        }
        if device.name == "host" then
            table.insert(changes, function() pointer = layer.ltp.trans:ptr() end)
            table.insert(changes, function() pointer[0] = pointer[0] + 100 end)
        end
        for k, change in ipairs(changes) do
            for precision, tolerance in pairs({ fp32 = 1e-5, bf16 = 1e-2 }) do
                for _ = 1, 3 do
                    net:forward(x, { precision = precision })
                end
                change()
                local y = net:forward(x, { precision = precision })
                assert.is_true(distance(plainly(net, x), y) < tolerance, k .. precision)
            end
        end
        layer.ltp.trans:free()
        support.raises(function() net:forward(x) end, "freed")
    end)

    it("calls a pure function again only after a change, and any other each time", function()
        for _, is_pure in ipairs({ true, false }) do
            local calls, conf, x = 0, { gains = { 2 } }, device.Float(5, 8):normal()
            local scaled = nn.define("spec.scaled", function(self, y)
                calls = calls + 1
                return y * (self.conf.gains[2] or self.conf.gains[1])
            end, { pure = is_pure })
            local net = network(device, { nn.residual({ scaled(conf) }) })
            calls = 0
            for _, change in ipairs({ { 1, 2 }, { 1, 3 }, { 2, 5 } }) do
                conf.gains[change[1]] = change[2]
                for _ = 1, 4 do
                    near(x:normal() * (1 + change[2]), net:forward(x), 1e-5)
                end
            end
            assert.equal(is_pure and 3 or 12, calls)
        end
    end)

    it("follows a change inside anything that a pure function finds in `self`", function()
        local gains, exposed = device.Float(1, 8):fill(1), device.Float(1, 8):fill(1)
        local object, defaults, gain = setmetatable({ gain = 1 }, {}), { gain = 1 }, 1
        local teacher, x = network(device, { nn.affine(32) }), device.Float(5, 8):normal()
        exposed:ptr()
        for name, case in pairs({
            ["an exposed matrix"] = { { m = exposed }, function(self, y) return y + self.conf.m end },
            ["an element"] = { { m = gains }, function(self, y) return y * self.conf.m:get(0, 0) end },
            ["a matrix that is read twice"] = {
                { m = gains },
                function(self, y) return y + self.conf.m + self.conf.m:sum() end,
            },
            ["an object"] = { { object = object }, function(self, y) return y * self.conf.object.gain end },
            defaults = { setmetatable({}, { __index = defaults }), function(self, y) return y * self.conf.gain end },
            ["a function"] = { { f = function(y) return y * gain end }, function(self, y) return self.conf.f(y) end },
            ["a network"] = { { net = teacher }, function(self, y) return self.conf.net:forward(y) end },
            ["its gconf"] = { {}, function(self, y) return y * (self.gconf.gain or 1) end },
        }) do
            local net = network(device, { nn.define("spec.reading", case[2], { pure = true })(case[1]) })
            for _ = 1, 4 do
                near(net(x), net:forward(x), 1e-4, name)
                gain = gain + 1
                object.gain, defaults.gain, net:layers()[1].gconf.gain = gain, gain, gain
                gains:fill(gain)
                exposed:fill(gain)
                teacher:params()[1].trans = device.Float(8, 32):normal()
            end
        end
    end)

    it("traces the library's layers once", function()
        local inner = network(device, { nn.conformer({ blocks = 1, width = 16, heads = 2, window = { 4, 2 } }) })
        local net, x = network(device, { inner, nn.tdnn(16, { groups = 4 }), nn.pool() }), Float(20, 8)
        net:forward(x)
        local recording = counted(trace, "param", finally)
        net:forward(x)
        assert.equal(0, recording.calls)
    end)

    it("follows the lengths in a pure function that reads them", function()
        local counting = nn.define("spec.counting", function(_, x) return x + x:nrow() end, { pure = true })
        check_lengths(network(device, { nn.affine(4), counting() }))
    end)

    it("convolves as the layer does, in any window and groups", function()
        local list = { Float(150, 96):normal(), Float(1, 96):normal(), Float(0, 96), Float(70, 96):normal() }
        for _, options in ipairs({
            { kernel = 3, stride = 2, padding = "valid" },
            { kernel = 7, dilation = 2, padding = "causal" },
            { kernel = 128, groups = 2, padding = { 64, 63 } },
            { kernel = 67, groups = 3, padding = "same" },
            { kernel = 2, groups = 2, padding = "valid" },
            { kernel = 3, groups = 2, stride = 3 },
        }) do
            local net = network(device, { nn.tdnn(options.groups == 3 and 192 or 96, options), nn.tanh() }, 96)
            for precision, tolerance in pairs({ fp32 = 1e-4, bf16 = 3e-2 }) do
                for b, y in ipairs(net:forward(list, { precision = precision })) do
                    near(plainly(net, list[b]), y, tolerance, options.kernel .. precision)
                end
            end
        end
    end)

    it("normalizes over long utterances that lie far from zero", function()
        for _, width in ipairs({ 1, 21, 264 }) do
            local net = network(device, { nn.group_norm(width) }, width)
            local list = { Float(5000, width):normal() + 100, Float(0, width), Float(7, width):normal() }
            for b, y in ipairs(net:forward(list)) do
                near(plainly(net, list[b]), y, 1e-4, width)
            end
        end
        local net, x = network(device, { nn.affine(24), nn.group_norm(24) }), Float(3000, 8):normal()
        assert.is_true(distance(plainly(net, x), net:forward(x, { precision = "bf16" })) < 1e-2)
    end)
end)

describe("net:forward on the host", function()
    it("gives the same with sizes that are rounded up as on the GPU", function()
        local new, net = trace.new, mixed(support.host)
        finally(function() trace.new = new end)
        function trace.new(settings)
            settings.rounds = settings.rounds ~= nil or nil
            return new(settings)
        end
        check_lengths(net)
    end)

    it("packs weights once", function()
        local net, packing = mixed(support.host), counted(native.panels, "pack", finally)
        for frames = 20, 24 do
            net:forward(Float(frames, 8))
        end
        assert.equal(native.machine.simd() == "baseline" and 0 or 4, packing.calls)
    end)

    it("rounds only if it is asked itself", function()
        local net, x = network(support.host, { nn.affine(64) }, 600), Float(7, 600):normal()
        local exact = net:forward(x)
        near(exact, nerv.cuda.with_precision("bf16", net.forward, net, x), 0)
        assert.is_true(distance(exact, net:forward(x, { precision = "bf16" })) < 4e-3)
        assert.is_true(distance(exact, net:forward(x, { precision = "int8" })) < 1.5e-2)
    end)

    it("leaves a script's layer the operands that it keeps", function()
        local Keeper, kept = nerv.class("spec.KeepingLayer", "nerv.TanhLayer"), {}
        function Keeper.propagate(_, input, output) table.insert(kept, output[1]:copy_from(input[1])) end
        local keeper = Keeper("keeper", { cumat_type = Float }, { dim_in = { 8 }, dim_out = { 8 } })
        local net = network(support.host, { keeper, nn.relu() })
        for k = 1, 3 do
            net:forward(Float(4, 8):fill(k))
        end
        assert.same({ 1, 2, 3 }, { kept[1]:max(), kept[2]:max(), kept[3]:max() })
    end)
end)

describe("net:forward #gpu", function()
    local cuda = nerv.cuda

    it("captures few graphs for ever new lengths, each once", function()
        local net, captures = mixed(support.cuda), counted(cuda, "capture", finally)
        for frames = 512, 257, -1 do
            net:forward(Float(frames, 8))
        end
        assert.equal(8, captures.calls)
        support.raises(function() net:forward(Float(1, 8), { precision = "int8" }) end, "is for the host")
    end)

    it("takes narrow groups in one kernel", function()
        local net = network(support.cuda, { nn.tdnn(96, { groups = 2 }) }, 96)
        local listing = nerv.explain(net.forward, net, Float(9, 96), { precision = "bf16" })
        if not native.chain.can_multiply(nerv.CuMatrixFloat, 64, 128) then return support.skip("not Hopper") end
        assert.matches("convolve", listing)
    end)

    it("gives its memory back when that runs out, at a trim, and when it is collected", function()
        local MiB, x = 2 ^ 20, Float(4096, 8)
        local net = network(support.cuda, { nn.affine(4096), nn.relu(), nn.affine(8) })
        local function fill_arena()
            for _ = 1, 3 do
                net:forward(x)
            end
            collectgarbage()
        end
        fill_arena()
        local kept, before = cuda.memory().active, gpu.settled_memory().active
        assert.is_true(kept > before + 128 * MiB)

        fill_arena()
        finally(function() cuda.set_limit(nil) end)
        cuda.set_limit(cuda.memory().active + 16 * MiB)
        nerv.CuMatrixByte(1, 128 * MiB):free()
        cuda.set_limit(nil)

        fill_arena()
        net = nil
        for _ = 1, 5 do
            collectgarbage()
        end
        assert.is_true(cuda.memory().active <= before)
    end)

    it("keeps no arena of more than an eighth of the memory", function()
        local net, x = network(support.cuda, { nn.affine(4096), nn.relu(), nn.affine(8) }), Float(4096, 8):normal()
        local expected, before = plainly(net, x), gpu.settled_memory().active
        finally(function() cuda.set_limit(nil) end)
        cuda.set_limit(before + 2 ^ 28)
        for _ = 1, 3 do
            near(expected, net:forward(x), 1e-4)
        end
        assert.is_true(cuda.memory().active < before + 2 ^ 26)
    end)

    it("may be called from two streams, and within a script's graph", function()
        local net, other = network(support.cuda, { nn.affine(512), nn.tanh(), nn.affine(8) }), cuda.Stream()
        local a, b = support.cuda.Float(2000, 8):normal(), support.cuda.Float(2000, 8):normal()
        local outputs = {}
        for k = 1, 20 do
            outputs[k] = k % 2 == 0 and other:run(net.forward, net, a) or net:forward(b)
        end
        cuda.synchronize()
        for k, y in ipairs(outputs) do
            near(plainly(net, k % 2 == 0 and a or b), y, 1e-4)
        end
        local graph, y = cuda.capture(function() return net:forward(a) end)
        a:normal()
        graph:replay()
        net:forward(b)
        near(plainly(net, a), y, 1e-4)
    end)
end)
