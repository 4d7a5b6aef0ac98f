-- The decoder's parameters as its steps use them, and the memory that those work in. That is kept from window to
-- window, so that a captured step finds it again.
local Cache = require("nerv.engine.cache")
local Projection = require("nerv.pretrained.whisper.projection")
local class = require("nerv.class")
local matrix = require("nerv.matrix")
local native = require("nerv.native")

---The keys and values of some windows of audio, end to end, for each block.
---@class nerv.WhisperMemory
---@field first integer the place of its first window among those that were heard together
---@field count integer of the windows
---@field frames integer in each
---@field keys nerv.Matrix[]
---@field values nerv.Matrix[]

---@class nerv.WhisperWeights
---@field Float nerv.MatrixClass
---@field Int nerv.MatrixClass
---@field Factor nerv.MatrixClass of the operands of products, and of the tokens' keys and values
---@field private Heard nerv.MatrixClass of the audio's keys and values, all of which each step reads
---@field width integer
---@field heads integer
---@field embedding nerv.Matrix
---@field positions nerv.Matrix
---@field scores nerv.Projection
---@field blocks table<string, nerv.Projection>[]
---@field decoders nerv.Cache of those that work in the present rooms
---@field private rooms table<string, nerv.Matrix>
---@field private sources table<string, { matrix: nerv.Matrix, version: number }>
---@overload fun(matrices: table<string, nerv.Matrix>, config: table, precision: string): nerv.WhisperWeights
local Weights = class.internal("nerv.WhisperWeights")

local DECODERS_KEPT = 8

---@param matrices table<string, nerv.Matrix> by id
---@param config table
---@param precision string
function Weights:__init(matrices, config, precision)
    self.embedding, self.positions = matrices["decoder.embedding"], matrices["decoder.positions.weight"]
    local device, width = matrix.device_of(self.embedding), config.d_model
    self.Float, self.Int = matrix.class(device, "Float"), matrix.class(device, "Int")
    self.Factor = device ~= "host" and precision == "bf16" and matrix.class(device, "BFloat16") or self.Float
    local is_rounded = precision == "bf16" or precision == "int8"
    self.Heard = is_rounded and matrix.class(device, "BFloat16") or self.Float
    local of_step, of_frames = precision == "int8" and "int8" or nil, is_rounded and "bf16" or nil
    self.width, self.heads = width, config.decoder_attention_heads
    local function projection(weight, norm, options)
        options.Class, options.rounding = self.Factor, options.rounding or of_step
        if norm then
            options.gain, options.shift = matrices[norm .. ".weight"], matrices[norm .. ".bias"]
        end
        return Projection(weight, options)
    end
    self.scores, self.blocks = projection(self.embedding, "decoder.norm", { transposed = true }), {}
    for k = 1, config.decoder_layers do
        local id = ("decoder.block%d."):format(k)
        local function layer(name, norm, options)
            options.bias = matrices[id .. name .. ".bias"]
            return projection(matrices[id .. name .. ".weight"], norm and id .. norm, options)
        end
        local kv, kv_bias = matrices[id .. "cross.kv.weight"], matrices[id .. "cross.kv.bias"]
        self.blocks[k] = {
            qkv = layer("attention.qkv", "attention_norm", {}),
            mix = layer("attention.mix", nil, { adds = true }),
            queries = layer("cross.q", "cross_norm", {}),
            -- A bias of the keys would shift all of a query's scores alike.
            keys = projection(kv:cols(0, width), nil, { rounding = of_frames }),
            values = projection(
                kv:cols(width, 2 * width),
                nil,
                { bias = kv_bias:cols(width, 2 * width), rounding = of_frames }
            ),
            cross_mix = layer("cross.mix", nil, { adds = true }),
            up = layer("up", "up_norm", { gelu = true }),
            down = layer("down", nil, { adds = true }),
        }
    end
    self.rooms, self.decoders, self.sources = {}, Cache(DECODERS_KEPT), {}
    for id, m in pairs(matrices) do
        self.sources[id] = id:find("^decoder%.") and { matrix = m } or nil
    end
    self:mark()
end

---Call it after reading `embedding` or `positions`, since a matrix's version counts reads too.
function Weights:mark()
    for _, source in pairs(self.sources) do
        source.version = native.core.version(source.matrix)
    end
end

---@param matrices table<string, nerv.Matrix>
---@return boolean whether they are still those of these matrices
function Weights:are_of(matrices)
    for id, source in pairs(self.sources) do
        if not rawequal(matrices[id], source.matrix) or source.version ~= native.core.version(source.matrix) then
            return false
        end
    end
    return true
end

---The first rows of a matrix that stays in its place unless it must grow.
---@param name string
---@param nrow integer
---@param ncol integer
---@param Class nerv.MatrixClass
---@return nerv.Matrix
function Weights:room(name, nrow, ncol, Class)
    if not self.rooms[name] or self.rooms[name]:nrow() < nrow then
        self.rooms[name], self.decoders = nil, Cache(DECODERS_KEPT)
        self.rooms[name] = Class(nrow, ncol)
    end
    return self.rooms[name]:rows(0, nrow)
end

---@param encoded nerv.Matrix[] what the encoder gave for each window; they are freed
---@return nerv.WhisperMemory memory which holds until the next call
function Weights:remember(encoded)
    local memory = { first = 1, count = #encoded, frames = encoded[1]:nrow(), keys = {}, values = {} }
    local all = native.engine.unset(self.Factor, memory.count * memory.frames, self.width)
    for k, one in ipairs(encoded) do
        all:rows((k - 1) * memory.frames, k * memory.frames):copy_from(one)
        one:free()
    end
    local wide = self.Heard ~= self.Factor and native.engine.unset(self.Factor, all:nrow(), self.width)
    for k, block in ipairs(self.blocks) do
        for _, side in ipairs({ "keys", "values" }) do
            local room = self:room(side .. k, all:nrow(), self.width, self.Heard)
            memory[side][k] = wide and room:copy_from(block[side]:apply(wide, all)) or block[side]:apply(room, all)
        end
    end
    all:free()
    if wide then wide:free() end
    return memory
end

return Weights
