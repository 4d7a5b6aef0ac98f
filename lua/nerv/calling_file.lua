-- Which file called into the library. A file that ends in `return f()` has left the stack by the time that f runs, so
-- then the frame that ran the file is asked for its name.
local calling_file = {}

local LIBRARY = debug.getinfo(1, "S").source:match("^@.*/")

local function unchanged(...) return ... end

---Runs a loaded file, and stays on the stack meanwhile.
---@param chunk function
---@param ... any
---@return any ...
function calling_file.run(chunk, ...) return unchanged(chunk(...)) end

---For each function that runs a file, the way from its first argument to the file's path.
local RUNNERS = {
    [calling_file.run] = function(chunk) return debug.getinfo(chunk, "S").source:match("^@(.*)") end,
    [require] = function(name) return package.searchpath(name, package.path) end,
    [dofile] = unchanged,
}

---The script that plain LuaJIT was started with.
local function interpreted_script() return arg and arg[-1] and arg[0] end

local function folder_of(path) return path and path:match("^.*/") or "" end

---For a function of the library: the folder of the file that called it, with its slash, or "" if no file did.
---@return string
function calling_file.folder()
    local level, frame = 3, debug.getinfo(3, "Sf")
    while frame and frame.what == "C" and not RUNNERS[frame.func] do
        level = level + 1
        frame = debug.getinfo(level, "Sf")
    end
    if not frame then return folder_of(interpreted_script()) end
    if RUNNERS[frame.func] then
        local _, argument = debug.getlocal(level, 1)
        return folder_of(RUNNERS[frame.func](argument))
    end
    return folder_of(frame.source:sub(1, #LIBRARY) ~= LIBRARY and frame.source:match("^@(.*)"))
end

return calling_file
