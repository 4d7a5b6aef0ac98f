-- Classic NERV's printing, logging and including.
local calling_file = require("nerv.calling_file")
local checks = require("nerv.checks")
local errors = require("nerv.errors")
local nerv = require("nerv.namespace")

local utilities = {}

---Formats as `string.format` does.
---```lua
---print(nerv.sprintf("%.1f%%", 99.25)) --> 99.
---```
---@param format string
---@param ... any
---@return string
function utilities.sprintf(format, ...)
    local formatted, result = pcall(string.format, format, ...)
    if not formatted then errors.raise("cannot format %s: %s", errors.describe(format), result) end
    return result
end

---Formats, and writes to standard output without adding a newline.
---```lua
---nerv.printf("%d frames\n", 98) --> 98 frames
---```
---@param format string
---@param ... any
function utilities.printf(format, ...) io.stdout:write(utilities.sprintf(format, ...)) end

local function log(level, message)
    io.stdout:flush()
    io.stderr:write(("(%s)[nerv] %s: %s\n"):format(os.date("%H:%M:%S %F"), level, message))
end

---Writes a line to standard error. The library logs through `nerv.info`, which a script may replace.
---```lua
---nerv.info("read %d utterances", 3)
---```
---@param format string
---@param ... any
function utilities.info(format, ...) log("info", utilities.sprintf(format, ...)) end

---Writes a warning to standard error.
---```lua
---nerv.warning("%s is empty", "utt7")
---```
---@param format string
---@param ... any
function utilities.warning(format, ...) log("warning", utilities.sprintf(format, ...)) end

---Raises a formatted error at the caller's line.
---```lua
---print(pcall(nerv.error, "no label for %s", "utt7")) --> no label for utt7
---```
---@param format string
---@param ... any
function utilities.error(format, ...) errors.raise("%s", utilities.sprintf(format, ...)) end

---For the body of a method that subclasses must supply.
---```lua
---print(pcall(nerv.error_method_not_implemented)) --> not implemented
---```
function utilities.error_method_not_implemented()
    local caller = debug.getinfo(2, "n")
    nerv.error("method %snot implemented", caller and caller.name and caller.name .. " " or "")
end

---Runs a file that lies beside the calling one, and returns what it returns.
---```lua
---local file = io.open("settings.lua", "w")
---file:write("return {lrate = 0.1}")
---file:close()
---print(nerv.include("settings.lua").lrate) --> 0.1
---```
---@param file string
---@return any ...
function utilities.include(file)
    checks.value("include", "the file", file, checks.string)
    local chunk, problem = loadfile(file:sub(1, 1) == "/" and file or calling_file.folder() .. file)
    if not chunk then return errors.raise("include: %s", problem) end
    return calling_file.run(chunk)
end

return utilities
