-- Each mistake is on a line that ends in a comment with its name, so that the specs can tell which line is to blame.
local support = require("spec.support")
local training = require("spec.support.training")

local near, nn, raises = support.near, nerv.nn, support.raises

local FILE = "spec/engine/mistakes_spec.lua"

local function assert_blames(name, action, ...)
    local message, number = raises(action, ...), 0
    for line in io.lines(FILE) do
        number = number + 1
        if line:match("%-%- (.*)$") == name then break end
    end
    assert.equal(("%s:%d:"):format(FILE, number), message:match("^[^:]*:%d+:"), message)
end

local kept

-- What each does with 4 columns, and words of its error.
local MISTAKES = {
    ["a product of the wrong shape"] = {
        function(x, Float)
            local y = x * Float(3, 2) -- a product of the wrong shape
            return y
        end,
        "3x2",
    },
    ["a sum of the wrong shape"] = {
        function(x)
            local y = x + x:cols(0, 3) -- a sum of the wrong shape
            return y
        end,
        "x3",
        "x4",
    },
    ["a mask of another type"] = {
        function(x)
            local y = x:argmax():where(x, 0) -- a mask of another type
            return y
        end,
        "MatrixFloat)",
    },
    ["a view that is too wide"] = {
        function(x)
            local y = x:cols(2, 9) -- a view that is too wide
            return y
        end,
        "cols",
    },
    ["filling a traced value"] = {
        function(x)
            x:fill(0) -- filling a traced value
            return x
        end,
        "fill",
    },
    ["setting an element"] = {
        function(x)
            x:set(0, 0, 1) -- setting an element
            return x
        end,
        "set",
    },
    ["copying into a view"] = {
        function(x)
            x:cols(0, 2):copy_from(x:cols(2, 4)) -- copying into a view
            return x
        end,
        "copy_from",
    },
    ["an op's writing form"] = {
        function(x)
            x:tanh(x) -- an op's writing form
            return x
        end,
        "tanh",
    },
    ["copying into a plain matrix"] = {
        function(x)
            local plain = nerv.MMatrixFloat(x:nrow(), 4)
            plain:copy_from(x) -- copying into a plain matrix
            return x
        end,
        "copy_from",
    },
    ["a value from an earlier trace"] = {
        function(x)
            local y = x + kept -- a value from an earlier trace
            return y
        end,
        "earlier trace",
    },
}

local LOSSES = {
    ["a loss as wide as the output"] = function(output)
        local squares = output:pow(2)
        return squares -- a loss as wide as the output
    end,
    ["a named loss that is too wide"] = function(output)
        local squares = output:pow(2)
        return { right = squares:rowsum(), wrong = squares } -- a named loss that is too wide
    end,
    ["a loss that is a plain number"] = function(output)
        local first = output:get(0, 0)
        return first -- a loss that is a plain number
    end,
    ["a loss that is missing"] = function(output)
        output:rowsum()
        return nil -- a loss that is missing
    end,
    ["a target of another width"] = function(output, target)
        local difference = output - nerv.hcat({ target, target }) -- a target of another width
        return difference:rowsum()
    end,
}

support.on_each_device("a mistake", function(device)
    local mistake, loss, trainer, x, labels
    local inner = nn.define("inner", function(_, h) return mistake and mistake(h, device.Float) or h end)
    local outer = nn.define("outer", function(self, h) return self:layer("part", inner())(h):tanh() end)

    local function step() trainer:step(x, labels) end

    -- Afterwards the trainer goes on as if nothing had happened.
    local function assert_harmless(spoil, name, ...)
        local function start()
            nerv.seed(2)
            mistake, loss = nil, nil
            local net = nn.sequential({ nn.affine(4), outer(), nn.affine(3) }, { dim_in = 2, device = device.name })
            local function chosen(output, target) return (loss or nn.softmax_ce())(output, target) end
            trainer = nerv.Trainer(net, { loss = chosen, optimizer = nerv.optim.adam() })
            x, labels = { device.Float(5, 2):normal(), device.Float(2, 2):normal() }, { { 0, 1, 2, 0, 1 }, { 2, 2 } }
            step()
        end
        start()
        step()
        local expected = training.weights(trainer.net)
        start()
        local before = training.weights(trainer.net)
        spoil()
        assert_blames(name, step, ...)
        near(before, training.weights(trainer.net))
        mistake, loss = nil, nil
        step()
        near(expected, training.weights(trainer.net))
    end

    before_each(function()
        if device.name == "cuda" and not nerv.cuda.available() then return end
        nerv.grad(function(m)
            kept = m:tanh()
            return kept:sum()
        end)(device.Float(1, 4))
    end)

    for name, case in pairs(MISTAKES) do
        it("in a layer is blamed on its line and path: " .. name, function()
            assert_harmless(function() mistake = case[1] end, name, "outer1.part", unpack(case, 2))
        end)

        it("under grad is blamed on its line: " .. name, function()
            local slope = nerv.grad(function(m) return case[1](m, device.Float):sum() end)
            assert_blames(name, function() slope(device.Float(3, 4)) end, unpack(case, 2))
        end)
    end

    for name, wrong in pairs(LOSSES) do
        it("in a loss is blamed on its line: " .. name, function()
            local net = nn.sequential({ nn.affine(3) }, { dim_in = 2, device = device.name })
            local before, input = training.weights(net), { device.Float(3, 2):fill(1), device.Float(1, 2) }
            trainer = nerv.Trainer(net, { loss = wrong, optimizer = nerv.optim.sgd({ lrate = 1 }) })
            assert_blames(name, function() trainer:step(input, { 0, 1 }) end, "layer loss")
            assert_blames(name, function() trainer:fit({ input = input, target = { 0, 1 } }) end, "layer loss")
            near(before, training.weights(net))
        end)
    end

    it("in a layer's closing call is blamed on that line", function()
        local closing = nn.define("closing", function(_, h)
            local part = h:cols(0, 3)
            return h:mul_elem(part) -- a closing call
        end)
        local function build() nn.sequential({ closing() }, { dim_in = 4, device = device.name }) end
        assert_blames("a closing call", build, "closing1", "x3")
    end)

    it("of an op without a gradient is blamed on its line and path", function()
        local function counted(h)
            local y = nerv.speech.cmvn_stats(h) -- an op without a gradient
            return y
        end
        assert_harmless(function() mistake = counted end, "an op without a gradient", "outer1.part", "no gradient")
    end)

    it("of a parameter in two shapes names it", function()
        local twice = nn.define("twice", function(self, h)
            local y = h * self:param("w", 2, 3)
            local z = y * self:param("w", 3, 3) -- two shapes
            return z
        end)
        local function build() nn.sequential({ twice() }, { dim_in = 2, device = device.name }) end
        assert_blames("two shapes", build, "twice1", "w is 2x3, not 3x3")
    end)

    it("that a built-in layer finds is blamed on the script's line", function()
        local function build(maker)
            nn.sequential({ maker }, { dim_in = 5, device = device.name }) -- a width that does not suit
        end
        for _, maker in ipairs({ nn.glu(), nn.attention({ heads = 2 }), nn.conformer({ width = 10, heads = 3 }) }) do
            assert_blames("a width that does not suit", function() build(maker) end)
        end
    end)

    it("of giving losses in a list asks for names", function()
        local small, m = nn.sequential({ nn.affine(1) }, { dim_in = 1, device = device.name }), device.Float(2, 1)
        local listing = nerv.Trainer(small, { loss = function(y) return { y, y } end, optimizer = nerv.optim.adam() })
        raises(function() listing:step(m, m) end, FILE, "a table by name")
    end)

    it("of a result that is not one number is refused by grad", function()
        local function several(m)
            local y = m:tanh()
            return y -- several numbers
        end
        local function read(m)
            local y = m:get(0, 0)
            return y * y -- a number that was read
        end
        assert_blames("several numbers", function() nerv.grad(several)(device.Float(2, 2)) end, "one traced number")
        assert_blames("a number that was read", function() nerv.grad(read)(device.Float(2, 2)) end, "no gradient")
        raises(function() nerv.grad(several)(device.Int(2, 2)) end, FILE, "has no gradient")
    end)

    it("of using a traced value after its function has returned is refused", function()
        raises(function() return kept + 1 end, FILE, "earlier trace")
        raises(function() print(kept:get(0, 0)) end, FILE, "earlier trace")
        raises(function() print(device.Float(1, 4):mul_elem(kept)) end, FILE, "earlier trace")
    end)
end)
