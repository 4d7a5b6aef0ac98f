-- Pictures as the terminal, a PNG and an SVG show them.
local colours = require("nerv.plot.colours")
local has_font = require("spec.support.has_font")
local kit = require("spec.plot.kit")
local label = require("nerv.plot.label")
local native = require("nerv.native")
local support = require("spec.support")

local HOSTILE, TAMED =
    '</text><a b="&amp;">\27[31m\0\n\255é音\226\128\174', '</text><a b="&amp;">�[31m� �é音�'

local function count_of(picture, colour, left, right)
    local count = 0
    for y = 0, picture.height - 1 do
        for x = left or 0, (right or picture.width) - 1 do
            if picture.at(x, y) == colour then count = count + 1 end
        end
    end
    return count
end

describe("a picture in the terminal", function()
    it("shows a confusion matrix as its numbers", function()
        local names = { "yes", "音" }
        local options = { xnames = names, ynames = names, title = "heard", ylabel = "said" }
        local chart = kit.chart("image", nerv.MMatrixInt({ { 12, 0 }, { 3, 9 } }), options)
        assert.equal(
            "      heard\nsaid\nyes ┤ 12   0\n 音 ┤  3   9\n    └──┬───┬─\n      yes 音\n",
            kit.text(chart, 9)
        )
    end)

    it("shows levels as shades, and two rows to a line in colour", function()
        local chart = kit.chart("image", nerv.MMatrixFloat({ { 0.5, 0 / 0 }, { 0, 1 } }), { palette = "gray" })
        assert.matches("^0 ┤▒▒▒▒%?%?%?%?\n1 ┤    ████\n", kit.text(chart, 2))
        assert.matches("^0 %+%+%+%+%+%?%?%?%?\n1 %+    @@@@\n", kit.text(chart, 2, { unicode = false }))
        assert.matches("\27[0;38;2;128;128;128;48;2;0;0;0m▀", kit.text(chart, 1, { colours = "true" }), 1, true)
        assert.matches("\27[0;38;5;244;48;5;16m▀", kit.text(chart, 1, { colours = "palette" }), 1, true)
    end)

    it("tells curves apart without colour", function()
        local chart = kit.chart("line", { { 1, 1 }, { 0, 0 } }, { names = { "high", "low" }, yrange = { 0, 1 } })
        local text = kit.text(chart, 4)
        assert.matches("┤" .. ("⠉"):rep(35) .. "\n.*┤" .. ("o"):rep(35) .. "\n", text)
        assert.matches("⠶⠶ high   oo low\n$", text)
    end)

    it("draws bars to an eighth of a line", function()
        local text = kit.text(kit.chart("hist", { 0, 0, 0, 0, 2 }), 4)
        assert.matches("0 ┤" .. ("█"):rep(12) .. (" "):rep(12) .. ("█"):rep(12) .. "\n", text)
        assert.matches("4 ┤" .. ("▇"):rep(12) .. "\n", text)
    end)

    it("has colour only on a terminal that allows it, and ASCII where the locale is not UTF-8", function()
        local command = "env -u NO_COLOR -u LC_ALL -u LC_CTYPE LANG=C.UTF-8 TERM=xterm COLORTERM= %s ./nerv -e %s"
        local function draw(settings) return command:format(settings, "'nerv.plot.hist{1}'") end
        assert.matches("^[^\27]*█[^\27]*$", support.shell(draw("")).out)
        assert.matches("^[ -~\n]*#[ -~\n]*$", support.shell(draw("LC_ALL=C")).out)

        if support.shell("command -v script").status ~= 0 then support.skip("no script, which makes a terminal") end
        local function on_terminal(settings)
            return support.shell(("script -qc %s /dev/null"):format(support.quote(draw(settings)))).out
        end
        assert.matches("\27%[0;38;5;%d+m█", on_terminal(""))
        assert.matches("\27%[0;38;2;", on_terminal("COLORTERM=truecolor"))
        assert.matches("^[^\27]*█[^\27]*$", on_terminal("NO_COLOR=1"))
        assert.matches("^[^\27]*#[^\27]*$", on_terminal("TERM=dumb"))
    end)

    it("lets no label control the terminal", function()
        local options = { title = HOSTILE, xlabel = HOSTILE, ylabel = HOSTILE, names = { HOSTILE } }
        local text = kit.text(kit.chart("line", { 1, 2 }, options), 4, { columns = 80 })
        assert.equal(4, select(2, text:gsub(TAMED:gsub("%p", "%%%0"), "")))
    end)
end)

describe("a PNG", function()
    it("has the size asked for, and each cell in its place", function()
        local m = nerv.MMatrixFloat({ { 0.25, 1 }, { 0 / 0, 0 } })
        local picture = kit.pixels(kit.file("png", "image", m, { width = 401, height = 300, palette = "gray" }))
        assert.same({ 401, 300 }, { picture.width, picture.height })
        local corners = { picture.at(90, 60), picture.at(280, 60), picture.at(90, 220), picture.at(280, 220) }
        assert.same({ 0x404040, 0xffffff, colours.of_level("gray", 0 / 0), 0 }, corners)
    end)

    it("shows one NaN in any row of a tall matrix, whatever its labels leave of the page", function()
        for row = 0, 999, 111 do
            local m = nerv.MMatrixFloat(1000, 1):set(row, 0, 0 / 0)
            local options = { width = 200, height = 200, title = "a", xlabel = "b" }
            assert.is_true(
                count_of(kit.pixels(kit.file("png", "image", m, options)), colours.of_level("heat", 0 / 0)) > 0
            )
        end
    end)

    it("draws bars in proportion, and letters", function()
        local picture = kit.pixels(kit.file("png", "hist", { 0, 1, 1, 1 }, { width = 400, height = 300 }))
        local blue = colours.of_series(1)
        support.near(3, count_of(picture, blue, 300, 301) / count_of(picture, blue, 100, 101), 0.05)

        local canvas = native.picture.Canvas(100, 100)
        canvas:write("█", 20, 50, 0, 20, 0)
        canvas:write("█", 90, 50, 1, 20, 0, true)
        picture = kit.pixels(canvas:encode())
        assert.same({ 0, 0, 0xffffff }, { picture.at(27, 43), picture.at(83, 57), picture.at(83, 43) })
    end)

    it("gives a line its thickness in every direction", function()
        for _, tip in ipairs({ { 90, 50 }, { 50, 10 }, { 18, 74 }, { 74, 82 } }) do
            local canvas, ink = native.picture.Canvas(100, 100), 0
            canvas:stroke({ 50, 50, tip[1], tip[2], 50, 50 }, 4, 0)
            local picture = kit.pixels(canvas:encode())
            for k = 0, 100 * 100 - 1 do
                ink = ink + 1 - picture.at(k % 100, math.floor(k / 100)) / 0xffffff
            end
            support.near(40 * 4 + math.pi * 4, ink, 2)
        end
    end)

    it("says what to do when there is no font, or no fontconfig", function()
        local folder = support.scratch_folder()
        local settings = support.write_file(
            folder .. "/fonts.conf",
            "<fontconfig><cachedir>" .. folder .. "</cachedir></fontconfig>"
        )
        support.write_file(folder .. "/libfontconfig.so.1", "")
        local command = "%s ./nerv -e 'nerv.plot.hist({1}, {file = \"%s/a.png\"})'"
        local no_fontconfig = ("LD_LIBRARY_PATH=%s:$LD_LIBRARY_PATH"):format(folder)
        for _, lack in ipairs({ "FONTCONFIG_FILE=" .. settings, no_fontconfig }) do
            assert.matches(": hist: a PNG needs a font.*or write SVG", support.shell(command:format(lack, folder)).err)
        end
        assert.is_nil(io.open(folder .. "/a.png"))
    end)
end)

describe("an SVG", function()
    it("keeps labels as text, and markup as characters", function()
        local options = { title = HOSTILE, xlabel = HOSTILE, zlabel = HOSTILE, xnames = { HOSTILE } }
        local svg = kit.file("svg", "image", { 1 }, options)
        local escaped = '>&lt;/text&gt;&lt;a b="&amp;amp;"&gt;�[31m� �é音�</text>'
        assert.equal(4, select(2, svg:gsub(escaped:gsub("%p", "%%%0"), "")))
        assert.is_nil(svg:find("<a ", 1, true))
    end)

    it("holds its image within it", function()
        local encoded = kit.file("SVG", "image", { 0, 1 }, { palette = "gray" }):match('base64,(.-)"')
        local decoded = support.shell("base64 -d " .. support.write_file(support.scratch_folder() .. "/text", encoded))
        local picture = kit.pixels(decoded.out)
        assert.same({ "", 0, 0xffffff }, { decoded.err, picture.at(0, 0), picture.at(picture.width - 1, 0) })
    end)
end)

describe("nerv.plot", function()
    it("draws any numbers at any size, within its width", function()
        math.randomseed(1)
        local function pick(...) return (select(math.random(select("#", ...)), ...)) end
        local function awkward() return pick(0, 1, -1, 0.1, 1e15, 5e-324, 1e-300, 1.79e308, -1.79e308, 0 / 0, 1 / 0) end
        for round = 1, 100 do
            local centre, spread = awkward(), pick(0, 1e-14, 1e-9, 1, 100)
            local m = nerv.MMatrixDouble(pick(0, 1, 2, 9, 45), pick(0, 1, 3, 45)):generate(
                function() return round % 4 == 0 and awkward() or centre * (1 + spread * math.random()) end
            )
            local kind, options = pick("image", "line", "hist"), { title = pick(nil, HOSTILE:rep(9)) }
            options[kind == "image" and "transpose" or "log"] = pick(true, false)
            options[kind == "line" and "yrange" or "range"] = pick(
                nil,
                nil,
                { 1e-320, 2e-320 },
                { 1e-300, 1e308 },
                { 1, 2 }
            )
            local chart, columns = kit.chart(kind, m, options), pick(40, 41, 133)
            local text = kit.text(chart, pick(4, 5, 30), { columns = columns, unicode = pick(true, false) })
            for line in text:gmatch("[^\n]+") do
                assert.is_true(label.columns(line) <= columns, text)
            end
            if kind == "hist" and not options.range then assert.is_nil(text:find("outside")) end
            kit.text(chart, pick(4, 5, 30), { colours = "palette" })
            options.width, options.height = pick(200, 333), pick(200, 301)
            local svg = kit.file("svg", kind, m, options):gsub('base64,.-"', "")
            assert.is_nil(svg:find('="[^"]*nan') or svg:find('="[^"<]*inf[ ,"]') or svg:find('width="%-'), svg)
            if round % 5 == 0 and has_font() then kit.file("png", kind, m, options) end
        end
    end)

    it("blames the caller for a mistake, and keeps the file that was there", function()
        local plot, m, freed = nerv.plot, nerv.MMatrixFloat(2, 3), nerv.MMatrixFloat(1, 1)
        local path = support.write_file(support.scratch_folder() .. "/a.svg", "before")
        freed:free()
        for _, case in ipairs({
            { "image", "m", nil, 'the data must be a matrix or a list of numbers, not "m"' },
            { "image", freed, nil, "the data must be a matrix or a list of numbers, not a freed" },
            { "hist", { 1, nil, 3 }, nil, "the data must be a matrix or a list of numbers" },
            { "hist", { 1, "2" }, nil, "entry 2 of the data must be a number" },
            { "hist", m, { colour = "red" }, 'unknown option "colour"' },
            { "hist", m, { bins = 1e9 }, "bins must be a whole number from 1 to 10000" },
            { "hist", m, { range = { 1, 1 } }, "range must be {low, high}" },
            { "hist", m, { file = "a.jpg" }, "file must be a path that ends in .png or .svg" },
            { "hist", m, { file = "/absent/a.svg" }, "/absent/a.svg: cannot " },
            { "hist", m, { width = 2000 }, "width must be 40 to 1000 columns" },
            { "hist", m, { file = path, height = 20 }, "height must be 200 to 4096 pixels" },
            { "image", m, { file = path, xnames = { "a" } }, "xnames has 1 entries, but 3 cells lie along x" },
            { "line", m, { x = { 1, 2, 3 } }, "x has 3 values, but curve 1 has 2" },
            { "line", m, { names = { "a" } }, "there are 1 names for 3 curves" },
            { "line", { m, m }, nil, "curve 1 must be a row or a column, not MMatrixFloat 2x3" },
            { "line", { { y = { 1 }, label = "a" } }, nil, 'unknown option "label"' },
            { "line", nerv.MMatrixByte(2, 257), nil, "257 curves are more than the limit of 256" },
            { "line", m, { log = true, yrange = { 0, 1 } }, "with log, yrange must start above 0" },
            {
                "line",
                nerv.MMatrixByte(1, 3e5),
                { x = nerv.MMatrixFloat(1, 3e5):normal(), file = path },
                "x goes back",
            },
        }) do
            support.raises(
                function() plot[case[1]](case[2], case[3]) end,
                "output_spec.lua:",
                case[1] .. ": " .. case[4]
            )
        end
        assert.equal("before", support.read_file(path))
    end)
end)
