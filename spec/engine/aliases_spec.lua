-- Values that go by more than one name, or that leave their utterances and come back.
local support = require("spec.support")

local near, nn = support.near, nerv.nn

support.on_each_device("a traced function", function(device)
    local Float = device.Float

    local function network(layers, dim_in) return nn.sequential(layers, { dim_in = dim_in, device = device.name }) end

    local function stepped(layers, loss, input, target)
        nerv.seed(1)
        local net = network(layers, 2)
        local trainer = nerv.Trainer(net, { loss = loss, optimizer = nerv.optim.sgd({ lrate = 1 }) })
        trainer:step(input, target)
        local weights = {}
        for k, param in ipairs(net:params()) do
            weights[k] = param.trans
        end
        return weights, trainer:loss()
    end

    it("is differentiated with the contents that a created matrix had when it was read", function()
        local slope = nerv.grad(function(x)
            local z = x:create()
            local before = x:mul_elem(z)
            z:fill(3)
            local between = x:mul_elem(z)
            z:fill(50)
            return before:sum() + between:sum()
        end)
        near({ { 3, 3 } }, slope(Float(1, 2)))
        local filled = nn.define("filled", function(_, x) return x:create():fill(2) end)
        near({ { { 2 } }, { { 2 }, { 2 } } }, network({ filled() }, 1):forward({ Float(1, 1), Float(2, 1) }))
    end)

    it("passes gradients to a parameter through views that were taken before", function()
        local params = network({ nn.affine(3) }, 2):params()
        local weight = params[1].trans:nrow() == 2 and 1 or 2
        local values = params[weight].trans
        local block, row = values:rows(1, 2):cols(1, 3), values[0]
        local gradients = nerv.grad(function() return block:sum() + 2 * row[2] + 5 * values[1][0] end)(params)
        near({ { 0, 0, 2 }, { 5, 1, 1 } }, gradients[weight])
    end)

    it("reaches a network through its parameters' matrices", function()
        local net, x = network({ nn.affine(3) }, 2), Float({ { 1, 2 } })
        local slope, params = nerv.grad(function() return net:forward(x):sum() end), net:params()
        near(slope(params), slope({ params[1].trans, params[2].trans }))
    end)

    it("factorizes a parameter", function()
        local param = nerv.MatrixParam("w", {})
        param.trans = Float({ { 3, 0 }, { 0, -2 } })
        local function nuclear_norm(own) return select(2, nerv.linalg.svd(own.trans)):sum() end
        near({ { 1, 0 }, { 0, -1 } }, nerv.grad(nuclear_norm)(param), 1e-5)
    end)

    it("writes into the tables that it is given when compiled", function()
        local add = nerv.compile(function(state, x)
            state.inner.total, state.count, state.gone = state.inner.total + x, state.count + 1, nil
        end)
        local kept = Float(1, 1)
        local state = { inner = { total = Float(1, 1), kept = kept }, count = 0, gone = true }
        add(state, Float({ { 2 } }))
        add(state, Float({ { 3 } }))
        near({ { 5 } }, state.inner.total)
        assert.same({ 2, true }, { state.count, rawequal(kept, state.inner.kept), state.gone })
    end)

    it("gives rows that went across back to the utterances that they came from", function()
        local function centred(x)
            local all = nn.across(x)
            return all - all:colmean()
        end
        local of_text = nn.define("of_text", function(_, x) return centred(x.text) end)
        local input = { audio = { Float(2, 1), Float(1, 1) }, text = { Float({ { 10 } }), Float({ { 20 }, { 30 } }) } }
        near({ { { -10 } }, { { 0 }, { 10 } } }, network({ of_text() }, { audio = 1, text = 1 }):forward(input))
        local of_means = nn.define("of_means", function(_, x) return centred(x:colmean()) end)
        near({ { { -7.5 } }, { { 7.5 } } }, network({ of_means() }, 1):forward(input.text))
        local cut, x = nn.define("cut", function(_, h) return nn.across(h):rows(0, 3) end), Float(2, 2)
        support.raises(
            function() stepped({ cut() }, nn.softmax_ce(), { x, x }, { 0, 1 }) end,
            "no rows for each utterance"
        )
    end)

    it("takes CTC one utterance at a time", function()
        local input, target = { Float(5, 2):normal(), Float(4, 2):normal() }, { { 1, 2 }, { 2, 1 } }
        local function by_length(scores, labels) return nn.ctc()(scores, labels) / labels:nrow() end
        local function halved(scores, labels) return nn.ctc()(scores, labels) / 2 end
        near(
            { stepped({ nn.affine(3) }, halved, input, target) },
            { stepped({ nn.affine(3) }, by_length, input, target) },
            1e-5
        )
    end)

    it("learns nothing from the mean of an utterance without frames", function()
        local x = Float({ { 1, 2 }, { 3, 5 } })
        for _, is_apart in ipairs({ false, true }) do
            local gated = nn.define("gated", function(self, h)
                local mean = (is_apart and h:flip_rows() or h):colmean()
                return h:mul_elem(self:layer("gate", nn.affine(2))(mean):sigmoid())
            end)
            local with_empty = { x, Float(0, 2) }
            near(
                { stepped({ gated() }, nn.mse(), { x }, { x }) },
                { stepped({ gated() }, nn.mse(), with_empty, with_empty) },
                1e-5
            )
        end
    end)

    it("has no slope of the phase at 0", function()
        near({ { 0 } }, nerv.grad(function(x) return x:atan2(x * 2):sum() end)(Float(1, 1)))
    end)
end)
