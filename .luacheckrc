std = "luajit"
max_line_length = 120
self = false
read_globals = { nerv = { other_fields = true, read_only = false } }
include_files = { "nerv", "**/*.lua", "*.rockspec", ".busted", ".luacheckrc" }
exclude_files = { "build*/**", "spec/classic/recorded/**" }
files["spec"] = { std = "+busted" }
files["lua/types"] = { unused = false, unused_args = false }
