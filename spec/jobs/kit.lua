-- A small run with a little of everything that has a state, for this process or a child.
local kit = {}

local nn, optim = nerv.nn, nerv.optim

-- Its gradients are views of one product.
local halves = nn.define(
    "spec.halves",
    function(self, x) return x * nerv.hcat({ self:param("left", x:ncol(), 2), self:param("right", x:ncol(), 2) }) end
)

-- Batches of them differ in shape, and the last has fewer than there are ranks.
local function setup_for_utterances(case)
    local data = { input = {}, target = {} }
    for u = 1, 65 do
        data.input[u], data.target[u] = nerv.MMatrixFloat(4 + u * u % 37, 6):uniform(-1, 1), { 1 + u % 3, 1 + u % 2 }
    end
    local layers = { nn.tdnn(8), nn.relu(), nn.dropout(case.dropout or 0.1), nn.lstm(8), nn.affine(4) }
    local net = nn.sequential(layers, { dim_in = 6, device = case.device or "host" })
    local optimizer = case.optimizer or optim.adam({ lrate = 0.01 })
    return nerv.Trainer(net, { loss = nn.ctc(), optimizer = optimizer, clip_norm = 1 }), data, data
end

---Writes a corpus that is several times the buffer that `setup` gives it, and returns its folder.
function kit.write_corpus(folder)
    local features, labels = {}, {}
    nerv.seed(6)
    for u = 1, 40 do
        local x = nerv.MMatrixFloat(1 + u % 5, 6):uniform(-1, 1)
        features["u" .. u], labels["u" .. u] = x, x:cols(0, 3):argmax():trans()
    end
    nerv.save(("ark,scp:%s/feats.ark,%s/feats.scp"):format(folder, folder), features)
    nerv.save(("ark:%s/ali.ark"):format(folder), labels)
    return folder
end

local function open_corpus(folder)
    local input, target = ("scp:%s/feats.scp"):format(folder), ("ark:%s/ali.ark"):format(folder)
    return nerv.corpus({ input = input, target = target, buffer_bytes = 1500 })
end

---@param case table `utterances` or `corpus`, `device`, `width`, `halves`, `dropout`, `frames` and trainer options
---@return nerv.Trainer, table data, table validation
function kit.setup(case)
    nerv.seed(5)
    if case.utterances then return setup_for_utterances(case) end
    local function data(frames)
        local x = nerv.MMatrixFloat(frames, 6):uniform(-1, 1)
        return { input = x, target = x:cols(0, 3):argmax() }
    end
    local train, validation, width = data(case.frames or 100), data(23), case.width or 8
    local first = case.halves and halves() or nn.affine(width)
    local net = nn.sequential(
        { first, nn.sigmoid(), nn.dropout(case.dropout or 0.1), nn.affine(width), nn.tanh(), nn.affine(3) },
        { dim_in = 6, device = case.device or "host" }
    )
    local optimizer = case.optimizer or optim.adamw({ lrate = 0.03 })
    local options =
        { loss = nn.softmax_ce(), optimizer = optimizer, clip_norm = case.clip_norm, precision = case.precision }
    return nerv.Trainer(net, options), case.corpus and open_corpus(case.corpus) or train, validation
end

---Fits it. `options` add to, or replace, four epochs under newbob.
---@return nerv.Trainer, nerv.EpochRecord[]
function kit.fit(case, options)
    local trainer, data, validation = kit.setup(case)
    local all = {
        epochs = 4,
        batch_size = 16,
        validation = validation,
        schedule = optim.newbob({ min_epochs = 99 }),
        log_every = 3,
    }
    for name, value in pairs(options or {}) do
        all[name] = value
    end
    if case.on_step then all.on_step = function(...) return case.on_step(trainer, ...) end end
    return trainer, trainer:fit(data, all)
end

---A run's metrics, without the figures that depend on the clock.
function kit.metrics(folder)
    local records = {}
    for line in io.lines(folder .. "/metrics.jsonl") do
        local record = require("nerv.json").decode(line)
        record.seconds, record.frames_per_second = nil, nil
        table.insert(records, record)
    end
    return records
end

return kit
