local launch = require("spec.support.launch")
local support = require("spec.support")
local training = require("spec.support.training")

-- The last batch of each epoch leaves a rank without utterances, and the steps leave one with only a skipped one.
local SCRIPT = [[
local nn, rank, size = nerv.nn, nerv.dist.rank(), nerv.dist.size()
nerv.seed(1)
local data = { input = {}, target = {} }
for b = 1, 12 do
    data.input[b], data.target[b] = nerv.MMatrixFloat(4 + 3 * b, 3):normal(), { b % 3 + 1, 2 }
end
local net = nn.sequential({ nn.tdnn(6, { stride = 2 }), nn.gru(4), nn.affine(4) }, { dim_in = 3, device = "host" })
local trainer = nerv.Trainer(net, { loss = nn.ctc(), optimizer = nerv.optim.sgd({ lrate = 0.05, momentum = 0.5 }) })
local history = trainer:fit(data, { epochs = 2, batch_size = 5, validation = data })
data.target[2] = { 1, 1, 1, 1 }
local first, last = size == 1 and 1 or rank + 1, size == 1 and 3 or rank + 1
trainer:step({ unpack(data.input, first, last) }, { unpack(data.target, first, last) })
net.metadata.losses = { history[2].loss, history[2].validation_loss }
if rank == 0 then net:save(arg[1]) end
]]

describe("utterances under mpirun #slow", function()
    it("train three ranks to one process's weights", function()
        local script = support.write_file(support.scratch_folder() .. "/train.lua", SCRIPT)
        local function train(ranks)
            local result = launch(ranks, ("%s %s.model"):format(script, script))
            assert.equal(0, result.status, result.err)
            local net = nerv.nn.load(script .. ".model", { device = "host" })
            return { training.weights(net), net.metadata.losses }
        end
        support.near(train(1), train(3), 1e-4)
    end)
end)
