-- The prompt's first lines. They name the GPUs from what the driver publishes, since starting CUDA takes up to seconds.
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local style = require("nerv.style")

local banner = {}

local function start_of(path)
    local file = io.open(path, "rb")
    if not file then return "" end
    local text = file:read(1024)
    file:close()
    return text or ""
end

local function listing(folder)
    local listed, names = pcall(native.system.list_folder, folder)
    return listed and names or {}
end

---The GPUs that have a device file, as in "2 x NVIDIA H100".
---@param root string? stands for "/"
---@return string?
function banner.gpus(root)
    local folder, models = (root or "") .. "/proc/driver/nvidia/gpus/", {}
    for _, address in ipairs(listing(folder)) do
        local information = start_of(folder .. address .. "/information")
        models[information:match("Device Minor:%s*(%d+)") or ""] = information:match("Model:%s*([^\n]+)")
    end
    local kinds, counts = {}, {}
    for _, name in ipairs(listing((root or "") .. "/dev")) do
        local minor = name:match("^nvidia(%d+)$")
        local model = minor and (models[minor] or "NVIDIA GPU")
        if model and not counts[model] then kinds[#kinds + 1] = model end
        if model then counts[model] = (counts[model] or 0) + 1 end
    end
    for k, model in ipairs(kinds) do
        kinds[k] = counts[model] > 1 and ("%d x %s"):format(counts[model], model) or model
    end
    return kinds[1] and table.concat(kinds, ", ")
end

local function usable_gpus(root)
    local gpus, visible = banner.gpus(root), os.getenv("CUDA_VISIBLE_DEVICES")
    if not gpus then return "none" end
    if not native.machine.built_with_cuda() then return "none (built without CUDA)" end
    return visible and ("%s (CUDA_VISIBLE_DEVICES=%s)"):format(gpus, visible) or gpus
end

---@param root string? stands for "/"
---@return string
function banner.text(root)
    local threads = native.machine.threads()
    local host = ("%d thread%s, %s"):format(threads, threads == 1 and "" or "s", native.machine.simd())
    return ("%s   host: %s   GPU: %s\n%s\n"):format(
        style.paint("bold", "nerv " .. nerv.version),
        host,
        usable_gpus(root),
        style.paint("dim", "? for help, Tab to complete, Ctrl-D to leave")
    )
end

return banner
