-- Values in nested tables. A table with a metatable is an object, and is not looked into.
local checks = require("nerv.checks")

local tree = {}

---@param value any
---@return boolean
function tree.is_branch(value) return type(value) == "table" and not getmetatable(value) end

---Whether a value is a table of things by name, and not a list.
---@param value any
---@return boolean
function tree.is_named(value) return tree.is_branch(value) and type(next(value)) == "string" and value[1] == nil end

---@param branch table
---@return any[] keys in a fixed order: the list's, and then the others
function tree.keys(branch)
    local keys, others = {}, nil
    for k = 1, #branch do
        keys[#keys + 1] = type(branch[k]) ~= "nil" and k or nil
    end
    for key in pairs(branch) do
        if type(key) ~= "number" or key % 1 ~= 0 or key < 1 or key > #branch then
            others = others or {}
            others[key] = true
        end
    end
    for _, key in ipairs(others and checks.sorted_keys(others) or {}) do
        keys[#keys + 1] = key
    end
    return keys
end

-- A table that lies inside itself is a leaf there.
local function map(value, change, key, shares, open)
    if not tree.is_branch(value) or open[value] then return (change(value, key)) end
    local copy, is_same = {}, shares
    open[value] = true
    for _, inner in ipairs(tree.keys(value)) do
        copy[inner] = map(value[inner], change, inner, shares, open)
        is_same = is_same and rawequal(copy[inner], value[inner])
    end
    open[value] = nil
    return is_same and value or copy
end

---Tables like these, with `change(leaf, key)` in place of each leaf.
---@param value any
---@param change fun(leaf: any, key: any): any
---@return any
function tree.map(value, change) return map(value, change, nil, false, {}) end

---As `map`, but a table in which nothing changes is not copied.
---@param value any
---@param change fun(leaf: any, key: any): any
---@return any
function tree.changed(value, change) return map(value, change, nil, true, {}) end

---Keeps an eye on what `changed` has made of some tables.
---@param original any
---@param copy any
---@return fun(): { table: table, key: any }[], any[] find_writes gives the originals' places, and the new values
function tree.watch(original, copy)
    local copies = {}
    local function note(from, to)
        if rawequal(from, to) or not tree.is_branch(from) then return end
        local before = {}
        for key, value in pairs(to) do
            before[key] = value
            note(from[key], value)
        end
        table.insert(copies, { from, to, before })
    end
    note(original, copy)
    return function()
        local places, values = {}, {}
        for _, noted in ipairs(copies) do
            local from, to, before = unpack(noted)
            local function add(key)
                places[#places + 1] = { table = from, key = key }
                values[#places] = to[key]
            end
            for _, key in ipairs(tree.keys(to)) do
                if not rawequal(to[key], before[key]) then add(key) end
            end
            for key in pairs(before) do
                if type(to[key]) == "nil" then add(key) end
            end
        end
        return places, values
    end
end

---@param value any
---@return any[] leaves in the order in which `map` meets them
function tree.leaves(value)
    local found = {}
    tree.map(value, function(leaf) found[#found + 1] = leaf end)
    return found
end

---Tables like `shape`, with these leaves in place of its own.
---@param shape any
---@param leaves any[]
---@return any
function tree.filled(shape, leaves)
    local taken = 0
    return tree.map(shape, function()
        taken = taken + 1
        return leaves[taken]
    end)
end

---A call's arguments or results, as a table that keeps their number.
---@param ... any
---@return table
function tree.pack(...) return { n = select("#", ...), ... } end

---@param packed table
---@return any ...
function tree.unpack(packed) return unpack(packed, 1, packed.n) end

return tree
