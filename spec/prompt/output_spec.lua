local banner = require("nerv.prompt.banner")
local complete = require("nerv.prompt.complete")
local display = require("nerv.prompt.display")
local support = require("spec.support")

describe("completion", function()
    local function offers(before, locals) return select(2, complete(before, locals or {})) end

    it("finds fields through tables and lists, within any expression", function()
        local locals = { runs = { { loss = 1, lrate = 2, _hidden = 3 } } }
        assert.same({ "loss", "lrate" }, offers("print(x + runs[1].", locals))
        assert.same({ "_hidden" }, offers("runs[1]._", locals))
        assert.same({ "lrate" }, offers("t[runs[1].lr", locals))
        assert.same({ "runs" }, offers("'a'..run", locals))
        assert.same({ "while" }, offers("whi"))
    end)

    it("offers only functions after a colon, inherited ones too", function()
        local layer = nerv.ReluLayer("relu", {}, { dim_in = { 1 }, dim_out = { 1 } })
        assert.same({ "gconf", "get_dim", "get_params" }, offers("layer.g", { layer = layer }))
        assert.same({ "get_dim", "get_params" }, offers("layer:g", { layer = layer }))
        assert.same({ "upper" }, offers("s:up", { s = "" }))
    end)

    it("offers nothing for what is unknown, a call's result or a comment", function()
        for _, before in ipairs({ "nothing.here.", "os.exit().", "1.", "-- pri" }) do
            assert.same({}, offers(before), before)
        end
    end)

    it(
        "offers paths within a string, after a Kaldi prefix too",
        function() assert.same({ "docs/" }, offers('nerv.open("ark,t:doc')) end
    )
end)

describe("a table at the prompt", function()
    it("shows its list, then its fields in order, with matrices in brief", function()
        local value = { 1, "a\n", b = nerv.MMatrixInt(2, 3), ["end"] = true, a = {} }
        assert.equal('{1, "a\\n", a = {}, b = [nerv.MMatrixInt 2 x 3], ["end"] = true}', display(value, 80))
        assert.equal("{\n    a = 1,\n    b = {2, 3},\n}", display({ a = 1, b = { 2, 3 } }, 16))
    end)

    it("stays short however long, deep or circular it is", function()
        local long, circle = {}, {}
        for k = 1, 100000 do
            long[k] = k
        end
        circle.next = circle
        assert.matches("40,%s+%.%.%. 99960 more,\n}$", display(long, 80))
        assert.equal("{next = {...}}", display(circle, 80))
        assert.equal("{{{{...}}}}", display({ { { { { 1 } } } } }, 80))
    end)
end)

describe("the banner", function()
    it("names the GPUs that have a device file", function()
        local root = support.scratch_folder()
        assert.is_nil(banner.gpus(root))
        for minor = 0, 2 do
            local folder = ("%s/proc/driver/nvidia/gpus/0000:0%d:00.0"):format(root, minor)
            support.shell(("mkdir -p %s %s/dev"):format(folder, root))
            support.write_file(
                folder .. "/information",
                ("Model: \t\t NVIDIA H100\nDevice Minor: \t %d\n"):format(minor)
            )
        end
        support.shell(("cd %s/dev && touch nvidiactl nvidia0 nvidia2 nvidia5"):format(root))
        assert.equal("2 x NVIDIA H100, NVIDIA GPU", banner.gpus(root))
    end)

    it("names none that a build without CUDA could not use", function()
        local root, build = support.scratch_folder(), os.getenv("NERV_BUILD") or "build"
        support.shell(("mkdir %s/dev && touch %s/dev/nvidia0"):format(root, root))
        support.shell(("cp %s/libnerv.so %s/nerv_native.so %s"):format(build, build, root))
        local code = ("io.write(require('nerv.prompt.banner').text(%q))"):format(root)
        local command = ("NERV_BUILD=%s ./nerv -e %s"):format(root, support.quote(code))
        assert.matches("GPU: none %(built without CUDA%)\n", support.shell(command).out)
        support.write_file(root .. "/libnerv_cuda.so", "")
        assert.matches("GPU: NVIDIA GPU", support.shell(command).out)
    end)
end)
