local dist = {}

function dist.rank() return 0 end

function dist.size() return 1 end

function dist._combine(_, ...) return ... end

return dist
