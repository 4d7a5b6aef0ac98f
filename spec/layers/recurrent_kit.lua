-- Runs recurrent layers by hand, for the specs.
local gradients = require("nerv.params.gradients")

local kit = {}

---A layer with weights that depend on the seed alone, whatever its class of matrix.
---@param shape { cell: string, inputs: integer, units: integer, layers: integer?, bidirectional: boolean? }
function kit.layer(Matrix, shape)
    local width = shape.units * (shape.bidirectional and 2 or 1)
    local layer = (shape.cell == "lstm" and nerv.LSTMLayer or nerv.GRULayer)("rnn", { cumat_type = Matrix }, {
        dim_in = { shape.inputs },
        dim_out = { width },
        layers = shape.layers,
        bidirectional = shape.bidirectional,
    })
    nerv.seed(7)
    local repo, bound = layer:get_params(), 2 / math.sqrt(shape.units)
    for _, id in ipairs(repo:ids()) do
        local trans = repo.params[id].trans
        trans:copy_from(nerv.MMatrixFloat(trans:nrow(), trans:ncol()):uniform(-bound, bound))
    end
    return layer
end

---Gives a layer the lengths of its next batches, and returns it.
function kit.with_lengths(layer, lengths)
    local on_host = layer.gconf.cumat_type.__typename:find("MMatrix")
    layer.gconf.lengths = (on_host and nerv.MMatrixInt or nerv.CuMatrixInt)({ lengths }):trans()
    return layer
end

---A host batch of random frames, with NaN in its padding.
function kit.batch(frames, lengths, width)
    local m = nerv.MMatrixFloat(frames * #lengths, width):uniform(-1, 1)
    for b, length in ipairs(lengths) do
        for t = length, frames - 1 do
            m[t * #lengths + b - 1]:fill(0 / 0)
        end
    end
    return m
end

---The frames of utterance `b`, counted from 1.
function kit.utterance(batch, lengths, b)
    local m = nerv.MMatrixDouble(lengths[b], batch:ncol())
    for t = 0, lengths[b] - 1 do
        m:copy_from(batch, t * #lengths + b - 1, t * #lengths + b, t)
    end
    return m
end

---The output `y`, the input's gradient `dx`, and each parameter's gradient under its id. The layer gets views
---within wider matrices of NaN, so that a wrong stride or a cell that is not written shows. They start `margin`
---columns in, 1 by default.
function kit.pass(layer, x, dy, margin)
    margin = margin or 1
    local Matrix = layer.gconf.cumat_type
    local function view(like)
        return Matrix(like:nrow(), like:ncol() + 3 * margin):fill(0 / 0):cols(margin, like:ncol() + margin)
    end
    local input, output_error = { view(x):copy_from(x) }, { view(dy):copy_from(dy) }
    local results = { y = view(dy), dx = view(x) }
    layer:propagate(input, { results.y })
    layer:back_propagate(output_error, { results.dx }, input, { results.y })
    for param, gradient in pairs(gradients.during(layer.update, layer, output_error, input, { results.y })) do
        results[param.id] = gradient:clone()
    end
    return results
end

---The largest of |actual - expected| / |expected| over the results of two passes, and whose it is. NaN is largest.
function kit.worst_error(expected, actual)
    local worst, name = -1, nil
    for key, m in pairs(expected) do
        local wanted = m:to(nerv.MMatrixDouble)
        local miss = (actual[key]:to(nerv.MMatrixDouble) - wanted):norm()
        local relative = miss == 0 and 0 or miss / wanted:norm()
        if relative ~= relative then return math.huge, key end
        if relative > worst then
            worst, name = relative, key
        end
    end
    return worst, name
end

return kit
