-- What `nerv transcribe` and `nerv align` share: their options, their output and their progress.
local StatusLine = require("nerv.status_line")
local argparse = require("argparse")
local checks = require("nerv.checks")
local command = require("nerv.cli.file_command")
local complain = require("nerv.cli.complain")
local errors = require("nerv.errors")
local formats = require("nerv.transcribe.formats")
local interrupt = require("nerv.interrupt")
local models = require("nerv.transcribe.models")
local is_folder = require("nerv.paths").is_folder
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local recordings = require("nerv.transcribe.recordings")

local recognition = {}

---@param name string
---@param description string
---@return any parser with the argument MODEL
function recognition.parser(name, description)
    local parser = argparse("nerv " .. name, description):help_max_width(100)
    parser:argument("MODEL", "A published model's name or folder, or a file that net:save wrote."):target("model")
    parser:option("-o --output", "A file, or a folder for a file each. Standard output by default."):argname("PATH")
    parser
        :option("--format", "text, ctm, jsonl, srt, vtt or textgrid. By default that of the output's extension.")
        :choices(checks.sorted_keys(formats))
        :argname("NAME")
    command.number(parser, "--window", "The seconds that the model hears at once; 30 by default.", checks.positive)
    command.number(parser, "--batch-seconds", "Of audio in a batch; 60, and on a GPU 600.", checks.positive)
    command.number(parser, "--frame-shift", "Of stored features, in milliseconds; 10 by default.", checks.positive)
    parser:option("--language", "For Whisper, such as de. Detected by default."):argname("CODE")
    parser:option("--device", "host, cuda or auto.", "auto"):choices({ "auto", "host", "cuda" }):argname("NAME")
    parser
        :option("--precision", "How far to round the factors of products; int8 is for the host.")
        :choices({ "fp32", "tf32", "bf16", "int8" })
        :argname("NAME")
    parser:option("--layers", "A Lua file to run first, which defines the model's own layers."):argname("FILE")
    parser:flag("--allow-commands", "Run the commands that a Kaldi list or a manifest names.")
    return parser
end

local function format_for(arguments, default)
    local extension = (arguments.output or ""):lower():match("%.(%a+)$")
    local name = arguments.format or formats[extension] and extension or extension == "txt" and "text" or default
    return formats[name], name
end

local READ_FILES = { "model", "transcript", "lm", "lexicon", "hotwords", "layers" }

local function require_inputs_spared(arguments, paths)
    local output = arguments.output
    if not output or output == "-" or is_folder(output) then return end
    local function check(path)
        if native.system.are_one_file(output, path) then
            errors.raise("the output would overwrite the input %s", path)
        end
    end
    for _, path in ipairs(paths) do
        check(path)
    end
    for _, name in ipairs(READ_FILES) do
        if arguments[name] then check(arguments[name]) end
    end
end

---@param arguments table as the parser gave them
---@param paths string[] of the inputs
---@param decoder table options of the decoder
---@return nerv.Recognizer
---@return nerv.Recordings
function recognition.open(arguments, paths, decoder)
    interrupt.make_fatal()
    require_inputs_spared(arguments, paths)
    if arguments.layers then dofile(arguments.layers) end
    local model = models.open(arguments.model, {
        device = arguments.device,
        precision = arguments.precision,
        window = arguments.window or 30,
        batch_seconds = arguments.batch_seconds,
        frame_shift = arguments.frame_shift,
        decoder = decoder,
        language = arguments.language,
        translate = arguments.translate,
        prompt = arguments.prompt,
        needs_words = format_for(arguments, "text") ~= formats.text,
    })
    local options = { allow_commands = arguments.allow_commands, frame_seconds = model.feature_seconds }
    return model, recordings.open(paths, options)
end

---Gives a function that writes a transcript, and one that ends the output.
local function open_output(arguments, default_format, count)
    local path, format, name = arguments.output ~= "-" and arguments.output, format_for(arguments, default_format)
    if path and is_folder(path) then
        return function(key, transcript)
            -- A key must not lead out of the folder.
            local file = ("%s/%s.%s"):format(
                path,
                key:gsub("[%%/]", { ["%"] = "%25", ["/"] = "%2F" }),
                format.extension
            )
            native.files.write_bytes(file, format.write(key, transcript))
        end, function() end
    end
    -- Now, and not after hours of work.
    local folder = path and path:match("^(.*/)")
    if folder and not is_folder(folder) then errors.raise("there is no folder %s", folder) end
    if format.is_single and count > 1 then
        errors.raise("%s holds one recording, but there are %d; give --output a folder", name, count)
    end
    local parts = {}
    return function(key, transcript)
        if path then return table.insert(parts, format.write(key, transcript)) end
        io.stdout:write(format.write(key, transcript))
        io.stdout:flush()
    end, function()
        if #parts > 0 then native.files.write_bytes(path, table.concat(parts)) end
    end
end

local function log(line) io.stderr:write(line, "\n") end

---Gives a function that shows the progress, in place on a terminal and otherwise once a minute.
local function progress(status, name, count)
    local began, begun, heard, seconds_of = nerv.clock(), 0, 0, setmetatable({}, { __mode = "k" })
    return function(recording, seconds)
        begun = begun + (seconds_of[recording] and 0 or 1)
        heard, seconds_of[recording] = heard + math.max(seconds - (seconds_of[recording] or 0), 0), seconds
        if not status:is_due() then return end
        local line = "nerv %s: recording %d of %d; %.1f min heard, at %.0f times real time"
        status:show(line:format(name, begun, count, heard / 60, heard / (nerv.clock() - began)), log)
    end
end

---Runs `work(listener)`, and writes the transcripts. A recording that fails is named, and the others go on.
---@param name string of the command
---@param arguments table
---@param default_format string
---@param count integer of the recordings
---@param work fun(listener: nerv.Listener)
---@return integer status
function recognition.run(name, arguments, default_format, count, work)
    local write, close = open_output(arguments, default_format, count)
    local status, failures = StatusLine(), 0
    local show = progress(status, name, count)
    local function warn(recording, problem)
        status:clear()
        local message, key = errors.without_place(problem), ('key "%s": '):format(recording.key)
        complain(name, message:find(key, 1, true) and message or key .. message)
    end
    local succeeded, problem = pcall(work, {
        advanced = show,
        finished = function(recording, transcript)
            status:clear()
            write(recording.key, transcript)
            show(recording, transcript.seconds)
        end,
        failed = function(recording, reason)
            warn(recording, reason)
            failures = failures + 1
            show(recording, 0)
        end,
        warn = warn,
    })
    status:clear()
    if not succeeded then error(problem, 0) end
    close()
    if failures > 0 and count > 1 then complain(name, ("%d of %d recordings failed"):format(failures, count)) end
    return failures > 0 and 1 or 0
end

return recognition
