-- Whatever a writer takes comes back the same: seeded random shapes, types, strides and values, from both devices.
local kit = require("spec.files.kit")
local support = require("spec.support")

local ROUNDS = 12
local SIZES = { 1, 1, 2, 3, 7, 33 }
local SPECIAL = { 0, 0.1, 0.11, math.huge, -math.huge, 0 / 0, 2 ^ -149, 2 ^ -1074, 1e300, 2 ^ 31 - 1 }

local function pick(list) return list[math.random(#list)] end

local function any_value()
    if math.random() < 0.1 then return pick(SPECIAL) end
    return (math.random() - 0.5) * 10 ^ math.random(-8, 9)
end

---A view within a larger matrix.
local function random_matrix(Class, nrow, ncol, value)
    local margin = math.random(0, 2)
    return Class(nrow + margin, ncol + margin):generate(value or any_value):rows(margin, margin + nrow):cols(0, ncol)
end

local function assert_same(written, read, keeps_type)
    assert.same({ written:nrow(), written:ncol() }, { read:nrow(), read:ncol() })
    support.near(written, read)
    if keeps_type then assert.equal(written.__typename:gsub("Cu", "M"), read.__typename) end
end

local function all_types_but(unwanted)
    local types = {}
    for _, name in ipairs(support.TYPES) do
        types[#types + 1] = name ~= unwanted and name or nil
    end
    return types
end

local KALDI_TYPES = { "Float", "Double", "Half", "BFloat16", "Short", "Int" }

support.on_each_device("a round trip", function(device)
    before_each(function() nerv.seed(6) end)

    for name, format in pairs {
        ["a.npy"] = { types = all_types_but("BFloat16"), keeps_type = true, may_be_empty = true },
        ["a.npy.gz"] = { types = { "BFloat16" } },
        ["a.htk"] = { types = { "Float", "Half", "Short" } },
        ["a.mat"] = { types = { "Float", "Double" }, keeps_type = true },
        ["a.txt"] = { types = support.TYPES },
        ["a.CSV"] = { types = support.TYPES },
        ["a.tsv"] = { types = support.TYPES },
    } do
        it("keeps the matrix of " .. name, function()
            for round = 1, ROUNDS do
                local nrow = format.may_be_empty and round == 1 and 0 or pick(SIZES)
                local m = random_matrix(device[format.types[round % #format.types + 1]], nrow, pick(SIZES))
                assert_same(m, nerv.load(kit.saved(name, m)), format.keeps_type)
            end
        end)
    end

    for _, case in ipairs {
        { "wav", "pcm16", 16 },
        { "wav", "pcm24", 24 },
        { "wav", "pcm32", 24 },
        { "wav", "float", 24 },
        { "flac", "pcm16", 16 },
        { "flac", "pcm24", 24 },
    } do
        local extension, stored, full_scale = case[1], case[2], 2 ^ (case[3] - 1)
        it(("keeps the samples of %s in %s"):format(stored, extension), function()
            local function sample() return math.random(-full_scale, full_scale - 1) / full_scale end
            for _, rate in ipairs { 8000, 22050, 96000 } do
                local m = random_matrix(device.Float, pick(SIZES) * 9, math.random(3), sample)
                local read, info = nerv.load(kit.saved("a." .. extension, m, { rate = rate, stored = stored }))
                assert_same(m, read, true)
                assert.same({ rate, stored }, { info.rate, info.stored })
            end
        end)
    end

    for name, format in pairs {
        ["%s.safetensors"] = { types = support.TYPES, keeps_type = true, key = "layer %d/语" },
        ["%s.npz"] = { types = all_types_but("BFloat16"), keeps_type = true, key = "layer %d/语" },
        ["%s.ark"] = { types = KALDI_TYPES },
        ["%s.ark.gz"] = { types = KALDI_TYPES },
        ["ark,t:%s"] = { types = { "Float", "Double", "Half" } },
        ["ark,scp:%s.ark,%s.scp"] = { types = KALDI_TYPES, read = "%s.scp" },
        ["ark,t,scp:%s.ark,%s.scp"] = { types = { "Float", "Double" }, read = "scp:%s.scp" },
    } do
        it("keeps the table of " .. name:format("a", "a"), function()
            for _, count in ipairs { 0, 1, ROUNDS } do
                local path, values = kit.path(), {}
                for k = 1, count do
                    -- Kaldi takes a column of integers for an alignment, which is a row.
                    local ncol = pick(SIZES) + 1
                    values[(format.key or "utt-%d"):format(k)] =
                        random_matrix(device[format.types[k % #format.types + 1]], pick(SIZES), ncol)
                end
                nerv.save(name:format(path, path), values)
                local file = nerv.open((format.read or name):format(path))
                assert.equal(count, #file:keys())
                for key, m in file:each() do
                    assert_same(values[key], m, format.keeps_type)
                    assert_same(values[key], file:get(key), format.keeps_type)
                end
            end
        end)
    end

    for _, name in ipairs { "a.ark", "a.npz", "a.safetensors" } do
        it("keeps the shapes given to a writer of " .. name .. ", which may reuse its matrix", function()
            local path, m = kit.path(name), device.Float(1, 4)
            local writer = nerv.writer(path)
            writer:write("vector", m:fill(1), { shape = { 4 } })
            writer:write("square", m:fill(2), { shape = { 2, 2 } })
            m:fill(3)
            writer:close()
            local vector, info = nerv.open(path):get("vector")
            assert.same({ { { 1, 1, 1, 1 } }, { 4 } }, { vector:totable(), info.shape })
            support.near({ { 2, 2 }, { 2, 2 } }, nerv.open(path):get("square"))
        end)
    end
end)
