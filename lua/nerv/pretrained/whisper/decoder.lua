-- The decoder of network.lua, a token at a time, with a cache of keys and values. Where a sequence has got to is held
-- in matrices, so each step runs the same ops on the same memory and reads no value, and can be captured.
local attention_rule = require("nerv.engine.rules.attention")
local class = require("nerv.class")
local native = require("nerv.native")
local nerv = require("nerv.namespace")

---All decoders of one model share their caches, so only the one that was fed last can go on.
---@class nerv.WhisperDecoder
---@field sequences integer those of a window are neighbours
---@field capacity integer the tokens that a sequence has room for
---@field tokens nerv.Matrix a column with the token that each sequence takes in the next step
---@field searches table what search.lua keeps with it
---@field private weights nerv.WhisperWeights
---@field private memory nerv.WhisperMemory
---@field private caches nerv.Matrix one block's below the other, with keys beside values
---@field private stepping table the pass of one token
---@overload fun(weights: table, memory: nerv.WhisperMemory, beam: integer, capacity: integer): nerv.WhisperDecoder
local Decoder = class.internal("nerv.WhisperDecoder")

---@param memory nerv.WhisperMemory
---@param window integer from 1
---@return nerv.WhisperMemory alone
function Decoder.only(memory, window)
    local alone = { first = memory.first + window - 1, count = 1, frames = memory.frames, keys = {}, values = {} }
    for _, side in ipairs({ "keys", "values" }) do
        for k, all in ipairs(memory[side]) do
            alone[side][k] = all:rows((window - 1) * memory.frames, window * memory.frames)
        end
    end
    return alone
end

local function caches_for(weights, sequences, capacity)
    return weights:room("caches", #weights.blocks * sequences * capacity, 2 * weights.width, weights.Factor)
end

function Decoder:__init(weights, memory, beam, capacity)
    self.weights, self.memory, self.capacity, self.sequences = weights, memory, capacity, beam * memory.count
    self.caches, self.searches = caches_for(weights, self.sequences, capacity), {}
end

---A decoder that can step, and that is kept for later windows.
---@param weights nerv.WhisperWeights
---@param memory nerv.WhisperMemory
---@param beam integer sequences for each window
---@param capacity integer
---@return nerv.WhisperDecoder
function Decoder.kept(weights, memory, beam, capacity)
    -- First, since a room that grows drops the decoders.
    caches_for(weights, beam * memory.count, capacity)
    return weights.decoders:get(table.concat({ memory.first, memory.count, beam, capacity }, " "), function()
        local decoder = Decoder(weights, memory, beam, capacity)
        decoder:prepare_steps()
        return decoder
    end)
end

---A column on the host that says where a pass is, when each sequence has `length` tokens and takes `count` more. The
---parts lie together so that one copy sets them, and one addition moves them on.
---@private
---@return nerv.Matrix cursor
---@return table<string, integer[]> spans the rows of each part
function Decoder:cursor_at(length, count)
    local capacity, memory, rows, numbers, spans = self.capacity, self.memory, count * self.sequences, {}, {}
    local function part(name, size, element)
        spans[name] = { #numbers, #numbers + size }
        for i = 0, size - 1 do
            table.insert(numbers, element(i))
        end
    end
    part("positions", rows, function(i) return length + i % count end)
    part("places", rows, function(i) return math.floor(i / count) * capacity + length + i % count end)
    -- The unused end of each sequence's cache passes for an utterance without queries.
    local sides = 2 * self.sequences + 1
    part("key_starts", sides, function(u) return math.floor(u / 2) * capacity + u % 2 * (length + count) end)
    part("own_starts", sides, function(u) return math.ceil(u / 2) * count end)
    part("query_starts", memory.count + 1, function(u) return u * rows / memory.count end)
    part("frame_starts", memory.count + 1, function(u) return u * memory.frames end)
    return nerv.MMatrixInt({ numbers }):trans(), spans
end

-- `nerv.attention` learns the lengths from its operands' shapes. Its kernel takes them from a column.
local function attention_plan(pass, heads, plan)
    plan.out, plan.log_sums, plan.heads, plan.scale = pass.heard, pass.log_sums, heads, (pass.x:ncol() / heads) ^ -0.5
    plan.before, plan.chunk, plan.lag, plan.zero, plan.may_split_keys = attention_rule.ENDLESS, 1, 0, 0, true
    return plan
end

---The buffers with which each sequence takes its first `count` tokens.
---@private
function Decoder:new_pass(count)
    local weights, memory, rows = self.weights, self.memory, count * self.sequences
    local Float, Factor, width, cache_rows =
        weights.Float, weights.Factor, weights.width, self.sequences * self.capacity
    local pass = { qkv = Factor(rows, 3 * width), hidden = Factor(rows, weights.blocks[1].up.width), queries = {} }
    pass.x, pass.y, pass.heard = Float(rows, width), Float(rows, width), Factor(rows, width)
    pass.stream = { rounded = Factor ~= Float and Factor(rows, width) or nil }
    local cursor, spans = self:cursor_at(0, count)
    pass.log_sums, pass.cursor = Float(rows, weights.heads), cursor:to(weights.Int)
    for name, span in pairs(spans) do
        pass[name] = pass.cursor:rows(unpack(span))
    end
    for k = 1, #weights.blocks do
        local cache = self.caches:rows((k - 1) * cache_rows, k * cache_rows)
        pass.queries[k] = Factor(rows, width)
        local own = { q = pass.qkv:cols(0, width), k = cache:cols(0, width), v = cache:cols(width, 2 * width) }
        own.query_starts, own.key_starts, own.after = pass.own_starts, pass.key_starts, 0
        local cross = { q = pass.queries[k], k = memory.keys[k], v = memory.values[k] }
        cross.query_starts, cross.key_starts, cross.after = pass.query_starts, pass.frame_starts, attention_rule.ENDLESS
        pass[k] = { own = attention_plan(pass, weights.heads, own), cross = attention_plan(pass, weights.heads, cross) }
        pass[k].caching = { cache = cache, places = pass.places, rounded = pass.stream.rounded }
    end
    return pass
end

---@package
function Decoder:prepare_steps()
    self.stepping, self.tokens = self:new_pass(1), self.weights.Int(self.sequences, 1)
    self.stepping.stride = (self:cursor_at(1, 1) - self:cursor_at(0, 1)):to(self.weights.Int)
end

local function run(weights, pass, tokens)
    local x, stream = pass.x, pass.stream
    x:add(x:gather_rows(weights.embedding, tokens), pass.y:gather_rows(weights.positions, pass.positions))
    if stream.rounded then stream.rounded:copy_from(x) end
    for k, block in ipairs(weights.blocks) do
        block.qkv:apply(pass.qkv, x, pass[k].caching)
        native.attention.attention(pass[k].own)
        block.mix:apply(x, pass.heard, stream)
        block.queries:apply(pass.queries[k], x, stream)
        native.attention.attention(pass[k].cross)
        block.cross_mix:apply(x, pass.heard, stream)
        block.down:apply(x, block.up:apply(pass.hidden, x, stream), stream)
    end
    return x
end

---Starts each sequence anew, with equally many tokens.
---@param tokens integer[] those of the first sequence, then those of the second, and so on
---@return nerv.Matrix states a row for each token, for `weights.scores`
---@return nerv.Matrix[] queries with which each block listened to the audio, likewise
function Decoder:feed(tokens)
    local count = #tokens / self.sequences
    assert(count <= self.capacity, "the cache is full")
    local pass = self:new_pass(count)
    local states = run(self.weights, pass, self.weights.Int({ tokens }))
    if self.stepping then self.stepping.cursor:copy_from((self:cursor_at(count, 1))) end
    self.weights:mark()
    return states, pass.queries
end

---Gives each sequence its row of `tokens`. The caller keeps within the capacity, and marks the weights afterwards.
---@return nerv.Matrix states which hold until the next step
function Decoder:step()
    local pass = self.stepping
    local states = run(self.weights, pass, self.tokens)
    pass.cursor:add(pass.cursor, pass.stride)
    return states
end

---Makes each sequence go on from the tokens of another, which goes on from its own.
---@param parents nerv.Matrix a column of Int
function Decoder:follow(parents)
    native.beams.follow_parents(self.caches, parents, self.stepping.positions, self.capacity)
end

return Decoder
