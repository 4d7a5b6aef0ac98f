local kit = require("spec.corpus.kit")
local support = require("spec.support")

local nn, quote = nerv.nn, support.quote

---A corpus of two speakers, and a model as training on it would leave it. No frame has the last class.
local function trained(...)
    local data = kit.write({ 30, 2, 4 })
    data.labels.utt001:fill(1)
    data.labels.utt003:fill(0)
    kit.save(data)
    data.utt2spk = support.write_file(data.folder .. "/utt2spk", "utt001 ann\nutt002 bo\nutt003 ann\n")
    local transform = nn.transform({ { "speaker_cmvn" }, { "global_cmvn", { norm_vars = true } }, { "splice", 1, 0 } })
    local corpus = kit.open(data, { input = data.folder, transform = transform })
    local affine = nn.sequential({ nn.affine(kit.CLASSES) }, { dim_in = corpus.dim, device = "host" })
    local net = nn.sequential({ affine:layers()[1], ... })
    require("nerv.corpus.model").record(corpus, net)
    data.model = data.folder .. "/model.safetensors"
    net:save(data.model)
    data.logits = {}
    for key, input in corpus:each() do
        data.logits[key] = affine:forward(input)
    end
    return data
end

local function each_of(matrices, change)
    local results = {}
    for key, m in pairs(matrices) do
        results[key] = change(m)
    end
    return results
end

local function less_priors(data, priors)
    return each_of(data.logits, function(m) return m:log_softmax() - nerv.MMatrixFloat({ priors }) end)
end

local LOG_PRIORS = { math.log(4 / 36), math.log(30 / 36), math.log(1 / 36), math.log(1 / 36), 1e10 }

local function read(path)
    local matrices = {}
    for key, m in nerv.open("ark:" .. path):each() do
        matrices[key] = m
    end
    return matrices
end

local function forward(data, input, ...)
    local path = data.folder .. "/scores.ark"
    local result = support.nerv("forward", data.model, input, "ark:" .. path, ...)
    assert.same({ 0, "" }, { result.status, result.err })
    return read(path)
end

support.on_each_device("nerv forward", function(device)
    it("writes log posteriors less log priors of the very inputs of training", function()
        local data = trained()
        kit.same_matrices(less_priors(data, LOG_PRIORS), forward(data, data.folder, "--device", device.name), 1e-5)
    end)
end)

describe("nerv forward", function()
    it("gives other kinds of scores, and sees past a final softmax", function()
        local data = trained(nn.softmax())
        local function gives(expected, ...) kit.same_matrices(expected, forward(data, data.folder, ...), 1e-5) end
        gives(each_of(data.logits, function(m) return m:log_softmax() end), "--scores", "log-posteriors")
        local posteriors = each_of(data.logits, function(m) return m:softmax() end)
        gives(posteriors, "--scores=posteriors")
        gives(posteriors, "--scores=raw")
        local counts, half = support.write_file(data.folder .. "/counts", " [ 1 1 1 1 4 ]\n"), math.log(8) / -2
        gives(
            less_priors(data, { half, half, half, half, half / 3 }),
            "--class-frame-counts",
            counts,
            "--prior-scale=0.5"
        )
    end)

    it("sits in a pipe, and answers each utterance before the next arrives", function()
        local data = trained()
        local at, all, stats = data.folder .. "/", data.features, nerv.speech.cmvn_stats
        nerv.save(at .. "cmvn.ark", { ann = stats({ all.utt001, all.utt003 }), bo = stats(all.utt002) })
        nerv.save(at .. "first.ark", { utt001 = all.utt001 })
        nerv.save(at .. "rest.ark", { utt002 = all.utt002, utt003 = all.utt003 })
        local wait = "for k in $(seq 600); do [ -s out.ark ] && break; sleep 0.1; done; [ -s out.ark ]"
        local source = ("(cd %s && cat first.ark && %s && cat rest.ark)"):format(quote(at), wait)
        local command = "%s | ./nerv forward --utt2spk=ark:%s --speaker-stats=%s %s ark:- ark:- | cat >%s"
        local result =
            support.shell(command:format(source, data.utt2spk, at .. "cmvn.ark", data.model, at .. "out.ark"))
        assert.equal("", result.err)
        kit.same_matrices(less_priors(data, LOG_PRIORS), read(at .. "out.ark"), 1e-5)

        local twice = forward(data, "ark:cat " .. at .. "feats.ark |", "--utt2spk", data.utt2spk)
        kit.same_matrices(less_priors(data, LOG_PRIORS), twice, 1e-5)
    end)

    it("takes audio, and passes on an utterance without frames", function()
        local folder = support.scratch_folder()
        local long, short =
            kit.write_tone(folder .. "/a.wav", 2000, 16000, 900), kit.write_tone(folder .. "/b.wav", 9, 8000, 1)
        local transform = nn.transform({ { "audio", 8000 }, { "fbank" }, { "cmvn" } })
        local net = nn.sequential({ nn.affine(2) }, { dim_in = 23, transform = transform, device = "host" })
        net:save(folder .. "/model")
        support.write_file(folder .. "/wav.scp", ("a %s\nb %s\n"):format(long, short))
        local result = support.nerv("forward", folder .. "/model", folder, folder .. "/out.ark", "--scores=raw")
        assert.same({ 0, "nerv forward: b has no frames\n" }, { result.status, result.err })
        kit.same_matrices({ a = net:forward(transform(long)), b = {} }, read(folder .. "/out.ark"), 1e-4)
    end)

    it("explains a failure in one line, and leaves OUT as it was", function()
        local data = trained()
        local at = data.folder .. "/"
        local out = support.write_file(at .. "out.ark", "old")
        local function fails(status, message, model, input, ...)
            local result = support.nerv("forward", model, input, out, "--device=host", ...)
            assert.equal(status, result.status, result.err)
            assert.matches("^nerv forward: [^\n]+\n$", result.err)
            assert.matches(message, result.err, 1, true)
            assert.equal("old", support.read_file(out))
        end
        nn.sequential({ nn.affine(2) }, { dim_in = 4, device = "host" }):save(at .. "bare")
        fails(1, "holds no priors; give --class-frame-counts", at .. "bare", data.input)
        fails(1, 'key "utt001": forward: the network takes 4 columns', at .. "bare", data.input, "--scores=raw")
        fails(1, "holds no utterances", at .. "bare", "ark:/dev/null", "--scores=raw")
        fails(1, "has no speaker_cmvn step", at .. "bare", data.input, "--scores=raw", "--utt2spk", data.utt2spk)
        fails(1, "its speaker is not known without utt2spk", data.model, data.input)
        fails(1, "standard input cannot be read twice", data.model, "ark,s,cs:-", "--utt2spk", data.utt2spk)
        fails(1, "take neither --prior-scale", data.model, data.folder, "--scores=raw", "--prior-scale=2")
        local counts = support.write_file(at .. "counts", "[ 1 2 ]")
        fails(1, "the counts of 5 classes are needed", data.model, data.folder, "--class-frame-counts", counts)
        support.write_file(counts, "[ 1 2 -1 0 0 ]")
        fails(1, "not negative", data.model, data.folder, "--class-frame-counts", counts)
        fails(2, "--scores", data.model, data.folder, "--scores=logits")
    end)
end)
