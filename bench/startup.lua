-- usage: nerv bench/startup.lua
-- Times a whole run of `nerv -e ""`, and the wait for the prompt on a pseudo-terminal, beside plain LuaJIT. Each figure
-- is the median of 21, and includes the start of a shell.
local Terminal = require("spec.support.terminal")

local RUNS = 21
local history = os.tmpname()

local function until_end(command)
    return function() assert(os.execute("exec " .. command) == 0) end
end

local function until_prompt(command, prompt)
    return function()
        local term = Terminal.start(("NERV_HISTORY=%s %s"):format(history, command))
        term:expect(prompt)
        return term
    end
end

-- A history as long as the prompt ever reads.
local file = assert(io.open(history, "w"))
for k = 1, 3000 do
    file:write(("x = nerv.MMatrixFloat(%d, 4)\n"):format(k))
end
file:close()

for _, case in ipairs({
    { 'luajit -e ""', until_end('luajit -e ""') },
    { 'nerv -e ""', until_end('./nerv -e ""') },
    { "LuaJIT's prompt", until_prompt("luajit", "> ") },
    { "nerv's prompt", until_prompt("./nerv", "nerv> ") },
}) do
    local times = {}
    for run = 1, RUNS do
        local start = nerv.clock()
        local term = case[2]()
        times[run] = nerv.clock() - start
        if term then term:close() end
    end
    table.sort(times)
    nerv.printf("%-16s %5.1f ms\n", case[1], 1e3 * times[(RUNS + 1) / 2])
end
os.remove(history)
