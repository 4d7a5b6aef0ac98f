-- What the specs of pictures share: drawing into a string or a file, and reading a PNG back.
local ffi = require("ffi")
local figure = require("nerv.plot.figure")
local has_font = require("spec.support.has_font")
local support = require("spec.support")
local terminal = require("nerv.plot.terminal")

local kit = {}

---The chart that `nerv.plot[kind]` would show.
function kit.chart(kind, data, options)
    local show, shown = figure.show, nil
    figure.show = function(_, charts) shown = charts[1] end
    local succeeded, problem = pcall(nerv.plot[kind], data, options)
    figure.show = show
    assert(succeeded, problem)
    return shown
end

---What a terminal without colour would show, unless `style` says otherwise.
function kit.text(chart, height, style)
    local settings = { columns = 40, unicode = true, colours = false }
    for key, value in pairs(style or {}) do
        settings[key] = value
    end
    return terminal.draw(chart, settings, height)
end

---The bytes of the picture as a file with this extension.
function kit.file(extension, kind, data, options)
    if extension == "png" and not has_font() then support.skip("no font, which a PNG needs") end
    options = options or {}
    options.file = support.scratch_folder() .. "/picture." .. extension
    nerv.plot[kind](data, options)
    return support.read_file(options.file)
end

ffi.cdef([[
    typedef struct {
        void *opaque;
        uint32_t version, width, height, format, flags, colormap_entries, warning_or_error;
        char message[64];
    } png_image;
    int png_image_begin_read_from_memory(png_image *image, const void *bytes, size_t size);
    int png_image_finish_read(png_image *image, const void *background, void *pixels, int32_t stride, void *colormap);
]])

---A PNG's `width` and `height`, and `at(x, y)`, a pixel's colour.
function kit.pixels(bytes)
    local RGB, libpng, image = 2, ffi.load("libpng16.so.16"), ffi.new("png_image", { version = 1 })
    assert(libpng.png_image_begin_read_from_memory(image, bytes, #bytes) ~= 0, ffi.string(image.message))
    image.format = RGB
    local channels = ffi.new("uint8_t[?]", 3 * image.width * image.height)
    assert(libpng.png_image_finish_read(image, nil, channels, 0, nil) ~= 0, ffi.string(image.message))
    local function at(x, y)
        local first = channels + 3 * (y * image.width + x)
        return first[0] * 0x10000 + first[1] * 0x100 + first[2]
    end
    return { width = image.width, height = image.height, at = at }
end

return kit
