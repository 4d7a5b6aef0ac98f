-- JSON for nerv's own files. A table is a list without holes or has only strings as keys; an empty one is `[]`.
local native = require("nerv.native")

local json = {}

---Compact text with sorted keys, whose numbers read back exactly.
---@type fun(value: any): string
json.encode = native.json.encode

---A member that is null is left out; a null in a list is an error.
---@type fun(text: string): any
json.decode = native.json.decode

return json
