local launch = require("spec.support.launch")
local support = require("spec.support")

-- Each command of the list first looks for the file "doom". The one that finds it signals the job and itself, as a
-- scheduler would. The file appears at the end of an epoch's steps or of its validation, when nothing is read ahead.
local SCRIPT = [[
local nn, folder, doomed_in = nerv.nn, arg[1], arg[2]
local input, target = "scp:" .. folder .. "/feats.scp", "ark:" .. folder .. "/ali.ark"
local corpus = nerv.corpus({ input = input, target = target, allow_commands = true })
local function doom(moment)
    if moment == doomed_in and nerv.dist.rank() == 0 then io.open(folder .. "/doom", "w"):close() end
end
nerv.seed(1)
local net = nn.sequential({ nn.affine(2) }, { dim_in = 2, device = "host" })
nerv.Trainer(net, { loss = nn.softmax_ce(), optimizer = nerv.optim.adam() }):fit(corpus, {
    epochs = 2,
    batch_size = 4,
    validation = corpus,
    checkpoint = folder .. "/run",
    on_step = function(step) doom(step == 3 and "validation" or "") end,
    on_epoch = function(record) doom(record.epoch == 1 and "training" or "") end,
})
net:save(folder .. "/model")
]]

local function write_job()
    local folder, lines, labels = support.scratch_folder(), {}, {}
    local command = "u%d if rm %s/doom 2>/dev/null; then kill $PPID $$; fi; cat %s |\n"
    nerv.seed(2)
    for u = 1, 3 do
        local x, path = nerv.MMatrixFloat(4, 2):normal(), ("%s/%d.mat"):format(folder, u)
        nerv.save(path, x, { format = "kaldi-file" })
        lines[u], labels["u" .. u] = command:format(u, folder, path), x:argmax():trans()
    end
    nerv.save("ark:" .. folder .. "/ali.ark", labels)
    support.write_file(folder .. "/feats.scp", table.concat(lines))
    return support.write_file(folder .. "/train.lua", SCRIPT) .. " " .. folder, folder .. "/model"
end

describe("a signal that also kills a corpus's commands", function()
    local function assert_resumes(ranks, moment, step)
        local calm, expected = write_job()
        launch(ranks, calm)
        local job, model = write_job()
        assert.matches("holds the run after step " .. step, launch(ranks, job .. " " .. moment).err)
        launch(ranks, job)
        assert.equal(support.read_file(expected), support.read_file(model))
    end

    it("still gives a checkpoint, in training and in validation", function()
        assert_resumes(1, "training", 3)
        assert_resumes(1, "validation", 3)
    end)

    it("does so on two ranks #slow", function() assert_resumes(2, "training", 4) end)
end)
