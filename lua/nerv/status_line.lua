-- A line on standard error that says how some work is going. On a terminal it is redrawn in place.
local class = require("nerv.class")
local native = require("nerv.native")
local nerv = require("nerv.namespace")
local style = require("nerv.style")

---@class nerv.StatusLine
---@field columns integer? of the terminal, if the line is drawn on one
---@field private shown number when it was last due
---@field private is_drawn boolean?
---@overload fun(may_draw: boolean?): nerv.StatusLine
local StatusLine = class.internal("nerv.StatusLine")

local REDRAW_SECONDS, LOG_SECONDS, BAR_WIDTH, CLEAR_LINE = 0.1, 60, 20, "\r\27[K"

function StatusLine:__init(may_draw)
    may_draw = may_draw ~= false and os.getenv("TERM") ~= "dumb"
    self.columns, self.shown = may_draw and native.system.terminal_width(style.STDERR) or nil, nerv.clock()
end

---@return boolean
function StatusLine:is_due() return nerv.clock() - self.shown >= (self.columns and REDRAW_SECONDS or LOG_SECONDS) end

---@param text string
---@param log fun(text: string)? takes it where there is no terminal
function StatusLine:show(text, log)
    self.shown, self.is_drawn = nerv.clock(), self.columns ~= nil
    if self.columns then
        io.stderr:write(CLEAR_LINE, text:sub(1, self.columns - 1))
    elseif log then
        log(text)
    end
end

function StatusLine:clear()
    if self.is_drawn then io.stderr:write(CLEAR_LINE) end
    self.is_drawn = false
end

---@param done number from 0 to 1
---@return string
function StatusLine.bar(done)
    local filled = math.floor(BAR_WIDTH * done)
    return ("[%s%s]"):format(("#"):rep(filled), ("."):rep(BAR_WIDTH - filled))
end

return StatusLine
