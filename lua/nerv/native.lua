-- The C++ half of nerv. Its tables are internal: scripts use what `require "nerv"` gives.
if not package.loaded.jit then error("nerv needs LuaJIT, not " .. _VERSION, 0) end

local prefix = debug.getinfo(1, "S").source:match("^(@.*)native%.lua$")

local function exists(path)
    local file = io.open(path)
    return file and file:close()
end

---In a checkout's build folder, under the prefix that these files were installed to, or on Lua's own path.
local function find_library()
    local chosen, folder = os.getenv("NERV_BUILD"), prefix:sub(2)
    if chosen then return chosen .. "/nerv_native.so" end
    local built = folder .. "../../build/nerv_native.so"
    if exists(built) or exists(folder .. "../../Makefile") then return built end
    local installed = folder .. "../../../../lib/lua/5.1/nerv/nerv_native.so"
    return not exists(installed) and package.searchpath("nerv.nerv_native", package.cpath) or installed
end

-- A program that embeds nerv has linked the library already.
local open, problem = package.preload.nerv_native, nil
if not open then
    open, problem = package.loadlib(find_library(), "luaopen_nerv_native")
end
if not open then error(("nerv cannot load its library; run make first (%s)"):format(problem), 0) end

---@type table<string, table<string, any>>
local native = open()
native.core.set_library_prefix(prefix)
return native
