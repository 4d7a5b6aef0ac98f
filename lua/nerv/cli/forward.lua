-- nerv forward: a saved model's scores for each utterance, as a decoder takes them.
local Transform = require("nerv.nn.transform")
local argparse = require("argparse")
local checks = require("nerv.checks")
local class = require("nerv.class")
local command = require("nerv.cli.file_command")
local errors = require("nerv.errors")
local for_each_utterance = require("nerv.corpus.unlabelled")
local matrix = require("nerv.matrix")
local nerv = require("nerv.namespace")
local source_of = require("nerv.corpus.source")

local forward = {}

-- Training has said nothing about a class that it never saw, so no path through a decoder may use it.
local UNSEEN_LOG_PRIOR = 1e10

local function make_parser()
    local parser = argparse("nerv forward", "Applies MODEL's transform and network to each utterance of IN.")
    parser:help_max_width(100)
    parser:argument("MODEL", "A file that net:save wrote."):target("model")
    parser:argument("IN", "Features or audio, as in training: a table, a specifier or a data folder."):target("input")
    parser:argument("OUT", "A table, such as ark:- or ark,scp:a.ark,a.scp."):target("output")
    parser
        :option("--scores", "log-likelihoods (log posteriors less log priors), log-posteriors, posteriors or raw.")
        :default("log-likelihoods")
        :choices({ "log-likelihoods", "log-posteriors", "posteriors", "raw" })
        :argname("KIND")
    parser:option("--prior-scale", "Multiplies the log priors. 1 by default."):argname("X"):convert(tonumber)
    parser:option("--class-frame-counts", "A vector of counts, in place of the model's."):argname("FILE")
    parser:option("--utt2spk", "Each utterance's speaker. A data folder's own by default."):argname("FILE")
    parser:option("--speaker-stats", "Such as scp:cmvn.scp. By default a first pass computes them."):argname("TABLE")
    parser:option("--device", "host, cuda or auto.", "auto"):choices({ "auto", "host", "cuda" }):argname("NAME")
    parser:option("--layers", "A Lua file to run first, which defines the model's own layers."):argname("FILE")
    parser:flag("--allow-commands", "Run the commands that a Kaldi list names.")
    return parser
end

local function warn(format, ...) io.stderr:write("nerv forward: ", format:format(...), "\n") end

local function class_counts(net, arguments)
    local path = arguments.class_frame_counts
    local counts = path and nerv.load(path) or net.metadata.class_frame_counts
    if not checks.matrix.accepts(counts) then
        errors.raise("%s holds no priors; give --class-frame-counts, or another kind of --scores", arguments.model)
    end
    local name = path or arguments.model
    if counts:nrow() * counts:ncol() ~= net.dim_out then
        errors.raise("%s: the counts of %d classes are needed, not %s", name, net.dim_out, errors.describe(counts))
    end
    counts = counts:to(nerv.MMatrixDouble):reshape(1, net.dim_out)
    if not (counts:min() >= 0 and counts:sum() > 0 and counts:sum() < math.huge) then
        errors.raise("%s: the counts must be finite, not negative, and not all 0", name)
    end
    return counts
end

local function log_priors(net, arguments)
    local scale = checks.value("the option", "--prior-scale", arguments.prior_scale or 1, checks.finite)
    local counts = class_counts(net, arguments)
    local total, priors = counts:sum(), nerv.MMatrixFloat(1, net.dim_out)
    for j, count in ipairs(counts:totable()[1]) do
        priors:set(0, j - 1, count > 0 and scale * math.log(count / total) or UNSEEN_LOG_PRIOR)
    end
    return priors:to(matrix.class(net.device, "Float"))
end

---A function from the network's input to the scores that were asked for.
local function scorer(net, arguments)
    local kind, layers = arguments.scores, net:layers()
    if kind ~= "log-likelihoods" and (arguments.prior_scale or arguments.class_frame_counts) then
        errors.raise("only log-likelihoods have priors; other scores take neither --prior-scale nor counts")
    end
    if kind == "raw" then
        return function(input) return net:forward(input) end
    end
    local priors = kind == "log-likelihoods" and log_priors(net, arguments)
    -- The logarithm of a softmax layer's output would lose the small posteriors.
    local ends_in_softmax = #layers > 1 and class.is_built_in_type(layers[#layers], "nerv.SoftmaxLayer")
    local options = { upto = ends_in_softmax and layers[#layers - 1].id or nil }
    return function(input)
        local scores = net:forward(input, options)
        scores:log_softmax(scores)
        if kind == "posteriors" then return scores:exp(scores) end
        return priors and scores:add(scores, priors, 1, -1) or scores
    end
end

local function is_standard_input(input) return input == "-" or input:match("^ark[%a,]*:%s*%-%s*$") ~= nil end

---@param words string[] what follows `nerv forward`
---@return integer status 2 for a mistake in the words
function forward.run(words)
    local arguments = command.parse(make_parser(), words)
    if not arguments then return 2 end
    if arguments.layers then dofile(arguments.layers) end
    local net = nerv.nn.load(arguments.model, { device = arguments.device })
    local score, transform = scorer(net, arguments), net.transform or Transform({})
    local source = source_of(arguments.model, arguments, transform) --[[@as nerv.UtteranceSource]]
    source.allow_commands = arguments.allow_commands or false
    if transform:_find("speaker_cmvn") and not source.speaker_stats and is_standard_input(source.input) then
        errors.raise("the model normalizes each speaker, and standard input cannot be read twice; give --speaker-stats")
    end

    local writer, written = nerv.writer(arguments.output), 0
    for_each_utterance(source, transform, function(key, input)
        if input:nrow() == 0 then warn("%s has no frames", key) end
        local scores = input:nrow() == 0 and input or score(input)
        writer:write(key, scores)
        -- The next utterance then reuses this memory, which is quicker than touching new pages.
        scores:free()
        written = written + 1
    end)
    if written == 0 then errors.raise("%s holds no utterances", arguments.input) end
    writer:close()
    return 0
end

return forward
