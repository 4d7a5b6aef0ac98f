-- Turns a fused step into the instructions of kernels/chain.h.
local matrix = require("nerv.matrix")
local native = require("nerv.native")
local values = require("nerv.engine.values")

---Gives a step its `chain`, and lists the `operands` and the `draws` that it is run with.
---@param step nerv.Step
return function(step)
    local instructions, result_of, slot_of = {}, {}, {}
    step.operands, step.draws = {}, {}

    local function slot_for(value)
        if not slot_of[value] then
            table.insert(step.operands, value)
            slot_of[value] = #step.operands
        end
        return slot_of[value]
    end

    local function emit(instruction)
        table.insert(instructions, instruction)
        return #instructions
    end

    local function argument(value)
        result_of[value] = result_of[value]
            or emit({
                kind = "load",
                slot = slot_for(value),
                type = matrix.type_of(value.Class),
                by_row = values.rows_of(value) == values.rows_of(step.model),
                by_col = value.width == step.width,
            })
        return result_of[value]
    end

    local function compute(value)
        local op, inputs, kind = value.op, value.inputs, value.op.fuses
        local instruction = { kind = kind, by_row = true, by_col = value.width == step.width }
        if kind == "constant" then
            instruction.value, instruction.by_row, instruction.by_col = value.settings[1], false, false
        elseif kind == "dropout" then
            instruction.rate, instruction.first_row = unpack(value.settings)
            instruction.rows_slot = inputs[2] and slot_for(inputs[2])
            table.insert(step.draws, inputs[1])
        elseif kind == "take" then
            instruction.slot, instruction.rows_slot = slot_for(inputs[1]), slot_for(inputs[2])
            instruction.type = matrix.type_of(inputs[1].Class)
        else
            instruction.arguments, instruction.parameters = {}, op.parameters
            instruction[kind == "reduce_rows" and "reduction" or "op"] = op.formula
            for k, input in ipairs(inputs) do
                instruction.arguments[k] = argument(input)
            end
        end
        return emit(instruction)
    end

    local function store(value)
        local is_sum = value.op.fuses == "column_sums"
        local from = argument(is_sum and value.inputs[1] or value)
        if not instructions[from].by_row then
            from = emit({ kind = "map", arguments = { from }, by_row = true, by_col = step.width == 1 })
        end
        emit({
            kind = is_sum and "store_column_sums" or "store",
            arguments = { from },
            slot = slot_for(value),
            type = matrix.type_of(value.Class),
            by_row = not is_sum,
            by_col = instructions[from].by_col,
        })
    end

    for _, member in ipairs(step.members) do
        if member.op.fuses == "cast" then
            -- Loading and storing convert.
            result_of[member] = argument(member.inputs[1])
        elseif member.op.fuses ~= "column_sums" then
            result_of[member] = compute(member)
        end
        if step.is_storing[member] then store(member) end
    end
    local product = step.product
        and {
            slot = slot_for(step.product),
            a_slot = slot_for(step.product.inputs[1]),
            b_slot = slot_for(step.product.inputs[2]),
            depth = step.product.inputs[1].width,
            transpose_b = step.product.settings[3],
            is_kept = step.keeps_product,
        }
    step.chain = native.chain.new(step.Class, step.width, instructions, product)
end
