local lfs = require("lfs")
local support = require("spec.support")

describe("the classic utilities", function()
    it("format, and blame the caller for a bad format", function()
        assert.equal("a 007", nerv.sprintf("%s %03d", "a", 7))
        support.raises(function() nerv.sprintf("%d", "x") end, "utilities_spec.lua:", 'cannot format "%d"')
    end)

    it("print to standard output, and log to standard error", function()
        local result = support.nerv("-e", 'nerv.printf("%d%%", 5) nerv.info("a %d", 1) nerv.warning("b %s", "c")')
        assert.equal("5%", result.out)
        assert.matches("^[^\n]*info: a 1\n[^\n]*warning: b c\n$", result.err)
    end)

    it("let a script silence the library", function()
        assert.matches("info: ", support.nerv("-e", "nerv.CuMatrix.print_profile()").err)
        assert.equal("", support.nerv("-e", "nerv.info = function() end nerv.CuMatrix.print_profile()").err)
    end)

    it("raise at the caller's line", function()
        support.raises(function() nerv.error("%d%% wrong", 100) end, "utilities_spec.lua:", ": 100% wrong")
        local layer = nerv.Layer("a", {}, { dim_in = {}, dim_out = {} })
        support.raises(function() layer:propagate() end, "utilities_spec.lua:", "method propagate not implemented")
    end)

    it("include a file that lies beside the calling one", function()
        local folder = support.scratch_folder()
        lfs.mkdir(folder .. "/parts")
        support.write_file(folder .. "/parts/outer.lua", 'local n = nerv.include("inner.lua") return n + 1, "two"')
        support.write_file(folder .. "/parts/inner.lua", "return 41")
        local main = support.write_file(folder .. "/main.lua", 'print(nerv.include("parts/outer.lua"))')
        assert.equal("42\ttwo\n", support.nerv(main).out)
        support.raises(function() nerv.include("missing.lua") end, "include: ", "spec/missing.lua")
    end)

    it("include from the same folder when a file ends in a tail call", function()
        local folder = support.scratch_folder()
        lfs.mkdir(folder .. "/parts")
        support.write_file(folder .. "/inner.lua", 'return "outside"')
        support.write_file(folder .. "/parts/inner.lua", 'print("inside")')
        local outer = support.write_file(folder .. "/parts/outer.lua", 'return nerv.include("inner.lua")')
        assert.equal("inside\n", support.nerv(outer).out)
        assert.equal("inside\n", support.shell("LUA_PATH='lua/?.lua;lua/?/init.lua;;' luajit -l nerv " .. outer).out)
        for _, code in ipairs({
            'nerv.include("parts/outer.lua")',
            'return nerv.include("parts/outer.lua")',
            ("dofile(%q)"):format(outer),
            ("package.path = %q require('parts.outer')"):format(folder .. "/?.lua"),
        }) do
            assert.equal("inside\n", support.nerv(support.write_file(folder .. "/main.lua", code)).out, code)
        end
        local command = "cd %s && %s/nerv -e 'return nerv.include(\"parts/inner.lua\")'"
        assert.equal("inside\n", support.shell(command:format(folder, support.quote(lfs.currentdir()))).out)
    end)
end)
