local ops = require("nerv.native").ops
local support = require("spec.support")

support.on_each_device("the one-pass cross-entropy", function(device)
    it("agrees with softmax, log_softmax and argmax at every width", function()
        nerv.seed(1)
        for _, element_type in ipairs(support.FLOATING) do
            local Class = device[element_type]
            local tolerance = ({ Half = 2e-2, BFloat16 = 2e-1, Float = 1e-5, Double = 1e-12 })[element_type]
            for _, width in ipairs({ 1, 10, 33, 700, 3001, 9001 }) do
                local x = Class(9, width):normal(0, 2)
                local labels = x:argmax()
                labels:rows(4, 9):generate(function() return math.random(width) - 1 end)
                local gradient, scores, one_hot = x:create(), Class(9, 2), labels:decompress(width):to(Class)
                ops.softmax_ce(gradient, scores, x, labels)
                support.near(x:softmax() - one_hot, gradient, tolerance)
                support.near(x:log_softmax():mul_elem(one_hot):rowsum(), scores:cols(0, 1), tolerance)
                support.near(labels:eq(x:argmax()), scores:cols(1, 2))
            end
        end
    end)

    it("reports a label that is out of range", function()
        local x, scores = device.Float(2, 3), device.Float(2, 2)
        local gradient = x:create()
        support.raises(
            function() ops.softmax_ce(gradient, scores, x, device.Int({ { 0, 3 } })):sum() end,
            "softmax_ce",
            "index 3"
        )
        support.near({ { 0, 0, 0 } }, gradient[1])
        support.near({ { 0, 0 } }, scores[1])
    end)
end)
