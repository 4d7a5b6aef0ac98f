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

-- By default OpenMP's idle threads spin for milliseconds. On shared cores that keeps out the very thread that they wait
-- for, and a step takes many times as long. OpenMP reads this as it loads, and child processes must not inherit it.
local SPINS = "3000"

local function load_library()
    local ffi, is_chosen = require("ffi"), os.getenv("GOMP_SPINCOUNT") or os.getenv("OMP_WAIT_POLICY")
    -- Under names of our own, which leave a script free to declare these.
    ffi.cdef([[int nerv_setenv(const char *, const char *, int) __asm__("setenv");
               int nerv_unsetenv(const char *) __asm__("unsetenv");]])
    if not is_chosen then ffi.C.nerv_setenv("GOMP_SPINCOUNT", SPINS, 0) end
    local open, problem = package.loadlib(find_library(), "luaopen_nerv_native")
    if not is_chosen then ffi.C.nerv_unsetenv("GOMP_SPINCOUNT") end
    return open, problem
end

-- A program that embeds nerv has linked the library already.
local open, problem = package.preload.nerv_native, nil
if not open then
    open, problem = load_library()
end
if not open then error(("nerv cannot load its library; run make first (%s)"):format(problem), 0) end

---@type table<string, table<string, any>>
local native = open()
native.core.set_library_prefix(prefix)
native.library = { prefix = prefix }
return native
