-- Where each tensor of transformers' Whisper goes in the network of network.lua.
local nerv = require("nerv.namespace")

local tensors = {}

local PROJECTIONS = { q = "q_proj", k = "k_proj", v = "v_proj" }

---Calls `place(key, shape, id, how)` for each tensor. `how` is "plain", "conv", or the block of columns, from 0, that
---takes the transposed tensor or the bias.
---@param config table
---@param place fun(key: string, shape: integer[], id: string, how: string|integer)
function tensors.each(config, place)
    local width = config.d_model
    local function norm(key, id)
        place(key .. ".weight", { width }, id .. ".weight", "plain")
        place(key .. ".bias", { width }, id .. ".bias", "plain")
    end
    local function linear(key, id, outputs, inputs, part)
        place(key .. ".weight", { outputs, inputs }, id .. ".weight", part or 0)
        -- Keys have no bias. One would shift all of a query's scores alike, so ours changes nothing.
        if not key:find("k_proj$") then place(key .. ".bias", { outputs }, id .. ".bias", part or 0) end
    end
    local function attention(key, id, layers)
        norm(key .. "_layer_norm", id .. "_norm")
        for _, name in ipairs(layers) do
            for at, letter in name:gmatch("()(.)") do
                linear(key .. "." .. PROJECTIONS[letter], id .. "." .. name, width, width, at - 1)
            end
        end
        linear(key .. ".out_proj", id .. ".mix", width, width)
    end

    for k, inputs in ipairs({ config.num_mel_bins, width }) do
        local name = "encoder.conv" .. k
        place(name .. ".weight", { width, inputs, 3 }, name .. ".weight", "conv")
        place(name .. ".bias", { width }, name .. ".bias", "plain")
    end
    place("decoder.embed_tokens.weight", { config.vocab_size, width }, "decoder.embedding", "plain")
    for _, side in ipairs({ "encoder", "decoder" }) do
        local count = side == "encoder" and config.max_source_positions or config.max_target_positions
        place(side .. ".embed_positions.weight", { count, width }, side .. ".positions.weight", "plain")
        for k = 1, config[side .. "_layers"] do
            local key, id = ("%s.layers.%d."):format(side, k - 1), ("%s.block%d."):format(side, k)
            attention(key .. "self_attn", id .. "attention", { "qkv" })
            if side == "decoder" then attention(key .. "encoder_attn", id .. "cross", { "q", "kv" }) end
            norm(key .. "final_layer_norm", id .. "up_norm")
            linear(key .. "fc1", id .. "up", config[side .. "_ffn_dim"], width)
            linear(key .. "fc2", id .. "down", width, config[side .. "_ffn_dim"])
        end
        norm(side .. ".layer_norm", side .. ".norm")
    end
end

---@param folder nerv.ModelFolder
---@param config table
---@return fun(params: nerv.MatrixParam[]) fill takes the blank parameters
function tensors.read(folder, config)
    local prefix, read = folder:has("encoder.conv1.weight") and "" or "model.", {}
    tensors.each(config, function(key, shape) read[key] = folder:stored(prefix .. key, shape) end)
    for _, side in ipairs({ "encoder", "decoder" }) do
        local setting = side .. "_layers"
        folder:warn_of_further_layers(("%s%s.layers.%d.fc1.weight"):format(prefix, side, config[setting]), setting)
    end
    return function(params)
        local by_id = {}
        for _, param in ipairs(params) do
            by_id[param.id] = param
        end
        tensors.each(config, function(key, shape, id, how)
            local values, target = read[key], by_id[id].trans
            local is_alike = getmetatable(values) == getmetatable(target)
            if how == "conv" then
                target:copy_from(folder.as_tdnn(values, shape[1]))
            elseif how == "plain" and is_alike then
                -- Fresh pages for a copy of the embedding would take longer than reading it did.
                by_id[id].trans, values = values, target
            elseif how == "plain" then
                target:copy_from(values)
            elseif shape[2] then
                local alike = is_alike and values or values:to(getmetatable(target))
                target:cols(how * shape[1], (how + 1) * shape[1]):trans(alike)
                if not is_alike then alike:free() end
            else
                target:cols(how * shape[1], (how + 1) * shape[1]):copy_from(values)
            end
            values:free()
        end)
    end
end

---The inverse of `read`.
---@param path string of a safetensors file
---@param config table
---@param matrices table<string, nerv.Matrix> by id
function tensors.write(path, config, matrices)
    local writer = nerv.writer(path, { metadata = { format = "pt" } })
    tensors.each(config, function(key, shape, id, how)
        local values = matrices[id]
        if how == "conv" then
            local order = nerv.MMatrixInt(1, shape[2] * shape[3])
            order:generate(function(_, col) return col % shape[3] * shape[2] + math.floor(col / shape[3]) end)
            values = values:to(nerv.MMatrixFloat):gather_rows(order):trans():reshape(shape[1] * shape[2], shape[3])
        elseif how ~= "plain" then
            values = values:cols(how * shape[1], (how + 1) * shape[1])
            values = shape[2] and values:trans() or values
        end
        writer:write("model." .. key, values, { shape = shape })
    end)
    writer:close()
end

return tensors
