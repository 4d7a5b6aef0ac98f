-- The time loop has one kernel for up to 512 units and another for more, and each multiplies in a way of its own at
-- each precision. What suits neither takes separate products.
local kit = require("spec.layers.recurrent_kit")
local support = require("spec.support")

local TOLERANCES = { fp32 = 1e-5, tf32 = 3e-3, bf16 = 2e-2 }

local function random_lengths(count, frames)
    local lengths = {}
    for b = 1, count do
        lengths[b] = b == 1 and frames or math.random(0, frames)
    end
    return lengths
end

for _, cell in ipairs({ "lstm", "gru" }) do
    describe(("nn.%s at each precision, on the #gpu,"):format(cell), function()
        local function compare(shape, count, frames, adjust)
            shape.cell, shape.inputs = cell, 9
            local host, gpu = kit.layer(nerv.MMatrixDouble, shape), kit.layer(nerv.CuMatrixFloat, shape)
            local lengths = random_lengths(count, frames)
            local x, dy = kit.batch(frames, lengths, 9), kit.batch(frames, lengths, host.dim_out[1])
            if adjust then adjust(dy) end
            local expected = kit.pass(kit.with_lengths(host, lengths), x, dy)
            kit.with_lengths(gpu, lengths)
            for precision, tolerance in pairs(TOLERANCES) do
                local first = nerv.cuda.with_precision(precision, kit.pass, gpu, x, dy)
                local worst, name = kit.worst_error(expected, first)
                assert(worst <= tolerance, ("in %s, %s is off by %g"):format(precision, name, worst))
                assert.equal(0, (kit.worst_error(first, nerv.cuda.with_precision(precision, kit.pass, gpu, x, dy))))
                worst, name = kit.worst_error(expected, nerv.cuda.with_precision(precision, kit.pass, gpu, x, dy, 4))
                assert(worst <= tolerance, ("in %s and aligned, %s is off by %g"):format(precision, name, worst))
            end
        end

        -- Part of a block, part of a team, more blocks than warps, whole teams, more teams than the GPU holds, and
        -- wide layers: with part of a quad, and with too few frames for one kernel.
        for _, case in ipairs({
            { 5, 1, 1 },
            { 33, 3, 9 },
            { 200, 11, 30 },
            { 280, 9, 6 },
            { 512, 32, 12 },
            { 500, 75, 5 },
            { 521, 19, 7 },
            { 522, 5, 3 },
        }) do
            local units, count, frames = unpack(case)
            it(("matches the host, and itself, with %d units and %d utterances"):format(units, count), function()
                compare({ units = units, bidirectional = true }, count, frames)
                compare({ units = units, layers = 2 }, count, frames)
            end)
        end

        -- On an H100: whole warpgroups, several launches of which the last has one utterance, two rounds, weights that
        -- overflow shared memory, and a batch that is left to separate products.
        for _, case in ipairs({
            { 640, 32, 9, true },
            { 700, 65, 6, true },
            { 1100, 3, 8, false },
            { 1700, 18, 5, false },
            { 1028, 250, 4, false },
        }) do
            local units, count, frames, bidirectional = unpack(case)
            it(
                ("matches the host, and itself, in one level of %d units and %d utterances"):format(units, count),
                function() compare({ units = units, bidirectional = bidirectional }, count, frames) end
            )
        end

        it("keeps gradients that lie outside the range of Half", function()
            for _, case in ipairs({ { 64, 1e-20 }, { 64, 1e20 }, { 516, 1e-15 }, { 516, 1e15 } }) do
                local units, scale = unpack(case)
                compare({ units = units }, 4, 20, function(dy) dy:mul_elem(dy, scale) end)
            end
        end)

        it("passes NaN on to the later frames of its own utterance only", function()
            for _, case in ipairs({
                { "fp32", 40, 0 },
                { "tf32", 40, 0 },
                { "tf32", 40, 1 },
                { "fp32", 516, 0 },
                { "tf32", 516, 0 },
                { "bf16", 516, 0 },
                { "bf16", 516, 1 },
            }) do
                local precision, units, unit = unpack(case)
                local layer = kit.layer(nerv.CuMatrixFloat, { cell = cell, inputs = 2, units = units })
                local state = nerv.CuMatrixFloat(2, 2 * units):set(0, unit, 0 / 0)
                layer.gconf.carry = { [layer] = { state } }
                local x, y = nerv.CuMatrixFloat(8, 2):normal(), nerv.CuMatrixFloat(8, units)
                nerv.cuda.with_precision(precision, layer.propagate, kit.with_lengths(layer, { 4, 4 }), { x }, { y })
                support.near({ { 0, units, 0, units, 0, units, 0, units } }, y:eq(y):rowsum():trans())
            end
        end)

        it("gives the same in chunks as whole", function()
            for _, units in ipairs({ 100, 520 }) do
                local layer = kit.layer(nerv.CuMatrixFloat, { cell = cell, inputs = 8, units = units })
                local x, whole = nerv.CuMatrixFloat(9, 8):normal(), nerv.CuMatrixFloat(9, units)
                for precision, tolerance in pairs(TOLERANCES) do
                    local chunked = whole:create()
                    nerv.cuda.with_precision(precision, function()
                        layer.gconf.carry = nil
                        layer:propagate({ x }, { whole })
                        layer.gconf.carry = {}
                        for _, range in ipairs({ { 0, 1 }, { 1, 5 }, { 5, 9 } }) do
                            layer:propagate({ x:rows(unpack(range)) }, { chunked:rows(unpack(range)) })
                        end
                    end)
                    support.near(whole, chunked, tolerance, precision)
                end
            end
        end)

        it("trains with CTC as the host does, and to the same bits twice", function()
            local nn = nerv.nn
            local function train(device, precision)
                nerv.seed(3)
                local layers = { nn[cell](48, { layers = 2, bidirectional = true }), nn.affine(5) }
                local net = nn.sequential(layers, { dim_in = 6, device = device })
                local optimizer, losses = nerv.optim.adam({ lrate = 0.003 }), {}
                local trainer = nerv.Trainer(net, { loss = nn.ctc(), optimizer = optimizer, precision = precision })
                -- Longer batches keep coming, so that graphs are replayed after the layer's memory has grown.
                for step = 1, 24 do
                    local frames, utterances = 8 + 8 * (step % math.ceil(step / 6)), {}
                    for b = 1, 3 do
                        utterances[b] = nerv.MMatrixFloat(frames - b + 1, 6):uniform(-1, 1)
                    end
                    trainer:step(utterances, { { 1, 2 }, { 3 }, { 4, 4 } })
                    losses[step] = math.log(trainer:loss())
                end
                return losses
            end
            local expected = train("host", "fp32")
            for precision, tolerance in pairs(TOLERANCES) do
                local losses = train("cuda", precision)
                support.near(expected, losses, math.max(tolerance, 1e-4), precision)
                assert.same(losses, train("cuda", precision))
            end
        end)

        it("serves any lengths from one graph", function()
            local cases = { { "fp32", 70 }, { "fp32", 300 }, { "tf32", 70 }, { "bf16", 70 }, { "bf16", 520 } }
            for _, case in ipairs(cases) do
                local precision, units = unpack(case)
                local layer =
                    kit.layer(nerv.CuMatrixFloat, { cell = cell, inputs = 4, units = units, bidirectional = true })
                kit.with_lengths(layer, { 6, 6, 6 })
                local x, dy = nerv.CuMatrixFloat(18, 4):normal(), nerv.CuMatrixFloat(18, 2 * units):normal()
                local function pass() return nerv.cuda.with_precision(precision, kit.pass, layer, x, dy) end
                pass()
                local graph, replayed = nerv.cuda.capture(pass)
                for _, lengths in ipairs({ { 2, 6, 0 }, { 5, 1, 3 } }) do
                    layer.gconf.lengths:copy_from(nerv.MMatrixInt({ lengths }):trans())
                    graph:replay()
                    assert.equal(0, (kit.worst_error(pass(), replayed)))
                end
            end
        end)
    end)
end
