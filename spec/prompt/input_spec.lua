local Scope = require("nerv.prompt.scope")
local lfs = require("lfs")
local support = require("spec.support")
local syntax = require("nerv.prompt.syntax")

local function piped(input, arguments)
    local path = support.write_file(support.scratch_folder() .. "/input", input)
    return support.shell(("./nerv %s < %s"):format(arguments or "", path))
end

describe("piped input", function()
    it("shows values, without prompts or colours, and keeps the last in _", function()
        local result = piped("1 + 2\n_ * 2, 'a'\n5;\n_ + 1\n")
        assert.same({ status = 0, out = "3\n6\ta\n7\n", err = "" }, result)
    end)

    it(
        "reads as well with a byte-order mark, CRLF and no last newline",
        function() assert.equal("2\n", piped("\239\187\191x = {\r\n2}\r\nx[1]").out) end
    )

    it("goes on after an error, which is short, and then ends with status 1", function()
        local result = piped("local m = nerv.MMatrixFloat(2, 2)\nm:rows(0, 3)\nm:nrow()\nif m then")
        assert.same({ 1, "2\n" }, { result.status, result.out })
        assert.matches(
            "^rows: rows %[0, 3%) are not within MMatrixFloat 2x2\n[^\n]*'end' expected[^\n]*\n$",
            result.err
        )
    end)

    it("gives the last error's traceback on request", function()
        local result = piped("function inner() error({code = 7}) end\ninner()\ntraceback()\n")
        assert.equal("{code = 7}\n", result.err)
        assert.matches("stack traceback:.*in function 'inner'", result.out)
        assert.not_matches("prompt", result.out)
    end)

    it("takes ?name, !command and exit", function()
        local result =
            piped("local m = nerv.MMatrixFloat(1, 1)\n?m:rowsum\nm.clip?\n!echo shell\nexit\nprint('late')\n")
        assert.matches("^nerv.Matrix:rowsum%(.*\nnerv.Matrix:clip%(.*\nshell\n$", result.out)
    end)

    it("lets a variable take the name of one of Lua's own", function()
        local script = support.write_file(support.scratch_folder() .. "/s.lua", "debug, shared = true, 1")
        local input = "type, table, error, next = 'fbank', {2}, 0.5, 3\n{debug, type, table, error, next, _G.shared}\n"
            .. "nerv.MMatrixInt(-1, 1)\ntype = nil\ntype(1)\n"
        local result = piped(input, "-i " .. script)
        assert.equal('{true, "fbank", {2}, 0.5, 3, 1}\nnumber\n', result.out)
        assert.matches("^MMatrixInt: [^\n]*%-1[^\n]*\n$", result.err)
    end)

    it("follows a script under -i, with the locals that it reached", function()
        local script =
            "#!/usr/bin/env nerv\nlocal a, b = ...\nlocal function f() return a end\nerror('stop')\nlocal c = 1"
        local path = support.write_file(support.scratch_folder() .. "/s.lua", script)
        local result = piped("a = a .. b\nf(), c, arg[2]\n", ("-i %s x y"):format(path))
        assert.same({ "xy\tnil\ty\n", path .. ":4: stop\n" }, { result.out, result.err })
    end)
end)

describe("the prompt's scope", function()
    ---Runs each input in turn, and returns what was shown.
    local function shown(...)
        local values = {}
        local scope = Scope(function(...)
            if select("#", ...) > 0 then values[#values + 1] = tostring((...)) end
        end)
        for _, input in ipairs({ ... }) do
            pcall((assert(scope:compile(input))))
        end
        return table.concat(values, " ")
    end

    it("keeps true locals: shared with closures, shadowed anew, and never global", function()
        assert.equal("2 5", shown("local n = 1", "local function up() n = n + 1 end", "up()", "n", "n = 4 up() n"))
        assert.equal("1 2", shown("local n = 1", "local f = function() return n end", "local n = n + 1", "f()", "n"))
        assert.equal("nil nil", shown("local type", "type", "local unheard = 1", "_G.unheard"))
        assert.equal("nil", shown("do local inner = 1 end", "inner"))
    end)

    it(
        "keeps the locals that came before an error",
        function() assert.equal("1 nil", shown("local a = 1 error() local b = 2", "a", "b")) end
    )

    it("holds more locals than one function could", function()
        local inputs = {}
        for k = 1, 300 do
            inputs[k] = ("local v%d = %d"):format(k, k)
        end
        inputs[301] = "v1 + v300"
        assert.equal("301", shown(unpack(inputs)))
    end)

    it(
        "shows each bare expression of a block, but of its calls only the last",
        function() assert.equal("2 b", shown("1 + 1 -- two\ntostring('a')\ntostring('b')")) end
    )

    it(
        "shows expressions that start like statements",
        function() assert.equal("1 nil 2", shown("(1)", "unheard, tostring(1)", "local t = {a = 2} t.a")) end
    )

    it("tells unfinished input from wrong input", function()
        for _, code in ipairs({ "1 +", "x =", "f(1,", "if x then", "s = [[a", "--[[a", "repeat", "x = 1 y .." }) do
            assert.is_true(select(3, Scope(print):compile(code)), code)
        end
        for code, message in pairs({
            ["a b"] = "near 'b'",
            ["1 + * 2"] = "near '*'",
            ["'a"] = "unfinished string",
            ["end"] = "near 'end'",
        }) do
            local chunk, problem, unfinished = Scope(print):compile(code)
            assert.same({ nil, false }, { chunk, unfinished }, code)
            assert.truthy(problem:find(message, 1, true), problem)
        end
    end)
end)

describe("syntax.statements", function()
    it("cuts every file of the library into statements that each compile, and finds each local", function()
        local function check(folder)
            for _, name in ipairs(nerv.list_folder(folder)) do
                local path = folder .. "/" .. name
                local code = name:find("%.lua$") and support.read_file(path) or ""
                for _, statement in ipairs(syntax.statements(code)) do
                    local text = code:sub(statement.first, statement.last)
                    assert(loadstring(text, path))
                    assert.is_nil(text:find("\nlocal "), path)
                end
                if lfs.attributes(path, "mode") == "directory" then check(path) end
            end
        end
        check("lua")
    end)

    it("is not misled by strings, comments or loops", function()
        local code = "local a, b = 'end\\'', [==[ ]] do ]==] --[[ if ]] for i = 1, 1e-2 do end; repeat until a local c"
        local statements = syntax.statements(code)
        assert.same({ 4, { "a", "b" }, { "c" } }, { #statements, statements[1].locals, statements[4].locals })
    end)
end)
