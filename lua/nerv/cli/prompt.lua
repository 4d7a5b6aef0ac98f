-- Reads Lua a line at a time, and prints the value of each expression.
local native = require("nerv.native")

local prompt = {}

local STDIN = 0

local function compile(code)
    local expression = loadstring("return " .. code, "=stdin")
    if expression then return expression end
    return loadstring(code, "=stdin")
end

local function report(succeeded, ...)
    if not succeeded then
        io.stderr:write(tostring((...)), "\n")
    elseif select("#", ...) > 0 then
        local printed, problem = pcall(print, ...)
        if not printed then report(false, problem) end
    end
end

---Runs until the input ends.
function prompt.run()
    local interactive, pending = native.system.terminal_width(STDIN) ~= nil, ""
    while true do
        if interactive then io.stdout:write(pending == "" and "> " or ">> ") end
        io.stdout:flush()
        local line = io.stdin:read("*l")
        if not line then break end
        pending = pending .. line .. "\n"
        local chunk, problem = compile(pending)
        if chunk then
            pending = ""
            report(pcall(chunk))
        elseif not tostring(problem):find("<eof>'?$") then
            pending = ""
            report(false, problem)
        end
    end
    if pending ~= "" then report(false, select(2, compile(pending))) end
end

return prompt
