rockspec_format = "3.0"
package = "nerv"
version = "dev-1"

-- `luarocks make` builds the folder that it is run in, and does not fetch this.
source = { url = "git+file://." }

description = {
    summary = "A matrix toolkit for speech and neural-network research",
    detailed = [[
        C++20 and CUDA underneath, LuaJIT on top. It needs LuaJIT, and the system libraries
        that `make/packages install build` installs.
    ]],
    license = "MIT",
}

supported_platforms = { "linux" }
dependencies = { "lua == 5.1", "argparse >= 0.7" }

build = {
    type = "make",
    build_target = "all",
    install_target = "install-rock",
    install_variables = { PREFIX = "$(PREFIX)" },
    copy_directories = { "docs" },
}

-- A wrapper would start the launcher with whichever Lua runs LuaRocks.
deploy = { wrap_bin_scripts = false }
