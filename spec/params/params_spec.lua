local support = require("spec.support")

support.on_each_device("a parameter's update", function(device)
    local M = device.Float

    local function param(Class)
        local p = Class("p", { lrate = 0.5, momentum = 0.5, wcost = 0.5, batch_size = 2 })
        p.trans = M({ { 8, 16 } })
        p:train_init()
        return p
    end

    it("follows the classic rule, and reads gconf anew", function()
        local bias = param(nerv.BiasParam)
        bias:update(M({ { 8, -8 } }))
        support.near({ { 7, 17 } }, bias.trans)
        bias.gconf.lrate = 1
        bias:update(M({ { 4, 0 } }))
        support.near({ { 8, -4 } }, bias.correction)
        support.near({ { 5, 18 } }, bias.trans)
        bias:train_init()
        support.near({ { 0, 0 } }, bias.correction)
    end)

    it("runs a subclass's own rule only if it is neither collected nor frozen", function()
        local Own = nerv.class("nerv.OwnRuleParam", "nerv.MatrixParam")
        local p = param(Own)
        function Own:update(gradient) self.trans:add(self.trans, gradient) end
        local found = require("nerv.params.gradients").during(function() p:update(M({ { 1, 2 } })) end)
        support.near({ { 1, 2 } }, found[p])
        support.near({ { 8, 16 } }, p.trans)
        p:update(M({ { 1, 2 } }))
        p.frozen = true
        p:update(M({ { 1, 2 } }))
        support.near({ { 9, 18 } }, p.trans)
    end)

    it("is not exported under another id", function()
        local repo = nerv.ParamRepo()
        repo:add("new", param(nerv.BiasParam))
        support.raises(function() repo:export(support.scratch_folder() .. "/f") end, "added as new has the id")
    end)

    it("decays a linear transform", function()
        local weights = param(nerv.LinearTransParam)
        weights:update(M({ { 32, 0 } }))
        support.near({ { 3, 12 } }, weights.trans)
    end)

    it("changes nothing when frozen or mistaken", function()
        local p = param(nerv.LinearTransParam)
        support.raises(function() p:update(M(1, 1)) end, "the gradient of p must be", "1x2", "1x1")
        p.gconf.lrate = nil
        support.raises(function() p:update(M(1, 2)) end, "gconf.lrate must be a finite number, not nil")
        p.frozen = true
        p:update(M({ { 1, 1 } }))
        support.near({ { 8, 16 } }, p.trans)
    end)
end)

describe("ParamRepo", function()
    local function repo_of(...)
        local repo = nerv.ParamRepo()
        for k, id in ipairs({ ... }) do
            repo:add(id, nerv.BiasParam(id))
            repo:get_param(id).trans = nerv.MMatrixFloat({ { k } })
        end
        return repo
    end

    local function exported(repo, ids)
        local path = support.scratch_folder() .. "/model.nerv"
        repo:export(path, ids)
        return path
    end

    it("adds, removes and merges", function()
        local repo = repo_of("b", "a", "c")
        repo:remove("a")
        assert.same({ "b", "c", "d" }, nerv.ParamRepo.merge({ repo, repo_of("d"), repo }):ids())
        support.raises(function() repo:get_param("a") end, 'there is no parameter "a"')
        support.raises(
            function() nerv.ParamRepo.merge({ repo, repo_of("c") }) end,
            "different parameters have the id c"
        )
    end)

    it("exports and imports the ids that are asked for", function()
        local repo, gconf = nerv.ParamRepo(), { cumat_type = nerv.MMatrixDouble }
        local paths = { exported(repo_of("a", "b", "c"), { "c", "a" }), exported(repo_of("d", "e")) }
        repo:import(paths, { a = true, b = true, c = true, e = true }, gconf)
        assert.same({ "c", "a", "e" }, repo:ids())
        support.near({ { 3 } }, repo.params.c.trans)
        assert.equal("nerv.MMatrixDouble", repo.params.c.trans.__typename)
        assert.equal(gconf, repo.params.c.gconf)
    end)

    it("imports nothing if anything is wrong", function()
        local repo, first, second = repo_of("z"), exported(repo_of("a")), exported(repo_of("b", "a"))
        support.raises(function() repo:import({ first, second }) end, second .. ": the id a is already in " .. first)
        support.raises(function() repo:import({ first, exported(repo) }) end, "the id z is already in this repo")
        support.raises(function() repo:import({ first, "missing.nerv" }) end, "missing.nerv", "No such file")
        support.raises(function() repo:import({ first }, { "a" }) end, "keyed by id")
        support.raises(function() repo:import() end, "the paths must be a list, not nil")
        assert.same({ "z" }, repo:ids())
    end)

    it("leaves the earlier file whole, and no other, when an export fails", function()
        local repo = repo_of("a", "b")
        local path = exported(repo)
        local before = support.read_file(path)
        support.raises(function() repo:export(path, { "b", "nobody" }) end, 'there is no parameter "nobody"')
        support.raises(function() repo:export(path, { a = true }) end, "the ids must be a list")
        repo.params.b.trans = nil
        support.raises(function() repo:export(path) end, "b.trans must be a matrix")
        assert.equal(before, support.read_file(path))
        assert.same({ "model.nerv" }, nerv.list_folder(path:match("^(.*)/")))
    end)

    -- The first chunk is large enough to reach the disk before the second is written.
    local EXPORT = [[
        local first, second = nerv.BiasParam("first"), nerv.BiasParam("second")
        first.trans, second.trans = nerv.MMatrixFloat(300, 300):normal(), nerv.MMatrixFloat(1, 1)
        %s
        nerv.ParamRepo({ first, second }):export(%q)
    ]]

    it("leaves the earlier file whole when an export is killed", function()
        local path = exported(repo_of("a"))
        local before = support.read_file(path)
        local kill = 'require("ffi").cdef("int raise(int);") function second.write() require("ffi").C.raise(9) end'
        local result = support.shell(("./nerv -e %s; echo $?"):format(support.quote(EXPORT:format(kill, path))))
        assert.equal(128 + 9, tonumber(result.out))
        assert.equal(before, support.read_file(path))
    end)

    it("leaves the earlier file whole when there is no room", function()
        local path = exported(repo_of("a"))
        local before = support.read_file(path)
        local result = support.shell("trap '' XFSZ; ulimit -f 16; ./nerv -e " .. support.quote(EXPORT:format("", path)))
        assert.matches(path .. ": cannot write", result.err, 1, true)
        assert.equal(before, support.read_file(path))
    end)
end)
