local kit = require("spec.sequence.kit")
local support = require("spec.support")

local nn = nerv.nn

-- The sum of an utterance's frames so far.
local Running = nerv.class("nerv.SpecRunningSum", "nerv.Layer")
Running.spans_frames = true

function Running:propagate(input, output)
    local carry = self.gconf.carry or {}
    for t = 0, input[1]:nrow() - 1 do
        carry[self] = input[1]:rows(t, t + 1) + (carry[self] or 0)
        output[1]:rows(t, t + 1):copy_from(carry[self])
    end
end

local Centred = nerv.class("nerv.SpecCentred", "nerv.Layer")
Centred.needs_whole_utterance = true

function Centred:propagate(input, output) output[1]:copy_from(input[1] - input[1]:colmean()) end

local Halved = nerv.class("nerv.SpecHalvedResidual", "nerv.ResidualLayer")

function Halved:propagate(input, output)
    nerv.ResidualLayer.propagate(self, input, output)
    output[1]:mul_elem(output[1], 0.5)
end

support.on_each_device("batches of utterances", function(device)
    it("are packed frame by frame, and unpacked again", function()
        local list = { device.Short({ { 1, 2 }, { 3, 4 } }), device.Short(0, 2), support.host.Float({ { 5, 6 } }) }
        local x, lengths = nn.pack(list)
        assert.equal(device.Short, getmetatable(x))
        assert.same({ { 1, 2 }, { 0, 0 }, { 5, 6 }, { 3, 4 }, { 0, 0 }, { 0, 0 } }, x:totable())
        assert.same({ { 2 }, { 0 }, { 1 } }, lengths:totable())
        support.near(list, nn.unpack(x, lengths))
        support.near({ { { 2 } }, {}, { { 6 } } }, nn.unpack(x:cols(1, 2), device.Float({ { 1, 0, 1 } })))
    end)

    it("give each utterance what it gets alone, with zeros in the padding", function()
        local net, lengths = kit.mixed_network(device, 4), { 9, 0, 23, 1, 2 }
        local inputs = kit.utterances(support.host.Float, lengths, kit.WIDTH)
        local x = nerv.vcat({ nn.pack(inputs), support.host.Float(3 * #lengths, kit.WIDTH) })
        local y, after = net:forward(kit.poisoned(x, lengths), { lengths = lengths })
        assert.same({ { 5 }, { 0 }, { 12 }, { 1 }, { 1 } }, after:totable())
        local alone = {}
        for b, utterance in ipairs(inputs) do
            alone[b] = net:forward(utterance)
        end
        support.near(nerv.vcat({ nn.pack(alone), device.Float(#lengths, 4) }), y, 1e-5)
        support.near(alone, net:forward(inputs), 1e-5)
        assert.equal(23, net:forward(inputs, { upto = "gelu1" })[3]:nrow())
        assert.same({}, net:forward({}))
    end)

    it("leave no lengths behind in gconf", function()
        local net = kit.mixed_network(device, 4)
        net:forward(kit.utterances(device.Float, { 3, 4 }, kit.WIDTH))
        net:stream():forward(device.Float(9, kit.WIDTH))
        local gconf = net:layers()[1].gconf
        assert.same({}, { gconf.lengths, gconf.carry })
    end)
end)

support.on_each_device("a stream", function(device)
    it("gives the whole utterance's output, however it is cut", function()
        local net = kit.mixed_network(device, 4)
        local stream = net:stream()
        for length = 0, 24 do
            local x, pieces, first = support.host.Float(length, kit.WIDTH):normal(), {}, 0
            while first < length - 2 do
                local stop = math.min(length, first + math.random(0, 6))
                table.insert(pieces, stream:forward(x:rows(first, stop)))
                first = stop
            end
            table.insert(pieces, stream:finish(x:rows(first, length)))
            support.near(net:forward(x), nerv.vcat(pieces), 1e-5)
        end
    end)

    it("gives each frame as early as it can, and keeps nothing of the caller's chunk", function()
        local options = { dim_in = 1, device = device.name }
        local stream, chunk, counts =
            nn.sequential({ nn.stack(2, { stride = 3 }) }, options):stream(), device.Float(1, 1), {}
        for t = 1, 7 do
            counts[t] = stream:forward(chunk:fill(t)):totable()
        end
        assert.same({ {}, { { 1, 2 } }, {}, {}, { { 4, 5 } }, {}, {} }, counts)
        chunk:fill(0)
        assert.same({ { 7, 0 } }, stream:finish():totable())
    end)

    it("carries a user's state, apart from that of other streams", function()
        local net = nn.sequential({ nn.residual({ nn.layer(Running) }) }, { dim_in = 1, device = device.name })
        local first, second, one = net:stream(), net:stream(), device.Float({ { 1 } })
        local function next_of(stream) return stream:forward(one):get(0, 0) end
        assert.same({ 2, 3, 2, 4 }, { next_of(first), next_of(first), next_of(second), next_of(first) })
        support.raises(function() first:forward(device.Float(1, 2)) end, "the network takes 1 columns")
        assert.equal(5, first:finish(one):get(0, 0))
        assert.equal(2, next_of(first))
    end)

    it("runs a derived class's own propagate, and a layer that stands in two DAGs", function()
        local gru = nn.sequential({ nn.gru(2) }, { dim_in = 2, device = device.name }):layers()[1]
        local halved = Halved("halved", gru.gconf, { dim_in = { 2 }, dim_out = { 2 }, layers = { gru } })
        local net, x = nn.sequential({ halved, kit.dag("dag", { gru }) }), device.Float(5, 2):normal()
        local stream = net:stream()
        support.near(net:forward(x), nerv.vcat({ stream:forward(x:rows(0, 2)), stream:finish(x:rows(2, 5)) }), 1e-6)
    end)
end)

describe("utterances", function()
    local Float = nerv.MMatrixFloat

    it("that do not go with their lengths are refused", function()
        local net, x = kit.mixed_network(support.host, 4), Float(6, kit.WIDTH)
        local function forward(lengths)
            return function() net:forward(x, { lengths = lengths }) end
        end
        support.raises(forward({ 1, 1, 1, 1 }), "MMatrixFloat 6x5 does not hold 4 utterances")
        support.raises(forward({}), "does not hold 0 utterances")
        for _, bad in ipairs({ 4, -1, 1.5, 0 / 0, "2" }) do
            support.raises(forward({ 3, bad }), "the length of utterance 2 must be a whole number from 0 to 3")
        end
        support.raises(forward({ [0] = 3, 3 }), "entry 2 is missing")
        support.raises(forward(Float(2, 3)), "the lengths must be a list, not MMatrixFloat 2x3")
        support.raises(function() net:forward({ x }, { lengths = { 6 } }) end, "takes no lengths")
    end)

    it("of the wrong kind are named", function()
        local net = kit.mixed_network(support.host, 4)
        support.raises(function() net:forward({ Float(2, 5), Float(2, 4) }) end, "utterance 2 must have 5 columns")
        support.raises(function() nn.pack({ Float(2, 5), "a.wav" }) end, "utterance 2 must be a matrix")
        support.raises(function() nn.pack({}) end, "the list of utterances is empty")
    end)

    it("cannot be streamed through a layer that would give other results", function()
        local function stream_of(layer)
            return function() nn.sequential({ layer }, { dim_in = 2, device = "host" }):stream() end
        end
        local tdnn, gru = unpack(nn.sequential({ nn.tdnn(2), nn.gru(2) }, { dim_in = 2, device = "host" }):layers())
        support.raises(stream_of(kit.dag("dag", { tdnn })), "layer tdnn1 cannot hold frames back inside layer dag")
        local twice = kit.dag("outer", { kit.dag("first", { gru }), kit.dag("second", { gru }) })
        support.raises(stream_of(twice), "layer gru1 cannot carry two states inside layer outer")
        support.raises(stream_of(nn.layer(Centred, { id = "centred" })), "layer centred needs the whole utterance")
    end)

    it("stay whole for a user's layer that asks for that", function()
        for _, Class in ipairs({ Running, Centred }) do
            local net = nn.sequential({ nn.layer(Class), nn.affine(2) }, { dim_in = 2, device = "host" })
            local trainer = nerv.Trainer(net, { loss = nn.mse(), optimizer = nerv.optim.sgd({ lrate = 1 }) })
            support.raises(
                function() trainer:fit({ input = Float(4, 2), target = Float(4, 2) }) end,
                "looks across frames"
            )
        end
    end)
end)
