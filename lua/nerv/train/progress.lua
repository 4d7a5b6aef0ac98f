-- How an epoch is going: a bar while standard error is a terminal, and otherwise a line a minute through `nerv.info`.
-- Only rank 0 says anything.
local StatusLine = require("nerv.status_line")
local class = require("nerv.class")
local dist = require("nerv.dist")
local nerv = require("nerv.namespace")

---@class nerv.Progress
---@field private title string
---@field private status nerv.StatusLine
---@overload fun(title: string): nerv.Progress
local Progress = class.internal("nerv.Progress")

function Progress:__init(title)
    self.title, self.status = title, StatusLine(dist.size() == 1)
end

---Whether the bar wants new figures. They cost a wait for the GPU, so they are fetched only then.
---@return boolean
function Progress:due() return self.status.columns ~= nil and self.status:is_due() end

local function duration(seconds)
    if seconds < 100 then return ("%.0f s"):format(seconds) end
    return seconds < 6000 and ("%.0f min"):format(seconds / 60) or ("%.1f h"):format(seconds / 3600)
end

local function log(line) nerv.info("%s", line) end

---@param done number? the share of the epoch, if known
---@param loss number
---@param epoch nerv.EpochUnderWay
function Progress:show(done, loss, epoch)
    if dist.rank() > 0 or not self.status:is_due() then return end
    local figures = ("loss %.4f, %.0f frames/s"):format(loss, epoch.frames / epoch.seconds)
    if done and done > 0 then figures = ("%s, %s left"):format(figures, duration(epoch.seconds * (1 - done) / done)) end
    local share = self.status.columns and " " .. StatusLine.bar(done or 0)
        or (done and (" at %.0f%%"):format(100 * done) or "") .. ":"
    self.status:show(("%s%s %s"):format(self.title, share, figures), log)
end

function Progress:clear() self.status:clear() end

local function scores(kind, loss, accuracy)
    return ("%s %.4f%s"):format(kind, loss, accuracy and (", frame accuracy %.1f%%"):format(100 * accuracy) or "")
end

---@param record nerv.EpochRecord
---@param names string[]? of the losses
function Progress:finish(record, names)
    self:clear()
    local parts = { scores("loss", record.loss, record.accuracy) }
    for _, name in ipairs(names or {}) do
        parts[1] = parts[1] .. (record[name] and (", %s %.4f"):format(name, record[name]) or "")
    end
    if record.validation_loss then
        table.insert(parts, scores("validation loss", record.validation_loss, record.validation_accuracy))
    end
    table.insert(parts, ("rate %.3g, %.0f frames/s"):format(record.lrate, record.frames_per_second))
    if record.rejected then table.insert(parts, "undone") end
    if dist.rank() == 0 then nerv.info("%s: %s", self.title, table.concat(parts, "; ")) end
end

return Progress
