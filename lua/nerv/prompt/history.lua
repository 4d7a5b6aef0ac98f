-- The history file. An entry's later lines start with a tab. Each entry is appended at once, so that prompts which
-- run side by side, or are killed, lose nothing.
local native = require("nerv.native")

local history = {}

local BYTES_READ = 64 * 1024

local function path()
    local chosen, home = os.getenv("NERV_HISTORY"), os.getenv("HOME")
    return chosen or home and home .. "/.nerv_history" or ""
end

---The latest entries, oldest first.
---@return string[]
function history.read()
    local file, entries = io.open(path(), "rb"), {}
    if not file then return entries end
    local has_jumped = file:seek("end", -BYTES_READ)
    local text = file:read(BYTES_READ) or ""
    -- The first line after a jump may be part of one.
    for line in (has_jumped and text:match("\n.*") or text):gmatch("([^\n%z]+)\n") do
        if line:sub(1, 1) ~= "\t" then
            entries[#entries + 1] = line
        elseif #entries > 0 then
            entries[#entries] = entries[#entries] .. "\n" .. line:sub(2)
        end
    end
    file:close()
    return entries
end

---@param entry string that does not start with a space
function history.append(entry)
    native.editor.create_private(path())
    local file = io.open(path(), "ab")
    if not file then return end
    file:write(entry:gsub("\n", "\n\t") .. "\n")
    file:close()
end

return history
