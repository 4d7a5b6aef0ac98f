local support = require("spec.support")

-- Each "digit" is a tone of its own pitch that starts halfway through some noise.
local function write_recordings(folder)
    nerv.seed(1)
    for digit = 0, 9 do
        for take = 4, 12 do
            local samples = nerv.MMatrixFloat(2000, 1):generate(
                function(t) return t < 1000 and 0 or 0.3 * math.sin(2 * math.pi * (300 + 330 * digit) * t / 8000) end
            )
            local path = ("%s/%d_tone_%d.wav"):format(folder, digit, take)
            nerv.save(path, samples + samples:create():normal(0, 0.001), { rate = 8000 })
        end
    end
    return folder
end

support.on_each_device("the example", function(device)
    local function run(...)
        local result = support.nerv(...)
        assert.equal(0, result.status, result.err)
        return result.out
    end

    it("custom_layer.lua checks, trains and reloads its layer", function()
        local model = support.scratch_folder() .. "/model.safetensors"
        local out = run("examples/custom_layer.lua", "--device", device.name, "--model", model)
        assert.matches("parameter prelu.slope: right", out)
        assert.is_true(tonumber(out:match("mean error.*: (%S+)")) < 0.05, out)
    end)

    it("classic_dnn.lua learns ten sounds and saves a chunk file", function()
        local folder = write_recordings(support.scratch_folder())
        local model = folder .. "/model.nerv"
        local out = run("examples/classic_dnn.lua", folder, "--device", device.name, "--model", model)
        assert.equal("test accuracy: 100.0% (10/10)\n", out)
        assert.equal("nerv.LinearTransParam", nerv.ChunkFile(model, "r").metadata.w3.type)
    end)
end)
