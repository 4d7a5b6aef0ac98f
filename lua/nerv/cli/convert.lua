-- nerv convert: the matrices of one file, in another format.
local command = require("nerv.cli.file_command")
local native = require("nerv.native")
local nerv = require("nerv.namespace")

local convert = {}

-- How to store samples so that nothing is lost. All others fit the default, pcm16.
local LOSSLESS = { pcm24 = "pcm24", pcm32 = "pcm32", float = "float", double = "float" }

local function make_parser()
    local parser = command.parser("convert", "Writes the matrices of IN in the format of OUT's extension.")
    parser:argument("IN", "A path, - for standard input, or a Kaldi specifier."):target("input")
    parser
        :argument("OUT", "A path, - for standard output, or a specifier such as ark,scp:a.ark,a.scp.")
        :target("output")
    parser:option("--to", "The output's format, if its extension does not tell."):argname("FORMAT")
    parser:option("--key", "The one entry to take from a table, or the key to give a single matrix."):argname("KEY")
    parser
        :option("--rate", "Audio: samples a second, if IN does not say. Nothing is resampled.")
        :argname("HZ")
        :convert(tonumber)
    parser:option("--stored", "Audio: pcm16, pcm24, pcm32 or float."):argname("TYPE")
    parser:option("--kind", "HTK: the parameter kind, such as MFCC_E."):argname("KIND")
    parser:option("--period", "HTK: the time between frames, in units of 100 ns."):argname("N"):convert(tonumber)
    return parser
end

local function refuse(format, ...) error(format:format(...), 0) end

local function key_for(path)
    if path == "-" then refuse("give --key, to name the matrix that standard input holds") end
    local name = path:match("[^/]*$"):gsub("%.gz$", "")
    return name:match("^(.+)%.") or name
end

---@return string key
---@return nerv.Matrix
---@return nerv.FileInfo
local function chosen_entry(content, about, arguments)
    if native.core.is_matrix(content) then return arguments.key, content, about end
    if arguments.key then return arguments.key, content:get(arguments.key) end
    local next_entry = content:each()
    local key, m, info = next_entry()
    if not key then refuse("%s holds no matrices", arguments.input) end
    if next_entry() then
        refuse(
            "%s holds several matrices, but %s can hold only one; choose it with --key",
            arguments.input,
            arguments.output
        )
    end
    return key, m, info
end

local function write_one(content, about, arguments)
    local _, m, info = chosen_entry(content, about, arguments)
    if info.rate and arguments.rate and info.rate ~= arguments.rate then
        refuse("%s is at %d Hz, and --rate does not resample", arguments.input, info.rate)
    end
    nerv.save(arguments.output, m, {
        format = arguments.to,
        shape = info.shape,
        columns = info.columns,
        rate = arguments.rate or info.rate,
        stored = arguments.stored or LOSSLESS[info.stored],
        kind = arguments.kind or info.kind,
        period = arguments.period or info.period,
    })
end

local function write_table(content, about, arguments, format)
    local is_table = not native.core.is_matrix(content)
    local metadata = is_table and format == "safetensors" and content:metadata() or nil
    local writer = nerv.writer(arguments.output, { format = arguments.to, metadata = metadata })
    if is_table and not arguments.key then
        for key, m, info in content:each() do
            writer:write(key, m, { shape = info.shape })
        end
    else
        local key, m, info = chosen_entry(content, about, arguments)
        writer:write(key or key_for(arguments.input), m, { shape = info.shape })
    end
    writer:close()
end

---@param words string[] what follows `nerv convert`
---@return integer status 2 for a mistake in the words
function convert.run(words)
    local arguments = command.parse(make_parser(), words)
    if not arguments then return 2 end
    local format, holds_table = native.files.format_to_write(arguments.output, { format = arguments.to })
    local content, about = command.read(arguments.input, arguments)
    if about == "mlf" then refuse("%s holds labels, not matrices", arguments.input) end
    local write = holds_table and write_table or write_one
    write(content, about, arguments, format)
    return 0
end

return convert
