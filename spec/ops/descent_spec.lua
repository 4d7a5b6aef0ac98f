local ops = require("nerv.native").ops
local support = require("spec.support")

support.on_each_device("the fused weight gradient and update", function(device)
    local function small_integers(Class, nrow, ncol)
        return device.Float(nrow, ncol):uniform(-4, 4):to(device.Int):to(Class)
    end

    -- Small integers and powers of two leave nothing to round, so every precision must give the exact answer.
    local function assert_exact(precision, rows, dim_in, dim_out, make)
        local Class = precision == "bf16" and device.BFloat16 or device.Float
        local x, error = make(Class, rows, dim_in), make(Class, rows, dim_out)
        local wide_error = error:to(device.Float)
        local gradients, parameters, expected = { x:to(device.Float):trans() * wide_error, wide_error:colsum() }, {}, {}
        for k, gradient in ipairs(gradients) do
            local function like_gradient(Kind) return make(Kind, gradient:nrow(), gradient:ncol()) end
            parameters[k] = { like_gradient(device.Float), like_gradient(device.Float) }
            if precision ~= "fp32" then parameters[k][3] = like_gradient(Class) end
            local velocity = parameters[k][2] * 0.5 + gradient * 0.25 + parameters[k][1] * 0.125
            expected[k] = { parameters[k][1] - velocity * 2, velocity }
            expected[k][3] = expected[k][1]:to(Class)
        end
        local rate = device.Float({ { 2 } })
        nerv.cuda.with_precision(precision, ops.descend, x, error, parameters[1], parameters[2], rate, 0.25, 0.5, 0.125)
        for k, parameter in ipairs(parameters) do
            for part, m in ipairs(parameter) do
                support.near(
                    0,
                    (m - expected[k][part]):norm(),
                    0,
                    ("%dx%dx%d, part %d.%d"):format(rows, dim_in, dim_out, k, part)
                )
            end
        end
    end

    for _, precision in ipairs({ "fp32", "tf32", "bf16" }) do
        it("is exact on whole and partial tiles in " .. precision, function()
            nerv.seed(1)
            for _, shape in ipairs({
                { 1, 2, 3 },
                { 64, 128, 256 },
                { 67, 131, 259 },
                { 300, 5, 130 },
                { 1100, 9, 7 },
                { 515, 392, 648 },
                { 2100, 16, 24 },
                { 5, 1, 1 },
            }) do
                assert_exact(precision, shape[1], shape[2], shape[3], small_integers)
            end
        end)

        it("stays within views, aligned or not, in " .. precision, function()
            nerv.seed(1)
            local GUARD = 64
            for _, margin in ipairs({ 8, 1 }) do
                local wholes = {}
                assert_exact(precision, 67, 131, 259, function(Class, nrow, ncol)
                    local whole = Class(nrow + 2, ncol + 2 * margin):fill(GUARD)
                    local view = whole:rows(1, nrow + 1):cols(margin, margin + ncol)
                    wholes[view] = whole
                    return view:copy_from(small_integers(Class, nrow, ncol))
                end)
                for view, whole in pairs(wholes) do
                    view:fill(GUARD)
                    assert.same({ GUARD, GUARD }, { whole:min(), whole:max() })
                end
            end
        end)
    end
end)
