-- The products of weights' gradients that run beside the later steps.
local products = require("nerv.engine.rules.products")
local schedule = require("nerv.engine.schedule")

local nn = nerv.nn

describe("a schedule with overlaps", function()
    local OTHER = { name = "other" }

    local function step_of(op, side, ...)
        local value = { op = op, inputs = { ... }, height = side, width = side, has_room = op == products.PRODUCT }
        return { value = value, stores = { value }, reads = value.inputs }, value
    end

    local function release_of(steps, value)
        for k, step in ipairs(steps) do
            for _, released in ipairs(step.releases) do
                if released == value then return k end
            end
        end
    end

    it("keeps a product's factors until the next one starts, and the last one's to the end", function()
        local first, a = step_of(OTHER, 8)
        local third, b = step_of(OTHER, 8)
        local steps = { first, step_of(products.PRODUCT, 8, a), third, (step_of(products.PRODUCT, 8, b)) }
        steps[5], steps[6] = step_of(OTHER, 8), step_of(OTHER, 8)
        assert.is_true(schedule.find_overlaps(steps))
        schedule.find_releases(steps)
        assert.same({ 4, 6 }, { release_of(steps, a), release_of(steps, b) })
    end)

    it("has none that is large, that a later step reads, or in a program that writes in place", function()
        assert.is_false(schedule.find_overlaps({ (step_of(products.PRODUCT, 513)) }))
        local first, product = step_of(products.PRODUCT, 8)
        assert.is_false(schedule.find_overlaps({ first, (step_of(OTHER, 8, product)) }))
        assert.is_false(schedule.find_overlaps({ first, (step_of({ writes = { 1 } }, 8)) }))
    end)
end)

describe("overlapped products on the #gpu", function()
    local find_overlaps = schedule.find_overlaps
    after_each(function() schedule.find_overlaps = find_overlaps end)

    local function trained()
        nerv.seed(1)
        local net = nn.sequential({ nn.conformer({ blocks = 2 }), nn.affine(32) }, { dim_in = 80, device = "cuda" })
        local trainer = nerv.Trainer(net, { loss = nn.ctc(), optimizer = nerv.optim.adamw(), precision = "bf16" })
        for step = 1, 12 do
            local utterances, transcripts = {}, {}
            for b = 1, 16 do
                utterances[b], transcripts[b] = nerv.CuMatrixFloat(400 + 300 * (step % 3) + b, 80):normal(), { b, step }
            end
            trainer:step(utterances, transcripts)
        end
        return net:params()
    end

    it("change no bit of a Conformer's training", function()
        local has_any = false
        function schedule.find_overlaps(steps)
            has_any = find_overlaps(steps)
            return has_any
        end
        local overlapped = trained()
        assert.is_true(has_any)
        function schedule.find_overlaps() return false end
        for k, param in ipairs(trained()) do
            assert.equal(0, (param.trans - overlapped[k].trans):abs():max(), param.id)
        end
    end)
end)
