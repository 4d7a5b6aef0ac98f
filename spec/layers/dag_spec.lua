local new_kit = require("spec.layers.kit")
local support = require("spec.support")

-- Notes each call in `conf.log`, and fails in the method `conf.fails`.
local Spy = nerv.class("nerv.SpyLayer", "nerv.Layer")

function Spy:__init(id, gconf, conf)
    self.id, self.gconf, self.dim_in, self.dim_out = id, gconf, conf.dim_in, conf.dim_out
    for _, method in ipairs({ "init", "propagate", "back_propagate", "update" }) do
        self[method] = function()
            if conf.fails == method then error("it broke") end
            table.insert(conf.log or {}, method .. " " .. id)
        end
    end
end

describe("a DAG", function()
    local M = nerv.MMatrixFloat

    local function step(kit, dag)
        local input, output = kit:ports(2, dag.dim_in), kit:ports(2, dag.dim_out)
        dag:init(2)
        dag:propagate(input, output)
        dag:back_propagate(output, kit:ports(2, dag.dim_in), input, output)
        dag:update(output, input, output)
    end

    it("runs in an order fixed by its connections and ids, and updates last", function()
        local kit, log = new_kit(M), {}
        kit:layer("Spy", "z", { 1 }, { 1, 1 }, { log = log })
        kit:layer("Spy", "b", { 1 }, {}, { log = log })
        kit:layer("Spy", "a", { 1 }, {}, { log = log })
        kit:layer("Spy", "unused", { 1 }, { 1 }, { log = log })
        step(kit, kit:dag("net", { 1 }, {}, { ["<input>[1]"] = "z[1]", ["z[1]"] = "b[1]", ["z[2]"] = "a[1]" }))
        assert.equal(
            "init z, init a, init b, propagate z, propagate a, propagate b, "
                .. "back_propagate b, back_propagate a, back_propagate z, update z, update a, update b",
            table.concat(log, ", ")
        )
    end)

    for _, method in ipairs({ "init", "propagate", "back_propagate", "update" }) do
        it("names the path to a layer whose " .. method .. " fails", function()
            local kit = new_kit(M)
            local cell = kit:chain("cell", kit:layer("Spy", "spy", { 1 }, { 1 }, { fails = method }))
            local net = kit:chain("net", kit:chain("block", cell))
            support.raises(function() step(kit, net) end, "dag_spec.lua:", "in layer block/cell/spy: it broke")
        end)
    end

    it("refuses wrong connections, and names the layers", function()
        local function refuses(changes, message)
            local kit = new_kit(M)
            for id, width in pairs({ a = 2, b = 2, c = 2, wide = 3 }) do
                kit:layer("Sigmoid", id, { width }, { width })
            end
            local connections = { ["<input>[1]"] = "a[1]", ["a[1]"] = "<output>[1]" }
            for from, to in pairs(changes) do
                connections[from] = to or nil
            end
            support.raises(function() kit:dag("net", { 2 }, { 2 }, connections) end, "layer net: ", message)
        end
        refuses({ ["b[1]"] = "c[1]", ["c[1]"] = "b[1]" }, "loop: b <- c <- b")
        refuses({ ["b[1]"] = "c[1]" }, "the input b[1] is not connected")
        refuses({ ["a[1]"] = false }, "<output>[1] is not connected")
        refuses({ ["b[1]"] = "a[1]" }, "the input a[1] is used twice, by <input>[1] -> a[1] and by b[1] -> a[1]")
        refuses({ ["a[01]"] = "b[1]" }, "the output a[1] is used twice")
        refuses({ ["a[1]"] = "wide[1]" }, "a[1] gives 2 columns, but wide[1] takes 3")
        refuses({ ["a[1]"] = "b[0]" }, "b[0] is not an input port")
        refuses({ ["a[1]"] = "<input>[1]" }, "<input>[1] is not an input port")
        refuses({ ["a[1]"] = "nobody[1]" }, "there is no layer nobody")
        refuses({ ["a[1]"] = "b" }, '"b" is not a port')
    end)

    it("refuses wrong matrices and calls out of turn", function()
        local kit = new_kit(M)
        local net = kit:chain("net", kit:affine("a", 2, 3))
        local input, output = { M(4, 2) }, { M(4, 3) }
        support.raises(function() net:propagate(M(4, 2), output) end, "input must be a list of matrices")
        support.raises(function() net:propagate({ M(4, 5) }, output) end, "input[1] must be 4x2, not MMatrixFloat 4x5")
        support.raises(function() net:propagate(input, { M(5, 3) }) end, "output[1] must be 4x3")
        support.raises(function() net:back_propagate(output, {}, input, output) end, "must follow propagate")
        support.raises(function() net:update(output, input, output) end, "must follow back_propagate")
    end)
end)

support.on_each_device("a DAG", function(device)
    it("follows the size of each batch", function()
        local kit = new_kit(device.Float)
        local affine = kit:affine("a", 2, 3)
        local net = kit:chain("net", affine, kit:layer("Sigmoid", "s", { 3 }, { 3 }))
        for _, rows in ipairs({ 4, 1, 7 }) do
            local x = kit:ports(rows, { 2 })[1]
            net:init(rows)
            support.near((x * affine.ltp.trans + affine.bp.trans):sigmoid(), kit:forward(net, x), 1e-6)
        end
    end)
end)
