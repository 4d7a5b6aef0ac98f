local cases = require("spec.ops.cases")
local reference = require("spec.support.reference")
local support = require("spec.support")

local SPECIALS = { 0 / 0, math.huge, -math.huge, 0, -1, 1, 2, 30, -30, -200 }
local INDEX_TYPES = { "Byte", "Short", "Int", "Long", "Half", "Float", "Double" }

local function shapes_for(element_type)
    local function odd() return 2 * math.random(20) + 1 end
    local shapes = { { 0, 0 }, { 0, 5 }, { 3, 0 }, { 1, 1 }, { 1, odd() }, { odd(), 1 }, { 16, 32 }, { odd(), odd() } }
    table.insert(shapes, { 2, 1030 + odd() })
    table.insert(shapes, { 600 + odd(), 3 })
    -- Large enough for several threads on the host, and for several segments on the GPU.
    if element_type == "Float" then
        table.insert(shapes, { 2, 35000 + odd() })
        table.insert(shapes, { 14000 + odd(), 5 })
    end
    return shapes
end

---Random operands that the element type holds exactly. With `wild`, some are NaN, infinite or otherwise special.
local function drawer(element_type, wild)
    local draw, floating = {}, reference.is_floating(element_type)
    local function finite()
        if element_type == "Bool" then return math.random(0, 1) end
        return reference.round(element_type, floating and 8 * math.random() - 4 or math.random(-9, 9))
    end
    function draw.number()
        return floating and wild and math.random(8) == 1 and SPECIALS[math.random(#SPECIALS)] or finite()
    end
    function draw.matrix(nrow, ncol) return reference.matrix(nrow, ncol, draw.number) end
    function draw.finite(nrow, ncol) return reference.matrix(nrow, ncol, finite) end
    function draw.broadcast(nrow, ncol)
        local kind = math.random(5)
        return kind == 1 and draw.number() or draw.matrix(kind == 2 and 1 or nrow, kind == 3 and 1 or ncol)
    end
    function draw.indices(count, limit, own_type)
        local is_row = math.random(2) == 1
        local index = reference.matrix(
            is_row and 1 or count,
            is_row and count or 1,
            function() return math.random(limit) - 1 end
        )
        index.element_type = not own_type and INDEX_TYPES[math.random(#INDEX_TYPES)] or nil
        return index
    end
    return draw
end

local function allowed_error(case, element_type, wanted, elements)
    if not (case.ulps and reference.is_floating(element_type)) then return 0 end
    -- A 16-bit result is worked out in float, so only its last rounding can go the other way.
    local is_short = element_type == "Half" or element_type == "BFloat16"
    local own = (is_short and math.min(case.ulps, 1) or case.ulps) * reference.spacing(element_type, wanted)
    local cancelled = case.scale and case.ulps * reference.spacing(is_short and "Float" or element_type, case.scale)
        or 0
    return own + cancelled + (case.summed and 2 ^ -48 * elements or 0)
end

local function assert_matches(case, element_type, expected, actual, elements)
    assert(actual.nrow == expected.nrow and actual.ncol == expected.ncol, "the result has the wrong shape")
    for k = 0, expected.nrow * expected.ncol - 1 do
        local wanted, got = reference.round(element_type, expected[k]), actual[k]
        if got ~= wanted and (got == got or wanted == wanted) then
            local is_close = wanted - wanted == 0
                and math.abs(got - wanted) <= allowed_error(case, element_type, wanted, elements)
            if not is_close then error(("element %d is %.17g, not %.17g"):format(k, got, wanted), 0) end
        end
    end
end

local function run_form(case, form, device, element_type, operands, expected)
    local arguments, guards, elements = {}, {}, 0
    for k, operand in ipairs(operands) do
        arguments[k] = operand
        if type(operand) == "table" then
            arguments[k], guards[#guards + 1] = reference.guarded(device[operand.element_type or element_type], operand)
            elements = elements + operand.nrow * operand.ncol
        end
    end
    local result_type = case.result or not reference.is_floating(element_type) and case.integer_result or element_type
    if form == "into" then
        local junk = reference.matrix(expected.nrow, expected.ncol, function() return 0 / 0 end)
        local destination, check_guards = reference.guarded(device[result_type], junk)
        table.insert(arguments, 1, destination)
        table.insert(guards, check_guards)
    end

    local result = (case.call or arguments[1][case.name])(unpack(arguments))
    if form ~= "new" then
        assert(case.returns_other or rawequal(result, arguments[1]), "the receiver was not returned")
        result = arguments[1]
    end
    if type(expected) == "number" then
        assert_matches(
            case,
            "Double",
            { nrow = 1, ncol = 1, [0] = expected },
            { nrow = 1, ncol = 1, [0] = result },
            elements
        )
    else
        assert(case.call or getmetatable(result) == device[result_type], "the result has the wrong class")
        assert_matches(case, result_type, expected, reference.of(result), elements)
    end
    for _, check_guards in ipairs(guards) do
        check_guards()
    end
    if form == "new" then assert_matches({}, element_type, operands[1], reference.of(arguments[1])) end
end

local function run_case(case, device, element_type)
    for number, shape in ipairs(shapes_for(element_type)) do
        local operands =
            { case.operands(drawer(element_type, number % 2 == 0 and shape[1] < 1000), shape[1], shape[2]) }
        local expected = case.expect(unpack(operands))
        for _, form in ipairs(case.forms) do
            local passed, problem = pcall(run_form, case, form, device, element_type, operands, expected)
            if not passed then
                error(("%s, %dx%d, form %s: %s"):format(element_type, shape[1], shape[2], form, problem), 0)
            end
        end
    end
end

support.on_each_device("an op", function(device)
    for number, case in ipairs(cases) do
        it(("matches the reference: %s (case %d)"):format(case.name, number), function()
            math.randomseed(number)
            for _, element_type in ipairs(case.floating and support.FLOATING or support.TYPES) do
                run_case(case, device, element_type)
            end
            if not case.floating then return end
            support.raises(function() run_case(case, device, "Int") end, "needs a floating type", "m:to(")
        end)
    end
end)

describe("the table of cases", function()
    it("lacks only the methods that other specs cover", function()
        local covered = {}
        for name in
            ([[nrow ncol stride dim get set get_elem set_elem get_dataref_value totable rows cols free to
            new_to_host uniform normal save copy_to copy_toh copy_tod copy_fromh copy_fromd]]):gmatch("%S+")
        do
            covered[name] = true
        end
        for _, case in ipairs(cases) do
            covered[case.name] = true
        end
        for name in pairs(require("nerv.native").matrix) do
            assert(covered[name], name .. " has no case")
        end
    end)
end)
