-- What `make install` puts in place, from the build that the other specs use.
local lfs = require("lfs")
local support = require("spec.support")
local tones = require("spec.support.tones")

local quote = support.quote
local BUILD = os.getenv("NERV_BUILD") or "build"
local AFRESH = "env -u MAKEFLAGS -u MAKELEVEL -u BUILD -u NERV_BUILD -u LUA_PATH -u LUA_CPATH "

local function output_of(command)
    local result = support.shell(command)
    assert.equal(0, result.status, result.err)
    return result.out
end

local function make_command(target, prefix, destdir)
    if support.shell("command -v make").status ~= 0 then support.skip("no make") end
    local pattern = AFRESH .. "make --assume-old=all %s BUILD=%s PREFIX=%s DESTDIR=%s"
    return pattern:format(target, quote(BUILD), quote(prefix or ""), quote(destdir or ""))
end

local function make(...) return output_of(make_command(...)) end

---Runs a command in an empty folder, where nothing leads to the checkout.
local function elsewhere(command)
    return output_of(("cd %s && %s sh -c %s"):format(support.scratch_folder(), AFRESH, quote(command)))
end

local function files_under(folder) return output_of(("cd %s && find . ! -type d | sort"):format(quote(folder))) end

describe("an installed nerv", function()
    local prefix

    local function installed(path)
        if not prefix then
            prefix = support.scratch_folder() .. "/it's here"
            make("install", prefix)
        end
        return quote(prefix .. "/" .. path)
    end

    it("loads every part, and nothing from the checkout", function()
        local code = [[
            for name in pairs(require("nerv.contents")) do assert(nerv[name], name) end
            require("htk_io")
            print(package.searchpath("nerv", package.path), io.open("/proc/self/maps"):read("*a"))
        ]]
        local loaded = elsewhere(installed("bin/nerv") .. " -e " .. quote(code))
        assert.matches(prefix .. "/share/lua/5.1/nerv/init.lua", loaded, 1, true)
        assert.matches(prefix .. "/lib/lua/5.1/nerv/libnerv.so", loaded, 1, true)
        assert.is_nil(loaded:find(lfs.currentdir() .. "/", 1, true))
    end)

    it("is required by plain LuaJIT, and blames the user's line", function()
        local code = "print(pcall(function() require('nerv').MMatrixFloat(1, 1):generate(3) end))"
        local command = ("LUA_PATH=%s luajit -e %s"):format(
            installed("share/lua/5.1/?.lua;") .. installed("share/lua/5.1/?/init.lua;;"),
            quote(code)
        )
        assert.matches("^false\t%(command line%):1: generate: ", elsewhere(command))
    end)

    it("has the help for methods that are written in C++", function()
        local printed = elsewhere("echo '?nerv.MMatrixFloat.sigmoid' | " .. installed("bin/nerv"))
        assert.matches("1 / (1 + exp(-a))", printed, 1, true)
    end)

    it(
        "finds its CUDA module on the #gpu",
        function()
            assert.equal(
                "6\n",
                elsewhere(installed("bin/nerv") .. " -e 'print(nerv.CuMatrixFloat(2, 3):fill(1):sum())'")
            )
        end
    )

    it("trains the digit recogniser, which a C program built through pkg-config then runs #slow", function()
        local corpus, examples = tones(), installed("share/nerv/examples")
        local printed = elsewhere(table.concat({
            ("%s %s/digits.lua %s --device host --seed 2"):format(installed("bin/nerv"), examples, corpus),
            "export PKG_CONFIG_PATH=" .. installed("lib/pkgconfig"),
            "pkg-config --modversion nerv",
            ("cp %s/embed.c ."):format(examples),
            'eval "cc embed.c $(pkg-config --cflags --libs nerv) -o embed"',
            ("tail -c 6400 %s/7_tone_4.wav | ./embed digits.safetensors"):format(corpus),
        }, " && "))
        assert.matches(("(10/10)\n%s\n38 frames; the digit is 7\n"):format(nerv.version), printed, 1, true)
    end)
end)

describe("make install", function()
    it("stages under DESTDIR files that name only PREFIX, and that run from there", function()
        local stage = support.scratch_folder()
        make("install", "/opt/speech", stage)
        assert.same({ "opt" }, nerv.list_folder(stage))
        assert.matches("^prefix=/opt/speech\n", support.read_file(stage .. "/opt/speech/lib/pkgconfig/nerv.pc"))
        assert.equal("", support.shell(("grep -rlF %s %s"):format(stage, stage)).out)
        assert.equal("1\n", elsewhere(stage .. "/opt/speech/bin/nerv -e 'print(1)'"))
        make("uninstall", "/opt/speech", stage)
        assert.equal("", files_under(stage))
    end)

    it("refuses a prefix that Lua's path cannot hold", function()
        local folder = support.scratch_folder()
        for _, name in ipairs({ "/a;b", "/a?b" }) do
            assert.matches("choose another PREFIX", support.shell(make_command("install", folder .. name)).err)
        end
        assert.same({}, nerv.list_folder(folder))
    end)

    it("removes an older version's files, but none of the user's, and so does make uninstall", function()
        local prefix = support.scratch_folder()
        output_of(("cd %s && mkdir -p share/nerv/examples share/lua/5.1/nerv"):format(prefix))
        support.write_file(prefix .. "/share/nerv/examples/mine.lua", "")
        support.write_file(prefix .. "/share/lua/5.1/nerv/retired.lua", "")
        support.write_file(prefix .. "/share/nerv/manifest", "share/lua/5.1/nerv/retired.lua\n")
        make("install", prefix)
        assert.is_nil(files_under(prefix):find("retired"))
        make("uninstall", prefix)
        assert.equal("./share/nerv/examples/mine.lua\n", files_under(prefix))
        assert.same({}, nerv.list_folder(prefix .. "/share/lua/5.1"))
        assert.matches("nerv is not installed under", support.shell(make_command("uninstall", prefix)).err)
    end)
end)

describe("make dist", function()
    it("packs a tree from which make builds and installs", function()
        if support.shell("test -e .git && git rev-parse HEAD").status ~= 0 then support.skip("not a git checkout") end
        local folder = support.scratch_folder()
        output_of(make_command("dist") .. " BUILD=" .. folder)
        local unpack_and_plan = "cd %s && tar xf nerv-%s.tar.gz && cd nerv-%s && test -x nerv && %s make -n install"
        local plan = output_of(unpack_and_plan:format(folder, nerv.version, nerv.version, AFRESH))
        assert.matches("link build/nerv_native.so.*make/install install build ", plan)
    end)
end)
