-- A model's folder as Hugging Face lays it out: JSON files, and tensors in one safetensors file or several.
local checks = require("nerv.checks")
local class = require("nerv.class")
local errors = require("nerv.errors")
local native = require("nerv.native")
local nerv = require("nerv.namespace")

---@class nerv.ModelFolder
---@field name string as the user gave it
---@field config table config.json
---@field private locate fun(file: string, is_wanted: boolean): string?
---@field private shards table<string, string>? the file of each tensor
---@field private opened table<string, nerv.FileTable>
---@overload fun(name: string, locate: (fun(file: string, is_wanted: boolean): string?)?): nerv.ModelFolder
local Folder = class.internal("nerv.ModelFolder")

local WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
local PICKLES = { "pytorch_model.bin", "pytorch_model.bin.index.json" }
-- config.json is written last, so a folder that lacks a file is no model.
local DESCRIPTIONS = {
    "added_tokens.json",
    "generation_config.json",
    "merges.txt",
    "normalizer.json",
    "preprocessor_config.json",
    "processor_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
    "config.json",
}
local FLOATING = { Half = true, BFloat16 = true, Float = true, Double = true }

local function in_folder(path)
    return function(file)
        local opened = io.open(path .. "/" .. file)
        return opened and opened:close() and path .. "/" .. file or nil
    end
end

---@param name string a path, unless `locate` is given
---@param locate (fun(file: string, is_wanted: boolean): string?)? a file's path; one that is not wanted need only exist
function Folder:__init(name, locate)
    self.name, self.locate, self.opened = name, locate or in_folder(name), {}
    self.config = self:json("config.json")
end

---Raises an error that names the model.
---@param format string
---@param ... any
function Folder:refuse(format, ...) errors.raise("pretrained: %s: %s", self.name, format:format(...)) end

---@param file string
---@return string? path nil if the model has no such file
function Folder:find(file) return self.locate(file, true) end

---@param file string
---@return string path
function Folder:path(file)
    return self:find(file) or self:refuse("there is no %s", file) --[[@as string]]
end

---The object in a JSON file. Null is `false`, since a setting that is null differs from one that is left out.
---@param file string
---@return table
function Folder:json(file)
    local text = errors.as("pretrained", native.files.read_text, self:path(file))
    local value = errors.as(("pretrained: %s: %s"):format(self.name, file), nerv.json.decode, text, { null = false })
    if type(value) ~= "table" then self:refuse("%s must hold an object, not %s", file, errors.describe(value)) end
    return value
end

---@param file string
---@return table? object nil if the model has no such file
function Folder:optional_json(file) return self:find(file) and self:json(file) end

---A rule for a setting of which nerv implements only these values.
---@param ... string|number|boolean
---@return nerv.Rule
function Folder.only(...)
    local allowed, listed = {}, {}
    for k, value in ipairs({ ... }) do
        allowed[value], listed[k] = true, errors.describe(value)
    end
    local wanted = table.concat(listed, " or ") .. " (nerv implements nothing else)"
    return checks.rule(wanted, function(value) return allowed[value] end)
end

---A rule for a setting that may also be null, and has false as its default.
---@param rule nerv.Rule
---@return nerv.Rule
function Folder.or_null(rule)
    return checks.rule(rule.wanted, function(value) return not value or rule.accepts(value) end)
end

---The settings that have a rule, each of which must keep it. Others are ignored.
---@param file string|string[] "config.json", or another, which may be missing; or a file and an object within it
---@param rules table<string, nerv.Rule>
---@param defaults table<string, any>? for what the file leaves out
---@return table<string, any>
function Folder:settings(file, rules, defaults)
    local section
    if type(file) == "table" then
        file, section = file[1], file[2]
    end
    local given, found = file == "config.json" and self.config or self:optional_json(file) or {}, {}
    if section then given = type(given[section]) == "table" and given[section] or {} end
    for _, key in ipairs(checks.sorted_keys(rules)) do
        local value = given[key]
        if value == nil then value = (defaults or {})[key] end
        found[key] = checks.value(("pretrained: %s: %s"):format(self.name, file), key, value, rules[key])
    end
    return found
end

---Where the settings for audio are. Since version 5, transformers saves them inside a processor's own.
---@return string|string[] file as `settings` takes it
function Folder:audio_file()
    return self:find("preprocessor_config.json") and "preprocessor_config.json"
        or { "processor_config.json", "feature_extractor" }
end

---The first of config.json's `architectures`, which must be one of these.
---@param ... string
---@return string?
function Folder:architecture(...)
    local name = self:settings("config.json", { architectures = checks.table }, { architectures = {} }).architectures[1]
    if name == nil then return nil end
    return checks.value(("pretrained: %s: config.json"):format(self.name), "the architecture", name, Folder.only(...))
end

---Warns if there is a tensor of a layer beyond those that a setting counts.
---@param key string of such a tensor
---@param setting string
function Folder:warn_of_further_layers(key, setting)
    if not self:has(key) then return end
    nerv.warning("pretrained: %s: config.json's %s leaves out some of the stored layers", self.name, setting)
end

---@private
---@return nerv.FileTable
function Folder:open(file)
    self.opened[file] = self.opened[file]
        or errors.as("pretrained", nerv.open, self:path(file), { format = "safetensors" })
    return self.opened[file]
end

---@private
function Folder:list_tensors()
    local shards = {}
    if self:find(WEIGHTS) then
        for _, key in ipairs(self:open(WEIGHTS):keys()) do
            shards[key] = WEIGHTS
        end
        return shards
    end
    if not self:find(INDEX) then
        for _, file in ipairs(PICKLES) do
            if self.locate(file, false) then
                self:refuse("its only weights are pickled (%s), and a pickle is code; convert it to safetensors", file)
            end
        end
        self:refuse("there is no %s", WEIGHTS)
    end
    for key, file in pairs(self:settings(INDEX, { weight_map = checks.table }).weight_map) do
        if type(file) ~= "string" or not file:find("^[%w_][%w_.-]*$") then
            self:refuse("%s puts %s in %s, which is no file of this folder", INDEX, key, errors.describe(file))
        end
        shards[key] = file
    end
    return shards
end

---Whether there is a tensor of this name.
---@param key string
---@return boolean
function Folder:has(key)
    self.shards = self.shards or self:list_tensors()
    return self.shards[key] ~= nil
end

---A tensor on the host, in the floating type of its file. The last axis gives the columns, and the others the rows.
---@param key string
---@param shape integer[] that it must have
---@return nerv.Matrix
function Folder:stored(key, shape)
    if not self:has(key) then self:refuse("the tensor %s is missing", key) end
    local file = self:open(self.shards[key])
    local values, info = errors.as("pretrained", file.get, file, key)
    local given, wanted = table.concat(info.shape, ", "), table.concat(shape, ", ")
    if given ~= wanted then self:refuse("the tensor %s is [%s], not [%s]", key, given, wanted) end
    local element = values.__typename:match("Matrix(%w+)$")
    if not FLOATING[element] then self:refuse("the tensor %s is %s, which is not a floating type", key, element) end
    return values
end

---As `stored`, in Float.
---@param key string
---@param shape integer[]
---@return nerv.Matrix
function Folder:tensor(key, shape)
    local values = self:stored(key, shape)
    return getmetatable(values) == nerv.MMatrixFloat and values or values:to(nerv.MMatrixFloat)
end

---A Conv1d's weight, [outputs, inputs, kernel], as `nn.tdnn` holds it.
---@param weight nerv.Matrix
---@param outputs integer
---@return nerv.Matrix
function Folder.as_tdnn(weight, outputs)
    local kernel, inputs = weight:ncol(), weight:nrow() / outputs
    local order = nerv.MMatrixInt(1, kernel * inputs)
    order:generate(function(_, row) return row % inputs * kernel + math.floor(row / inputs) end)
    return weight:reshape(outputs, inputs * kernel):trans():gather_rows(order)
end

---Writes a folder that has this one's settings and tokenizer, and other weights.
---@param path string
---@param write_weights fun(path: string)
function Folder:save_with(path, write_weights)
    local texts, target = {}, in_folder(path)
    for _, file in ipairs(DESCRIPTIONS) do
        local source = file == "config.json" and self:path(file) or self:find(file)
        texts[file] = source and native.files.read_text(source)
        if target(file) and native.files.read_text(target(file)) ~= texts[file] then
            errors.raise("%s holds the %s of another model", path, file)
        end
    end
    native.download.make_folders(path)
    write_weights(path .. "/" .. WEIGHTS)
    for _, file in ipairs(DESCRIPTIONS) do
        if texts[file] then native.files.write_bytes(path .. "/" .. file, texts[file]) end
    end
end

---Frees the files of tensors.
function Folder:close()
    for _, file in pairs(self.opened) do
        file:close()
    end
    self.opened = {}
end

return Folder
