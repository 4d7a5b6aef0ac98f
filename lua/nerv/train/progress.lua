-- How an epoch is going: a bar while standard error is a terminal, and one line through `nerv.info` at its end.
local class = require("nerv.class")
local native = require("nerv.native")
local nerv = require("nerv.namespace")

---@class nerv.Progress
---@field private title string
---@field private total integer
---@field private started number
---@field private drawn number?
---@field private columns integer?
---@overload fun(title: string, total: integer): nerv.Progress
local Progress = class.internal("nerv.Progress")

local STDERR, REDRAW_SECONDS, BAR_WIDTH = 2, 0.1, 20
local CLEAR_LINE = "\r\27[K"

function Progress:__init(title, total)
    self.title, self.total, self.started = title, total, nerv.clock()
    self.columns = os.getenv("TERM") ~= "dumb" and native.system.terminal_width(STDERR) or nil
end

---Whether to draw now. The figures cost a wait for the GPU, so they are fetched only then.
---@return boolean
function Progress:due() return self.columns ~= nil and nerv.clock() - (self.drawn or self.started) >= REDRAW_SECONDS end

---@param done integer frames
---@param loss number
function Progress:draw(done, loss)
    self.drawn = nerv.clock()
    local speed, filled = done / (self.drawn - self.started), math.floor(BAR_WIDTH * done / self.total)
    local bar = ("#"):rep(filled) .. ("."):rep(BAR_WIDTH - filled)
    local line = ("%s [%s] loss %.4f, %.0f frames/s, %.0f s left"):format(
        self.title,
        bar,
        loss,
        speed,
        (self.total - done) / speed
    )
    io.stderr:write(CLEAR_LINE, line:sub(1, self.columns - 1))
end

function Progress:clear()
    if self.drawn then io.stderr:write(CLEAR_LINE) end
end

---@param result nerv.EpochResult
function Progress:finish(result)
    local accuracy = result.accuracy and (", frame accuracy %.1f%%"):format(100 * result.accuracy) or ""
    local speed = self.total / (nerv.clock() - self.started)
    nerv.info("%s: loss %.4f%s, %.0f frames/s", self.title, result.loss, accuracy, speed)
end

return Progress
