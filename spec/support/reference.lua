-- Matrices and rounding in plain Lua doubles, for the library to be checked against.
local reference = {}

local FORMATS = {
    Half = { digits = 11, least = -24, most = 65504 },
    BFloat16 = { digits = 8, least = -133, most = (2 - 2 ^ -7) * 2 ^ 127 },
    Float = { digits = 24, least = -149, most = (2 - 2 ^ -23) * 2 ^ 127 },
    Double = { digits = 53, least = -1074, most = math.huge },
}
local RANGES = {
    Byte = { 0, 255 },
    Char = { -128, 127 },
    Short = { -2 ^ 15, 2 ^ 15 - 1 },
    Int = { -2 ^ 31, 2 ^ 31 - 1 },
    Long = { -2 ^ 63, 2 ^ 63 },
}

function reference.is_floating(element_type) return FORMATS[element_type] ~= nil end

---The distance between neighbouring values of a floating type around x.
function reference.spacing(element_type, x)
    local format = FORMATS[element_type]
    local _, exponent = math.frexp(x)
    return math.ldexp(1, x == 0 and format.least or math.max(exponent - format.digits, format.least))
end

---What x becomes in an element of this type.
function reference.round(element_type, x)
    if element_type == "Bool" then return x ~= 0 and 1 or 0 end
    local range = RANGES[element_type]
    if range then return x ~= x and 0 or math.max(range[1], math.min(range[2], (math.modf(x)))) end
    if element_type == "Double" or x - x ~= 0 then return x end
    local spacing = reference.spacing(element_type, x)
    local steps = math.abs(x) / spacing
    local whole = math.floor(steps)
    if steps - whole > 0.5 or (steps - whole == 0.5 and whole % 2 == 1) then whole = whole + 1 end
    local size = whole * spacing > FORMATS[element_type].most and math.huge or whole * spacing
    return x < 0 and -size or size
end

---A table with `nrow`, `ncol`, and `value(i, j)` at index `i * ncol + j`.
function reference.matrix(nrow, ncol, value)
    local m = { nrow = nrow, ncol = ncol }
    for i = 0, nrow - 1 do
        for j = 0, ncol - 1 do
            m[i * ncol + j] = value(i, j)
        end
    end
    return m
end

---Element (i, j) of a matrix, or of a row, a column or a number that is broadcast.
function reference.at(m, i, j)
    if type(m) == "number" then return m end
    return m[(m.nrow == 1 and 0 or i) * m.ncol + (m.ncol == 1 and 0 or j)]
end

function reference.of(matrix)
    local values = matrix:to(nerv.MMatrixDouble)
    local cells, ncol = values:ptr(), values:ncol()
    return reference.matrix(values:nrow(), ncol, function(i, j) return cells[i * ncol + j] end)
end

---A matrix with these values, as a view at a random place within a larger one. The second result asserts that
---nothing around the view has changed.
function reference.guarded(Class, values)
    local function margin() return math.max(0, math.random(-3, 5)) end
    local top, left, right = math.random(0, 2), margin(), margin()
    local whole = Class(top + values.nrow + 1, left + values.ncol + right):fill(77)
    local view = whole:rows(top, top + values.nrow):cols(left, left + values.ncol)
    view:generate(function(i, j) return values[i * values.ncol + j] end)
    local guard = Class(1, 1):fill(77):get(0, 0)

    local function check_guards()
        local bottom, width = top + values.nrow, whole:ncol()
        local borders = { whole:rows(0, top), whole:rows(bottom, bottom + 1), whole:cols(0, left) }
        table.insert(borders, whole:cols(width - right, width))
        for _, border in ipairs(borders) do
            local cells = reference.of(border)
            for k = 0, cells.nrow * cells.ncol - 1 do
                assert(cells[k] == guard, "a cell outside the view was written")
            end
        end
    end
    return view, check_guards
end

return reference
