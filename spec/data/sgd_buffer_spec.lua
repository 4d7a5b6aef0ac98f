local support = require("spec.support")

-- Frame t holds t times each name's factor. One matrix is reused for every utterance, as a thrifty reader would.
local Counter = nerv.class("nerv.CountingReader", "nerv.DataReader")

function Counter:__init(lengths, factors)
    self.lengths, self.factors, self.memory = lengths, factors or { x = 1 }, {}
    self:rewind()
end

function Counter:rewind()
    self.utterances, self.frames = 0, 0
end

function Counter:get_data()
    self.utterances = self.utterances + 1
    local length, data = self.lengths[self.utterances], {}
    if not length then return nil end
    for name, factor in pairs(self.factors) do
        self.memory[name] = self.memory[name] or nerv.MMatrixInt(100, 1)
        data[name] = self.memory[name]:rows(0, length):generate(function(i) return factor * (self.frames + i) end)
    end
    self.frames = self.frames + length
    return data
end

local function new_buffer(Class, size, readers, randomize)
    local specs = {}
    for k, reader in ipairs(readers) do
        specs[k] = { reader = reader, data = {} }
        for name in pairs(reader.factors) do
            specs[k].data[name] = 1
        end
    end
    local conf = { buffer_size = size, randomize = randomize, readers = specs }
    return nerv.SGDBuffer({ batch_size = 3, cumat_type = Class }, conf)
end

-- The batches are looked at only after the last has been dealt.
local function drain(buffer)
    local batches, frames = {}, { x = {} }
    for data in buffer.get_data, buffer do
        for name, batch in pairs(data) do
            assert.equal(buffer.gconf.cumat_type.__typename, batch.__typename)
            assert.equal(3, batch:nrow())
            batches[name] = batches[name] or {}
            table.insert(batches[name], batch)
        end
    end
    for name, list in pairs(batches) do
        frames[name] = nerv.vcat(list):trans():totable()[1]
    end
    return frames
end

local function range(first, stop)
    local numbers = {}
    for n = first, stop - 1 do
        table.insert(numbers, n)
    end
    return numbers
end

support.on_each_device("SGDBuffer", function(device)
    it("deals every whole batch in order, at any buffer size", function()
        for _, size in ipairs({ 3, 4, 7, 18, 100 }) do
            local buffer = new_buffer(device.Float, size, { Counter({ 2, 0, 13, 1, 4 }) })
            assert.same(range(0, 18), drain(buffer).x)
            assert.is_nil(buffer:get_data())
        end
        assert.same({}, drain(new_buffer(device.Float, 6, { Counter({ 2 }) }, true)).x)
        assert.same({}, drain(new_buffer(device.Float, 6, { Counter({}) }, true)).x)
    end)

    it("shuffles within each filling, and keeps all readers' names aligned", function()
        local function shuffled()
            nerv.seed(3)
            local readers = { Counter({ 10, 14 }, { x = 1, y = 2 }), Counter({ 1, 20, 3 }, { z = -1 }) }
            return drain(new_buffer(device.Double, 13, readers, true))
        end
        local frames = shuffled()
        assert.same(frames, shuffled())
        assert.not_same(range(0, 24), frames.x)
        for t, x in ipairs(frames.x) do
            assert.same({ 2 * x, -x }, { frames.y[t], frames.z[t] })
        end
        for first = 0, 12, 12 do
            local filling = { unpack(frames.x, first + 1, first + 12) }
            table.sort(filling)
            assert.same(range(first, first + 12), filling)
        end
    end)
end)

describe("SGDBuffer", function()
    local M = nerv.MMatrixFloat

    it("goes round again after its reader is rewound", function()
        local reader = Counter({ 7 })
        local buffer = new_buffer(M, 6, { reader })
        assert.same(range(0, 6), drain(buffer).x)
        reader:rewind()
        assert.same(range(0, 6), drain(buffer).x)
    end)

    it("warns when one reader ends before another", function()
        local warning = stub(nerv, "warning")
        finally(function() warning:revert() end)
        assert.same(range(0, 3), drain(new_buffer(M, 9, { Counter({ 7 }), Counter({ 4 }, { y = 1 }) })).x)
        assert.stub(warning).called(1)
    end)

    it("names the utterance that is wrong", function()
        local function refuses(utterance, message)
            local reader = { factors = { x = 1, y = 1 }, get_data = function() return utterance end }
            support.raises(function() drain(new_buffer(M, 6, { reader })) end, "reader 1, utterance 1: " .. message)
        end
        refuses({ x = M(2, 1) }, "y must be a matrix, not nil")
        refuses({ x = M(2, 1), y = M(2, 4) }, "y must have 1 columns, but is MMatrixFloat 2x4")
        refuses({ x = M(2, 1), y = M(3, 1) }, "x has 2 frames, but y has 3")
    end)

    it("refuses wrong settings", function()
        support.raises(function() new_buffer(M, 2, { Counter({}) }) end, "less than one batch of 3")
        support.raises(function() new_buffer(M, 6, {}) end, "readers must be a list")
        support.raises(function() new_buffer(nil, 6, { Counter({}) }) end, "gconf.cumat_type must be a matrix class")
        support.raises(function() new_buffer(M, 6, { Counter({}), Counter({}) }) end, "x also comes from reader 1")
        support.raises(function() nerv.SGDBuffer({}, { randomise = true }) end, 'unknown option "randomise"')
        support.raises(function() nerv.DataReader():get_data() end, "not implemented")
    end)
end)
