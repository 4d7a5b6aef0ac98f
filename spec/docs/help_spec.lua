local comments = require("nerv.help.comments")
local entry = require("nerv.help.entry")
local support = require("spec.support")

-- Each runs in a process of its own, where no spec has added to `nerv`.
local function gaps_after(code) return support.run(code .. '\nrequire("spec.docs.gaps").print()') end
local function help(argument) return support.run(("nerv.help(%s)"):format(argument)) end

describe("every public function and class", function()
    it("has help, an example and type annotations", function() assert.equal("\n", gaps_after("")) end)

    it("would be caught without them", function()
        local found = gaps_after([[
            function nerv.speech.bare() end
            ---Has words.
            function nerv.Matrix:unexampled() end
            ---Has words.
            ---```lua
            ---nerv.nn.untyped(1, 2)
            ---```
            ---@param first number
            function nerv.nn.untyped(first, second) end
            nerv.cuda.native = math.floor
            function nerv.nn._private() end]])
        local expected = {
            "nerv.Matrix:unexampled: no example",
            "nerv.cuda.native: no help",
            "nerv.nn.untyped: no type for second",
            "nerv.speech.bare: no help",
        }
        assert.equal(table.concat(expected, "\n") .. "\n", found)
    end)

    it("has an example that runs, and prints what it says", function()
        local result = support.nerv("spec/docs/run_examples.lua", support.scratch_folder())
        assert.matches("^ran %d%d%d+ examples\n$", result.out, result.err)
    end)

    it("would be caught with a result that it does not annotate", function()
        local script = [[
            ---Has words.
            ---```lua
            ---nerv.nn.unsaid(1)
            ---```
            ---@param x number
            function nerv.nn.unsaid(x) return x end
            dofile("spec/docs/run_examples.lua")]]
        local path = support.write_file(support.scratch_folder() .. "/script.lua", script)
        local result = support.nerv(path, support.scratch_folder(), "unsaid")
        assert.equal("nerv.nn.unsaid: no type for its result\nran 1 examples\n", result.out, result.err)
    end)

    it("is in docs/reference.md as `make reference` would write it", function()
        local written = support.run('io.write(require("nerv.help.reference")())')
        assert(
            written == support.read_file("docs/reference.md"),
            "docs/reference.md is out of date: run make reference"
        )
    end)
end)

describe("help", function()
    it("gives a C++ method's signature, formula and example", function()
        local page = help("nerv.CuMatrixHalf.sigmoid")
        assert.matches("^nerv.Matrix:sigmoid%(%[a%]%) %-> nerv.Matrix\n  1 / %(1 %+ exp%(%-a%)%)", page)
        assert.matches("Example:\n  local x = .*x:sigmoid%(%)", page)
    end)

    it("lists the options of a function, and the members of an object", function()
        assert.matches("allow_commands +boolean +run the commands", help("nerv.load"))
        assert.matches("heads .* id .* chunk ", help("nerv.nn.attention"))
        assert.is_nil(help("nerv.speech.log_mel"):find("512 by default"))
        assert.matches(
            "^nerv.Network\n.*Members:.*forward +Runs",
            help("nerv.nn.sequential({nerv.nn.relu()}, {dim_in = 1})")
        )
    end)

    it("takes the end of a name, or words", function()
        assert.matches("^nerv.load%(path", help("'nerv.load'"))
        assert.matches("^nerv.speech.fbank%(", help("'fbank'"))
        assert.matches("nerv.Matrix:softmax .*nerv.nn.softmax ", help("'softmax'"))
        assert.equal("The help has nothing on no such (thing.\n", help("'no such (thing'"))
    end)

    it("leads from another toolkit's name to ours", function()
        for theirs, ours in pairs({
            concatenate = "nerv.vcat{",
            ["np.vstack"] = "nerv.vcat{",
            ["torch.cat"] = "nerv.vcat{",
            hstack = "nerv.hcat{",
            masked_fill = ":where%(",
            DataLoader = ":fit%(",
            astype = ":to%(",
            ["torch.nn.Linear"] = "nn.affine%(",
            CrossEntropyLoss = "nn.softmax_ce%(",
            requires_grad = "frozen",
        }) do
            assert.matches("\n  nerv: [^\n]*" .. ours, help(("%q"):format(theirs)))
        end
    end)

    it("describes a script's own function, and says when it has nothing", function()
        local script = [[
            ---Twice x.
            ---@param x number
            local function twice(x) end
            nerv.help(twice)
            nerv.help(function(a, ...) end)]]
        assert.matches("^twice%(x%)\n  Twice x%..*script.lua:3.*function%(a, %.%.%.%)", support.run(script))
        assert.matches("nan; there is no help", help("0 / 0"))
    end)
end)

describe("a comment", function()
    it("has types that may hold spaces", function()
        local doc = comments.parse([[
            ---@param f? fun(a: integer, b: string): number|nil gives a rate
            ---@param options { a: "x y", b: table<string, any> }? more
            ---@return string name of it
            function m.f(f, options) end]])[1]
        assert.same(
            { name = "f", type = "fun(a: integer, b: string): number|nil", optional = true, text = "gives a rate" },
            doc.params[1]
        )
        assert.same({ '{ a: "x y", b: table<string, any> }', true }, { doc.params[2].type, doc.params[2].optional })
        assert.same({ "name", "of it" }, { doc.returns[1].name, doc.returns[1].text })
    end)

    it("may give a whole function's type at once", function()
        local form = entry.forms(comments.parse("---@type fun(t: table<a, b>, n: integer?): x, y\nm.f = g")[1])[1]
        assert.same({ "table<a, b>", true, "x, y" }, { form.params[1].type, form.params[2].optional, form.results })
    end)
end)
