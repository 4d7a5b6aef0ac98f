-- Working matrices whose storage only grows. Batches of many sizes then share it, and so do their captured graphs.
local by_owner = setmetatable({}, { __mode = "k" })

-- A graph keeps outgrown storage alive. Growing by a factor bounds the sum of it.
local GROWTH = 1.5

local function room_for(needed, held) return needed <= held and held or math.max(needed, math.ceil(GROWTH * held)) end

---A matrix of this shape, whose contents last until the owner asks for that name in another shape.
---@param owner table
---@param name any
---@param Class nerv.MatrixClass
---@param nrow integer
---@param ncol integer
---@return nerv.Matrix
return function(owner, name, Class, nrow, ncol)
    by_owner[owner] = by_owner[owner] or {}
    local kept = by_owner[owner][name]
    if not kept or getmetatable(kept.whole) ~= Class then
        kept = { whole = Class(nrow, ncol) }
        by_owner[owner][name] = kept
    end
    if kept.nrow ~= nrow or kept.ncol ~= ncol then
        local rows, cols = kept.whole:nrow(), kept.whole:ncol()
        if nrow > rows or ncol > cols then kept.whole = Class(room_for(nrow, rows), room_for(ncol, cols)) end
        kept.view, kept.nrow, kept.ncol = kept.whole:rows(0, nrow):cols(0, ncol), nrow, ncol
    end
    return kept.view
end
