local Folder = require("nerv.pretrained.folder")
local read_config = require("nerv.pretrained.wav2vec2.config")
local read_weights = require("nerv.pretrained.wav2vec2.weights")
local support = require("spec.support")

local Float, near, nn = nerv.MMatrixFloat, support.near, nerv.nn

local FIXTURES = "spec/fixtures/wav2vec2/"
local CTC = FIXTURES .. "base-ctc"

local function expected(name, key) return (nerv.open(FIXTURES .. name .. "/expected.safetensors"):get(key)) end

---transformers' gradients under nerv's ids. That of the positions' kernel is for its product of length and direction.
local function expected_gradients(name)
    local folder, file = Folder(FIXTURES .. name), nerv.open(FIXTURES .. name .. "/expected.safetensors")
    local config, found = read_config(folder), {}
    function folder.has(_, key) return file:has((key:gsub("weight_g$", "weight"))) end
    function folder.tensor(_, key)
        local values = file:get((key:gsub("weight_[gv]$", "weight")))
        return key:find("weight_g$") and values:pow(2):colsum():sqrt() or values
    end
    read_weights(folder, config, function(id, values) found[id] = values end)
    return found
end

---A copy of the model with a CTC head, in which some members of JSON files are changed, and some files removed.
local function changed(files)
    local path = support.scratch_folder()
    support.shell(("cp %s/* %s"):format(CTC, path))
    for file, members in pairs(files) do
        local object = Folder(CTC):optional_json(file) or {}
        for key, value in pairs(members or {}) do
            object[key] = value
        end
        support.write_file(path .. "/" .. file, nerv.json.encode(object))
        if not members then os.remove(path .. "/" .. file) end
    end
    return path
end

support.on_each_device("wav2vec2 and HuBERT", function(device)
    for _, name in ipairs({ "base-ctc", "large-pretraining", "hubert-base", "hubert-large-ctc" }) do
        it("give the outputs and gradients of transformers: " .. name, function()
            local net = nerv.pretrained(FIXTURES .. name, { device = device.name }).net
            local x, probe = expected(name, "samples"):to(device.Float), expected(name, "probe"):to(device.Float)
            near(expected(name, "output"), net:forward(x), 1e-4)
            near(expected(name, "block1"), net:forward(x, { upto = "block1" }), 1e-4)

            local params, theirs = net:params(), expected_gradients(name)
            local ours = nerv.grad(function() return net:forward(x):mul_elem(probe):sum() end)(params)
            for k, param in ipairs(params) do
                local wanted = theirs[param.id]
                near(wanted, ours[k], 1e-3 * wanted:abs():max(), param.id)
                theirs[param.id] = nil
            end
            assert.is_nil(next(theirs))
        end)

        it("come close to those in bf16: " .. name, function()
            local net = nerv.pretrained(FIXTURES .. name, { device = device.name }).net
            local x, probe = expected(name, "samples"):to(device.Float), expected(name, "probe"):to(device.Float)
            local output, options = expected(name, "output"), { precision = "bf16" }
            for _ = 1, 3 do
                near(output, net:forward(x, options), 0.1 * output:abs():max())
            end
            local params, theirs = net:params(), expected_gradients(name)
            local function gradient_error(precision)
                local function loss() return net:forward(x, { precision = precision }):mul_elem(probe):sum() end
                local ours, off, all = nerv.grad(loss)(params), 0, 0
                for k, param in ipairs(params) do
                    local wanted = theirs[param.id]
                    off, all = off + (ours[k]:to(Float) - wanted):pow(2):sum(), all + wanted:pow(2):sum()
                end
                return math.sqrt(off / all)
            end
            local in_bf16 = gradient_error("bf16")
            -- The large forms normalize over four channels, so merely rounding their factors costs up to 15%.
            x = x:to(device.BFloat16):to(device.Float)
            for _, param in ipairs(params) do
                if param.trans:nrow() > 1 then param.trans:copy_from(param.trans:to(device.BFloat16)) end
            end
            assert.is_true(in_bf16 < math.max(0.1, 2 * gradient_error("fp32")), in_bf16)
        end)
    end

    it("give each utterance of a batch what it gets alone, and no frames for too few samples", function()
        local net, x = nerv.pretrained(CTC, { device = device.name }).net, expected("base-ctc", "samples")
        local outputs = net:forward({ x:rows(0, 120), Float(0, 1), x, x:rows(0, 9) })
        near(net:forward(x:rows(0, 120)), outputs[1], 1e-4)
        near(expected("base-ctc", "output"), outputs[3], 1e-4)
        assert.same({ 0, 0 }, { outputs[2]:nrow(), outputs[4]:nrow() })
    end)

    it("train under a new head, and leave frozen layers alone", function()
        nerv.seed(1)
        local encoder = nerv.pretrained(FIXTURES .. "hubert-base", { device = device.name }).net
        local net, before = nn.sequential({ encoder, nn.affine(3) }), {}
        for k, param in ipairs(net:params()) do
            param.frozen, before[k] = param.id:find("^features") ~= nil, param.trans:clone()
        end
        local data = { input = { Float(300, 1):normal(), Float(200, 1):normal() }, target = { { 1, 2 }, { 2 } } }
        local trainer = nerv.Trainer(net, { loss = nn.ctc(), optimizer = nerv.optim.adam({ lrate = 0.02 }) })
        local first = trainer:evaluate(data).loss
        for _ = 1, 20 do
            trainer:step(data.input, data.target)
        end
        assert.is_true(trainer:evaluate(data).loss < first / 2)
        for k, param in ipairs(net:params()) do
            assert.equal(param.frozen, (param.trans - before[k]):abs():max() == 0, param.id)
        end
    end)
end)

describe("a wav2vec2", function()
    local function recording()
        nerv.seed(1)
        local samples, path = Float(1600, 1):uniform(-0.5, 0.5), support.scratch_folder() .. "/noise.wav"
        nerv.save(path, samples, { rate = 16000, stored = "float" })
        return path, samples
    end

    it("reads its tokenizer's files", function()
        local net = nerv.pretrained(CTC).net
        assert.same({ 7, 4 }, { net.tokenizer.size, net.metadata.ctc_blank })
        assert.same({ 0, 1, 2, 3 }, net.tokenizer:encode("AB C"))
        assert.equal("BA B", net.tokenizer:decode({ 5, 1, 4, 0, 2, 1, 6 }))
        local settings = { do_lower_case = true, word_delimiter_token = { content = "B" }, added_tokens_decoder = {} }
        local path = changed({ ["tokenizer_config.json"] = settings, ["vocab.json"] = { ["|"] = 9, C = 2 } })
        assert.equal("a ca", nerv.pretrained(path).net.tokenizer:decode({ 0, 1, 2, 0 }))
    end)

    it("transcribes a path, samples and a command's input alike, also once it is saved", function()
        local model, saved = nerv.pretrained(CTC), support.scratch_folder() .. "/model.safetensors"
        local path, samples = recording()
        local scores, tokenizer = model.net:forward(samples), model.net.tokenizer
        local text = tokenizer:decode(nerv.ctc.greedy(scores, { blank = 4 }))
        local searched =
            nerv.ctc.decoder({ tokenizer = tokenizer, blank = 4, beam = 20, nbest = 1 }):decode(scores)[1].text
        assert.not_equal(text, searched)
        assert.equal(searched, model:transcribe(path, { decoder = { beam = 20 } }).text)
        assert.is_true(#text > 0)
        assert.equal(text, model:transcribe(path).text)
        assert.equal(text, model:transcribe(nerv.hcat({ samples, samples })).text)
        assert.equal(("noise %s\n"):format(text), support.nerv("transcribe", CTC, path).out)
        model.net:save(saved)
        assert.equal(("noise %s\n"):format(text), support.nerv("transcribe", saved, path).out)
    end)

    it("takes audio of any rate and length", function()
        local model, _, samples = nerv.pretrained(CTC), recording()
        assert.equal(0.2, model:transcribe(samples, { rate = 8000, window = 0.05 }).seconds)
        assert.equal("", model:transcribe(Float(0, 1)).text)
        assert.equal("", model:transcribe(Float(3, 2), { rate = 44100 }).text)
        support.raises(function() model:transcribe(Float(1, 4000)) end, "more channels than samples")
        support.raises(function() model:transcribe(nerv.MMatrixShort(4000, 1)) end, "of a floating type")
        support.raises(function() model:transcribe(7) end, "the audio must be a path or a matrix")
        support.raises(function() model:transcribe("no-such.wav") end, "no-such.wav")
    end)

    it("loads without drawing random numbers", function()
        nerv.seed(1)
        nerv.pretrained(CTC, { device = "host" })
        local after = Float(1, 4):uniform()
        nerv.seed(1)
        near(Float(1, 4):uniform(), after)
    end)

    it("aligns", function()
        local text = support.write_file(support.scratch_folder() .. "/noise.txt", "ab, ba\n")
        local result = support.nerv("align", CTC, (recording()), text, "--format", "ctm")
        assert.matches("^noise 1 [%d. ]+ ab, [%d.]+\nnoise 1 [%d. ]+ ba [%d.]+\n$", result.out .. result.err)
    end)

    it("says what it lacks to give words", function()
        local function transcribe(path)
            return function() nerv.pretrained(path):transcribe(Float(400, 1)) end
        end
        support.raises(transcribe(FIXTURES .. "hubert-base"), "has no CTC head")
        support.raises(transcribe(changed({ ["vocab.json"] = false })), "has no vocab.json")
    end)

    it("is refused by the name of what is wrong or not implemented", function()
        for message, config in pairs({
            ["add_adapter must be false"] = { add_adapter = true },
            ['hidden_act must be "gelu"'] = { hidden_act = "relu" },
            ['not "Wav2Vec2ForXVector"'] = { architectures = { "Wav2Vec2ForXVector" } },
            ["must be equally long"] = { conv_stride = { 5 } },
            ["num_attention_heads must divide hidden_size"] = { num_attention_heads = 3 },
            ["wav2vec2.encoder.layers.2.attention.q_proj.weight is missing"] = { num_hidden_layers = 1e9 },
            ["lm_head.weight is [7, 8], not [9, 8]"] = { vocab_size = 9 },
        }) do
            support.raises(function() nerv.pretrained(changed({ ["config.json"] = config })) end, message)
        end
        local gappy = changed({ ["vocab.json"] = { A = 99 } })
        assert.matches("has no token for 1 of", support.nerv("-e", ("nerv.pretrained(%q)"):format(gappy)).err)
        local by_language = changed({ ["vocab.json"] = { eng = { a = 0 } } })
        support.raises(function() nerv.pretrained(by_language) end, 'vocab.json: the label of "eng" must be')
    end)
end)
