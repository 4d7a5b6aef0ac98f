-- Compiles input so that its top-level locals last, and its bare expressions are shown.
--
-- After each `local` statement a closure captures the new variables. Later input declares the same names as upvalues,
-- which are then joined to the closure's. So they are true locals: functions share them, and a new `local` shadows one.
local class = require("nerv.class")
local new_environment = require("nerv.prompt.environment")
local syntax = require("nerv.prompt.syntax")

---@class nerv.Scope
---@field _cells table<string, { closure: function, index: integer }>
---@field _environment table
---@field _show function
---@overload fun(show: function): nerv.Scope
local Scope = class.internal("nerv.Scope")

local function upvalues(closure)
    local index = 0
    return function()
        index = index + 1
        return debug.getupvalue(closure, index), index
    end
end

---@param show function takes the values of an expression
function Scope:__init(show)
    self._cells, self._environment, self._show = {}, new_environment(), show
end

---The values of the locals, and of the variables that hide Lua's own, by name.
---@return table<string, any>
function Scope:values()
    local values = {}
    for name, value in pairs(self._environment) do
        values[name] = value
    end
    for name, cell in pairs(self._cells) do
        values[name] = select(2, debug.getupvalue(cell.closure, cell.index))
    end
    return values
end

---@param name string
function Scope:forget(name) self._cells[name] = nil end

local function capture(statement)
    local names = statement.locals
    return names and (" _nerv_keep(function() return %s end);"):format(table.concat(names, ",")) or ""
end

local function shown(text)
    local expression, semicolon = text:match("^(.-)(;?)$")
    return ("%s(%s);"):format(semicolon == "" and "_nerv_show" or "_nerv_drop", expression)
end

---`code` with each statement replaced by `rewrite(text, statement, the next one)`, on the same lines.
local function rewritten(code, rewrite)
    local statements, parts, at = syntax.statements(code), {}, 1
    for k, statement in ipairs(statements) do
        local text = rewrite(code:sub(statement.first, statement.last), statement, statements[k + 1])
        parts[k], at = code:sub(at, statement.first - 1) .. text, statement.last + 1
    end
    return table.concat(parts) .. code:sub(at)
end

local function mentioned_locals(scope, code)
    local names, seen = {}, {}
    for name in code:gmatch("[%w_\128-\255]+") do
        if scope._cells[name] and not seen[name] then names[#names + 1] = name end
        seen[name] = true
    end
    return names
end

---@return function? chunk
---@return string? problem
local function link(scope, code, chunk_name)
    local names = { "_nerv_keep", "_nerv_show", "_nerv_drop", unpack(mentioned_locals(scope, code)) }
    local source = ("local %s = ...; return function(...) %s\nend"):format(table.concat(names, ","), code)
    local outer, problem = loadstring(source, chunk_name)
    if not outer then return nil, problem end
    local function keep(closure)
        for name, index in upvalues(closure) do
            scope._cells[name] = { closure = closure, index = index }
        end
    end
    local chunk = setfenv(outer, scope._environment)(keep, scope._show, function() end)
    for name, index in upvalues(chunk) do
        local cell = scope._cells[name]
        if cell then debug.upvaluejoin(chunk, index, cell.closure, cell.index) end
    end
    return chunk
end

local function is_cut_short(problem) return problem ~= nil and problem:find("near '<eof>'$") ~= nil end

local function is_open_block(problem)
    return is_cut_short(problem) and not problem:find("'=' expected", 1, true) and not problem:find("syntax error")
end

---The compiler's complaint, about the user's words and not ours, and about an expression if that was meant.
local function as_typed(code, problem)
    if problem:find("_nerv_", 1, true) then return select(2, loadstring(code, "=stdin")) or problem end
    local is_expression = problem:find("'=' expected", 1, true) or not code:find("^%s*[%a_(:-]")
    return is_expression and #syntax.statements(code) == 1 and select(2, loadstring("return " .. code, "=stdin"))
        or problem
end

---Compiles what was typed. It is never compiled to machine code, where Ctrl-C could not stop it.
---@param code string
---@return function? chunk
---@return string? problem
---@return boolean? unfinished more lines may mend it
function Scope:compile(code)
    -- The compiler alone can tell that a block is still open, which spares a long one being cut up at every line.
    local _, first_problem = loadstring(code .. "\n", "=stdin")
    if is_open_block(first_problem) then return nil, first_problem, true end
    local unfinished_expression
    local function with_expressions(text, statement, following)
        local expression, problem = loadstring("return " .. text, "=stdin")
        if not following and is_cut_short(problem) then unfinished_expression = problem end
        if not expression then return text end
        if not following then return shown(text) end
        -- A call is a statement. Two values on one line are a mistake, which the compiler will name.
        local ends_line = text:find(";$") or code:sub(statement.last, following.first):find("\n")
        return ends_line and not loadstring(text) and shown(text) or text
    end
    local plain = rewritten(code .. "\n", with_expressions)
    local valid, problem = loadstring(plain, "=stdin")
    if not valid then
        problem = unfinished_expression or as_typed(code .. "\n", problem)
        return nil, problem, is_cut_short(problem)
    end
    local chunk, too_large = link(self, rewritten(plain, function(text, s) return text .. capture(s) end), "=stdin")
    if chunk then jit.off(chunk, true) end
    return chunk, too_large
end

---As `loadfile`, but the script's top-level locals become the prompt's.
---@param path string
---@return function? chunk
---@return string? problem
function Scope:load_script(path)
    local plain, problem = loadfile(path)
    local file = plain and io.open(path, "rb")
    if not file then return nil, problem end
    local code = file:read("*a"):gsub("^\239\187\191", ""):gsub("^#[^\n]*", "")
    file:close()
    -- Bytecode has no names to keep, and a pipe cannot be read twice.
    if code == "" or code:find("^\27") then return plain end
    return link(self, rewritten(code, function(text, statement) return text .. capture(statement) end), "@" .. path)
end

return Scope
