-- Utterances and recorded answers for the specs of sequence layers.
local kit = {}

local nn = nerv.nn

---Those of the recorded cases.
kit.LENGTHS, kit.WIDTH = { 7, 1, 10, 4 }, 5

local recordings

---A matrix that spec/fixtures/sequence/record.py recorded.
function kit.recorded(device, case, name)
    recordings = recordings or nerv.open("spec/fixtures/sequence/torch.safetensors")
    return recordings:get(case .. "/" .. name):to(device.Float)
end

function kit.load_recorded(device, case, net)
    for k, param in ipairs(net:params()) do
        param.trans:copy_from(kit.recorded(device, case, "param" .. k))
    end
    return net
end

function kit.utterances(Class, lengths, width)
    local list = {}
    for b, length in ipairs(lengths) do
        list[b] = Class(length, width):normal()
    end
    return list
end

---Fills the padded rows of a batch with NaN.
function kit.poisoned(batch, lengths)
    for row = 0, batch:nrow() - 1 do
        if math.floor(row / #lengths) >= lengths[row % #lengths + 1] then batch:rows(row, row + 1):fill(0 / 0) end
    end
    return batch
end

---A network with one of each kind of layer that can run in chunks. One seed gives one set of weights.
function kit.mixed_network(device, classes)
    nerv.seed(3)
    return nn.sequential({
        nn.tdnn(6, { kernel = 4 }),
        nn.gelu(),
        nn.residual({ nn.layer_norm(), nn.tdnn(6, { dilation = 2 }), nn.residual({ nn.tanh(), nn.affine(6) }) }),
        nn.stack(2),
        nn.affine(7),
        nn.relu(),
        nn.tdnn(6, { padding = "causal" }),
        nn.affine(classes),
    }, { dim_in = kit.WIDTH, device = device.name })
end

---A DAG that runs these layers one after another.
function kit.dag(id, layers)
    local repo, connections, from = nerv.LayerRepo(), {}, "<input>[1]"
    for k, layer in ipairs(layers) do
        local port = ("node%d[1]"):format(k)
        repo.layers["node" .. k], connections[from], from = layer, port, port
    end
    connections[from] = "<output>[1]"
    local conf = { dim_in = layers[1].dim_in, dim_out = layers[#layers].dim_out }
    conf.sub_layers, conf.connections = repo, connections
    return nerv.DAGLayer(id, layers[1].gconf, conf)
end

---The warnings that `body` gives, and its result.
function kit.warnings_of(body)
    local warning, said = nerv.warning, {}
    nerv.warning = function(format, ...) table.insert(said, format:format(...)) end
    local succeeded, result = pcall(body)
    nerv.warning = warning
    assert(succeeded, result)
    return said, result
end

return kit
