-- A run's folder: its checkpoint, its metrics and the lock on both. Only rank 0 touches it, and tells the others how
-- that went. docs/checkpoints.md describes the format.
local checks = require("nerv.checks")
local class = require("nerv.class")
local dist = require("nerv.dist")
local errors = require("nerv.errors")
local json = require("nerv.json")
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local state = require("nerv.train.state")

---@class nerv.Checkpoint
---@field path string
---@field private folder string
---@field private description table<string, string>
---@field private handle userdata? on rank 0
---@overload fun(folder: string, description: table<string, string>): nerv.Checkpoint
local Checkpoint = class.internal("nerv.Checkpoint")

local FORMAT_VERSION, METRICS_VERSION = 1, 1
local DIFFERENCES_SHOWN = 5

function Checkpoint:__init(folder, description)
    self.folder, self.path, self.description = folder, folder .. "/checkpoint.safetensors", description
    dist._on_first(function()
        local handle, is_locked = errors.as("fit", native.run_folder.open, folder)
        if not is_locked then
            nerv.warning("%s cannot be locked here, so see that no other job writes to it", folder)
        end
        self.handle = handle
    end)
end

function Checkpoint:close()
    if self.handle then native.run_folder.close(self.handle) end
    self.handle = nil
end

---@private
function Checkpoint:append(event, fields)
    local record = { event = event }
    for key, value in pairs(fields) do
        record[key] = value
    end
    errors.as("fit", native.run_folder.append, self.handle, json.encode(record) .. "\n")
end

---Adds a line to the metrics.
---@param event string
---@param fields table
function Checkpoint:record(event, fields) dist._on_first(self.append, self, event, fields) end

---Drops the metrics that came after the checkpoint. If some from before it are lost, the epochs' are written anew.
---@private
function Checkpoint:rewind_metrics(bytes, history)
    if bytes and errors.as("fit", native.run_folder.cut, self.handle, bytes) then return end
    errors.as("fit", native.run_folder.cut, self.handle, 0)
    self:append("start", { version = METRICS_VERSION })
    for _, record in ipairs(history) do
        self:append("epoch", record)
    end
end

local function require_same(saved, current)
    local names, lines = {}, {}
    for _, description in ipairs({ saved, current }) do
        for name in pairs(description) do
            names[name] = saved[name] ~= current[name] or nil
        end
    end
    local differing = checks.sorted_keys(names)
    if #differing == 0 then return end
    for k = 1, math.min(#differing, DIFFERENCES_SHOWN) do
        local name = differing[k]
        lines[k] = ("%s is %s there, and %s here"):format(name, saved[name] or "missing", current[name] or "missing")
    end
    if #differing > #lines then table.insert(lines, ("and %d more"):format(#differing - #lines)) end
    errors.raise("it belongs to a different run; give this one another folder\n  %s", table.concat(lines, "\n  "))
end

---@private
---@return table saved, table<string, nerv.Matrix>
function Checkpoint:read(file, rules, wanted)
    local header = file:metadata()
    local version = header["nerv.checkpoint_version"]
    if not version then errors.raise("it holds tensors, but no nerv checkpoint") end
    if version ~= tostring(FORMAT_VERSION) then
        errors.raise(
            "it is in checkpoint format %s, and this nerv reads up to %d",
            errors.describe(version),
            FORMAT_VERSION
        )
    end
    local saved =
        checks.value("it is damaged", "its state", json.decode(header["nerv.checkpoint"] or "0"), checks.table)
    require_same(checks.value("it is damaged", "its description", saved.description, checks.table), self.description)
    checks.value("it is damaged", "metrics_bytes", saved.metrics_bytes, checks.whole)
    for _, name in ipairs(checks.sorted_keys(rules)) do
        checks.value("it is damaged", name, saved[name], rules[name])
    end
    local tensors = {}
    for name, like in pairs(wanted(saved)) do
        tensors[name] = file:get(name)
        if tensors[name]:nrow() ~= like:nrow() or tensors[name]:ncol() ~= like:ncol() then
            errors.raise("it is damaged: %s is %s, not %s", name, errors.describe(tensors[name]), errors.describe(like))
        end
    end
    return saved, tensors
end

---@private
function Checkpoint:exists()
    for _, name in ipairs(nerv.list_folder(self.folder)) do
        if self.folder .. "/" .. name == self.path then return true end
    end
    return false
end

-- No matrix changes until the whole file has been read.
---@private
function Checkpoint:load_here(rules, wanted)
    if not self:exists() then return self:rewind_metrics(nil, {}) end
    local file
    local succeeded, saved, tensors = pcall(function()
        file = nerv.open(self.path, { format = "safetensors" })
        return self:read(file, rules, wanted)
    end)
    if file then file:close() end
    if not succeeded then errors.raise("fit: cannot resume from %s: %s", self.path, errors.without_place(saved)) end
    self:rewind_metrics(saved.metrics_bytes, saved.history)
    for name, values in pairs(wanted(saved)) do
        values:copy_from(tensors[name])
    end
    return saved
end

---Gives what `save` was given, or nil if there is no checkpoint yet.
---@param rules table<string, nerv.Rule> for the fields of the data
---@param wanted fun(data: table): table<string, nerv.Matrix> the matrices to fill; the same ones each time
---@return table? data
function Checkpoint:load(rules, wanted)
    local saved = dist._on_first(self.load_here, self, rules, wanted)
    if saved then state.broadcast(wanted(saved)) end
    return saved
end

---Replaces the checkpoint. If that fails, the one before stays as it was.
---@param data table plain, with the epochs' records as `history`
---@param tensors table<string, nerv.Matrix>
function Checkpoint:save(data, tensors)
    dist._on_first(function()
        data.description, data.metrics_bytes = self.description, errors.as("fit", native.run_folder.sync, self.handle)
        local header =
            { ["nerv.checkpoint_version"] = tostring(FORMAT_VERSION), ["nerv.checkpoint"] = json.encode(data) }
        local succeeded, problem = pcall(nerv.save, self.path, tensors, { format = "safetensors", metadata = header })
        if succeeded then return end
        errors.raise("fit: no checkpoint was written, and any earlier one is intact: %s", errors.without_place(problem))
    end)
end

return Checkpoint
