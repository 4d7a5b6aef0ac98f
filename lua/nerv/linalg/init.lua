-- nerv.linalg: systems of equations, factorizations, covariances and distances.
local checks = require("nerv.checks")
local factorizations = require("nerv.linalg.factorizations")
local lu = require("nerv.linalg.lu")
local native = require("nerv.native")
local operands = require("nerv.linalg.operands")

---Linear algebra on either device, through LAPACK and cuSOLVER. Results are new, and of their operands' class. A matrix
---that is singular, indefinite or not finite is an error that says so. docs/linalg.md has more.
---```lua
---local linalg = nerv.linalg
---local a = nerv.MMatrixDouble{{4, 2}, {2, 3}}
---```
local linalg = {}

---The x with a x = b, for a square a. Each column of b is one right-hand side.
---```lua
---print(linalg.solve(a, nerv.MMatrixDouble{{8}, {7}})) --> 1.2500 1.5000
---```
---@param a nerv.Matrix
---@param b nerv.Matrix
---@return nerv.Matrix
function linalg.solve(a, b) return lu.solve("solve", a, b) end

---The inverse of a square matrix.
---```lua
---print(linalg.inv(a)) --> 0.3750 -0.2500 -0.2500 0.5000
---```
---@param a nerv.Matrix
---@return nerv.Matrix
function linalg.inv(a)
    operands.working_class("inv", "a", a)
    if a:nrow() ~= a:ncol() then operands.refuse("inv", "a", a, "is not square") end
    return lu.solve("inv", a, getmetatable(a).eye(a:nrow()))
end

---The x that brings a x nearest to b, in least squares. Where many do, it is the shortest.
---```lua
---print(linalg.lstsq(nerv.MMatrixDouble{{1}, {1}}, nerv.MMatrixDouble{{1}, {2}})) --> 1.5000
---```
---@param a nerv.Matrix
---@param b nerv.Matrix
---@return nerv.Matrix
function linalg.lstsq(a, b)
    return factorizations.least_squares("lstsq", a, checks.value("lstsq", "b", b, checks.matrix))
end

---The Moore-Penrose inverse. A singular value that rounding could have made counts as 0.
---```lua
---print(linalg.pinv(nerv.MMatrixDouble{{1, 1}, {1, 1}})) --> 0.2500 0.2500 0.2500 0.2500
---```
---@param a nerv.Matrix
---@return nerv.Matrix
function linalg.pinv(a) return factorizations.least_squares("pinv", a) end

---The logarithm of a positive determinant.
---```lua
---print(linalg.logdet(a)) --> 2.079
---```
---@param a nerv.Matrix
---@return number
function linalg.logdet(a) return lu.logdet(a) end

---The lower triangular l with l l' = a, for a symmetric, positive definite a.
---```lua
---print(linalg.cholesky(a)) --> 2.0000 0.0000 1.0000 1.4142
---```
---@param a nerv.Matrix
---@return nerv.Matrix
function linalg.cholesky(a) return factorizations.cholesky("cholesky", "a", a) end

---a = q r, where the columns of q are orthonormal, and r is upper triangular with no negative on its diagonal. Of an
---m x n matrix, q has min(m, n) columns.
---```lua
---local q, r = linalg.qr(a)
---print(r) --> 4.4721 3.1305 0.0000 1.7889
---```
---@param a nerv.Matrix
---@return nerv.Matrix q
---@return nerv.Matrix r
function linalg.qr(a) return factorizations.qr(a) end

---The eigenvalues and eigenvectors of a symmetric matrix. Given a positive definite b, they solve a v = value b v, as
---LDA needs, with v' b v = 1. The largest element of each vector is positive.
---```lua
---local values, vectors = linalg.eigh(a)
---print(values) --> 1.4384 5.5616
---```
---@param a nerv.Matrix
---@param b nerv.Matrix?
---@return nerv.Matrix values a rising row
---@return nerv.Matrix vectors a column for each value
function linalg.eigh(a, b)
    if b == nil then return factorizations.eigh(a) end
    local symmetric = operands.symmetric("eigh", "a", a)
    local metric = operands.square("eigh", "b", b, a)
    if b:nrow() ~= a:nrow() then operands.refuse("eigh", "b", b, ("must have %d rows, as a has"):format(a:nrow())) end
    local whitening = lu.solve("eigh", factorizations.cholesky("eigh", "b", metric), getmetatable(metric).eye(b:nrow()))
    local whitened = whitening * symmetric * whitening:trans()
    local values, vectors = factorizations.eigh((whitened + whitened:trans()) / 2)
    local rows = vectors:trans() * whitening
    return operands.results(a, values, rows:mul_elem(factorizations.signs(rows)):trans())
end

---The thin singular value decomposition: a = u diag(s) vt. The largest element of each row of vt is positive.
---```lua
---local u, s, vt = linalg.svd(a)
---print(u:mul_elem(s) * vt) --> 4.0000 2.0000 2.0000 3.0000
---```
---@param a nerv.Matrix
---@return nerv.Matrix u
---@return nerv.Matrix s a falling row, of min(m, n) values
---@return nerv.Matrix vt
function linalg.svd(a) return factorizations.svd(a) end

---The covariance of the columns of x, whose rows are samples. As NumPy's, it is over n - 1.
---```lua
---print(linalg.cov(a)) --> 2.0000 -1.0000 -1.0000 0.5000
---```
---@param x nerv.Matrix
---@return nerv.Matrix
function linalg.cov(x)
    local samples = operands.working(x, operands.working_class("cov", "x", x))
    if x:nrow() < 2 then operands.refuse("cov", "x", x, "needs at least two rows") end
    local centered = samples - samples:colmean()
    return (operands.results(x, operands.column_products(centered, centered) / (x:nrow() - 1)))
end

local METRICS = { metric = checks.one_of("euclidean", "sqeuclidean", "cosine") }

local function unit_rows(m) return m / (m ^ 2):rowsum():sqrt() end

---The distance from each row of a to each row of b. That of a row from itself is exactly 0. "sqeuclidean" is the square
---of "euclidean", the default, and "cosine" is 1 less the cosine of the angle.
---```lua
---print(linalg.distances(a, a)) --> 0.0000 2.2361 2.2361 0.0000
---```
---@param a nerv.Matrix
---@param b nerv.Matrix
---@param options { metric: "euclidean"|"sqeuclidean"|"cosine"? }?
---@return nerv.Matrix distances with a row for each row of a
function linalg.distances(a, b, options)
    local metric = checks.options("distances", options, METRICS, { metric = "euclidean" }).metric
    local p = operands.working(a, operands.working_class("distances", "a", a))
    local q = operands.working(b, operands.working_class("distances", "b", b, a))
    -- Half the squared distance between unit vectors, which keeps its digits at small angles.
    if metric == "cosine" then
        p, q = unit_rows(p) * math.sqrt(0.5), unit_rows(q) * math.sqrt(0.5)
    end
    return (operands.results(a, native.linalg.distances(p, q, metric ~= "euclidean")))
end

local function needs_tracing(m) return operands.is_traced(m) or native.trace.learned(m) end

for name in ("solve inv lstsq pinv logdet cholesky qr eigh svd"):gmatch("%S+") do
    local plain = linalg[name]
    linalg[name] = function(a, b)
        local is_traced = needs_tracing(a) or needs_tracing(b)
        return (is_traced and require("nerv.engine.rules.linalg")[name] or plain)(a, b)
    end
end

return linalg
