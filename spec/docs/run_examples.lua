-- usage: nerv spec/docs/run_examples.lua SCRATCH [PATTERN]
-- Runs the help's examples, each in a folder of its own, and prints those that fail. They also show whether a
-- function that is annotated with no result has one.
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

local function claims_no_result(topic)
    for _, form in ipairs(topic.kind == "function" and entry.forms(topic.doc) or {}) do
        if form.results ~= "" then return false end
    end
    return topic.kind == "function"
end

---Each matrix class has its own copy of the methods.
local function replace(key, old, new)
    for holder in pairs(catalog.by_value) do
        if type(holder) == "table" and rawget(holder, key) == old then rawset(holder, key, new) end
    end
end

local function fault_of(topic, chunk, code)
    if not claims_no_result(topic) then return samples.fault_of(chunk, code) end
    local has_result
    local function note(...)
        has_result = has_result or ... ~= nil
        return ...
    end
    local function watched(...) return note(topic.value(...)) end
    replace(topic.key, topic.value, watched)
    local fault = samples.fault_of(chunk, code)
    replace(topic.key, watched, topic.value)
    return fault or has_result and "no type for its result"
end

local count = 0
for _, topic in ipairs(catalog.topics) do
    local said = topic.doc and not topic.same_as and topic.name:find(pattern) and entry.of(topic)
    if said and said.example and not (samples.obstacle(said.setup or "") or samples.obstacle(said.example)) then
        count = count + 1
        enter_copy(("%s/%d"):format(scratch, count))
        local code = (said.setup or "") .. "\n" .. said.example
        local chunk, problem = load(code, "=example", "t", setmetatable({}, { __index = _G }))
        nerv.seed(0)
        local fault = problem or fault_of(topic, chunk, code)
        if fault then print(("%s: %s"):format(topic.name, fault)) end
    end
end
print(("ran %d examples"):format(count))
