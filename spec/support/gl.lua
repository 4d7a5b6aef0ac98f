-- A headless OpenGL context through EGL's device platform, and just enough OpenGL to make and read textures.
local ffi = require("ffi")

ffi.cdef([[
    void *eglGetProcAddress(const char *name);
    unsigned eglInitialize(void *display, int *major, int *minor);
    unsigned eglBindAPI(unsigned api);
    void *eglCreateContext(void *display, void *config, void *shared, const int *attributes);
    unsigned eglMakeCurrent(void *display, void *draw, void *read, void *context);
]])

local PLATFORM_DEVICE, OPENGL_API, TEXTURE_2D, MIN_FILTER, NEAREST = 0x313F, 0x30A2, 0x0DE1, 0x2801, 0x2600

local gl = {
    R32F = { internal = 0x822E, format = 0x1903, type = 0x1406, channels = 1, Class = nerv.MMatrixFloat },
    RGBA8 = { internal = 0x8058, format = 0x1908, type = 0x1401, channels = 4, Class = nerv.MMatrixByte },
}

local egl

local function call(name, signature, ...) return ffi.cast(signature, egl.eglGetProcAddress(name))(...) end

---Makes a context current, and returns whether it could.
function gl.start()
    local loaded, library = pcall(ffi.load, "libEGL.so.1")
    if not loaded then return false end
    egl = library
    local device, count = ffi.new("void *[1]"), ffi.new("int[1]")
    call("eglQueryDevicesEXT", "unsigned (*)(int, void **, int *)", 1, device, count)
    if count[0] == 0 then return false end
    local display =
        call("eglGetPlatformDisplayEXT", "void *(*)(unsigned, void *, int *)", PLATFORM_DEVICE, device[0], nil)
    if egl.eglInitialize(display, nil, nil) == 0 or egl.eglBindAPI(OPENGL_API) == 0 then return false end
    local context = egl.eglCreateContext(display, nil, nil, nil)
    return context ~= nil and egl.eglMakeCurrent(display, nil, nil, context) ~= 0
end

---A new texture with the pixels of a host matrix. It stays bound.
function gl.texture(kind, pixels)
    local name = ffi.new("unsigned[1]")
    call("glGenTextures", "void (*)(int, unsigned *)", 1, name)
    call("glBindTexture", "void (*)(unsigned, unsigned)", TEXTURE_2D, name[0])
    call("glTexParameteri", "void (*)(unsigned, unsigned, int)", TEXTURE_2D, MIN_FILTER, NEAREST)
    local signature = "void (*)(unsigned, int, int, int, int, int, unsigned, unsigned, const void *)"
    local width, height = pixels:ncol() / kind.channels, pixels:nrow()
    call(
        "glTexImage2D",
        signature,
        TEXTURE_2D,
        0,
        kind.internal,
        width,
        height,
        0,
        kind.format,
        kind.type,
        pixels:ptr()
    )
    return name[0]
end

---Reads the bound texture into a host matrix.
function gl.read(kind, pixels)
    call(
        "glGetTexImage",
        "void (*)(unsigned, int, unsigned, unsigned, void *)",
        TEXTURE_2D,
        0,
        kind.format,
        kind.type,
        pixels:ptr()
    )
    return pixels
end

return gl
