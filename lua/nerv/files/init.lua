-- Reading and writing files. Each field here becomes a field of `nerv`.
local files = {}

return files
