-- usage: nerv spec/docs/run_examples.lua SCRATCH [PATTERN]
-- Runs the help's examples, each in a folder of its own, and prints those that fail.
local lfs = require("lfs")
local checkout = lfs.currentdir()
local catalog = require("nerv.help.catalog")
local entry = require("nerv.help.entry")
local samples = require("spec.docs.samples")

local scratch, pattern = arg[1], arg[2] or ""

local function contents_of(folder)
    local files = {}
    for _, name in ipairs(nerv.list_folder(folder)) do
        local file = lfs.symlinkattributes(folder .. "/" .. name, "mode") == "file" and io.open(folder .. "/" .. name)
        files[name] = file and file:read("*a")
    end
    return files
end

assert(lfs.chdir(scratch))
samples.write(checkout)
local files = contents_of(scratch)

local function enter_copy(folder)
    assert(lfs.mkdir(folder) and lfs.chdir(folder))
    for name, content in pairs(files) do
        local file = content and assert(io.open(name, "wb"))
        assert(file and file:write(content) and file:close() or lfs.link(scratch .. "/" .. name, name, true))
    end
end

---Runs code with its own globals, and returns what went wrong or nil.
local function fault_of(code)
    local stdout, output = io.stdout, assert(io.tmpfile())
    local function print_to_file(...)
        for k = 1, select("#", ...) do
            output:write(tostring((select(k, ...))), "\n")
        end
    end
    local chunk, problem = load(code, "=example", "t", setmetatable({ print = print_to_file }, { __index = _G }))
    if not chunk then return problem end
    nerv.seed(0)
    rawset(io, "stdout", io.output(output) and output)
    local succeeded, message = pcall(chunk)
    rawset(io, "stdout", io.output(stdout) and stdout)
    if not succeeded then return message end
    local printed = output:seek("set") and output:read("*a")
    local missing = samples.missing_output(code, printed)
    output:close()
    return missing and ("%q is not in %q"):format(missing, printed)
end

local count = 0
for _, topic in ipairs(catalog.topics) do
    local said = topic.doc and not topic.same_as and topic.name:find(pattern) and entry.of(topic)
    if said and said.example and not (samples.obstacle(said.setup or "") or samples.obstacle(said.example)) then
        count = count + 1
        enter_copy(("%s/%d"):format(scratch, count))
        local fault = fault_of((said.setup or "") .. "\n" .. said.example)
        if fault then print(("%s: %s"):format(topic.name, fault)) end
    end
end
print(("ran %d examples"):format(count))
