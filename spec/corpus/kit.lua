-- Small corpora on disk, and what a feed deals from them.
local support = require("spec.support")

local kit = {}

kit.CLASSES = 5

---Utterance u has `lengths[u]` frames. Frame t holds {u, t, noise}, and has the label (u + t) % 5.
---@return { folder: string, keys: string[], features: table, labels: table, input: string, target: string }
function kit.write(lengths)
    local folder = support.scratch_folder()
    local data = { folder = folder, keys = {}, features = {}, labels = {} }
    nerv.seed(#lengths)
    for u, length in ipairs(lengths) do
        local key, features = ("utt%03d"):format(u), nerv.MMatrixFloat(length, 3):normal(u, 2)
        features:cols(0, 1):fill(u)
        features:cols(1, 2):generate(function(t) return t end)
        data.keys[u], data.features[key] = key, features
        data.labels[key] = nerv.MMatrixInt(1, length):generate(function(_, t) return (u + t) % kit.CLASSES end)
    end
    data.input, data.target = "scp:" .. folder .. "/feats.scp", "ark:" .. folder .. "/ali.ark"
    kit.save(data)
    return data
end

---Writes the files again, after a spec has changed the matrices.
function kit.save(data)
    nerv.save(("ark,scp:%s/feats.ark,%s/feats.scp"):format(data.folder, data.folder), data.features)
    nerv.save(data.target, data.labels)
end

---`count` lengths from 1 to `longest`.
function kit.lengths(count, longest)
    local lengths = {}
    for u = 1, count do
        lengths[u] = 1 + (u * u * 7) % longest
    end
    return lengths
end

---Opens the corpus, and also gives its warnings.
function kit.open(data, options)
    local settings, warnings, warning = { input = data.input, target = data.target }, {}, nerv.warning
    for name, value in pairs(options or {}) do
        settings[name] = value
    end
    nerv.warning = function(format, ...) table.insert(warnings, format:format(...)) end
    local opened, corpus = pcall(nerv.corpus, settings)
    nerv.warning = warning
    if not opened then error(corpus, 0) end
    return corpus, warnings
end

function kit.network(corpus, device)
    local nn = nerv.nn
    return nn.sequential(
        { nn.affine(8), nn.sigmoid(), nn.affine(kit.CLASSES) },
        { dim_in = corpus.dim, device = device }
    )
end

function kit.trainer(net)
    return nerv.Trainer(
        net,
        { loss = nerv.nn.softmax_ce(), optimizer = nerv.optim.sgd({ lrate = 0.1, momentum = 0.9 }) }
    )
end

---A feed such as `fit` would open.
function kit.feed(corpus, changes)
    local request = { where = "fit", batch_size = 16, device = "host", rank = 0, size = 1, shuffle = true, seed = 7 }
    for name, value in pairs(changes or {}) do
        request[name] = value
    end
    request.net, request.dim_in = request.net or kit.network(corpus, "host"), corpus.dim
    request.net.transform = corpus.transform
    return corpus:_open_feed(request)
end

---Each row of a matrix, with its label after it, added to a list.
function kit.add_rows(rows, input, labels)
    if not input then return rows end
    local classes = labels:totable()
    for i, row in ipairs(input:totable()) do
        table.insert(rows, table.concat(row, " ") .. " -> " .. classes[i][1])
    end
    return rows
end

---The rows that a feed deals from a place to the end of the epoch.
function kit.deal(feed, epoch, place)
    local rows = {}
    feed:start(epoch, place)
    for batch in feed.next, feed do
        kit.add_rows(rows, batch.input, batch.target)
    end
    return rows
end

---What `corpus:each` gives, as two tables by key.
function kit.contents(corpus)
    local inputs, labels = {}, {}
    for key, input, column in corpus:each() do
        inputs[key], labels[key] = input, column:trans()
    end
    return inputs, labels
end

---Asserts that two tables hold matrices under the same keys, which differ by at most `tolerance`.
function kit.same_matrices(expected, actual, tolerance)
    for key in pairs(actual) do
        assert(expected[key], key .. " is not expected")
    end
    for key, m in pairs(expected) do
        support.near(m, actual[key], tolerance, key)
    end
end

---Writes a tone in noise, of `samples` at `rate`.
function kit.write_tone(path, samples, rate, pitch)
    local tone = nerv.MMatrixFloat(samples, 1):generate(function(i) return 0.3 * math.sin(i * pitch / rate) end)
    nerv.save(path, tone + tone:create():normal(0, 0.01), { rate = rate })
    return path
end

return kit
