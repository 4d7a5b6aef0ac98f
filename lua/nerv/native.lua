-- The C++ half of nerv. Its tables are internal: scripts use what `require "nerv"` gives.
local source = debug.getinfo(1, "S").source
local prefix = source:match("^(@.*)native%.lua$")
local build = os.getenv("NERV_BUILD") or prefix:sub(2) .. "../../build"
local path = build .. "/nerv_native.so"

-- A program that embeds nerv has linked the library already.
local open, problem = package.preload.nerv_native, nil
if not open then
    open, problem = package.loadlib(path, "luaopen_nerv_native")
end
if not open then error(("nerv cannot load its library; run make first (%s)"):format(problem), 0) end

---@type table<string, table<string, any>>
local native = open()
native.core.set_library_prefix(prefix)
return native
