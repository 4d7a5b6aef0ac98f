-- What the specs of files share: bytes as formats lay them out, scratch files, and whole tables.
local ffi = require("ffi")
local support = require("spec.support")

local kit = {}

---The numbers as little-endian values of a C type.
function kit.little(ctype, ...)
    local values = { ... }
    return ffi.string(ffi.new(ctype .. "[?]", #values, values), #values * ffi.sizeof(ctype))
end

function kit.big(ctype, ...) return (kit.little(ctype, ...):gsub(("."):rep(ffi.sizeof(ctype)), string.reverse)) end

---A path in a new folder.
function kit.path(name) return support.scratch_folder() .. "/" .. (name or "file") end

---The path of a new file with this content. Its name says nothing of the format, unless one is given.
function kit.file(content, name) return support.write_file(kit.path(name), content) end

---The path of a new file that nerv.save has written.
function kit.saved(name, value, options)
    local path = kit.path(name)
    nerv.save(path, value, options)
    return path
end

function kit.load(content, options) return nerv.load(kit.file(content), options) end

function kit.gzip(content) return support.shell("gzip -c " .. kit.file(content)).out end

---Each entry as `{key, rows}`, in the file's order.
function kit.entries(path, options)
    local entries = {}
    for key, m in nerv.open(path, options):each() do
        entries[#entries + 1] = { key, m:totable() }
    end
    return entries
end

---Asserts that `read(path, options)` refuses this content, naming the file and the cause.
function kit.refuses(read, content, cause, options)
    local path = kit.file(content)
    support.raises(function() read(path, options) end, path .. ": ", cause)
end

---Asserts that no shorter start of a file can be read.
function kit.refuses_every_cut(read, content, options)
    local path = kit.path()
    for length = 1, #content - 1 do
        support.write_file(path, content:sub(1, length))
        local succeeded, message = pcall(read, path, options)
        assert(not succeeded, ("the first %d of %d bytes were accepted"):format(length, #content))
        assert(message:find(path, 1, true), message)
    end
end

function kit.kaldi_int(value) return "\4" .. kit.little("int32_t", value) end

function kit.htk_header(frames, frame_bytes, kind, period)
    return kit.big("int32_t", frames, period or 100000) .. kit.big("uint16_t", frame_bytes, kind)
end

return kit
