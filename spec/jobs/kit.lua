-- A small run with a little of everything that has a state, for this process or a child.
local kit = {}

local nn, optim = nerv.nn, nerv.optim

---@param case table may give `device`, `width`, `dropout`, `frames`, `optimizer` and `precision`
---@return nerv.Trainer, table data, table validation
function kit.setup(case)
    nerv.seed(5)
    local function data(frames)
        local x = nerv.MMatrixFloat(frames, 6):uniform(-1, 1)
        return { input = x, target = x:cols(0, 3):argmax() }
    end
    local train, validation, width = data(case.frames or 100), data(23), case.width or 8
    local net = nn.sequential(
        { nn.affine(width), nn.sigmoid(), nn.dropout(case.dropout or 0.1), nn.affine(width), nn.tanh(), nn.affine(3) },
        { dim_in = 6, device = case.device or "host" }
    )
    local optimizer = case.optimizer or optim.adamw({ lrate = 0.03 })
    local options =
        { loss = nn.softmax_ce(), optimizer = optimizer, clip_norm = case.clip_norm, precision = case.precision }
    return nerv.Trainer(net, options), train, validation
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
