-- Small networks and data for the trainer's specs, and training done the plain way to compare with.
local training = {}

local nn = nerv.nn

---Hides a layer from the trainer's fusion, as any layer that a user writes is.
local Wrapped = nerv.class("nerv.SpecWrappedAffine", "nerv.AffineLayer")
function Wrapped:propagate(input, output) nerv.AffineLayer.propagate(self, input, output) end

---A network of these widths, with sigmoid and ReLU in turn. One seed gives one set of weights.
function training.network(device, widths)
    local layers = {}
    for k = 2, #widths do
        table.insert(layers, nn.affine(widths[k]))
        if k < #widths then table.insert(layers, k % 2 == 0 and nn.sigmoid() or nn.relu()) end
    end
    nerv.seed(7)
    return nn.sequential(layers, { dim_in = widths[1], device = device.name })
end

---Makes the trainer treat a network's k-th layer, which is affine, as a user's.
function training.unfuse(net, k) setmetatable(net:layers()[k], Wrapped) end

---Frames whose class is the largest of their first columns.
function training.batch(device, rows, width, classes)
    local x = device.Float(rows, width):normal()
    return x, x:cols(0, math.min(classes, width)):argmax()
end

---A function that takes one step of PyTorch's SGD, by matrix methods alone, and returns the loss.
function training.by_hand(net, sgd)
    local velocities = {}
    local function descend(param, gradient)
        if param.frozen then return end
        local w = param.trans
        velocities[param] = gradient + w * sgd.weight_decay + (velocities[param] or w:create()) * sgd.momentum
        w:copy_from(w - velocities[param] * sgd.lrate)
    end
    return function(x, labels)
        local layers, values = net:layers(), { [0] = x }
        for k, layer in ipairs(layers) do
            local activation = layer.__typename == "nerv.ReluLayer" and x.relu or x.sigmoid
            values[k] = layer.ltp and values[k - 1] * layer.ltp.trans + layer.bp.trans or activation(values[k - 1])
        end
        local one_hot = labels:decompress(net.dim_out)
        local error, gradients = (values[#layers]:softmax() - one_hot) / x:nrow(), {}
        for k = #layers, 1, -1 do
            local layer, y = layers[k], values[k]
            if layer.ltp then
                gradients[layer.ltp] = values[k - 1]:trans() * error + (gradients[layer.ltp] or 0)
                gradients[layer.bp] = error:colsum() + (gradients[layer.bp] or 0)
                error = error * layer.ltp.trans:trans()
            else
                error = error:mul_elem(layer.__typename == "nerv.ReluLayer" and y:gt(0) or y:mul_elem(1 - y))
            end
        end
        for param, gradient in pairs(gradients) do
            descend(param, gradient)
        end
        return -values[#layers]:log_softmax():mul_elem(one_hot):sum() / x:nrow()
    end
end

---All of a network's parameters, as one row.
function training.weights(net)
    local rows = {}
    for k, param in ipairs(net:params()) do
        rows[k] = param.trans:reshape(1, param.trans:nrow() * param.trans:ncol())
    end
    return nerv.hcat(rows)
end

return training
