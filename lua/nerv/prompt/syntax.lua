-- As much of Lua's grammar as the prompt needs: tokens, how deep they nest, and where top-level statements end.
local syntax = {}

---@class nerv.Token
---@field kind string "name", "number", "string", "comment", or else the keyword or symbol itself
---@field first integer
---@field last integer
---@field unfinished boolean? a string or comment that the text ends in

---@class nerv.Statement
---@field first integer
---@field last integer
---@field locals string[]? the names that it declares

local function set_of(words)
    local set = {}
    for word in words:gmatch("%S+") do
        set[word] = true
    end
    return set
end

syntax.KEYWORDS = set_of(
    "and break do else elseif end false for function goto if in local nil not or repeat return then true until while"
)

-- `for` and `while` open their blocks, so the `do` that follows them does not.
local OPENS, CLOSES = set_of("( [ { function if repeat for while do"), set_of(") ] } end until")
local ENDS_VALUE = set_of("name number string ) ] } end true false nil ... break")
local STARTS_AFRESH = set_of("name number local function if for while repeat do return goto true false nil not #")

---The end of a string that opens with a quote at `first`, or nil.
local function end_of_quoted(code, first)
    local quote, at = code:sub(first, first), first
    while true do
        local found = code:find("[\\" .. quote .. "]", at + 1)
        if not found or code:sub(found, found) == quote then return found end
        at = found + 1
    end
end

---@return string kind
---@return integer? last nil if the token is unfinished
local function token_at(code, at)
    local dashes, level = code:match("^(%-?%-?)%[(=*)%[", at)
    if level and dashes ~= "-" then
        return dashes == "" and "string" or "comment", select(2, code:find("]" .. level .. "]", at, true))
    end
    if code:find("^%-%-", at) then return "comment", code:find("\n", at, true) end
    if code:find("^[\"']", at) then return "string", end_of_quoted(code, at) end
    local number = code:match("^%.?%d[%w.]*", at)
    if number then return "number", at + #number - 1 end
    local word = code:match("^[%w_\128-\255]+", at)
    if word then return syntax.KEYWORDS[word] and word or "name", at + #word - 1 end
    local symbol = code:match("^%.%.?%.?", at) or code:sub(at, at)
    return symbol, at + #symbol - 1
end

---@param code string
---@return nerv.Token[]
function syntax.tokens(code)
    local tokens, at = {}, code:find("%S")
    while at do
        local kind, last = token_at(code, at)
        tokens[#tokens + 1] = { kind = kind, first = at, last = last or #code, unfinished = not last }
        at = last and code:find("%S", last + 1)
    end
    return tokens
end

---Returns a function that takes each token in turn, and gives the number of blocks and brackets open after it.
local function nesting()
    local open = {}
    return function(token)
        local kind, innermost = token.kind, open[#open]
        if kind == "do" and (innermost == "for" or innermost == "while") then
            open[#open] = kind
        elseif OPENS[kind] then
            open[#open + 1] = kind
        elseif CLOSES[kind] then
            open[#open] = nil
        end
        return #open
    end
end

---How many steps the next line should be indented: one for each line that left something open.
---@param code string
---@return integer
function syntax.indentation(code)
    local depth_after, opened_on, steps = nesting(), {}, 0
    for _, token in ipairs(syntax.tokens(code)) do
        if token.unfinished and token.kind == "string" then return 0 end
        local depth = depth_after(token)
        opened_on[depth + 1] = nil
        if depth > 0 then opened_on[depth] = opened_on[depth] or code:find("\n", token.last, true) or #code end
    end
    for depth, line in ipairs(opened_on) do
        if line ~= opened_on[depth - 1] then steps = steps + 1 end
    end
    return steps
end

local function declared_names(code, tokens, at)
    local function text(token) return code:sub(token.first, token.last) end
    local function is(k, kind) return tokens[k] and tokens[k].kind == kind end
    if is(at, "function") then return { is(at + 1, "name") and text(tokens[at + 1]) or nil } end
    local names = {}
    while is(at, "name") do
        names[#names + 1] = text(tokens[at])
        if not is(at + 1, ",") then break end
        at = at + 2
    end
    return names
end

---The top-level statements, of which any may be a bare expression. Each includes its semicolon.
---@param code string
---@return nerv.Statement[]
function syntax.statements(code)
    local tokens = {}
    for _, token in ipairs(syntax.tokens(code)) do
        if token.kind ~= "comment" or token.unfinished and code:find("^%-%-%[=*%[", token.first) then
            tokens[#tokens + 1] = token
        end
    end
    local statements, depth_after, depth, before = {}, nesting(), 0, ";"
    for k, token in ipairs(tokens) do
        if depth == 0 and (before == ";" or ENDS_VALUE[before] and STARTS_AFRESH[token.kind]) then
            local locals = token.kind == "local" and declared_names(code, tokens, k + 1) or nil
            statements[#statements + 1] = { first = token.first, locals = locals }
        end
        statements[#statements].last, depth, before = token.last, depth_after(token), token.kind
    end
    return statements
end

return syntax
