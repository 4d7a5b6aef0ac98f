-- Charts of the metrics that `fit` keeps in a run's folder.
local LineChart = require("nerv.plot.line")
local data = require("nerv.plot.data")
local errors = require("nerv.errors")
local json = require("nerv.json")

local learning_curves = {}

local VERSION = 1
local PANELS = {
    { key = "loss", title = "loss" },
    { key = "accuracy", title = "accuracy (%)", factor = 100 },
    { key = "lrate", title = "learning rate" },
}

---Not `read_text`, which would refuse the zeros that a crash can leave at the end.
local function read_lines(path)
    local file, problem = io.open(path, "rb")
    if not file then return errors.raise("%s; give a folder that fit had as its checkpoint", problem) end
    local text, reason = file:read("*a")
    file:close()
    if not text then errors.raise("%s: %s", path, reason) end
    return text:gmatch("([^\n]*)(\n?)")
end

---The run may be writing its last line now, or may have been killed while it did.
---@return { step: table[], epoch: table[] } records by event
local function read_run(given)
    local path = given:find("%.jsonl$") and given or given:gsub("/+$", "") .. "/metrics.jsonl"
    local run, number = { step = {}, epoch = {} }, 0
    for line, ending in read_lines(path) do
        number = number + 1
        local parsed, record = pcall(json.decode, line)
        if parsed and type(record) == "table" and type(record.event) == "string" then
            if record.event == "start" and record.version ~= VERSION then
                errors.raise(
                    "%s: the format has version %s, and this nerv reads %d",
                    path,
                    errors.describe(record.version),
                    VERSION
                )
            end
            if run[record.event] and type(record.step) ~= "number" then
                errors.raise("%s: line %d has no step", path, number)
            end
            if run[record.event] then table.insert(run[record.event], record) end
        elseif ending == "\n" and line:find("%S") then
            errors.raise("%s: line %d is not a record of metrics", path, number)
        end
    end
    return run
end

---JSON has no NaN, so a record without the number is a gap. Nothing, if no record has it.
local function curve_of(records, key, factor)
    local x, y, is_present = {}, {}, key == "loss"
    for k, record in ipairs(records) do
        local is_number = type(record[key]) == "number"
        x[k], y[k], is_present =
            record.step, is_number and record[key] * (factor or 1) or 0 / 0, is_present or is_number
    end
    return is_present and { x = data.matrix("plot", "x", x), y = data.matrix("plot", "y", y) } or nil
end

local function rejections(name, run)
    local epochs = {}
    for _, record in ipairs(run.epoch) do
        if record.rejected == true then table.insert(epochs, tostring(record.epoch)) end
    end
    return #epochs > 0 and ("%srejected epochs: %s"):format(name and name .. ": " or "", table.concat(epochs, " "))
        or nil
end

---Step records show a long run in detail, but a short one may have fewer of them than of epochs.
local function training_records(run) return #run.step > #run.epoch and run.step or run.epoch end

local function curves_of(panel, runs, names)
    local curves = {}
    for k, run in ipairs(runs) do
        local training = curve_of(training_records(run), panel.key, panel.factor)
        local validation = curve_of(run.epoch, "validation_" .. panel.key, panel.factor)
        if training then
            training.style, training.name = 2 * k - 1, names[k] or validation and "training"
            table.insert(curves, training)
        end
        if validation then
            validation.style, validation.name = 2 * k, names[k] and names[k] .. ", validation" or "validation"
            table.insert(curves, validation)
        end
    end
    return curves
end

---A chart each for the loss, the accuracy and the learning rate, where the runs have them.
---@param folders string[]
---@param log boolean? logarithmic axes for the loss and the learning rate
---@return nerv.LineChart[]
function learning_curves.charts(folders, log)
    local runs, names, charts = {}, #folders > 1 and folders or {}, {}
    for k, folder in ipairs(folders) do
        runs[k] = read_run(folder)
    end
    for _, panel in ipairs(PANELS) do
        local curves = curves_of(panel, runs, names)
        local options = { title = panel.title, xlabel = "step", log = log and panel.key ~= "accuracy" }
        if #curves > 0 then table.insert(charts, LineChart(curves, options)) end
    end
    for k, run in ipairs(runs) do
        charts[1].notes[#charts[1].notes + 1] = rejections(names[k], run)
    end
    return charts
end

return learning_curves
