local lfs = require("lfs")
local support = require("spec.support")

local pages = { "README.md" }
for _, name in ipairs(nerv.list_folder("docs")) do
    if name:find("%.md$") then pages[#pages + 1] = "docs/" .. name end
end

local function run(page) return support.nerv("spec/docs/run_page.lua", support.scratch_folder(), page) end

local function anchors_of(path)
    local anchors = {}
    for heading in support.read_file(path):gmatch("\n#+ ([^\n]+)") do
        anchors[heading:lower():gsub("[^%w _-]", ""):gsub(" ", "-")] = true
    end
    return anchors
end

describe("the manual", function()
    for _, page in ipairs(pages) do
        -- The reference's blocks are the help's examples, which help_spec.lua runs.
        if page ~= "docs/reference.md" then
            it("has code blocks that run, in " .. page, function()
                local result = run(page)
                assert(result.status == 0, result.err)
            end)
        end
    end

    it("would be caught with a block that fails, prints something else or is never run", function()
        for block, message in pairs({
            ["```lua\nnerv.nothing()\n```"] = "page.md:2: ",
            ["```lua\nprint(1 + 1) --> 3\n```"] = '"3" is not in',
            ["```sh\nfalse | true\n```"] = "the commands failed",
            ["```\nx\n```"] = "mark this block",
        }) do
            local result = run(support.write_file(support.scratch_folder() .. "/page.md", block))
            assert.truthy(result.status == 1 and result.err:find(message, 1, true), block)
        end
    end)

    it("has links that lead somewhere, and one from the README to each page", function()
        local known = {}
        for _, page in ipairs(pages) do
            local prose = support.read_file(page):gsub("```.-```", ""):gsub("`[^`\n]*`", "")
            for file, anchor in prose:gmatch("%]%(([^:#)]*)#?([^:)]*)%)") do
                local path = file == "" and page or page:match("^(.-)[^/]*$") .. file
                known[path] = known[path] or lfs.attributes(path) and (path:find("%.md$") and anchors_of(path) or {})
                local is_there = known[path] and (anchor == "" or known[path][anchor])
                assert(is_there, ("%s links to %s#%s"):format(page, file, anchor))
            end
            assert(page == "README.md" or known[page], "the README does not link to " .. page)
        end
    end)
end)
