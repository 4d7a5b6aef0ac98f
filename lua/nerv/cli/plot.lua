-- nerv plot: the learning curves of runs, finished or not.
local argparse = require("argparse")
local command = require("nerv.cli.file_command")
local figure = require("nerv.plot.figure")
local learning_curves = require("nerv.plot.learning_curves")

local plot = {}

---@param words string[] what follows `nerv plot`
---@return integer status
function plot.run(words)
    local parser =
        argparse("nerv plot", "Draws the loss, the accuracy and the learning rate of runs."):help_max_width(100)
    parser:argument("folders", "The checkpoint folder of each run."):argname("DIR"):args("+")
    parser:option("--file", "A .png or .svg file to write, in place of drawing here."):argname("FILE")
    parser:flag("--log", "Logarithmic axes for the loss and the learning rate.")
    parser:option("--width", "A file's pixels, or the terminal's columns."):argname("N"):convert(tonumber)
    parser:option("--height", "A file's pixels, or each chart's lines."):argname("N"):convert(tonumber)
    local arguments = command.parse(parser, words)
    if not arguments then return 2 end
    figure.check("plot", arguments)
    figure.show("plot", learning_curves.charts(arguments.folders, arguments.log), arguments)
    return 0
end

return plot
