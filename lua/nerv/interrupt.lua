-- Ctrl-C at the prompt. It stops the user's code anywhere, but the library's only where that calls `check`, so that
-- no step of training is left half done.
local errors = require("nerv.errors")

local interrupt = {}

---Whether the prompt is handling SIGINT.
---@return boolean
function interrupt.is_watched() return false end

---Whether Ctrl-C has been pressed since the prompt began to run the current line.
---@return boolean
function interrupt.pending() return false end

---Raises "interrupted" if Ctrl-C is pending.
function interrupt.check()
    if interrupt.pending() then errors.raise("interrupted") end
end

return interrupt
