-- Moves a product into the chain that first reads it, where the device can run the two as one kernel.
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local products = require("nerv.engine.rules.products")
local values = require("nerv.engine.values")

-- As kernels/chain.h has it.
local MOST_OPERANDS = 32

local function is_movable(value)
    return value.op == products.PRODUCT
        and not (value.is_root or value.settings[2])
        and matrix.type_of(value.Class) == "BFloat16"
        and native.chain.can_multiply(value.Class, value.inputs[1].width, value.width)
end

-- A block of the kernel has only some of the columns, and only its own rows of the product.
local function can_take(chain, product)
    if not chain.members or chain.product or #chain.reads + #chain.stores + 2 > MOST_OPERANDS then return false end
    for _, member in ipairs(chain.members) do
        local kind = member.op.fuses
        if kind == "reduce_rows" or kind == "take" and member.inputs[1] == product then return false end
    end
    return matrix.type_of(chain.Class) == "Float"
        and chain.width == product.width
        and values.rows_of(chain.model) == values.rows_of(product)
end

local function take(chain, product)
    local reads = { unpack(product.inputs) }
    for _, value in ipairs(chain.reads) do
        reads[#reads + 1] = value ~= product and value or nil
    end
    chain.product, chain.reads = product, reads
    table.insert(chain.stores, product)
end

---@param steps nerv.Step[]
---@return nerv.Step[]
return function(steps)
    local first_reader, last_reader, kept = {}, {}, {}
    for _, step in ipairs(steps) do
        for _, value in ipairs(step.reads) do
            first_reader[value], last_reader[value] = first_reader[value] or step, step
        end
    end
    for _, step in ipairs(steps) do
        local product, chain = step.value, first_reader[step.value]
        if chain and is_movable(product) and can_take(chain, product) then
            take(chain, product)
            chain.keeps_product = last_reader[product] ~= chain
        else
            table.insert(kept, step)
        end
    end
    return kept
end
