local support = require("spec.support")
local training = require("spec.support.training")

local near, nn, raises = support.near, nerv.nn, support.raises

local function said_by(action)
    local said, warning, info = {}, nerv.warning, nerv.info
    local function hear(format, ...) table.insert(said, format:format(...)) end
    nerv.warning, nerv.info = hear, hear
    local succeeded, problem = pcall(action)
    nerv.warning, nerv.info = warning, info
    assert(succeeded, problem)
    return said
end

support.on_each_device("nerv.grad", function(device)
    local Float = device.Float

    it("gives a table shaped like the first argument, and the value as a number", function()
        local function loss(w, x) return ((x * w.first):mul_elem(w.rest[1]) + w.rest[2]):sum() end
        local w =
            { first = Float({ { 1 }, { 2 } }), rest = { Float({ { 3 } }), Float({ { 4 } }) }, spare = Float(1, 2) }
        local x = Float({ { 1, 1 }, { 0, 2 } })
        local value, gradients = nerv.value_and_grad(loss)(w, x)
        assert.equal(29, value)
        assert.equal(loss(w, x), value)
        near({ { 3 }, { 9 } }, gradients.first)
        near({ { { 7 } }, { { 2 } } }, gradients.rest)
        near({ { 0, 0 } }, gradients.spare)
        assert.equal(Float, getmetatable(gradients.first))
    end)

    it("passes further results on, worked out", function()
        local function f(x) return x:sum(), { twice = x * 2, mean = x:mean() }, nil, "text" end
        local gradient, extra, nothing, text = nerv.grad(f)(Float({ { 1, 2 } }))
        near({ { 1, 1 } }, gradient)
        near({ { 2, 4 } }, extra.twice)
        assert.same({ 1.5, nil, "text" }, { extra.mean, nothing, text })
    end)

    it("takes another use of the same matrix as a constant", function()
        local x = Float({ { 2, 3 } })
        near(x, nerv.grad(function(a, b) return a:mul_elem(b):mul_elem(x):sum() end)(x, x):div_elem(x))
    end)

    it("follows Lua's control flow, which may compare sums with numbers", function()
        local slope = nerv.grad(function(x)
            while x:sum() < 10 do
                x = x * 2
            end
            if 20 <= x:max() or x:min() == 3 then return -x:sum() end
            return x:sum()
        end)
        for first, expected in pairs({ [1] = 8, [3] = 2, [5] = 1, [20] = -1 }) do
            near({ { expected, expected } }, slope(Float({ { first, first } })), 0, "from " .. first)
        end
        near({ { -1, -1 } }, slope(Float({ { 3, 9 } })))
    end)

    it("lets a function show and read its values midway", function()
        local x, seen = Float({ { 1, 2 } }), nil
        local gradient = nerv.grad(function(own)
            local y = own * 3
            seen = { tostring(y), y:get(0, 1), y:totable(), "sum " .. y:sum() }
            return y:pow(2):sum()
        end)(x)
        assert.same({ tostring(x * 3), 6, { { 3, 6 } }, "sum 9" }, seen)
        near({ { 18, 36 } }, gradient)
    end)

    it("sees a parameter's matrix as the parameter, and can still print it", function()
        local param = nerv.MatrixParam("w")
        param.trans = device.Float({ { 1, 2 } })
        local shown
        local gradient = nerv.grad(function()
            shown = tostring(param.trans)
            return param.trans:pow(2):sum()
        end)(param)
        support.near({ { 2, 4 } }, gradient)
        assert.equal(tostring(param.trans), shown)
    end)

    it("stops at detach", function()
        local x = Float({ { 2, 3 } })
        near(x, nerv.grad(function(own) return own:mul_elem(own:detach()):sum() end)(x))
        near(x, x:detach())
    end)

    it("says once that a result does not depend on the argument", function()
        local slope = nerv.grad(function(x) return x:detach():sum() end)
        local said = said_by(function()
            near({ { 0 } }, slope(Float(1, 1)))
            slope(Float(1, 1))
        end)
        assert.equal(1, #said)
        assert.matches("functions_spec.lua:%d+: grad: the result does not depend", said[1])
    end)

    it("differentiates a gradient", function()
        local slope = nerv.grad(function(x) return x:pow(3):sum() end)
        near({ { 6, 12 } }, nerv.grad(function(x) return slope(x):sum() end)(Float({ { 1, 2 } })), 1e-5)
    end)

    it("keeps an inner gradient apart from an outer variable that it closes over", function()
        local function outer(x)
            return x:mul_elem(nerv.grad(function(y) return (x + y):sum() end)(x)):sum()
        end
        near({ { 1 } }, nerv.grad(outer)(Float({ { 5 } })))
    end)

    it("gives a cross entropy its true gradient, whatever its labels add up to", function()
        local labels = Float({ { 0, 0 }, { 2, 0 } })
        local slope = nerv.grad(function(x) return nn.softmax_ce()(x, labels):sum() end)
        near({ { 0, 0 }, { -1, 1 } }, slope(Float(2, 2)), 1e-6)
    end)

    it("uses the gradient that with_gradient gives", function()
        local product = nerv.with_gradient(
            function(a, b, factor) return a:mul_elem(b) * factor end,
            function(gradient, a, _, factor, result) return gradient:mul_elem(result), a + factor end
        )
        local w = { Float({ { 1, 2 } }), Float({ { 3, 4 } }) }
        near({ { 30, 80 } }, product(w[1], w[2], 10))
        local value, gradients = nerv.value_and_grad(function(own) return product(own[1], own[2], 10):sum() * 2 end)(w)
        assert.equal(220, value)
        near({ { { 60, 160 } }, { { 11, 12 } } }, gradients)
    end)

    it("refuses a gradient of the wrong shape from with_gradient", function()
        local wrong = nerv.with_gradient(function(x) return x end, function(gradient) return gradient:rowsum() end)
        local slope = nerv.grad(function(x) return wrong(x):sum() end)
        raises(function() slope(Float(2, 3)) end, "functions_spec.lua", "argument 1", "2x3", "2x1")
    end)
end)

support.on_each_device("optimizer:update", function(device)
    local OPTIMIZERS = {
        sgd = { lrate = 0.1, momentum = 0.9, weight_decay = 0.01 },
        adam = { lrate = 0.01 },
        adamw = { lrate = 0.01, weight_decay = 0.1 },
    }
    for name, options in pairs(OPTIMIZERS) do
        it("takes the steps that a trainer takes with " .. name, function()
            local trained, own = training.network(device, { 4, 6, 3 }), training.network(device, { 4, 6, 3 })
            local trainer = nerv.Trainer(trained, { loss = nn.softmax_ce(), optimizer = nerv.optim[name](options) })
            local optimizer = nerv.optim[name](options)
            local slope = nerv.value_and_grad(function(_, x, labels) return nn.softmax_ce()(own(x), labels):mean() end)
            for _ = 1, 4 do
                local x, labels = training.batch(device, 9, 4, 3)
                trainer:step(x, labels)
                local value, gradients = slope(own:params(), x, labels)
                optimizer:update(own:params(), gradients)
                near(trainer:loss(), value, 1e-5)
            end
            near(training.weights(trained), training.weights(own), 1e-5)
        end)
    end

    it("keeps the precision of Double", function()
        local w, tiny = { device.Double({ { 1 } }) }, { device.Double({ { 1e-12 } }) }
        local sgd = nerv.optim.sgd({ lrate = 0.5, momentum = 0.5 })
        sgd:update(w, tiny)
        sgd:update(w, tiny)
        near({ { 1 - 1.25e-12 } }, w[1], 1e-15)
        local alone = device.Double({ { 1 } })
        nerv.optim.adam({ lrate = 2 ^ -40 }):update(alone, device.Double({ { 3 } }))
        near({ { 1 - 2 ^ -40 } }, alone, 1e-15)
    end)

    it("changes nothing unless every gradient fits", function()
        local w, sgd = { a = device.Float(1, 2), b = device.Float(1, 2) }, nerv.optim.sgd({ lrate = 1 })
        local one = device.Float(1, 2):fill(1)
        raises(function() sgd:update(w, { a = one, b = device.Float(2, 2) }) end, "update", "2x2")
        raises(function() sgd:update(w, { a = one }) end, "update")
        near({ { 0, 0 } }, w.a)
    end)
end)

support.on_each_device("nothing is frozen", function(device)
    local Float = device.Float

    -- Each gives a function that runs `f` its own way on a row.
    local WAYS = {
        compile = nerv.compile,
        grad = function(f)
            local slope = nerv.grad(function(x) return x:sum(), f(x) end)
            return function(x) return (select(2, slope(x))) end
        end,
        forward = function(f)
            local layer = nn.define("closure", function(_, x) return f(x) end)
            local net = nn.sequential({ layer() }, { dim_in = 1, device = device.name })
            return function(x) return net:forward(x) end
        end,
        ["a trainer"] = function(f)
            local net = nn.sequential({ nn.affine(1) }, { dim_in = 1, device = device.name })
            local function loss(output, target) return output * 0 + f(target) end
            local trainer = nerv.Trainer(net, { loss = loss, optimizer = nerv.optim.sgd({ lrate = 0.1 }) })
            return function(x)
                trainer:step(x, x)
                return { { trainer:loss() } }
            end
        end,
    }

    for name, way in pairs(WAYS) do
        it("of numbers, matrices and branches under " .. name, function()
            local config, shift = { temperature = 1, power = 1 }, Float(1, 1)
            local function f(x)
                local y = (x / config.temperature + shift + 2):pow(config.power)
                return config.flips and -y or y
            end
            local run, x = way(f), Float({ { 3 } })
            for k, temperature in ipairs({ 1, 2, 2, 4, 1, 0.5, 2, 2, 2, 8 }) do
                config.temperature, config.power, config.flips = temperature, 1 + k % 3, k > 8
                shift = k % 4 == 0 and Float({ { -k / 8 } }) or shift:fill(k)
                near(f(x), run(x), 1e-3, "call " .. k)
            end
        end)

        it("of math.random under " .. name, function()
            local function f(x) return x * math.random() end
            local run, x = way(f), Float({ { 1 } })
            for seed = 1, 5 do
                math.randomseed(seed)
                local expected = f(x)
                math.randomseed(seed)
                near(expected, run(x), 1e-6)
            end
        end)

        it("of a matrix that is written after its use under " .. name, function()
            local buffer = Float(1, 2)
            local function f(x)
                buffer:fill(2)
                local y = x:mul_elem(buffer:cols(0, 1))
                buffer:set(0, 0, 5)
                y = y + buffer:cols(0, 1)
                buffer:fill(100)
                return y
            end
            local run = way(f)
            for k = 1, 4 do
                near({ { 2 * k + 5 } }, run(Float({ { k } })))
            end
        end)
    end
end)

support.on_each_device("a compiled function", function(device)
    local function distance(a, b) return (a - b):pow(2):rowsum():sqrt() end

    it("takes any shape and type, and gives new matrices", function()
        local quick, results = nerv.compile(distance), {}
        nerv.seed(1)
        for k, shape in ipairs({ { 3, 4 }, { 3, 4 }, { 0, 4 }, { 1, 1 }, { 70, 33 } }) do
            local Class = k % 3 == 0 and device.Double or device.Float
            local a, b = Class(unpack(shape)):normal(), Class(1, shape[2]):normal()
            results[k] = { distance(a, b), quick(a, b) }
        end
        for _, pair in ipairs(results) do
            near(pair[1], pair[2], 1e-5)
            assert.equal(getmetatable(pair[1]), getmetatable(pair[2]))
        end
    end)

    it("says once, with the line, that reading costs speed", function()
        local source = "return function(x)\n local first = x:exp():get(0, 0)\n return x + first end"
        local quick = nerv.compile(loadstring(source, "=on_" .. device.name)())
        local said = said_by(function()
            for _ = 1, 3 do
                near({ { 1 } }, quick(device.Float(1, 1)))
            end
        end)
        assert.equal(1, #said)
        assert.matches("on_" .. device.name .. ":2:", said[1], 1, true)
    end)

    it("is one kernel also through blocks of columns, and writes the parts of a join in their places", function()
        local gates = nerv.compile(function(x, bias)
            local both = x + bias
            local first, second = both:cols(0, 8), both:cols(8, 16)
            return nerv.hcat({ first:mul_elem(second), first - second })
        end)
        local x, bias = device.Float(3, 16):fill(1), device.Float(1, 16):fill(2)
        assert.matches("^a program of 1 kernels", nerv.explain(gates, x, bias))
        support.near(nerv.hcat({ device.Float(3, 8):fill(9), device.Float(3, 8) }), gates(x, bias))
    end)

    it("is one kernel in nerv.explain, if its ops are elementwise", function()
        local a = device.Float(100, 40)
        local text = nerv.explain(nerv.compile(distance), a, a:clone())
        assert.matches("^a program of 1 kernels?\n.*fused%(subtract .*rowsum sqrt%) %-> Float 100x1$", text)
        assert.equal("no program ran", nerv.explain(distance, a, a))
    end)
end)
