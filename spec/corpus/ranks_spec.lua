local kit = require("spec.corpus.kit")
local launch = require("spec.support.launch")
local support = require("spec.support")

local SCRIPT = [[
local nn = nerv.nn
nerv.seed(1)
local transform = nn.transform({ { "global_cmvn", { norm_vars = true } }, { "splice", 1, 1 } })
local corpus = nerv.corpus({ input = arg[1], target = arg[2], transform = transform, buffer_bytes = 3000 })
local net = nn.sequential({ nn.affine(8), nn.relu(), nn.affine(5) }, { dim_in = corpus.dim, device = "host" })
local trainer = nerv.Trainer(net, { loss = nn.softmax_ce(), optimizer = nerv.optim.sgd({ lrate = 0.1 }) })
trainer:fit(corpus, { epochs = 2, batch_size = 20, validation = corpus })
net:save(arg[3])
]]

describe("a corpus under mpirun #slow", function()
    it("trains three ranks to one process's weights, and warns once", function()
        local data = kit.write(kit.lengths(30, 17))
        data.labels.utt007 = nil
        kit.save(data)
        local script = support.write_file(data.folder .. "/train.lua", SCRIPT)
        local function train(ranks)
            local model = ("%s/%d.safetensors"):format(data.folder, ranks)
            local result = launch(ranks, table.concat({ script, data.input, data.target, model }, " "))
            assert.equal(0, result.status, result.err)
            assert.equal(1, select(2, result.err:gsub("utt007 is skipped", "")))
            return nerv.nn.load(model, { device = "host" }):params()
        end
        local alone = train(1)
        for k, param in ipairs(train(3)) do
            support.near(alone[k].trans, param.trans, 1e-4)
        end
    end)
end)
