local kit = require("spec.jobs.kit")
local launch = require("spec.support.launch")
local support = require("spec.support")

local near, quote = support.near, support.quote

-- NCCL refuses two ranks on one GPU, unless they seem to be on different machines.
local APART = [[sh -c 'NCCL_HOSTID=rank$OMPI_COMM_WORLD_RANK NCCL_NET=Socket exec "$@"' --]]

local function job(ranks, folder, settings, wrapper)
    return launch(ranks, ("spec/jobs/job.lua %s %s"):format(folder, quote("{" .. settings .. "}")), wrapper)
end

---The weights that a job ends with, which must be equal on all its ranks, and its log.
local function finish(ranks, folder, settings, wrapper)
    local result = job(ranks, folder, settings, wrapper)
    assert.equal(0, result.status, result.err)
    local weights = nerv.load(folder .. "/weights0.npy")
    for rank = 1, ranks - 1 do
        near(weights, (nerv.load(("%s/weights%d.npy"):format(folder, rank))))
    end
    return weights, result.err
end

-- 97 frames make six batches of 16, which three ranks cannot share evenly, and one of a single frame.
local function assert_equals_one_process(ranks, settings, wrapper)
    settings = "frames = 97, " .. settings
    local alone, together = support.scratch_folder(), support.scratch_folder()
    local weights, log = finish(ranks, together, settings, wrapper)
    near(finish(1, alone, settings), weights, 1e-4)
    near(1, select(2, log:gsub("epoch 1/4", "")), 0, "lines about the first epoch")
    local expected, metrics = kit.metrics(alone), kit.metrics(together)
    for k, record in ipairs(expected) do
        for _, key in ipairs({ "step", "loss", "accuracy", "validation_loss", "lrate", "frames" }) do
            near(record[key], metrics[k][key], 1e-4, key)
        end
    end
    return log
end

local SGD = "optimizer = nerv.optim.sgd({ lrate = 0.1, momentum = 0.9, weight_decay = 0.01 }),"

describe("nerv.dist without mpirun", function()
    it("is one rank, and loads no library", function()
        local result = launch(1, "spec/jobs/collectives.lua host")
        assert.equal("rank 0 of 1\n", result.out, result.err)
    end)

    it("warns once if its launcher has started several that cannot find each other", function()
        for settings, expected in pairs({
            ["SLURM_STEP_NUM_TASKS=4"] = "^[^\n]*srun has started 4 processes[^\n]*%-%-mpi=pmix[^\n]*\n$",
            ["WORLD_SIZE=2 LOCAL_RANK=1"] = "^[^\n]*torchrun has started 2 processes[^\n]*use mpirun\n$",
            ["SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=1"] = "^$",
            ["SLURM_STEP_NUM_TASKS=4 OMPI_COMM_WORLD_SIZE=1"] = "^$",
        }) do
            local result = support.shell(settings .. " ./nerv -e 'print(nerv.dist.rank(), nerv.dist.size())'")
            assert.equal("0\t1\n", result.out)
            assert.matches(expected, result.err)
        end
    end)
end)

describe("ranks on the host #slow", function()
    it("combine matrices, refuse calls that do not match, and share a step", function()
        local result = launch(3, "spec/jobs/collectives.lua host")
        assert.equal(0, result.status, result.err)
        assert.matches("rank 2 of 3, MPI\n", result.out)
    end)

    it("train as one process does, when there are two", function() assert_equals_one_process(2, SGD) end)

    it(
        "train as one process does, when there are three",
        function() assert_equals_one_process(3, "clip_norm = 0.3") end
    )

    it(
        "train as one process does, when they accumulate and average",
        function() assert_equals_one_process(3, "accumulate = 4, average = { decay = 0.5 }") end
    )

    it(
        "train as one process does, when a gradient is a view",
        function() assert_equals_one_process(2, "halves = true, hurries = true") end
    )

    it("train as one process does on a corpus, and on utterances under CTC", function()
        assert_equals_one_process(3, ("corpus = %q"):format(kit.write_corpus(support.scratch_folder())))
        assert_equals_one_process(3, "utterances = true, dropout = 0")
    end)

    it("end with an error when one of them does, however it does, and resume to the same bits", function()
        local folder = support.scratch_folder()
        for _, case in ipairs({
            { "at = 5, signal = 9", "signal 9" },
            { "at = 10, error = 'spoilt'", "spoilt" },
            { "at = 15, exit = 0", "rank 1 has ended, and rank 0 cannot go on" },
            { "at = 20, signal = 15", "holds the run after step 20" },
        }) do
            local result = job(2, folder, "seconds = 0, rank = 1, " .. case[1])
            assert.is_true(result.status ~= 0, result.err)
            assert.matches(case[2], result.out .. result.err)
        end
        local resumed, log = finish(2, folder, "")
        assert.matches("resuming after step 20", log)
        near(finish(2, support.scratch_folder(), ""), resumed)
    end)

    it("leave saving a model to rank 0, and can then all load it", function()
        local folder = support.scratch_folder()
        local result = launch(3, "spec/jobs/saving.lua " .. folder)
        assert.equal(0, result.status, result.err)
        assert.same({ "exported0", "guarded", "last", "saved0", "shared" }, nerv.list_folder(folder))
    end)

    it("refuse to train on data of their own, or with settings of their own", function()
        for settings, cause in pairs({
            ["frames = 100 - nerv.dist.rank()"] = "rank 1 differs\n  the data's frames is 100 there, and 99 here",
            ["optimizer = nerv.optim.sgd({ lrate = 1 + nerv.dist.rank() })"] = "learning rates run from 1 to 2",
            ["optimizer = nerv.optim.adam({ beta1 = 0.9 - nerv.dist.rank() * 0.4 })"] = "beta1 is 0.9 there, and 0.5",
            ["clip_norm = 1 + nerv.dist.rank()"] = "clip_norm is 1 there, and 2 here",
            ["at = 5, rank = 1, beta1 = 0.5"] = "beta1 is 0.9 there, and 0.5 here",
        }) do
            local result = job(2, support.scratch_folder(), settings)
            assert.is_true(result.status ~= 0, result.err)
            assert.matches(cause, result.err)
        end
    end)

    it("all write a checkpoint when a callback fails on one", function()
        local folder = support.scratch_folder()
        assert.matches("spoilt", job(2, folder, "at = 10, rank = 1, error = 'spoilt'").err)
        assert.matches("resuming after step 10", select(2, finish(2, folder, "")))
    end)

    it("resume what one process began, and all hear of a checkpoint that is refused", function()
        local folder = support.scratch_folder()
        job(1, folder, "at = 10, signal = 15")
        assert.matches("a different run", job(2, folder, "width = 9").err)
        near(finish(1, support.scratch_folder(), ""), (finish(3, folder, "")), 1e-4)
    end)
end)

describe("ranks on the #gpu #slow", function()
    local function need_nccl()
        if not pcall(require("ffi").load, "libnccl.so.2") then support.skip("no NCCL") end
    end

    it("combine matrices through NCCL", function()
        need_nccl()
        local result = launch(2, "spec/jobs/collectives.lua cuda", APART)
        assert.equal(0, result.status, result.err)
        assert.matches("rank 1 of 2, MPI, NCCL\n", result.out)
    end)

    for ranks, settings in pairs({ [2] = SGD, [3] = "clip_norm = 0.3," }) do
        it(("train as one process does, through NCCL, when there are %d"):format(ranks), function()
            need_nccl()
            assert.not_matches(
                "through the host",
                assert_equals_one_process(ranks, settings .. "device = 'cuda'", APART)
            )
        end)
    end

    it("train as one process does on utterances under CTC", function()
        need_nccl()
        assert_equals_one_process(2, "device = 'cuda', utterances = true, dropout = 0", APART)
    end)

    it("end with an error when one is killed, and resume", function()
        need_nccl()
        local folder = support.scratch_folder()
        local result = job(2, folder, "device = 'cuda', seconds = 0, rank = 1, at = 20, signal = 9", APART)
        assert.is_true(result.status ~= 0, result.err)
        near(finish(1, support.scratch_folder(), ""), (finish(2, folder, "device = 'cuda'", APART)), 1e-4)
    end)

    it("go through the host if they share a GPU", function()
        local log = assert_equals_one_process(2, "device = 'cuda'", "env CUDA_VISIBLE_DEVICES=0")
        assert.matches("gradients go through the host", log)
    end)
end)
