-- Whisper's time from the features of 30 s to exactly 100 tokens. bench/peers/whisper.py does the same work.
local Folder = require("nerv.pretrained.folder")
local build = require("nerv.pretrained.whisper")
local rules_of = require("nerv.pretrained.whisper.rules")
local search = require("nerv.pretrained.whisper.search")
local timing = nerv.include("timing.lua")

local parser = require("argparse")("whisper.lua", "Prints TSV: device, batch, precision, run-time, and median ms.")
parser:argument("model", "a name or a folder; without one, the weights are random"):args("?")
parser:option("--size", "of the random model", "small"):choices({ "tiny", "base", "small", "medium", "large" })
parser:option("--device", "host or cuda", "host")
parser:option("--batch", "the windows that are heard at once", { 1 }):args("+"):convert(tonumber)
parser:option("--precision", "by default fp32 and int8 on the host, and bf16 on a GPU"):args("+")
parser:option("--beam", "1 is greedy search", "1"):convert(tonumber)
parser:flag("--timestamps", "follows the rules for times")
local args = parser:parse()

local TOKENS = 100
local SIZES = { tiny = { 384, 4 }, base = { 512, 6 }, small = { 768, 12 }, medium = { 1024, 24 }, large = { 1280, 32 } }

-- The specs' model gives the tokenizer, and the shapes are those of a published one.
local function random_model(precision)
    local folder = Folder(debug.getinfo(1, "S").source:match("^@(.-)[^/]*$") .. "../spec/fixtures/whisper/model")
    local width, blocks = unpack(SIZES[args.size])
    folder.config = { d_model = width }
    for _, side in ipairs({ "encoder", "decoder" }) do
        folder.config[side .. "_layers"], folder.config[side .. "_ffn_dim"] = blocks, 4 * width
        folder.config[side .. "_attention_heads"] = width / 64
    end
    function folder.stored(_, key, shape)
        local nrow, ncol = shape[3] and shape[1] * shape[2] or shape[2] and shape[1] or 1, shape[#shape]
        return nerv.MMatrixHalf(nrow, ncol):normal(key:find("norm.weight$") and 1 or 0, 0.02)
    end
    return build(folder, { device = args.device, precision = precision })
end

for _, precision in ipairs(args.precision or args.device == "host" and { "fp32", "int8" } or { "bf16" }) do
    local options = { device = args.device, precision = precision }
    local model = args.model and nerv.pretrained(args.model, options) or random_model(precision)
    local rules, config = model._rules, model._config
    local prefix = rules_of.prefix(rules, { language = "en", timestamps = args.timestamps })
    local bars = args.timestamps and rules.timed_bars or rules.bars
    rules.positions = #prefix + TOKENS
    bars.first:set(0, rules.special.endoftext, -math.huge)
    bars.later:set(0, rules.special.endoftext, -math.huge)
    local settings = { beam = args.beam, temperature = 0, timestamps = args.timestamps }
    for _, batch in ipairs(args.batch) do
        local windows, prefixes, Float = {}, {}, getmetatable(bars.first)
        for k = 1, batch do
            windows[k] = { features = Float(2 * config.max_source_positions, config.num_mel_bins):normal() }
            prefixes[k] = prefix
        end
        local function run()
            local memory = model:_listen(windows)
            assert(#search.run(model:_weights(), rules, memory, prefixes, settings)[batch].tokens == TOKENS)
        end
        local seconds = nerv.cuda.with_precision(model._precision, timing.median, run)
        nerv.printf("%s\t%d\t%s\tnerv\t%.1f\n", args.device, batch, precision, 1e3 * seconds)
    end
end
