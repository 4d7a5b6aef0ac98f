-- Reading and writing files. Each field here becomes a field of `nerv`. docs/files.md describes the formats.
local native = require("nerv.native")

---What a file says of a matrix, besides its values.
---@class nerv.FileInfo
---@field format string
---@field shape integer[] as stored
---@field stored string? the format's own name for how the elements are kept
---@field rate integer? audio: samples a second
---@field kind string? HTK: such as "MFCC_E_D"
---@field period integer? HTK: the time between frames, in units of 100 ns
---@field name string? HTK lists: the logical file name
---@field speaker string? Kaldi data folders
---@field text string? Kaldi data folders
---@field columns string[]? text tables: the header row

---@class nerv.ReadOptions
---@field format string? overrides what the content suggests
---@field allow_commands boolean? run the commands that a Kaldi list names
---@field decimal ("."|",")? text tables: the decimal mark
---@field skip integer? text tables: how many lines come before the numbers

---@class nerv.WriteOptions
---@field format string? overrides the extension
---@field metadata table<string, string>? safetensors
---@field shape integer[]? the shape to store, such as `{ n }` for a vector
---@field rate integer? audio: samples a second
---@field stored string? audio: "pcm16" (the default), "pcm24", "pcm32" or "float"
---@field kind string? HTK: "USER" by default
---@field period integer? HTK: 100000 (10 ms) by default
---@field columns string[]? text tables: a header row

---Matrices by key, read when they are asked for.
---@class nerv.FileTable
---@field get fun(self: nerv.FileTable, key: string): nerv.Matrix, nerv.FileInfo
---@field has fun(self: nerv.FileTable, key: string): boolean
---@field keys fun(self: nerv.FileTable): string[]
---@field metadata fun(self: nerv.FileTable): table<string, string>
---@field close fun(self: nerv.FileTable)
local FileTable = native.file_table
FileTable.__index = FileTable

---For `for key, m, info in t:each() do`, in the file's order.
---@return fun(): string?, nerv.Matrix, nerv.FileInfo
function FileTable:each()
    local pass = native.files.each(self)
    return function() return native.pass.each(pass) end
end

---Writes a table entry by entry. Its files appear, whole, at `close`.
---@class nerv.FileWriter
---@field write fun(self: nerv.FileWriter, key: string, m: nerv.Matrix, options: { shape: integer[]? }?)
---@field close fun(self: nerv.FileWriter)
local FileWriter = native.file_writer
FileWriter.__index = FileWriter

---One line of an MLF. Times are in units of 100 ns.
---@class nerv.Label
---@field label string
---@field start number?
---@field stop number?
---@field score number?

local files = {}

---Reads a file that holds one matrix.
---@type fun(path: string, options: nerv.ReadOptions?): nerv.Matrix, nerv.FileInfo
files.load = native.files.load

---Opens a file, a Kaldi data folder or a Kaldi specifier that holds matrices by key.
---@type fun(path: string, options: nerv.ReadOptions?): nerv.FileTable
files.open = native.files.open

---Writes a matrix, or a table of them in the order of their names, in the format of the extension.
---@type fun(path: string, value: nerv.Matrix|table<string, nerv.Matrix>, options: nerv.WriteOptions?)
files.save = native.files.save

---Starts a Kaldi archive, by path or by a specifier such as "ark,scp:a.ark,a.scp", or an npz or safetensors file.
---@type fun(path: string, options: { format: string?, metadata: table<string, string>? }?): nerv.FileWriter
files.writer = native.files.writer

---Reads an HTK master label file.
---@type fun(path: string): table<string, nerv.Label[]>
files.read_mlf = native.files.read_mlf

return files
