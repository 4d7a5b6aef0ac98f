-- The part of an HTK configuration file that changes features as they are read.
local checks = require("nerv.checks")
local errors = require("nerv.errors")
local native = require("nerv.native")
local nerv = require("nerv.namespace")

local htk_config = {}

-- Each order of differences: its qualifier, and the setting that gives its window.
local ORDERS = { { "D", "DELTAWINDOW" }, { "A", "ACCWINDOW" }, { "T", "THIRDWINDOW" } }
local DEFAULT_WINDOW = 2

local function qualifiers_of(kind)
    local qualifiers = {}
    for letter in kind:gmatch("_(%w)") do
        qualifiers[letter] = true
    end
    return qualifiers
end

-- A line is "[MODULE:] NAME = VALUE".
local function read_settings(path)
    local settings = {}
    for number, line in ipairs(native.files.read_lines(path)) do
        local words = line:gsub("#.*", ""):upper()
        local name, value = words:match("([%w_]+)%s*=%s*[\"']?([^%s\"']*)")
        if name then
            settings[name] = value
        elseif words:find("%S") then
            errors.raise("TNetReader: %s: line %d is not NAME = VALUE", path, number)
        end
    end
    return settings
end

local function deltas_of(m, window)
    return nerv.speech.deltas(m, { delta_order = 1, delta_window = window }):cols(m:ncol(), 2 * m:ncol())
end

-- HTK leaves the energy, which is the last column, as it is.
local function remove_mean(statics, has_energy)
    local cepstra = statics:cols(0, statics:ncol() - (has_energy and 1 or 0))
    cepstra:add(cepstra, cepstra:colmean(), 1, -1)
end

---Reads a configuration, and returns a function that gives features the qualifiers _D, _A, _T and _Z that its
---TARGETKIND has and their own kind lacks. That function may change the matrix that it is given.
---@param path string
---@return fun(features: nerv.Matrix, kind: string): nerv.Matrix
function htk_config.converter(path)
    local settings = read_settings(path)
    local wanted, windows = qualifiers_of(settings.TARGETKIND or ""), {}
    for order, names in ipairs(ORDERS) do
        local letter, setting = names[1], names[2]
        if wanted[letter] and #windows < order - 1 then
            errors.raise("TNetReader: %s: TARGETKIND has _%s without _%s", path, letter, ORDERS[order - 1][1])
        end
        local window = tonumber(settings[setting]) or settings[setting] or DEFAULT_WINDOW
        windows[order] = wanted[letter] and checks.value("TNetReader: " .. path, setting, window, checks.count) or nil
    end

    return function(features, kind)
        local present = qualifiers_of(kind)
        local orders = (present.D and 1 or 0) + (present.A and 1 or 0) + (present.T and 1 or 0)
        local width = math.floor((features:ncol() + (present.N and 1 or 0)) / (orders + 1))
        if wanted.Z and not present.Z and features:nrow() > 0 then
            remove_mean(features:cols(0, width - (present.N and 1 or 0)), present.E and not present.N)
        end
        -- Unlike Kaldi's, each order is the deltas of the one before it.
        for order = orders + 1, #windows do
            local last = features:cols(features:ncol() - width, features:ncol())
            features = nerv.hcat({ features, deltas_of(last, windows[order]) })
        end
        return features
    end
end

return htk_config
