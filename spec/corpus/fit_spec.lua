local kit = require("spec.corpus.kit")
local support = require("spec.support")

local nn, raises = nerv.nn, support.raises

local function steps() return { { "global_cmvn", { norm_vars = true } }, { "splice", 1, 1 } } end

local Watching = nerv.class("nerv.SpecWatchingLoss", "nerv.MSELayer")

function Watching:__init(...)
    nerv.MSELayer.__init(self, ...)
    self.spans_frames = true
end

function Watching:propagate(input, output)
    Watching.frames_seen = self.gconf.lengths:sum()
    nerv.MSELayer.propagate(self, input, output)
end

support.on_each_device("fit on a corpus", function(device)
    local info = nerv.info
    setup(function()
        nerv.info = function() end
    end)
    teardown(function() nerv.info = info end)

    it("learns labels that only the next frame shows, through a buffer a fifth of its size", function()
        local data = kit.write(kit.lengths(60, 41))
        for key, features in pairs(data.features) do
            features:normal()
            local last = features:nrow() - 1
            data.labels[key]:generate(function(_, t) return features:get(math.min(t + 1, last), 2) > 0 and 3 or 1 end)
        end
        kit.save(data)
        local corpus = kit.open(data, { transform = nn.transform(steps()), buffer_bytes = 10000 })
        local history = kit.trainer(kit.network(corpus, device.name)):fit(corpus, { epochs = 4, batch_size = 32 })
        assert.is_true(history[4].accuracy > 0.95, history[4].accuracy)
    end)

    it("leaves the transform and the class counts in the model", function()
        local data = kit.write({ 3, 2 })
        local corpus = kit.open(data, { transform = nn.transform(steps()) })
        local net, path = kit.network(corpus, device.name), data.folder .. "/model.safetensors"
        kit.trainer(net):fit(corpus)
        net:save(path)
        local loaded = nn.load(path, { device = device.name })
        support.near({ { 0, 1, 2, 2, 0 } }, loaded.metadata.class_frame_counts)
        support.near(kit.contents(corpus).utt001, loaded.transform(data.features.utt001))

        kit.trainer(loaded):fit(corpus)
        kit.trainer(loaded):fit((kit.open(kit.write({ 1 }), { transform = loaded.transform })))
        support.near({ { 0, 1, 0, 0, 0 } }, loaded.metadata.class_frame_counts)
    end)

    it("validates on a corpus as on its frames in memory, and keeps the training counts", function()
        local train = kit.open(kit.write({ 3, 2 }), { transform = nn.transform(steps()) })
        local data = kit.write(kit.lengths(9, 12))
        local dev, inputs, targets = kit.open(data, { transform = train.transform, buffer_bytes = 800 }), {}, {}
        for _, input, labels in dev:each() do
            table.insert(inputs, input)
            table.insert(targets, labels)
        end
        local trainer = kit.trainer(kit.network(train, device.name))
        local record = trainer:fit(train, { validation = dev, batch_size = 8 })[1]
        local expected = trainer:evaluate({ input = nerv.vcat(inputs), target = nerv.vcat(targets) })
        support.near({ expected.loss, expected.accuracy }, { record.validation_loss, record.validation_accuracy }, 1e-6)
        support.near({ { 0, 1, 2, 2, 0 } }, trainer.net.metadata.class_frame_counts)

        local own = kit.open(data, { transform = nn.transform(steps()) })
        raises(function() trainer:fit(train, { validation = own }) end, "fit: validation: ", "its statistics differ")
    end)

    it("keeps utterances whole for a loss that spans frames", function()
        local corpus = kit.open(kit.write({ 3, 7, 5 }))
        local frames = { input = device.Float(4, corpus.dim), target = device.Float(4, 1) }
        local ports = { dim_in = { 1, 1 }, dim_out = { 1 } }
        for _, loss in ipairs({
            nn.layer(Watching, { id = "own" }),
            Watching("own", { cumat_type = device.Float }, ports),
        }) do
            local function trainer()
                local net = nn.sequential({ nn.affine(1) }, { dim_in = corpus.dim, device = device.name })
                Watching.frames_seen = nil
                return nerv.Trainer(net, { loss = loss, optimizer = nerv.optim.sgd({ lrate = 0 }) })
            end
            raises(function() trainer():fit(frames) end, "layer own looks across frames")
            trainer():fit(corpus)
            assert.equal(3 + 7 + 5, Watching.frames_seen)
            trainer():step(frames.input, frames.target)
            assert.equal(4, Watching.frames_seen)
        end
    end)

    for kind, make_layer in pairs({ frames = nn.affine, utterances = nn.lstm }) do
        it("resumes bit for bit, on " .. kind .. ", with other threads each time", function()
            local data = kit.write(kit.lengths(20, 13))
            local function run(folder, threads, on_step)
                nerv.seed(4)
                local corpus =
                    kit.open(data, { transform = nn.transform(steps()), buffer_bytes = 2000, threads = threads })
                local net = nn.sequential({ make_layer(4), nn.affine(5) }, { dim_in = 9, device = device.name })
                local options = { epochs = 2, batch_size = kind == "frames" and 17 or 3 }
                options.checkpoint, options.on_step = folder, on_step
                return net, #kit.trainer(net):fit(corpus, options)
            end
            local expected, folder, runs = run(nil, 1), support.scratch_folder(), 0
            local net, epochs
            repeat
                runs = runs + 1
                net, epochs = run(folder, runs, function(step) return step % 3 == 0 and "pause" or nil end)
            until epochs == 2
            assert.is_true(runs >= 5)
            for k, param in ipairs(expected:params()) do
                support.near(param.trans, net:params()[k].trans)
            end
        end)
    end

    it("resumes with the same transform in other words, but not with other statistics", function()
        local data, folder = kit.write({ 3, 4, 9 }), support.scratch_folder()
        local function fit(cmvn, ...)
            local corpus = kit.open(data, { transform = nn.transform({ { "global_cmvn", cmvn }, ... }) })
            local net = nn.sequential({ nn.affine(5) }, { dim_in = corpus.dim, device = device.name })
            kit.trainer(net):fit(corpus, { checkpoint = folder })
            return corpus.transform.steps[1][2].stats
        end
        local stats = fit(nil, { "deltas" })
        local function shifted(deviations)
            local count, moved = stats:get(0, 3), stats:clone()
            local mean, mean_square = stats:get(0, 1) / count, stats:get(1, 1) / count
            local variance = mean_square - mean ^ 2
            mean = mean + deviations * math.sqrt(variance)
            moved:set(0, 1, count * mean)
            moved:set(1, 1, count * (variance + mean ^ 2))
            return moved
        end
        fit({ norm_vars = false, skip_dims = {}, stats = shifted(0.005) }, { "deltas", { delta_order = 2 } })
        raises(function() fit({ stats = shifted(0.02) }, { "deltas" }) end, "a different run", "the statistics")
        raises(function() fit(nil, { "deltas", { delta_window = 3 } }) end, "a different run", '"delta_window":3')
    end)

    it("refuses a network that does not match, and leaves it alone", function()
        local data = kit.write({ 3, 4 })
        local corpus = kit.open(data, { transform = nn.transform(steps()) })
        local function refuses(layer, options, message)
            options.device = device.name
            local net = nn.sequential({ layer }, options)
            raises(function() kit.trainer(net):fit(corpus) end, "fit: ", message)
            assert.is_true(net.transform == options.transform and next(net.metadata) == nil)
        end
        refuses(nn.affine(5), { dim_in = 3 }, "the network takes 3 columns, but the corpus gives 9")
        refuses(nn.affine(4), { dim_in = 9 }, "the labels must be 0 to 3, but utt002 has the label 4")
        refuses(nn.stack(2), { dim_in = 9 }, "layer stack1 changes the number of frames")
        local other = nn.transform({ { "splice", 2, 0 } })
        refuses(nn.affine(5), { dim_in = 9, transform = other }, '{"splice", 1, 1}}, not {{"splice", 2, 0}}')
        other = kit.open(kit.write({ 5 }), { transform = nn.transform(steps()) }).transform
        refuses(nn.affine(5), { dim_in = 9, transform = other }, "its statistics differ")
        corpus.transform.steps[1][2].norm_vars = false
        refuses(nn.affine(5), { dim_in = 9 }, "the corpus's transform is not the network's")
    end)
end)
