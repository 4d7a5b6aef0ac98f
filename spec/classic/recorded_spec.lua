-- The scripts in recorded/ were run under NERV of August 2015, which printed the .expected files and wrote
-- trained.nerv.
local support = require("spec.support")

local FOLDER = "spec/classic/recorded/"

local function words_of(text)
    local lines = {}
    for line in text:gmatch("[^\n]+") do
        local words = {}
        for word in line:gmatch("%S+") do
            table.insert(words, tonumber(word) or word)
        end
        table.insert(lines, words)
    end
    return lines
end

local function matches_recording(script, tolerance, ...)
    local result = support.nerv(FOLDER .. script .. ".lua", ...)
    assert.equal(0, result.status, result.err)
    support.near(words_of(support.read_file(FOLDER .. script .. ".expected")), words_of(result.out), tolerance, script)
end

support.on_each_device("what the original recorded", function(device)
    local function imported(path)
        local repo = nerv.ParamRepo()
        repo:import({ path }, nil, { cumat_type = device.Float })
        return repo
    end

    local function assert_same_params(expected, actual, tolerance)
        assert.equal(6, #actual:ids())
        for id, param in pairs(expected.params) do
            assert.equal(param.__typename, actual:get_param(id).__typename)
            support.near(param.trans, actual:get_param(id).trans, tolerance, id)
        end
    end

    it("is what ops.lua prints", function() matches_recording("ops", 1e-4, device.name) end)

    it("is what layers.lua prints", function() matches_recording("layers", 1e-4, device.name) end)

    it("is what trajectory.lua prints and exports", function()
        local path = support.scratch_folder() .. "/trained.nerv"
        matches_recording("trajectory", 2e-3, device.name, path)
        assert_same_params(imported(FOLDER .. "trained.nerv"), imported(path), 1e-4)
    end)

    it("survives a save and a load bit for bit", function()
        local original, path = imported(FOLDER .. "trained.nerv"), support.scratch_folder() .. "/copy.nerv"
        support.near(nerv.MMatrixFloat({ { -0.00353786, 0.44426858, -0.19001846 } }), original.params.b3.trans)
        original:export(path)
        assert_same_params(original, imported(path), 0)
    end)
end)
