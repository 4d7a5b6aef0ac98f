-- Test signals, and the recorded answers that the speech specs compare with.
local signals = {}

---A rising tone over an offset and noise, as `count` rows of one 16-bit sample. The noise is the same on any machine.
function signals.chirp(count, seed)
    local rows, state = {}, seed or 1
    for i = 1, count do
        state = state * 16807 % 2147483647
        local x = 0.02 + 0.3 * math.sin(0.2 * i + 0.0011 * i * i) + 0.2 * (state / 2147483647 - 0.5)
        rows[i] = { math.floor(x * 32768) / 32768 }
    end
    return rows
end

---Seeded rows of `ncol` values, whose columns differ in mean and in spread.
function signals.features(nrow, ncol, seed)
    local noise, rows = signals.chirp(nrow * ncol, seed), {}
    for i = 1, nrow do
        rows[i] = {}
        for j = 1, ncol do
            rows[i][j] = j % 5 + (1 + j % 3) * 4 * noise[(i - 1) * ncol + j][1]
        end
    end
    return rows
end

---The same values in a view with NaN all around it.
function signals.strided(class, rows)
    local nrow, ncol = #rows, #rows[1]
    local view = class(nrow + 2, ncol + 3):fill(0 / 0):rows(1, nrow + 1):cols(2, ncol + 2)
    view:copy_from(class(rows))
    return view
end

---Kaldi's `--name=value` words as a table of options.
function signals.options(words)
    local options = {}
    for name, value in words:gmatch("%-%-([%w-]+)=(%S+)") do
        local is_flag = value == "true" or value == "false"
        options[name:gsub("-", "_")] = not is_flag and (tonumber(value) or value) or value == "true"
    end
    return options
end

---The numbers on each line that has any.
function signals.parse_rows(text)
    local rows = {}
    for line in text:gmatch("[^\n]+") do
        local row = {}
        for word in line:gmatch("%S+") do
            row[#row + 1] = tonumber(word)
        end
        if #row > 0 then rows[#rows + 1] = row end
    end
    return rows
end

return signals
