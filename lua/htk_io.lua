-- Classic recipes get nerv.TNetReader by requiring this.
require("nerv")

return { TNetReader = require("nerv.data.tnet_reader") }
