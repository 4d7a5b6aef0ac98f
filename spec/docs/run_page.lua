-- usage: nerv spec/docs/run_page.lua SCRATCH PAGE
-- Runs a page's code blocks in order, as if they were pasted at the prompt, and stops at the first that fails.
-- docs/architecture.md describes the marks that may stand before a block.
local Scope = require("nerv.prompt.scope")
local display = require("nerv.prompt.display")
local lfs = require("lfs")
local samples = require("spec.docs.samples")

local scratch, page = arg[1], arg[2]

---Each block has its `language`, `code`, first `line`, and the `mark` before it.
local function blocks_of(path)
    local blocks, number, before, open = {}, 0, "", nil
    for line in io.lines(path) do
        number = number + 1
        if open and line:match("^%s*(.*)") == open.ending then
            open = nil
        elseif open then
            open.code = open.code .. line .. "\n"
        elseif line:find("^%s*```") or line == "<!-- setup" then
            local language = line:match("```(.*)")
            open = { language = language or "lua", ending = language and "```" or "-->", code = "", line = number + 1 }
            open.mark, blocks[#blocks + 1] = before:match("^%s*<!%-%- (.*) %-%->$") or "", open
        elseif path:find("coming%-from") and line:find("^| `") then
            -- There the first column of each table is code.
            local code = line:match("`(.-)`")
            blocks[#blocks + 1] =
                { language = "lua", code = code, line = number, mark = code:find("CuM") and "needs a GPU" or "" }
        end
        before = line
    end
    return blocks
end

local scope = Scope(function(...)
    for k = 1, select("#", ...) do
        print(display((select(k, ...)), 80))
    end
end)

local RUNNERS = {}

function RUNNERS.text() end

function RUNNERS.lua(block)
    local chunk, problem = scope:compile(("\n"):rep(block.line - 1) .. block.code)
    return problem or samples.fault_of(chunk, block.code)
end

function RUNNERS.sh(block)
    local shell = assert(io.open("block.sh", "w"))
    assert(shell:write("set -eo pipefail\nPATH=$PWD:$PATH\n", block.code) and shell:close())
    return os.execute("bash block.sh >/dev/null") ~= 0 and "the commands failed" or nil
end

local checkout, blocks = lfs.currentdir(), blocks_of(page)
assert(lfs.chdir(scratch))
samples.write(checkout)
for _, block in ipairs(blocks) do
    local is_excused = block.language ~= "lua" and block.mark:find("^not run: %S")
    if not is_excused and not samples.obstacle(block.mark) then
        local run = RUNNERS[block.language] or function() return "mark this block as text, or as not run" end
        local fault = run(block)
        if fault then error(("%s:%d: %s"):format(page, block.line, fault), 0) end
    end
end
