-- What model files and checkpoints share: a safetensors file whose metadata holds a version, JSON and checksums.
-- docs/compatibility.md describes it.
local checks = require("nerv.checks")
local errors = require("nerv.errors")
local json = require("nerv.json")
local native = require("nerv.native")
local nerv = require("nerv.namespace")

local stored = {}

---@class nerv.StoredFormat
---@field name string its JSON stands under "nerv.NAME"
---@field version_key string
---@field version integer

local CHECKSUMS = "nerv.checksums"

---@param format nerv.StoredFormat
---@param path string
---@param data table plain
---@param tensors table<string, nerv.Matrix>
function stored.save(format, path, data, tensors)
    local text = json.encode(data)
    local sums = { json = native.files.crc32(text), tensors = {} }
    for name, values in pairs(tensors) do
        sums.tensors[name] = errors.as("save", native.files.crc32, values)
    end
    local header = {
        [format.version_key] = tostring(format.version),
        ["nerv." .. format.name] = text,
        [CHECKSUMS] = json.encode(sums),
    }
    nerv.save(path, tensors, { format = "safetensors", metadata = header })
end

local function require_version(format, version)
    if version == tostring(format.version) then return end
    if not version then errors.raise("it holds tensors, but no nerv %s", format.name) end
    local message = "it is in %s format %s, and this nerv reads up to %d"
    errors.raise(message, format.name, errors.describe(version), format.version)
end

local function checksums_in(header)
    if not header[CHECKSUMS] then return nil end
    local is_json, sums = pcall(json.decode, header[CHECKSUMS])
    if is_json and type(sums) == "table" and type(sums.tensors) == "table" then return sums end
    errors.raise("it is damaged: %s cannot be read", CHECKSUMS)
end

local function require_sum(name, value, sum)
    if native.files.crc32(value) == sum then return end
    local advice = "if you changed it on purpose, remove " .. CHECKSUMS .. " from its metadata"
    errors.raise("it is damaged: %s does not match its checksum; %s", name, advice)
end

local function read(format, file, use)
    local header = file:metadata()
    require_version(format, header[format.version_key])
    local key, sums = "nerv." .. format.name, checksums_in(header)
    local text = checks.value("it is damaged", key, header[key], checks.string)
    if sums then require_sum(key, text, sums.json) end
    return use(checks.value("it is damaged", key, json.decode(text), checks.table), function(name)
        local values = file:get(name)
        if sums then require_sum(name, values, sums.tensors[name]) end
        return values
    end)
end

-- The file's own errors start with the call and the path.
local function cause_of(problem, path)
    return (errors.without_place(problem):gsub("^%a+: " .. path:gsub("%p", "%%%0") .. ": ", ""))
end

---Returns what `use` makes of a file's JSON and tensors.
---@generic T
---@param format nerv.StoredFormat
---@param path string
---@param where string starts an error message, before the path
---@param use fun(data: table, fetch: fun(name: string): nerv.Matrix): T
---@return T
function stored.load(format, path, where, use)
    local file
    local succeeded, result = pcall(function()
        file = nerv.open(path, { format = "safetensors" })
        return read(format, file, use)
    end)
    if file then file:close() end
    if not succeeded then errors.raise("%s %s: %s", where, path, cause_of(result, path)) end
    return result
end

return stored
