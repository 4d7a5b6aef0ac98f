-- Times `trainer:step` on the Conformer of peers/conformer.py, with the same arguments and output.
local timing = nerv.include("timing.lua")
local nn = nerv.nn

local parser = require("argparse")(
    "conformer.lua",
    "Prints TSV: workload, device, batch, precision, nerv, median ms a step, peak MiB, seconds of the first step. "
        .. "The peak is the process's, so give smaller workloads first."
)
parser:option("--size", "tiny, small, large, or BLOCKS:WIDTH", "small"):args("+"):defmode("unused")
parser
    :option("--lengths", "ragged ones run from 10/13 of the frames to 16/13", "even")
    :args("+")
    :defmode("unused")
    :choices({ "even", "ragged" })
parser:option("--device", "", "cuda"):choices({ "cuda", "cpu" })
parser:option("--batch", "", "32"):convert(tonumber)
parser:option("--frames", "of an utterance", "1300"):convert(tonumber)
parser:option("--precision", "", "bf16"):choices({ "fp32", "tf32", "bf16" })
parser:option("--positions", "", "rotary"):choices({ "rotary", "relative" })
parser:option("--fit", "a folder for FLAC files; also time epochs on them, as a share of the step's frames a second")
parser:flag("--explain", "also print the step's kernels, and what each op costs")
local args = parser:parse()
nerv.info = function() end

local SIZES = { tiny = "4:128", small = "12:256", large = "17:512" }
local FEATURES, CLASSES, HEAD, FRAMES_A_LABEL, EPOCH_BATCHES = 80, 512, 64, 25, 128
local on_gpu = args.device == "cuda"
local Float = on_gpu and nerv.CuMatrixFloat or nerv.MMatrixFloat
local wait = on_gpu and nerv.cuda.synchronize or function() end

local function batch_of(is_ragged)
    local utterances, transcripts = {}, {}
    for b = 1, args.batch do
        local thirteenths = is_ragged and 10 + 6 * (b - 1) / math.max(1, args.batch - 1) or 13
        local frames = math.floor(args.frames * thirteenths / 13 + 1e-6)
        utterances[b], transcripts[b] = Float(frames, FEATURES):normal(), {}
        for k = 1, frames / FRAMES_A_LABEL do
            transcripts[b][k] = math.random(CLASSES - 1)
        end
    end
    local x, lengths = nn.pack(utterances)
    return x, transcripts, { lengths = lengths }
end

local function trainer_for(size, masks)
    local blocks, width = (SIZES[size] or size):match("^(%d+):(%d+)$")
    if not blocks then parser:error("there is no size " .. size) end
    blocks, width = tonumber(blocks), tonumber(width)
    local encoder = nn.conformer({ blocks = blocks, width = width, heads = width / HEAD, positions = args.positions })
    local layers = { encoder, nn.affine(CLASSES) }
    if masks then table.insert(layers, 1, masks) end
    local net = nn.sequential(layers, { dim_in = FEATURES, device = on_gpu and "cuda" or "host" })
    local optimizer = nerv.optim.adamw({ lrate = 1e-4 })
    return nerv.Trainer(net, { loss = nn.ctc(), optimizer = optimizer, clip_norm = 5, precision = args.precision })
end

-- A few recordings of noise, which is the slowest to decode, are listed many times.
local function flac_corpus(folder)
    local lines, rate, recordings = {}, 16000, 32
    for k = 0, EPOCH_BATCHES * args.batch - 1 do
        local seconds = args.frames / 100 * (10 + 6 * (k % recordings) / (recordings - 1)) / 13
        local path, letters = ("%d.flac"):format(k % recordings), {}
        if k < recordings then
            local samples = nerv.MMatrixFloat(math.floor(rate * seconds), 1):normal(0, 0.1)
            nerv.save(folder .. "/" .. path, samples, { rate = rate })
        end
        for n = 1, 100 * seconds / FRAMES_A_LABEL do
            letters[n] = string.char(96 + math.random(26))
        end
        local entry = { id = tostring(k), audio_filepath = path, duration = seconds, text = table.concat(letters) }
        lines[k + 1] = nerv.json.encode(entry) .. "\n"
    end
    local manifest = assert(io.open(folder .. "/train.jsonl", "w"))
    assert(manifest:write(table.concat(lines)) and manifest:close())
    return nerv.corpus({
        input = folder .. "/train.jsonl",
        target = "text",
        tokenizer = "characters",
        transform = nn.transform({ { "audio", rate }, { "fbank", { num_mel_bins = FEATURES } }, { "cmvn" } }),
        augment = { { "speed" }, { "gain" } },
    })
end

local function time_epochs(size, step_seconds)
    local records =
        trainer_for(size, nn.spec_augment()):fit(flac_corpus(args.fit), { epochs = 2, batch_size = args.batch })
    for epoch, record in ipairs(records) do
        local share = record.frames_per_second * step_seconds / (args.batch * args.frames)
        nerv.printf("share-in-epoch-%d\t%.3f\n", epoch, share)
    end
end

-- The profile has a row for each layer, which a deep network has too many of.
local function explain(step)
    print(nerv.explain(step))
    local by_op, sums = {}, {}
    for _, row in ipairs(nerv.profile(step)) do
        sums[#sums + 1] = not by_op[row.op] and { op = row.op, calls = 0, seconds = 0 } or nil
        by_op[row.op] = by_op[row.op] or sums[#sums]
        local sum = by_op[row.op]
        sum.calls, sum.seconds = sum.calls + row.calls, sum.seconds + row.seconds
    end
    table.sort(sums, function(a, b) return a.seconds > b.seconds end)
    for _, sum in ipairs(sums) do
        nerv.printf("all layers: %-24s %5d calls %9.3f ms\n", sum.op, sum.calls, 1e3 * sum.seconds)
    end
end

local function measure(size, lengths)
    nerv.seed(1)
    local trainer, x, transcripts, options = trainer_for(size), batch_of(lengths == "ragged")
    local function step() trainer:step(x, transcripts, options) end

    wait()
    local start = nerv.clock()
    step()
    local first_loss, first_seconds = trainer:loss(), nerv.clock() - start
    local seconds = timing.median(step, wait)
    assert(trainer:loss() < first_loss, "training has diverged")
    local peak = on_gpu and ("%d"):format(nerv.cuda.memory().peak / 2 ^ 20) or ""
    local line = "conformer-%s-%s\t%s\t%d\t%s\tnerv\t%.3f\t%s\t%.2f"
    print(
        line:format(
            size,
            lengths,
            args.device,
            args.batch,
            on_gpu and args.precision or "fp32",
            1e3 * seconds,
            peak,
            first_seconds
        )
    )
    if args.explain then explain(step) end
    if args.fit then time_epochs(size, seconds) end
end

for _, size in ipairs(args.size) do
    for _, lengths in ipairs(args.lengths) do
        measure(size, lengths)
        collectgarbage()
    end
end
