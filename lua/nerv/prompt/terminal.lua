-- Input from a terminal, with editing, completion and history.
local history = require("nerv.prompt.history")
local native = require("nerv.native")
local style = require("nerv.style")
local syntax = require("nerv.prompt.syntax")

local terminal = {}

local INDENT, MAX_LISTED = "    ", 200
local BRACKET_PASTES, PLAIN_PASTES, CLEAR_LINE, LINE_UP = "\27[?2004h", "\27[?2004l", "\r\27[K", "\27[A"

local function prompt_for(lines) return style.paint("green", #lines == 0 and "nerv>" or "  ...") .. " " end

local function send(...)
    if style.is_screen(style.STDOUT) then io.stdout:write(...) end
    io.stdout:flush()
end

local function common_start(words)
    local first, last, length = words[1], words[#words], 0
    while length < #first and first:byte(length + 1) == last:byte(length + 1) do
        length = length + 1
    end
    -- Not half of a character.
    return length == #first and first or (first:sub(1, length + 1):gsub("[^\128-\191][\128-\191]*$", ""))
end

---@return string inserted
---@return string? shown below the line
local function on_tab(before, scope)
    if before:find("^%s*$") or before:find("\n%s*$") then return INDENT end
    local start, offers = require("nerv.prompt.complete")(before, scope:values())
    if #offers == 0 then return "" end
    local more = common_start(offers):sub(#start + 1)
    if more ~= "" or #offers == 1 then return more end
    local listed = style.columns({ unpack(offers, 1, math.min(#offers, MAX_LISTED)) }, style.width())
    return "", #offers > MAX_LISTED and ("%s\n... %d more"):format(listed, #offers - MAX_LISTED) or listed
end

---Takes back the step of indentation that was typed for a line which then turned out to close a block.
local function outdented(line, lines, start)
    local word = line:match("^ *(%a+)") or line:match("^ *(.)")
    local closes = (" end else elseif until } ) "):find(" " .. (word or "") .. " ", 1, true)
    if not closes or #start < #INDENT or line:match("^ *") ~= start then return line end
    if #line + #"nerv> " < style.width() then
        send(LINE_UP, CLEAR_LINE, prompt_for(lines), line:sub(#INDENT + 1), "\n")
    end
    return line:sub(#INDENT + 1)
end

---Shows a paste's whole lines and adds them to `lines`. Returns the rest, which is still to be edited.
local function take_paste(text, lines)
    send(CLEAR_LINE)
    for line in text:gmatch("([^\n]*)\n") do
        io.stdout:write(prompt_for(lines), line:gsub("[^%C\t]", "?"), "\n")
        lines[#lines + 1] = line
    end
    return text:match("[^\n]*$")
end

---Opens the editor.
---@return boolean opened
---@return string? problem
function terminal.open()
    -- libedit drops the characters that its locale lacks.
    local locale = os.setlocale("", "ctype")
    if not locale or locale == "C" then os.setlocale("C.UTF-8", "ctype") end
    local opened, problem = pcall(native.editor.open)
    for _, entry in ipairs(opened and history.read() or {}) do
        native.editor.remember(entry)
    end
    return opened, problem
end

---Adds a line to `lines`, or several if they are pasted.
---@param lines string[] of the input so far
---@param scope nerv.Scope
---@return "line"|"cancel"|"end"
function terminal.read(lines, scope)
    -- A screen's width of spaces wraps to a new line only if some output has not ended its own.
    if #lines == 0 then send((" "):rep(style.width()), CLEAR_LINE) end
    -- Lines that come faster than they are read are pasted, and have their own indentation.
    local indents = #lines > 0 and not native.editor.input_is_waiting()
    local start = INDENT:rep(indents and syntax.indentation(table.concat(lines, "\n") .. "\n") or 0)
    while true do
        local prompt = prompt_for(lines):gsub("\27%[%d+m", "\1%0\1")
        send(native.editor.is_vi() and "" or BRACKET_PASTES)
        -- Ctrl-V makes libedit take a control character as text.
        local event, text = native.editor.read(
            prompt,
            start:gsub("%c", "\22%0"),
            function(before) return on_tab(before, scope) end
        )
        send(PLAIN_PASTES)
        if event == "line" then lines[#lines + 1] = outdented(text:gsub("\n$", ""), lines, indents and start or "") end
        if event ~= "paste" then return event end
        start, indents = take_paste(text, lines), false
    end
end

local latest

---@param input string
function terminal.remember(input)
    local entry = input:match("^%s*(.*%S)")
    if not entry or entry == latest or entry:find("%z") then return end
    latest = entry
    native.editor.remember(entry)
    history.append(entry)
end

return terminal
