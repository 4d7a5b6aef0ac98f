-- nerv.corpus: labelled utterances that stay on disk. docs/corpora.md describes it.
local FrameFeed = require("nerv.corpus.frame_feed")
local Transform = require("nerv.nn.transform")
local UtteranceFeed = require("nerv.corpus.utterance_feed")
local checks = require("nerv.checks")
local class = require("nerv.class")
local dist = require("nerv.dist")
local errors = require("nerv.errors")
local interrupt = require("nerv.interrupt")
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local source_of = require("nerv.corpus.source")

---Utterances with a label for each frame, which `trainer:fit` reads as it goes. `nerv.corpus` opens one.
---```lua
---local corpus = nerv.corpus({ input = "scp:feats.scp", target = "ark:ali.ark" })
---print(corpus.utterances, corpus.dim) --> 3	40
---```
---@class nerv.Corpus
---@field utterances integer those that are used
---@field frames integer in those
---@field dim integer the width of the transform's result
---@field classes integer one more than the highest label, or the length of `label_list`
---@field skipped { key: string, reason: string }[]
---@field transform nerv.Transform?
---@field _native userdata
---@field _summary table
---@field _applied nerv.Transform a copy, which the script cannot change
---@field _buffer_bytes integer
---@overload fun(settings: nerv.CorpusOptions): nerv.Corpus
local Corpus = class.internal("nerv.Corpus")

---@class nerv.CorpusOptions
---@field input string features or audio: any table that `nerv.open` takes
---@field target string Kaldi alignments, as a path or a specifier, or an MLF
---@field label_list string? an MLF's labels, one on each line; their classes count from 0
---@field transform nerv.Transform? opening the corpus fills in the statistics that a `global_cmvn` step lacks
---@field utt2spk string? each utterance's speaker, for a `speaker_cmvn` step; a data folder's own by default
---@field speaker_stats string? a table such as "scp:cmvn.scp"; by default they are computed from `input`
---@field length_tolerance integer? by how many frames features and labels may differ; 0 by default
---@field buffer_bytes integer? the memory for shuffling and reading ahead; 256 MiB by default
---@field threads integer? that read; by default one for each core, up to 8
---@field allow_commands boolean? run the commands that a Kaldi list names

local MOST_THREADS, SKIPS_TOLD = 256, 20
local OPTIONS = {
    input = checks.string,
    target = checks.string,
    label_list = checks.string,
    transform = class.rule("nerv.Transform"),
    utt2spk = checks.string,
    speaker_stats = checks.string,
    length_tolerance = checks.whole,
    buffer_bytes = checks.count,
    threads = checks.rule(
        "a whole number from 1 to " .. MOST_THREADS,
        function(count) return checks.count.accepts(count) and count <= MOST_THREADS end
    ),
    allow_commands = checks.flag,
}

local function keep_estimates(transform, stats)
    for k, step in ipairs(transform.steps) do
        if step[1] == "global_cmvn" then
            step[2] = step[2] or {}
            step[2].stats = stats[k]
        end
    end
end

local function tell_skipped(input, skipped, used)
    if #skipped == 0 or dist.rank() > 0 then return end
    for k = 1, math.min(#skipped, SKIPS_TOLD) do
        nerv.warning("%s is skipped: %s", skipped[k].key, skipped[k].reason)
    end
    local rest = #skipped > SKIPS_TOLD and "; the corpus's field `skipped` names them all" or ""
    nerv.warning("%s: %d of %d utterances are skipped%s", input, #skipped, #skipped + used, rest)
end

function Corpus:__init(settings)
    local transform = settings.transform or Transform({})
    transform:_require_known_rate("corpus")
    local request = source_of("corpus", settings --[[@as nerv.CorpusSource]], transform) --[[@as table]]
    for _, name in ipairs({ "target", "label_list", "length_tolerance", "threads", "allow_commands" }) do
        request[name] = settings[name]
    end
    self._native = errors.as("corpus", native.corpus.open, request, transform:_native(), interrupt.check)

    local summary = errors.as("corpus", native.corpus.summary, self._native)
    if settings.buffer_bytes < summary.least_bytes then
        errors.raise("corpus: buffer_bytes must be at least %d, to hold the longest utterance", summary.least_bytes)
    end
    keep_estimates(transform, summary.stats)
    self.transform, self._applied = settings.transform, Transform(transform.steps)
    self._summary, self._buffer_bytes = summary, settings.buffer_bytes
    self.utterances, self.skipped, self.dim = summary.utterances, summary.skipped, summary.dim
    self.frames, self.classes = summary.class_counts:sum(), summary.class_counts:ncol()
    tell_skipped(settings.input, self.skipped, self.utterances)
end

---For `for key, input, labels in corpus:each() do`: the utterances that are used, in their order, each as the network
---takes it and with a column of its labels.
---```lua
---for key, input, labels in corpus:each() do
---    print(key, input:nrow() == labels:nrow()) --> utt1	true
---end
---```
---@return fun(): string?, nerv.Matrix, nerv.Matrix
function Corpus:each()
    local loop = native.corpus.start_loop(checks.receiver("each", self, class.rule("nerv.Corpus"))._native)
    return function() return native.corpus.each(loop) end
end

---@param request nerv.FeedRequest
---@return nerv.Feed
function Corpus:_open_feed(request) return (request.spanning and UtteranceFeed or FrameFeed)(self, request) end

function Corpus:__tostring__()
    local line = "[nerv.Corpus: %d utterances, %d skipped, %d frames of %d columns, %d classes]"
    return line:format(self.utterances, #self.skipped, self.frames, self.dim, self.classes)
end

---Opens a corpus for `trainer:fit`: features or audio, with a label for each frame. It reads the labels and each
---utterance's length now, and skips, counts and names the utterances where those disagree.
---```lua
---local transform = nerv.nn.transform({ { "global_cmvn", { norm_vars = true } }, { "splice", 5, 5 } })
---local corpus = nerv.corpus({ input = "scp:feats.scp", target = "ark:ali.ark", transform = transform })
---print(corpus.dim) --> 440
---```
---@param options nerv.CorpusOptions
---@return nerv.Corpus
local function corpus(options)
    local settings = checks.options("corpus", options, OPTIONS, { buffer_bytes = 2 ^ 28 })
    checks.value("corpus", "input", settings.input, checks.string)
    checks.value("corpus", "target", settings.target, checks.string)
    return Corpus(settings)
end

return corpus
