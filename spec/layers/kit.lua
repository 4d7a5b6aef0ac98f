-- Short ways to make classic layers, for the specs.
local kit = {}
kit.__index = kit

function kit:param(id, nrow, ncol, Class)
    local param = (Class or nerv.LinearTransParam)(id, self.gconf)
    param.trans = self.Matrix(nrow, ncol):uniform(-1, 1)
    return param
end

---Makes a layer of the class `nerv[kind .. "Layer"]`, and keeps it in `self.repo`.
function kit:layer(kind, id, dim_in, dim_out, conf)
    conf = conf or {}
    conf.dim_in, conf.dim_out = dim_in, dim_out
    self.repo:add_layers({ ["nerv." .. kind .. "Layer"] = { [id] = { {}, conf } } }, nil, self.gconf)
    return self.repo:get_layer(id)
end

function kit:affine(id, from, to)
    local conf = { ltp = self:param(id .. ".w", from, to), bp = self:param(id .. ".b", 1, to, nerv.BiasParam) }
    return self:layer("Affine", id, { from }, { to }, conf)
end

function kit:dag(id, dim_in, dim_out, connections)
    return self:layer("DAG", id, dim_in, dim_out, { sub_layers = self.repo, connections = connections })
end

---A DAG of layers in a row.
function kit:chain(id, ...)
    local layers, connections, last = { ... }, {}, "<input>[1]"
    for _, layer in ipairs(layers) do
        connections[last], last = layer.id .. "[1]", layer.id .. "[1]"
    end
    connections[last] = "<output>[1]"
    return self:dag(id, layers[1].dim_in, layers[#layers].dim_out, connections)
end

---A list of matrices, one for each width.
function kit:ports(rows, widths)
    local ports = {}
    for port, width in ipairs(widths) do
        ports[port] = self.Matrix(rows, width):uniform(-1, 1)
    end
    return ports
end

---A layer's outputs for these inputs.
function kit:forward(layer, ...)
    local input = { ... }
    local output = self:ports(input[1]:nrow(), layer.dim_out)
    layer:propagate(input, output)
    return unpack(output)
end

return function(Matrix)
    nerv.seed(1)
    local gconf = { lrate = 0.5, momentum = 0.5, wcost = 0.1, batch_size = 2, cumat_type = Matrix }
    return setmetatable({ Matrix = Matrix, gconf = gconf, repo = nerv.LayerRepo() }, kit)
end
