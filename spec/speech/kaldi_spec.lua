-- Comparisons with what Kaldi's own programs computed.
local signals = require("spec.speech.signals")
local support = require("spec.support")

local speech = nerv.speech

local function largest_magnitude(rows)
    local m = nerv.MMatrixDouble(rows)
    return m:abs():max()
end

support.on_each_device("equals Kaldi's recorded output", function(device)
    local path = "spec/fixtures/speech/chirp.wav"
    for kind, words, values in support.read_file("spec/fixtures/speech/kaldi.txt"):gmatch("(%a+)([^\n]*)\n(%b[])") do
        local options = signals.options("--sample-frequency=8000" .. words)
        -- Only a file has a rate of its own to resample from, and files are read on the host.
        local needs_file = options.sample_frequency ~= 8000
        if device == support.host or not needs_file then
            it("for " .. kind .. words, function()
                local expected = signals.parse_rows(values)
                local audio = needs_file and path or nerv.load(path):to(device.Float)
                support.near(expected, speech[kind](audio, options), math.max(5e-4, 1e-5 * largest_magnitude(expected)))
            end)
        end
    end
end)

local function from_audio(kind)
    return function(case, device)
        local options = signals.options(case.options)
        if device == support.host or case.expected == "error" then return speech[kind](case.path, options) end
        return speech[kind](nerv.load(case.path):to(device.Float), options)
    end
end

local function from_features(transform)
    return function(case, device)
        return transform(nerv.open(case.path):get(case.key):to(device.Float), signals.options(case.options), case)
    end
end

local OPERATIONS = {
    fbank = from_audio("fbank"),
    mfcc = from_audio("mfcc"),
    deltas = from_features(function(m, options) return speech.deltas(m, options) end),
    splice = from_features(
        function(m, options) return speech.splice(m, options.left_context, options.right_context) end
    ),
    cmvn = from_features(function(m, options, case)
        local stats = case.options:match("stats=(%S+)")
        options.stats = stats ~= "self" and nerv.load(support.data("formats/" .. stats)) or nil
        return speech.cmvn(m, options)
    end),
}

local function shared_cases(operation)
    local cases = {}
    for line in io.lines(support.data("formats/cases.tsv")) do
        local file, key, nrow, ncol, expected, tolerance, options = line:match(("([^\t]*)\t"):rep(7))
        if options:match("as=(%S+)") == operation then
            cases[#cases + 1] = {
                path = support.data("formats/" .. file),
                key = key,
                shape = { tonumber(nrow), tonumber(ncol) },
                expected = expected,
                tolerance = tonumber(tolerance),
                options = options,
            }
        end
    end
    return cases
end

support.on_each_device("passes the shared cases", function(device)
    for _, operation in ipairs({ "fbank", "mfcc", "deltas", "cmvn", "splice" }) do
        it("of " .. operation, function()
            local cases = shared_cases(operation)
            assert.is_true(#cases > 0)
            for _, case in ipairs(cases) do
                local function compute() return OPERATIONS[operation](case, device) end
                if case.expected == "error" then
                    support.raises(compute, case.path)
                else
                    local result = compute()
                    local expected = signals.parse_rows(support.read_file(support.data("formats/" .. case.expected)))
                    assert.same(case.shape, { result:nrow(), result:ncol() }, case.expected)
                    support.near(expected, result, case.tolerance, case.expected)
                end
            end
        end)
    end
end)
