-- The prompt: reads input until it is whole, runs it, and shows its values or its error.
local Scope = require("nerv.prompt.scope")
local calling_file = require("nerv.calling_file")
local class = require("nerv.class")
local errors = require("nerv.errors")
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local style = require("nerv.style")

---@class nerv.Prompt
---@field _scope nerv.Scope
---@field _interactive boolean
---@field _traceback string? of the last error
---@field _failed boolean?
---@field _leaving boolean?
---@overload fun(): nerv.Prompt
local Prompt = class.internal("nerv.Prompt")

local function complain(message)
    io.stdout:flush()
    io.stderr:write(style.paint("red", message, style.STDERR), "\n")
end

local function show(prompt, ...)
    local texts, separator = {}, "\t"
    for k = 1, select("#", ...) do
        texts[k] = require("nerv.prompt.display")((select(k, ...)), style.width())
        if texts[k]:find("\n") then separator = "\n" end
    end
    if #texts > 0 then io.stdout:write(table.concat(texts, separator), "\n") end
    if ... ~= nil then
        prompt._scope:forget("_")
        rawset(_G, "_", (...))
    end
end

---While a command runs, Ctrl-C reaches it alone, and so a loop of commands would go on with the next.
local function stop_with_commands()
    local SIGINT, execute = 2, os.execute
    local function after(...)
        -- LuaJIT may be built to give Lua 5.2's results.
        local status, how, number = ...
        if status == SIGINT or how == "signal" and number == SIGINT then native.interrupt.press() end
        return ...
    end
    rawset(os, "execute", function(...) return after(execute(...)) end)
end

function Prompt:__init()
    self._scope = Scope(function(...) show(self, ...) end)
    self._interactive = native.system.terminal_width(style.STDIN) ~= nil
    if self._interactive then
        native.interrupt.take_over()
        stop_with_commands()
    end
    local commands = {
        help = function(...) return nerv.help(...) end,
        traceback = function() io.stdout:write(self._traceback or "there has been no error", "\n") end,
    }
    for name, command in pairs(commands) do
        if rawget(_G, name) == nil then rawset(_G, name, command) end
    end
end

local function describe_error(problem)
    if type(problem) == "string" then return problem end
    local printed, text = pcall(require("nerv.prompt.display"), problem, style.width())
    return printed and text or errors.describe(problem)
end

---Runs a chunk where Ctrl-C can stop it, and shows what it returns.
---@param chunk function
---@param is_one_line boolean? so that its line number says nothing
---@param ... any its arguments
function Prompt:_run(chunk, is_one_line, ...)
    local calls
    local function note_calls(problem)
        calls = debug.traceback("", 2):gsub("\n[^\n]*nerv/prompt/init%.lua.*", "")
        return problem
    end
    local function body(...)
        if self._interactive then native.interrupt.watch() end
        show(self, chunk(...))
    end
    local succeeded, problem = xpcall(body, note_calls, ...)
    -- The terminal has echoed "^C".
    if native.interrupt.unwatch() then io.stdout:write("\n") end
    if succeeded then return end
    -- To the compiler, a local of an earlier line is an upvalue.
    local message = describe_error(problem):gsub("^(stdin:%d+: attempt to [%a ]+) upvalue '", "%1 local '")
    self._traceback, self._failed = message .. (calls or ""), true
    if os.getenv("NERV_TRACEBACK") == "1" then return complain(self._traceback) end
    -- Ctrl-C may take effect in the lines that the scope has put after the input.
    message = message:gsub("^stdin:.*: interrupted$", "interrupted")
    complain(is_one_line and message:gsub("^stdin:1: ", "") or message)
end

---Runs a script, whose top-level locals then last.
---@param path string
---@param ... string its arguments
function Prompt:run_script(path, ...)
    local chunk, problem = self._scope:load_script(path)
    if chunk then
        return self:_run(function(...) calling_file.run(chunk, ...) end, false, ...)
    end
    self._failed = true
    complain(problem)
end

---What stands for an input that is not Lua: `?name`, `name?`, `help`, `exit` or `!command`.
---@return function?
function Prompt:_shorthand(input)
    local command = input:match("^%s*!(.*)")
    if command then
        return function()
            io.stdout:flush()
            os.execute(command)
        end
    end
    local line, locals = input:match("^%s*(.-)%s*$"), self._scope:values()
    if (line == "exit" or line == "quit") and locals[line] == nil and rawget(_G, line) == nil then
        return function() self._leaving = true end
    end
    local topic = line:match("^%?+%s*(.*)") or line:match("^([%w_.:%[%]]+)%?+$") or line == "help" and ""
    if topic then
        return function() require("nerv.help").show_topic(topic, locals) end
    end
end

---Runs `lines` unless more may follow. Returns whether it is done with them.
function Prompt:_try(lines, is_last, remember)
    local input = table.concat(lines, "\n")
    local chunk, problem, unfinished = not input:find("\n%s*%S") and self:_shorthand(input), nil, nil
    if not chunk then
        chunk, problem, unfinished = self._scope:compile(input)
    end
    if unfinished and not is_last then return false end
    if remember then remember(input) end
    self:_run(chunk or function() error(problem, 0) end, not input:find("\n"))
    return true
end

-- Input without an editor: from a pipe, or from a terminal that the output does not go to.
local PLAIN, EINTR = {}, 4

function PLAIN.read(lines, _, prompts)
    if prompts then io.stdout:write(#lines == 0 and "nerv> " or "  ... ") end
    io.stdout:flush()
    local line, _, errno = io.stdin:read("*l")
    if errno == EINTR then return "cancel" end
    lines[#lines + 1] = line and line:gsub("^\239\187\191", ""):gsub("\r$", "")
    return line and "line" or "end"
end

function Prompt:_open_input()
    if not self._interactive then return PLAIN end
    io.stdout:write(require("nerv.prompt.banner").text())
    if not native.system.terminal_width(style.STDOUT) then return PLAIN end
    local terminal = require("nerv.prompt.terminal")
    local opened, problem = terminal.open()
    if not opened then complain("no line editing: " .. errors.without_place(problem)) end
    return opened and terminal or PLAIN
end

---Runs until the input ends.
---@return integer status 1 if piped input had an error
function Prompt:run()
    local input, lines = self:_open_input(), {}
    while not self._leaving do
        local event = input.read(lines, self._scope, self._interactive)
        if event ~= "line" and self._interactive then io.stdout:write(event == "cancel" and "^C\n" or "\n") end
        if event == "end" and #lines == 0 then break end
        if event == "cancel" or self:_try(lines, event == "end", input.remember) then lines = {} end
    end
    return self._failed and not self._interactive and 1 or 0
end

return Prompt
