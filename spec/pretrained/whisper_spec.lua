local Decoder = require("nerv.pretrained.whisper.decoder")
local Folder = require("nerv.pretrained.folder")
local Script = require("nerv.pretrained.whisper.script")
local rules_of = require("nerv.pretrained.whisper.rules")
local search = require("nerv.pretrained.whisper.search")
local support = require("spec.support")
local tensors = require("nerv.pretrained.whisper.tensors")

local Float, near, nn, raises = nerv.MMatrixFloat, support.near, nerv.nn, support.raises

local FIXTURES = "spec/fixtures/whisper/"
local MODEL, GERMAN = FIXTURES .. "model", { language = "de" }
local RECORDED = nerv.json.decode(support.read_file(FIXTURES .. "recorded.json"))

local function recorded(key) return (nerv.open(FIXTURES .. "recorded.safetensors"):get(key)) end

local function chirp(count, pitch)
    return Float(count or 12000, 1):generate(function(i)
        local time = i / 16000
        return 0.3 * math.sin(2 * math.pi * ((pitch or 200) + 4000 * time) * time)
    end)
end

local function on_host() return nerv.pretrained(MODEL, { device = "host" }) end
local function listen(model, samples) return model:_listen({ { features = model:_features(samples) } }) end

local function searched(model, memory, prefixes, beam, timestamps)
    local settings = { beam = beam, temperature = 0, timestamps = timestamps }
    return search.run(model:_weights(), model._rules, memory, prefixes, settings)
end

---A copy of the model, in which `change` has had the object of one JSON file.
local function changed(file, change)
    local path, object = support.scratch_folder(), Folder(MODEL):optional_json(file) or {}
    support.shell(("cp %s/* %s"):format(MODEL, path))
    change(object, path)
    support.write_file(path .. "/" .. file, nerv.json.encode(object))
    return path
end

support.on_each_device("Whisper, against transformers", function(device)
    local function load() return nerv.pretrained(MODEL, { device = device.name }) end

    local function compare_with_recorded(precision, scores_tolerance, tolerance, loss_tolerance)
        local model = nerv.pretrained(MODEL, { device = device.name, precision = precision })
        local input, target = model:example(chirp(), "the cat", GERMAN)
        near(recorded("features"), input.features, 2e-4)
        input.features = recorded("features")
        near(recorded("scores"), model.net:forward(input), scores_tolerance)

        local weights, tokens = model:_weights(), input.tokens:trans():totable()[1]
        local decoder = Decoder.kept(weights, model:_listen({ input }), 1, #tokens)
        local states = { (decoder:feed({ unpack(tokens, 1, 3) })) }
        for place = 4, #tokens do
            decoder.tokens:fill(tokens[place])
            table.insert(states, decoder:step():clone())
        end
        near(recorded("scores"), search.scores_of(weights, nerv.vcat(states)), scores_tolerance, "with the cache")

        local params, expected, folder = model.net:params(), {}, Folder(MODEL)
        input = { features = input.features:to(device.Float), tokens = input.tokens:to(device.Float) }
        local loss, gradients = nerv.value_and_grad(
            function() return nn.softmax_ce()(model.net:forward(input), target:to(device.Float)):mean() end
        )(params)
        near(recorded("loss"):get(0, 0), loss, loss_tolerance)
        for k, param in ipairs(params) do
            expected[k] = { id = param.id, trans = Float(param.trans:nrow(), param.trans:ncol()) }
        end
        function folder.stored(_, key, shape)
            return key:find("encoder.embed_positions") and Float(shape[1], shape[2]) or recorded(key:sub(#"model." + 1))
        end
        tensors.read(folder, model._config)(expected)
        for k, param in ipairs(params) do
            if not param.frozen then near(expected[k].trans, gradients[k], tolerance, param.id) end
        end
    end

    it(
        "gives the features, the scores, the loss and the gradients",
        function() compare_with_recorded("fp32", 1e-4, 1e-4, 1e-5) end
    )

    -- Scores reach 7.7, and merely rounding the weights moves one by 0.12.
    it(
        "gives them nearly in bf16",
        function() nerv.cuda.with_precision("bf16", compare_with_recorded, "bf16", 0.24, 0.1, 0.03) end
    )

    it("finds the same tokens with its cache: plain, prompted to translate, and with times", function()
        local model = load()
        local function tokens(task, prompt)
            local prefix = rules_of.prefix(model._rules, task, model:_labels(prompt or ""))
            return searched(model, listen(model, chirp()), { prefix }, 1, task.timestamps)[1].tokens
        end
        assert.same(RECORDED.plain, tokens(GERMAN))
        assert.same(RECORDED.prompted, tokens({ language = "de", translate = true }, "they see"))
        assert.same(RECORDED.timed, tokens({ language = "de", timestamps = true }))
        local options = { language = "de", translate = true, prompt = "they see", guards = false }
        assert.equal(model:_text(RECORDED.prompted), model:transcribe(chirp(), options).text)
    end)

    it("detects the language by the first token's scores", function()
        local model = load()
        local first = model.tokenizer.special.en
        local expected = recorded("scores")[0]:cols(first, first + 3):softmax()
        local language, found = model:detect_language(chirp())
        near(expected, { { found.en, found.de, found.ja } }, 1e-3)
        assert.equal(expected:argmax():get(0, 0), model.tokenizer.special[language] - first)
        assert.equal(language, model:transcribe(chirp(), { guards = false }).language)
    end)

    it("gives a beam's hypothesis the score that the network gives it, alone or in a batch", function()
        local model = load()
        local prefix = rules_of.prefix(model._rules, GERMAN)
        local windows = { { features = model:_features(chirp()) }, { features = model:_features(chirp(5000, 900)) } }
        local memory = model:_listen(windows)
        for k, best in ipairs(searched(model, memory, { prefix, prefix }, 3)) do
            assert.same(best.tokens, searched(model, Decoder.only(memory, k), { prefix }, 3)[1].tokens)
            local all, score = { unpack(prefix) }, 0
            table.move(best.tokens, 1, #best.tokens, #all + 1, all)
            all[#all + 1] = best.is_ended and model.tokenizer.special.endoftext or nil
            local scores = model.net:forward({ features = windows[k].features, tokens = Float({ all }):trans() })
            for place = #prefix, #all - 1 do
                local bars = model._rules.bars[place == #prefix and "first" or "later"]
                score = score + (scores[place - 1] + bars):log_softmax():get(0, all[place + 1])
            end
            near(score, best.score, 1e-3)
            assert(best.score > searched(model, Decoder.only(memory, k), { prefix }, 1)[1].score)
        end
    end)

    it("keeps its steps from window to window, and gives what a new model would", function()
        local model, sounds = load(), { chirp(), chirp(5000, 900), chirp(9000, 2000) }
        for _, case in ipairs({ { 1 }, { 2, 3 }, { 3 }, { 1, 2 } }) do
            local batch = {}
            for k, number in ipairs(case) do
                batch[k] = sounds[number]
            end
            for _, options in ipairs({ { beam = 2, timestamps = true }, { words = true } }) do
                local function heard(by)
                    nerv.seed(1)
                    return by:transcribe(batch, options)
                end
                assert.same(heard(load()), heard(model))
            end
        end
    end)

    it("samples a token as often as its probability says", function()
        local model, prefixes, windows = load(), {}, {}
        local rules, count, input = model._rules, 64, model:example(chirp(), "", GERMAN)
        for k = 1, count do
            prefixes[k], windows[k] = rules_of.prefix(rules, GERMAN), input
        end
        rules.positions = #prefixes[1] + 1
        local scores = model.net:forward(input)[#prefixes[1] - 1] + rules.bars.first
        local probabilities, memory, hits = (scores / 0.5):softmax(), model:_listen(windows), 0
        nerv.seed(1)
        for _ = 1, 16 do
            for _, found in
                ipairs(search.run(model:_weights(), rules, memory, prefixes, { beam = 1, temperature = 0.5 }))
            do
                hits = hits + (found.tokens[1] == scores:argmax():get(0, 0) and 1 or 0)
            end
        end
        near(probabilities:max(), hits / (16 * count), 0.05)
    end)

    it("is fine-tuned, and then transcribes with its new weights, also after saving them", function()
        local model, inputs, targets = load(), {}, {}
        local sounds, texts = { chirp(), chirp(4000, 3000) }, { "the cat", "schön" }
        assert.are_not.equal(texts[1], model:transcribe(sounds[1], GERMAN).text)
        for k = 1, 2 do
            inputs[k], targets[k] = model:example(sounds[k], texts[k], GERMAN)
        end
        local optimizer = nerv.optim.adam({ lrate = 0.02 })
        local trainer = nerv.Trainer(model.net, { loss = nn.softmax_ce(), optimizer = optimizer })
        for _ = 1, 100 do
            trainer:step(inputs, targets)
        end
        local path, fresh = support.scratch_folder() .. "/tuned.safetensors", load()
        model.net:export(path)
        fresh.net:import(path)
        local saved = support.scratch_folder() .. "/new/tuned"
        model:save(saved)
        for _, tuned in ipairs({ model, fresh, nerv.pretrained(saved, { device = device.name }) }) do
            local heard = tuned:transcribe(sounds, { language = "de", beam = 2 })
            assert.same(texts, { heard[1].text, heard[2].text })
        end
        model.net:save(path)
        near(model.net:forward(inputs[1]), nn.load(path, { device = device.name }):forward(inputs[1]))
        assert.equal("1", support.run(("print(nerv.nn.load(%q).dim_in.tokens)"):format(path)):match("%d+"))
    end)
end)

describe("Whisper's tokenizer", function()
    local function check(tokenizer)
        for _, case in ipairs(RECORDED.encoded) do
            assert.same(case[2], tokenizer:encode(case[1]))
            assert.equal(case[1], tokenizer:decode(case[2]))
        end
    end

    it("gives the labels of Hugging Face's", function() check(on_host().tokenizer) end)

    it("reads vocab.json and merges.txt alike", function()
        local path = changed("added_tokens.json", function(added, folder)
            local whole, lines = Folder(MODEL):json("tokenizer.json"), { "#version: 0.2" }
            for _, token in ipairs(whole.added_tokens) do
                added[token.content] = token.id
            end
            for k, pair in ipairs(whole.model.merges) do
                lines[k + 1] = table.concat(pair, " ")
            end
            support.write_file(folder .. "/vocab.json", nerv.json.encode(whole.model.vocab))
            support.write_file(folder .. "/merges.txt", table.concat(lines, "\n"))
            os.remove(folder .. "/tokenizer.json")
        end)
        check(nerv.pretrained(path).tokenizer)
    end)

    it("keeps text as text, and gives only UTF-8", function()
        local tokenizer = on_host().tokenizer
        assert.equal("<|endoftext|>", tokenizer:decode(tokenizer:encode("<|endoftext|>")))
        assert.equal("\239\191\189", tokenizer:decode({ tokenizer:encode("é")[1], tokenizer.special.de }))
        raises(function() tokenizer:encode("\255") end, "not UTF-8")
        raises(function() tokenizer:decode({ tokenizer.size }) end, "a label must be from 0 to")
    end)
end)

describe("Whisper's transcribe", function()
    it("takes audio of any rate, channels and length", function()
        local model, options = on_host(), { language = "de", guards = false }
        local expected, wide = model:transcribe(chirp(), options).text, nerv.speech.resample(chirp(), 16000, 48000)
        assert.equal(expected, model:transcribe(nerv.hcat({ chirp(), chirp() }):to(nerv.MMatrixDouble), options).text)
        options.rate = 48000
        local narrow = model:transcribe(nerv.speech.resample(wide, 48000, 16000), { language = "de", guards = false })
        assert.same(narrow, model:transcribe(wide, options))
        assert.same({ text = "", words = {}, segments = {}, seconds = 0 }, model:transcribe(Float(0, 1)))
        assert.equal(1 / 16000, model:transcribe(Float(1, 1):fill(0.5), { words = true }).seconds)
        assert.same({}, model:transcribe({}))
    end)

    it("in int8 is the network with a step's weights rounded to 127 levels either way, for each output", function()
        local model, plain = nerv.pretrained(MODEL, { precision = "int8" }), on_host()
        local input, rounded_embedding = model:example(chirp(), "the cat", GERMAN), nil
        local function rounded(weight)
            local step = weight:abs():colmax() / 127
            return (weight / step):round():mul_elem(step)
        end
        for _, param in ipairs(plain.net:params()) do
            local is_of_step = param.id:find("^decoder.block") and not param.id:find("cross.kv")
            if is_of_step and param.trans:nrow() > 1 then param.trans:copy_from(rounded(param.trans)) end
            if param.id == "decoder.embedding" then rounded_embedding = rounded(param.trans:trans()) end
        end
        local memory, exact = listen(model, chirp()), listen(plain, chirp())
        for _, side in ipairs({ "keys", "values" }) do
            for k, kept in ipairs(memory[side]) do
                assert.equal(nerv.MMatrixBFloat16, getmetatable(kept))
                assert.is_true(((kept:to(Float) - exact[side][k]):abs() - exact[side][k]:abs() / 256):max() < 1e-5)
            end
        end
        local function states(of)
            local tokens = input.tokens:trans():totable()[1]
            return (Decoder(of:_weights(), memory, 1, #tokens):feed(tokens))
        end
        local x, norm = states(plain), {}
        for _, param in ipairs(plain.net:params()) do
            norm[param.id:match("^decoder%.norm%.(%a+)") or ""] = param.trans
        end
        local normed = ((x - x:rowmean()) / (x:rowvar() + 1e-5):sqrt()):mul_elem(norm.weight) + norm.bias
        near(normed * rounded_embedding, search.scores_of(model:_weights(), states(model)), 1e-4)
    end)

    it("draws no weights that it is about to read", function()
        nerv.seed(1)
        local first = Float(1, 4):uniform()
        nerv.seed(1)
        on_host()
        near(first, Float(1, 4):uniform(), 0)
    end)

    it("hears nothing in silence", function()
        local heard = on_host():transcribe(Float(80000, 1), { words = true })
        assert.same({ text = "", words = {}, segments = {}, seconds = 5 }, heard)
    end)

    it("goes through a long recording, with its segments and words in order", function()
        for _, carry_text in ipairs({ false, true }) do
            local heard = on_host():transcribe(chirp(56000), { words = true, carry_text = carry_text, prompt = "cat" })
            near(3.5, heard.seconds, 1e-9)
            for _, parts in ipairs({ heard.segments, heard.words }) do
                local reached = 0
                for _, part in ipairs(parts) do
                    assert(reached <= part.start + 1e-9 and part.start <= part.stop)
                    reached = part.stop
                end
                assert(reached > 2.5 and reached <= 3.5 + 1e-9)
            end
        end
    end)

    describe("with a search whose results are given", function()
        local run, calls = search.run, nil
        after_each(function() search.run = run end)

        -- A result lists texts and times.
        local function heard(samples, results)
            local model = on_host()
            calls = {}
            function search.run(_, rules, _, _, settings)
                table.insert(calls, settings.temperature)
                local result, tokens = results[#calls], {}
                for _, part in ipairs(result) do
                    local more = type(part) == "string" and model:_labels(part) or { rules.first_time + part * 50 }
                    table.move(more, 1, #more, #tokens + 1, tokens)
                end
                local score, silence = result.score or 0, result.silence or 0
                return { { tokens = tokens, score = score, silence = silence, is_ended = true } }
            end
            return model:transcribe(samples, GERMAN)
        end

        it("hears a cut segment again", function()
            local found = heard(chirp(32000), { { 0, "a", 0.5, 0.5, "lost" }, { 0, "b", 0.8 }, { 0.1, "c" } })
            assert.same({
                { text = "a", start = 0, stop = 0.5 },
                { text = "b", start = 0.5, stop = 1.3 },
                { text = "c", start = 1.6, stop = 2 },
            }, found.segments)
            assert.equal("a b c", found.text)
        end)

        it("samples while the text repeats itself", function()
            local stuck = { ("the cat "):rep(20) }
            assert.equal("the cat", heard(chirp(), { stuck, stuck, { "the cat" } }).text)
            assert.same({ 0, 0.2, 0.4 }, calls)
        end)

        it("drops what seems silent and is unsure or steady, and only that", function()
            local hiss = Float(16000, 1):normal(0, 1e-3)
            assert.equal("", heard(hiss, { { "you", silence = 0.9 } }).text)
            assert.equal("you", heard(hiss, { { "you" } }).text)
            assert.equal("", heard(chirp(), { { "you", silence = 0.9, score = -20 } }).text)
            assert.equal("you", heard(chirp(), { { "you", silence = 0.9 } }).text)
            assert.equal("you", heard(chirp(), { { "you", score = -20 } }).text)
        end)
    end)

    it("refuses what it cannot do", function()
        local model = on_host()
        raises(function() model:transcribe(chirp(), { language = "xx" }) end, 'language must be "de", "en" or "ja"')
        raises(function() model:transcribe(chirp(), { beam = 0 }) end, "beam must be")
        raises(function() model:transcribe(chirp():fill(0 / 0)) end, "transcribe: the samples must be finite")
        raises(function() model:transcribe(chirp() * 1e30) end, "the range from -1 to 1")
        raises(function() model:transcribe() end, "the audio must be a path or a matrix")
        raises(function() model:example(chirp(), "cat") end, "the option language is needed")
        raises(function() model:example(chirp(17000), "cat", GERMAN) end, "longer than 1 s")
        raises(function() model:example(chirp(), ("x"):rep(30), GERMAN) end, "35 tokens, but the decoder takes 24")
    end)

    it("takes the language, the task and the beam that its folder sets, unless it is told others", function()
        local model, plain = on_host(), { language = "ja", translate = false, beam = 1, guards = false }
        local set = { language = "de", translate = true, beam = 2, guards = false }
        local forced = { { 1, model.tokenizer.special.de }, { 2, model.tokenizer.special.translate } }
        for _, settings in ipairs({ { language = "German", task = "translate" }, { forced_decoder_ids = forced } }) do
            local own = nerv.pretrained(
                changed("generation_config.json", function(it)
                    it.language, it.task, it.forced_decoder_ids =
                        settings.language, settings.task, settings.forced_decoder_ids
                    it.num_beams = 2
                end),
                { device = "host" }
            )
            assert.same(model:transcribe(chirp(), set), own:transcribe(chirp(), { guards = false }))
            assert.same(model:transcribe(chirp(), plain), own:transcribe(chirp(), plain))
        end
        assert.are_not.equal(model:transcribe(chirp(), set).text, model:transcribe(chirp(), plain).text)
    end)

    it("stops at the length that its folder sets", function()
        for _, case in ipairs({ { 3, max_length = 3 }, { 5, max_length = 3, max_new_tokens = 5 } }) do
            local path = changed("generation_config.json", function(it)
                it.max_length, it.max_new_tokens = case.max_length, case.max_new_tokens
            end)
            local model = nerv.pretrained(path, { device = "host" })
            local heard = model:transcribe(chirp(), { language = "de", guards = false })
            assert.equal(model:_text({ unpack(RECORDED.plain, 1, case[1]) }), heard.text)
            assert.are_not.equal(model:_text(RECORDED.plain), heard.text)
        end
    end)

    it("uses and saves a parameter that has taken another's place", function()
        local model, options, path = on_host(), { language = "de", guards = false }, support.scratch_folder()
        local before = model:transcribe(chirp(), options).text
        local layer = model.net:layers()[2]:layer("block1"):layer("down")
        local new = nerv.LinearTransParam(layer.ltp.id, layer.gconf)
        new.trans, layer.ltp = layer.ltp.trans * -3, new
        local after = model:transcribe(chirp(), options).text
        assert.are_not.equal(before, after)
        model:save(path)
        assert.equal(after, nerv.pretrained(path, { device = "host" }):transcribe(chirp(), options).text)
        new.id = "other"
        raises(function() model:transcribe(chirp(), options) end, "lacks decoder.block1.down.weight")
    end)

    it("keeps and checks the settings of a processor", function()
        local function with_rate(rate)
            local path = changed(
                "processor_config.json",
                function(it) it.feature_extractor = { sampling_rate = rate } end
            )
            os.remove(path .. "/preprocessor_config.json")
            return path
        end
        local path, saved = with_rate(16000), support.scratch_folder()
        nerv.pretrained(path, { device = "host" }):save(saved)
        assert.same(Folder(path):json("processor_config.json"), Folder(saved):json("processor_config.json"))
        raises(function() nerv.pretrained(with_rate(8000)) end, "sampling_rate must be 16000")
    end)

    it("warns of stored layers that its configuration leaves out", function()
        local path = changed("config.json", function(it) it.decoder_layers = 1 end)
        assert.matches("decoder_layers leaves out", support.nerv("-e", ("nerv.pretrained(%q)"):format(path)).err)
    end)

    it("names neither a language nor a task to a model of English", function()
        local model = nerv.pretrained(changed("generation_config.json", function(it) it.is_multilingual = false end))
        local special = model.tokenizer.special
        near({ { special.startoftranscript }, { special.notimestamps } }, model:example(chirp(), "").tokens)
        assert.equal("en", model:transcribe(chirp()).language)
        assert.equal("en", (model:detect_language(chirp())))
        raises(function() model:transcribe(chirp(), { translate = true }) end, "knows only English")
    end)
end)

describe("a long recording's transcript", function()
    it("goes to the windows that heard it, despite mistakes, inventions and gaps", function()
        local model = on_host()
        local script = Script(
            model,
            model:_labels("THE CAT SAT, and they see Köln by night; then it rained hard. Good bye"),
            "de"
        )
        for _, case in ipairs({
            { "A cat set.", "THE CAT SAT," },
            { "Thank you for watching!", "" },
            { "", "" },
            { "KÖLN by knight", "and they see Köln by night;" },
            { "then it rained hard", "then it rained", #model:_labels("then it rained") + 1 },
        }) do
            assert.equal(case[2], model:_text(script:take(case[1], case[3] or 100)))
        end
        assert.equal("hard. Good bye", model:_text(script:take_rest()))
    end)
end)

describe("Whisper's folder", function()
    it("is saved with the tensors of transformers, and never over another model", function()
        local path, original = support.scratch_folder(), nerv.open(MODEL .. "/model.safetensors")
        for _ = 1, 2 do
            on_host():save(path)
        end
        local saved = nerv.open(path .. "/model.safetensors")
        assert.same(original:keys(), saved:keys())
        for _, key in ipairs(original:keys()) do
            near((original:get(key)), (saved:get(key)), 0, key)
            assert.same(select(2, original:get(key)).shape, select(2, saved:get(key)).shape)
        end
        local other = changed("config.json", function(it) it.dropout = 0.5 end)
        raises(function() on_host():save(other) end, "save: ", "holds the config.json of another model")
    end)

    for _, case in ipairs({
        { "config.json", "activation_function", "relu", 'activation_function must be "gelu"' },
        { "config.json", "tie_word_embeddings", false, "tie_word_embeddings must be true" },
        { "config.json", "decoder_layers", 2 ^ 30, "model.decoder.layers.2.self_attn_layer_norm.weight is missing" },
        { "config.json", "decoder_ffn_dim", 21, "fc1.weight is [20, 16], not [21, 16]" },
        { "config.json", "encoder_attention_heads", 3, "does not divide d_model" },
        { "preprocessor_config.json", "hop_length", 100, "hop_length must be 160" },
        { "preprocessor_config.json", "chunk_length", 30, "chunk_length must be 1 " },
        { "generation_config.json", "max_length", 0, "max_length must be" },
        { "generation_config.json", "min_new_tokens", 3, "min_new_tokens must be 0" },
        { "generation_config.json", "bad_words_ids", { { 3 } }, "bad_words_ids must be null" },
        { "generation_config.json", "suppress_tokens", { 9999 }, "suppress_tokens must be a list of labels" },
        { "generation_config.json", "repetition_penalty", 1.2, "repetition_penalty must be 1" },
        { "generation_config.json", "language", "klingon", 'no token for the language "klingon"' },
        { "config.json", "architectures", { "WhisperForAudioClassification" }, "the architecture must be" },
        { "tokenizer.json", "added_tokens", {}, "the tokenizer lacks <|endoftext|>" },
    }) do
        it("is refused for its " .. case[2], function()
            local path = changed(case[1], function(object) object[case[2]] = case[3] end)
            raises(function() nerv.pretrained(path) end, case[4])
        end)
    end
end)

describe("the commands, with Whisper", function()
    local function files()
        local folder = support.scratch_folder()
        nerv.save(folder .. "/a.wav", chirp(), { rate = 16000 })
        nerv.save(folder .. "/empty.wav", Float(0, 2), { rate = 8000 })
        support.write_file(folder .. "/a.txt", "the cat\n")
        return folder .. "/a.wav", folder .. "/empty.wav", folder .. "/a.txt"
    end

    it("transcribe as the model does", function()
        local sound, empty = files()
        local options = { language = "ja", translate = true, prompt = "cat", beam = 2 }
        nerv.seed(0)
        local expected = on_host():transcribe(sound, options).text
        local flags = { "--language=ja", "--translate", "--prompt=cat", "--beam=2", "--device=host" }
        assert.equal(
            ("a %s\nempty\n"):format(expected),
            support.nerv("transcribe", MODEL, sound, empty, unpack(flags)).out
        )
        assert.matches("^1\n00:00:00,%d+ %-%-> ", support.nerv("transcribe", MODEL, sound, "--format=srt").out)
    end)

    it("align", function()
        local sound, _, text = files()
        assert.matches("^a 1 %S+ %S+ the %S+\na 1 %S+ %S+ cat %S+\n$", support.nerv("align", MODEL, sound, text).out)
    end)

    it("align a recording of several windows, and lose no word", function()
        local sound, _, text = files()
        nerv.save(sound, chirp(40000), { rate = 16000 })
        assert.matches("^a 1 %S+ %S+ the %S+\na 1 %S+ %S+ cat %S+\n$", support.nerv("align", MODEL, sound, text).out)
        support.write_file(text, ("xqz "):rep(50))
        assert.matches(
            "left of the transcript for the last window makes",
            support.nerv("align", MODEL, sound, text).err
        )
    end)

    it("put no space into a subtitle that Japanese lacks", function()
        local sound, _, text = files()
        support.write_file(text, "東京é 京\n")
        local written = support.nerv("align", MODEL, sound, text, "--language=ja", "--format=vtt").out
        assert.matches("\n東京é 京\n", written, 1, true)
    end)

    it("refuse to align words with an empty recording", function()
        local _, empty, text = files()
        assert.matches("the recording is empty", support.nerv("align", MODEL, empty, text).err)
    end)

    it("refuse the options of the other kind of model", function()
        local sound = files()
        assert.matches(
            "lm%-weight is for a model with a CTC",
            support.nerv("transcribe", MODEL, sound, "--lm-weight=1").err
        )
        local other = support.nerv("transcribe", "spec/fixtures/wav2vec2/base-ctc", sound, "--language=de")
        assert.matches("language is for Whisper", other.err)
    end)
end)
