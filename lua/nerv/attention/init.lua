local checks = require("nerv.checks")
local forms = require("nerv.engine.rules.forms")
local products = require("nerv.engine.rules.products")
local reach = require("nerv.attention.reach")
local rule = require("nerv.engine.rules.attention")
local trace = require("nerv.engine.trace")

require("nerv.engine.rules")

---@class nerv.AttentionOptions: nerv.ReachOptions
---@field heads integer? equal blocks of columns; 1 by default
---@field scale number? of the scores; 1 / sqrt(a head's width) by default
---@field positions "rotary"|{ weight: nerv.Matrix, bias: nerv.Matrix }|nil the table gives relative positions

local POSITIONS = checks.rule(
    '"rotary", or a table with the weight and the bias of relative positions',
    function(given)
        return given == "rotary"
            or type(given) == "table" and table.concat(checks.sorted_keys(given), " ") == "bias weight"
    end
)
local RULES = reach.with_rules({ heads = checks.count, scale = checks.positive, positions = POSITIONS })

local function check_shapes(named)
    local q, k, v, heads = named.q, named.k, named.v, named.heads
    local function refuse(format, ...) trace.refuse({ q, k, v }, "attention: " .. format, ...) end
    if k.width ~= q.width then refuse("q is %s, so k cannot be %s", trace.describe(q), trace.describe(k)) end
    if trace.rows_of(v) ~= trace.rows_of(k) then
        refuse("v must have a row for each of k, but they are %s and %s", trace.describe(v), trace.describe(k))
    end
    for _, x in ipairs({ q, v }) do
        if x.width == 0 or x.width % heads ~= 0 then
            refuse("%s does not split into %d heads", trace.describe(x), heads)
        end
    end
    if named.is_rotary and q.width / heads % 2 ~= 0 then
        refuse("rotary positions need heads of an even width, not %d", q.width / heads)
    end
    local weight, bias = named.weight, named.bias
    if weight and (weight.layout or weight.width ~= q.width or weight.height % 2 ~= 0 or weight.height == 0) then
        local message = "the positions' weight must have an even number of rows, and %d columns, but is %s"
        refuse(message, q.width, trace.describe(weight))
    end
    if bias and (bias.layout or bias.height ~= 1 or bias.width ~= q.width) then
        refuse("the positions' bias must be 1x%d, not %s", q.width, trace.describe(bias))
    end
end

local OPERANDS = { "q", "k", "v", "weight", "bias" }

local function record(named)
    for place = 1, named.weight and 5 or 3 do
        local name = OPERANDS[place]
        named[name] = forms.floating("attention", trace.operand("attention", named[name], name))
        forms.require_alike("attention", named.q, named[name])
    end
    check_shapes(named)
    named.scale = named.scale or (named.q.width / named.heads) ^ -0.5
    return rule.record(named)
end

---For each head, softmax(q k' / sqrt(width)) v, without storing the scores. Heads are blocks of columns. If there are
---fewer queries than keys, the last query is at the position of the last key. A query that sees no key gives zeros.
---```lua
---local x = nerv.MMatrixFloat({ { 2, 0 }, { 4, 0 }, { 9, 0 } })
---print(nerv.attention(x:create(), x, x, { heads = 2, causal = true }):trans()) --> 2 3 5
---```
---@param q nerv.Matrix a row for each query
---@param k nerv.Matrix a row for each key, as wide as `q`
---@param v nerv.Matrix a row for each key
---@param options nerv.AttentionOptions?
---@return nerv.Matrix heard a row for each query, as wide as `v`
local function attention(q, k, v, options)
    local given = checks.options("attention", options, RULES, { heads = 1 })
    local named = { q = q, k = k, v = v, heads = given.heads, scale = given.scale, lag = 0 }
    named.before, named.after, named.chunk = reach.of("attention", given)
    named.is_rotary, named.precision = given.positions == "rotary", products.precision()
    if type(given.positions) == "table" then
        named.weight, named.bias = given.positions.weight, given.positions.bias
    end
    if trace.current then
        return record(named) --[[@as nerv.Matrix]]
    end
    named.may_split_keys = true
    return rule.at_once(record, named)
end

return attention
