-- The number of each frame's label, from an MLF and a list of labels.
local class = require("nerv.class")
local errors = require("nerv.errors")
local native = require("nerv.native")
local nerv = require("nerv.namespace")

---@class nerv.FrameLabels
---@field _path string
---@field _list_path string
---@field _folder string
---@field _mlf userdata
---@field _number_of table<string, integer>
---@overload fun(path: string, list_path: string, folder: string?, extension: string?): nerv.FrameLabels
local FrameLabels = class.internal("nerv.FrameLabels")

---@param path string the MLF
---@param list_path string a label on each line
---@param folder string? where the MLF's names say that the label files are
---@param extension string? of the label files to use; any by default
function FrameLabels:__init(path, list_path, folder, extension)
    self._path, self._list_path, self._number_of = path, list_path, {}
    self._mlf = native.mlf.open(path, extension or "")
    self._folder = (folder or ""):gsub("^%*/?", ""):gsub("([^/])$", "%1/")
    for number, line in ipairs(native.files.read_lines(list_path)) do
        local label = line:match("%S+")
        if self._number_of[label] then errors.raise("TNetReader: %s: line %d repeats %s", list_path, number, label) end
        if label then self._number_of[label] = number - 1 end
    end
end

---An MLF keeps folders in its keys only where names collide, so this tries ever shorter ends of the path.
---@return nerv.Label[]
function FrameLabels:_transcription(name)
    local path = name:gsub("\\", "/"):gsub("%.gz$", ""):gsub("%.[^./]*$", "")
    local labels = self._folder ~= "" and native.mlf.labels(self._mlf, self._folder .. path:match("[^/]*$")) or nil
    while path and not labels do
        labels, path = native.mlf.labels(self._mlf, path), path:match("/(.*)")
    end
    if not labels then errors.raise("TNetReader: %s has no labels for %s", self._path, name) end
    return assert(labels)
end

---Labels may run past the last frame, but each frame must have exactly one.
---@param name string the logical name of the features
---@param frames integer
---@param period number between frames, in units of 100 ns
---@return nerv.Matrix column of Doubles
function FrameLabels:column(name, frames, period)
    local function refuse(format, ...) errors.raise("TNetReader: %s: %s: %s", self._path, name, format:format(...)) end
    local function frame_at(time) return math.min(math.floor(time / period + 0.5), frames) end

    local column, filled = nerv.MMatrixDouble(frames, 1), 0
    local numbers = column:ptr()
    for _, line in ipairs(self:_transcription(name)) do
        if not line.stop or line.stop < 0 then refuse("%s has no times", line.label) end
        local first, stop = frame_at(line.start), frame_at(line.stop)
        if first > filled then break end
        if first < filled then refuse("frame %d has two labels", first) end
        local number = self._number_of[line.label]
        if stop > first and not number then refuse("%s is not in %s", line.label, self._list_path) end
        for frame = first, stop - 1 do
            numbers[frame] = number
        end
        filled = stop
    end
    if filled < frames then refuse("frame %d of %d has no label", filled, frames) end
    return column
end

return FrameLabels
