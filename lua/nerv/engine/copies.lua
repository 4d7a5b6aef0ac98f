-- Copies of parameters as products read them. The GPU's are perhaps in BFloat16, and padded with zeros. The host's are
-- packed in panels.
local class = require("nerv.class")
local native = require("nerv.native")
local precision = require("nerv.engine.precision")

---@class nerv.ParameterCopies
---@field private kept table<nerv.Matrix, { whole: nerv.Matrix, copy: nerv.Matrix, version: number? }>
---@field private packed table<nerv.Matrix, { version: number, [string]: nerv.Matrix }>
---@overload fun(): nerv.ParameterCopies
local Copies = class.internal("nerv.ParameterCopies")

function Copies:__init()
    self.kept, self.packed = setmetatable({}, { __mode = "k" }), setmetatable({}, { __mode = "k" })
end

---Makes the copy, or makes it anew if anything but a program has touched the original.
---@param original nerv.Matrix
---@param Class nerv.MatrixClass
function Copies:refresh(original, Class)
    local kept = self.kept[original]
    if not kept or getmetatable(kept.copy) ~= Class then
        local nrow, ncol = original:nrow(), original:ncol()
        local whole = Class(precision.padded(nrow), precision.padded(ncol))
        kept = { whole = whole, copy = whole:rows(0, nrow):cols(0, ncol) }
        self.kept[original] = kept
    end
    -- A script's own graph is replayed without this check, so it must always copy.
    if kept.version ~= native.core.version(original) or native.cuda.is_capturing() then
        kept.copy:copy_from(original)
    end
end

---@param original nerv.Matrix
function Copies:mark(original) self.kept[original].version = native.core.version(original) end

---@param original nerv.Matrix
---@return nerv.Matrix? copy
---@return nerv.Matrix? whole the same with its padding
function Copies:of(original)
    local kept = self.kept[original]
    if kept then return kept.copy, kept.whole end
end

---The panels of a matrix. They are made anew if anything but a program has touched it.
---@param original nerv.Matrix
---@param is_turned boolean
---@param groups integer
---@param rounding string
---@return nerv.Matrix
function Copies:panels(original, is_turned, groups, rounding)
    local forms, form = self.packed[original], (is_turned and "T" or "N") .. groups .. rounding
    if not forms or forms.version ~= native.core.version(original) then
        forms = {}
        self.packed[original] = forms
    end
    if not forms[form] then
        forms[form] = native.panels.pack(original, is_turned, groups, rounding)
        self:mark_panels(original)
    end
    return forms[form] --[[@as nerv.Matrix]]
end

---@param original nerv.Matrix
function Copies:mark_panels(original) self.packed[original].version = native.core.version(original) end

return Copies
