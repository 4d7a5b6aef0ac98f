-- What a release has published stays. Its names are the headings of its docs/reference.md.
local support = require("spec.support")

local FOLDER = "spec/fixtures/releases/"

for _, file in ipairs(nerv.list_folder(FOLDER)) do
    local version = file:match("^(.*)%.names$")
    if version then
        describe("release " .. version, function()
            it("keeps its public names", function()
                local reference = support.read_file("docs/reference.md")
                for name in io.lines(FOLDER .. file) do
                    assert(reference:find("## " .. name .. "\n", 1, true), name .. " has left the reference")
                end
            end)

            it("keeps its fixtures as they were recorded", function()
                local result = support.shell(("sha256sum --check --quiet %s%s.sha256"):format(FOLDER, version))
                assert(result.status == 0, result.out .. result.err)
            end)
        end)
    end
end
