-- Where the manual's examples run: the files that they may read, and a check of what they print.
local has_font = require("spec.support.has_font")
local lfs = require("lfs")

local samples = {}

local RATE, FRAMES, COLUMNS, CLASSES = 8000, { 30, 40, 50 }, 40, 10

---Fills the current folder.
---@param checkout string
function samples.write(checkout)
    local sweep = nerv.MMatrixFloat(RATE, 1):generate(function(i) return 0.3 * math.sin(0.2 * i + 1e-4 * i * i) end)
    nerv.save("seven.wav", sweep, { rate = RATE })
    local features, labels = {}, {}
    for k, frames in ipairs(FRAMES) do
        features["utt" .. k] = nerv.MMatrixFloat(frames, COLUMNS):normal()
        labels["utt" .. k] = nerv.MMatrixInt(1, frames):generate(function(_, j) return j % CLASSES end)
    end
    nerv.save("ark,scp:feats.ark,feats.scp", features)
    nerv.save("ali.ark", labels)
    assert(lfs.link(checkout .. "/examples", "examples", true))
    assert(lfs.link(checkout .. "/nerv", "nerv", true))
end

---Why code that starts with such a mark as "needs a GPU" cannot run here, or nil.
---@param mark string
---@return string?
function samples.obstacle(mark)
    if mark:find("^%W*needs a GPU") and not nerv.cuda.available() then return "no GPU" end
    if mark:find("^%W*needs a font") and not has_font() then return "no font" end
    if mark:find("^%W*needs MPI") and os.execute("command -v mpirun >/dev/null") ~= 0 then return "no MPI" end
end

---The first text after a `-->` in the code that the output lacks, or nil. They count in order, and spaces do not.
local function missing_output(code, output)
    local printed, at = output:gsub("%s+", " "), 1
    for promised in code:gmatch("%-%-> ([^\n]+)") do
        local _, last = printed:find(promised:gsub("%s+", " "), at, true)
        if not last then return promised end
        at = last + 1
    end
end

---Runs compiled code. Returns its error, or what it promised to print and did not, or nil.
---@param chunk function
---@param code string
---@return string?
function samples.fault_of(chunk, code)
    local stdout, plain_print, output = io.stdout, print, assert(io.tmpfile())
    local function redirect(file, printer)
        io.output(file)
        rawset(io, "stdout", file)
        rawset(_G, "print", printer)
    end
    redirect(output, function(...)
        for k = 1, select("#", ...) do
            output:write(tostring((select(k, ...))), "\n")
        end
    end)
    local succeeded, message = pcall(chunk)
    redirect(stdout, plain_print)
    local printed = output:seek("set") and output:read("*a")
    output:close()
    if not succeeded then return tostring(message) end
    local missing = missing_output(code, printed)
    return missing and ("%q is not in %q"):format(missing, printed)
end

return samples
