local support = require("spec.support")
local nn = nerv.nn

local RECORDED = "spec/fixtures/recurrent/tagger.safetensors"
local TORCH = {
    layout = "torch",
    names = {
        embedding1 = "table",
        tdnn1 = "conv",
        ["residual1.layer_norm1"] = "block.0",
        ["residual1.affine1"] = "block.1",
        gru1 = "lower",
        lstm1 = "upper",
    },
}

local function new_path() return support.scratch_folder() .. "/weights.safetensors" end

local function tensors_in(path)
    local tensors = {}
    for key, m, info in nerv.open(path):each() do
        tensors[key] = { values = m:totable(), shape = info.shape, stored = info.stored }
    end
    return tensors
end

local function weights_of(net)
    local weights = {}
    for _, param in ipairs(net:params()) do
        weights[param.id] = param.trans:totable()
    end
    return weights
end

support.on_each_device("net:import and net:export", function(device)
    local function network(dim_in, ...) return nn.sequential({ ... }, { dim_in = dim_in, device = device.name }) end

    local function tagger()
        return network(
            1,
            nn.embedding(6, 4),
            nn.tdnn(3, { kernel = 5 }),
            nn.residual({ nn.layer_norm(), nn.affine(3) }),
            nn.gru(2),
            nn.lstm(2, { bidirectional = true }),
            nn.affine(1, { id = "head" })
        )
    end

    it("take every kind of layer from PyTorch, and give the same tensors back", function()
        local net, path = tagger(), new_path()
        assert.same({ missing = {}, unused = {}, misshapen = {} }, net:import(RECORDED, TORCH))
        local recorded = nerv.open("spec/fixtures/recurrent/tagger-output.safetensors")
        support.near(recorded:get("y"), net:forward((recorded:get("x"))), 1e-5)
        net:export(path, TORCH)
        assert.same(tensors_in(RECORDED), tensors_in(path))
    end)

    it("use the parameters' own ids and shapes by default, as a saved model does", function()
        local net, exported, saved = tagger(), new_path(), new_path()
        net:export(exported)
        net:save(saved)
        assert.same(tensors_in(saved), tensors_in(exported))
        local other = tagger()
        other:import(saved)
        assert.same(weights_of(net), weights_of(other))
    end)

    it("rename one tensor, or drop a layer's name", function()
        local path = new_path()
        network(2, nn.affine(3)):export(path, { layout = "torch", names = { affine1 = "", ["affine1.bias"] = "b" } })
        local tensors = tensors_in(path)
        assert.same({ { 3, 2 }, { 3 } }, { tensors.weight.shape, tensors.b.shape })
    end)

    it("convert from any element type", function()
        local net, path = network(2, nn.affine(1)), new_path()
        local weight, bias = nerv.MMatrixBFloat16({ { 1.5 }, { -2 } }), nerv.MMatrixDouble({ { 0.25 } })
        nerv.save(path, { ["affine1.weight"] = weight, ["affine1.bias"] = bias })
        net:import(path)
        assert.same({ ["affine1.weight"] = { { 1.5 }, { -2 } }, ["affine1.bias"] = { { 0.25 } } }, weights_of(net))
    end)

    it("list all that does not match, and then change nothing unless told to", function()
        local path, source = new_path(), network(2, nn.affine(3), nn.affine(4), nn.affine(1, { id = "old" }))
        source:export(path, { layout = "torch" })
        local net = network(2, nn.affine(3), nn.affine(5), nn.affine(1, { id = "new" }))
        local expected = weights_of(net)
        support.raises(
            function() net:import(path, { layout = "torch" }) end,
            "missing from the file: new.weight, new.bias",
            "not in the network: old.bias, old.weight",
            "of another shape: affine2.weight is [4, 3], not [5, 3], affine2.bias is [4], not [5]"
        )
        assert.same(expected, weights_of(net))

        assert.same({
            missing = { "new.weight", "new.bias" },
            unused = { "old.bias", "old.weight" },
            misshapen = { "affine2.weight", "affine2.bias" },
        }, net:import(path, { layout = "torch", strict = false }))
        for _, id in ipairs({ "affine1.weight", "affine1.bias" }) do
            expected[id] = weights_of(source)[id]
        end
        assert.same(expected, weights_of(net))
    end)

    it("notice a forgotten layout even when the weights are square", function()
        local net, path = network(3, nn.affine(3)), new_path()
        net:export(path, { layout = "torch" })
        local before = weights_of(net)
        for _, strict in ipairs({ true, false }) do
            support.raises(
                function() net:import(path, { strict = strict }) end,
                "affine1.bias is [3]",
                'layout = "torch"'
            )
        end
        assert.same(before, weights_of(net))
    end)

    it("carry the parameters of a user's layer as they are", function()
        local Gain = nerv.class("spec.ExchangeGain", "nerv.Layer")
        function Gain:__init(id, gconf, conf)
            nerv.Layer.__init(self, id, gconf, conf)
            self.gain = nerv.BiasParam(id .. ".gain", gconf)
            self.gain.trans = gconf.cumat_type({ { 1, 2 } })
        end
        local path = new_path()
        network(2, nn.layer(Gain)):export(path, { layout = "torch", names = { layer1 = "scale" } })
        assert.same({ ["scale.gain"] = { values = { { 1, 2 } }, shape = { 2 }, stored = "F32" } }, tensors_in(path))
    end)

    it("reach a trainer's copies of the weights", function()
        local net, path = network(3, nn.affine(5)), new_path()
        local optimizer = nerv.optim.sgd({ lrate = 0.5 })
        local trainer = nerv.Trainer(net, { loss = nn.mse(), optimizer = optimizer, precision = "bf16" })
        local x, target = device.Float(4, 3):normal(), device.Float(4, 5):normal()
        net:export(path, { layout = "torch" })
        trainer:step(x, target)
        local first = trainer:loss()
        trainer:step(x, target)
        assert.are_not.equal(first, trainer:loss())
        net:import(path, { layout = "torch" })
        trainer:step(x, target)
        assert.equal(first, trainer:loss())
    end)

    it("refuse wrong options, and keep the file that was there", function()
        local net, path = network(2, nn.affine(3), nn.relu(), nn.affine(3)), support.write_file(new_path(), "old")
        local function export(options)
            return function() net:export(path, options) end
        end
        support.raises(export({ layout = "keras" }), 'layout must be "nerv" or "torch"')
        support.raises(export({ strict = false }), "unknown option")
        support.raises(export({ names = { "fc" } }), "names must be a table of strings")
        support.raises(export({ names = { fc = "affine1" } }), 'not "fc"; there are affine1, affine1.bias')
        support.raises(export({ names = { affine1 = "affine2" } }), "two tensors would both be named affine2.weight")
        assert.equal("old", support.read_file(path))
        support.raises(function() net:import(path) end, path)
        support.raises(function() net.import(path) end, "colon")
    end)
end)
