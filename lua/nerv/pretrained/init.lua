-- nerv.pretrained: published models, from Hugging Face's folders. docs/pretrained.md describes it.
local ARCHITECTURES = require("nerv.pretrained.architectures")
local CachedModel = require("nerv.pretrained.hub")
local Folder = require("nerv.pretrained.folder")
local checks = require("nerv.checks")
local errors = require("nerv.errors")
local paths = require("nerv.paths")
local placement = require("nerv.nn.placement")

---@class nerv.PretrainedOptions
---@field device "auto"|nerv.Device|nil "auto", the default, is the GPU if there is one
---@field precision "fp32"|"tf32"|"bf16"|"int8"|nil how far products may round their factors; "int8" is for the host

local OPTIONS = { device = placement.DEVICE, precision = checks.one_of("fp32", "tf32", "bf16", "int8") }

local function open_folder(name)
    if paths.is_folder(name) then return Folder(name) end
    if not CachedModel.is_name(name) then
        errors.raise("pretrained: %s is neither a folder nor a name such as OWNER/MODEL", name)
    end
    local cached = CachedModel(name)
    return Folder(name, function(file, is_wanted) return cached:locate(file, is_wanted) end)
end

---Reads a published model. Nothing in its folder is run.
---```lua
---print((pcall(nerv.pretrained, "./no-such-folder"))) --> false
---```
---@param name string a folder, or a name on Hugging Face's hub, which is downloaded unless its cache has it
---@param options nerv.PretrainedOptions?
---@return nerv.PretrainedModel
local function pretrained(name, options)
    checks.value("pretrained", "the name", name, checks.string)
    local settings = checks.options("pretrained", options, OPTIONS, { device = "auto" })
    local is_int8 = settings.precision == "int8"
    if is_int8 and settings.device == "cuda" then errors.raise('pretrained: "int8" is for the host') end
    settings.device = is_int8 and "host" or placement.resolve("pretrained", settings.device)
    local folder = open_folder(name)
    local rules = { model_type = Folder.only(unpack(checks.sorted_keys(ARCHITECTURES))) }
    local kind = folder:settings("config.json", rules).model_type
    local build = require(ARCHITECTURES[kind].model)
    local succeeded, model = pcall(build, folder, settings)
    folder:close()
    if not succeeded then error(model, 0) end
    return model
end

return pretrained
