-- Factorizations are judged by their residuals, which are worked out in double on the host.
local support = require("spec.support")

local linalg, near, raises = nerv.linalg, support.near, support.raises
local Exact = nerv.MMatrixDouble

local EPSILONS = { Float = 2 ^ -23, Double = 2 ^ -52 }
local SHAPES = { { 1, 1 }, { 1, 4 }, { 5, 1 }, { 2, 2 }, { 7, 7 }, { 9, 30 }, { 200, 13 }, { 70, 70 }, { 45, 33 } }

local function exact(first, ...)
    if first then return first:to(Exact), exact(...) end
end

local function orthonormal(m, n) return (linalg.qr(Exact(m, n):normal())) end

---Singular values fall evenly in log from 1 to 1 / `condition`, and are 0 past `rank`.
local function with_spectrum(m, n, condition, rank)
    local k = math.min(m, n)
    local values = (condition ^ -Exact.linspace(0, 1, k)):mul_elem(Exact.range(0, k):lt(rank or k))
    return orthonormal(m, k):mul_elem(values) * orthonormal(n, k):trans()
end

local function assert_small(residual, allowed, what)
    assert(residual:norm() <= allowed, ("%s: %.3g is more than %.3g"):format(what, residual:norm(), allowed))
end

local function assert_orthonormal(q, allowed) assert_small(q:trans() * q - Exact.eye(q:ncol()), allowed, "q'q - 1") end

support.on_each_device("linear algebra", function(device)
    ---A copy in a class, as a view within a matrix of NaN.
    local function strided(Class, m)
        local whole = Class(m:nrow(), m:ncol() + 3):fill(0 / 0)
        return whole:cols(1, m:ncol() + 1):copy_from(m)
    end

    ---Calls `check(a, allowed, is_regular)` on well-conditioned, ill-conditioned and rank-deficient matrices.
    local function for_matrices(check)
        nerv.seed(1)
        for _, element_type in ipairs({ "Float", "Double" }) do
            local epsilon = EPSILONS[element_type]
            for _, shape in ipairs(SHAPES) do
                local m, n = unpack(shape)
                for _, kind in ipairs({ { 3 }, { 1e4 }, { 0.01 / epsilon }, { 3, math.floor(math.min(m, n) / 2) } }) do
                    local a = strided(device[element_type], with_spectrum(m, n, unpack(kind)))
                    local before = a:clone()
                    check(a, 10 * epsilon * (m + n), not kind[2], kind[1])
                    near(before, a)
                end
            end
        end
    end

    it("solves and inverts, or says that a matrix is singular", function()
        for_matrices(function(a, allowed, is_regular)
            if a:nrow() ~= a:ncol() then
                return raises(function() linalg.inv(a) end, "inv: a (", "is not square")
            end
            local b = strided(getmetatable(a), Exact(a:nrow(), 3):normal())
            if not is_regular then
                return raises(function() linalg.solve(a, b) end, "solve: a (", "is singular")
            end
            local x, inverse = exact(linalg.solve(a, b), linalg.inv(a))
            assert_small(exact(a) * x - exact(b), allowed * x:norm(), "a x - b")
            assert_small(exact(a) * inverse - Exact.eye(a:nrow()), allowed * inverse:norm(), "a inv(a) - 1")
        end)
    end)

    it("sees through rounding that a matrix is singular, but not one that is badly scaled", function()
        for _, Class in ipairs({ device.Float, device.Double }) do
            raises(function() linalg.inv(Class.range(1, 10):reshape(3, 3)) end, "is singular")
            for seed = 1, 20 do
                nerv.seed(seed)
                local thin = Class(10, 9):normal()
                raises(function() linalg.cholesky(thin * thin:trans()) end, "is not positive definite")
            end
            near({ { 2 ^ 20, 0 }, { 0, 2 ^ -20 } }, linalg.cholesky(Class({ { 2 ^ 40, 2 ^ -40 } }):diag()))
            raises(function() linalg.logdet(Class(2, 2)) end, "logdet", "is singular")
            local scaled = Class({ { 2 ^ 40, 2 ^ -20 }, { 1, 2 ^ -59 } })
            near({ { 1 }, { 2 ^ 60 } }, linalg.solve(scaled, Class({ { 2 ^ 41 }, { 3 } })))
            near(-20 * math.log(2), linalg.logdet(scaled), 1e-6)
        end
    end)

    it("factors as q r", function()
        for_matrices(function(a, allowed)
            local q, r = exact(linalg.qr(a))
            assert_small(q * r - exact(a), allowed, "q r - a")
            assert_orthonormal(q, allowed)
            near(r, r:triu())
            assert.is_true(r:cols(0, r:nrow()):diag():min() >= 0)
        end)
    end)

    it("finds singular values and vectors", function()
        for_matrices(function(a, allowed)
            local u, s, vt = exact(linalg.svd(a))
            assert_small(u:mul_elem(s) * vt - exact(a), allowed, "u s vt - a")
            assert_orthonormal(u, allowed)
            assert_orthonormal(vt:trans(), allowed)
            near(s, s:abs():rowsort({ descending = true }))
        end)
    end)

    it("finds the pseudo-inverse, and least squares by it", function()
        for_matrices(function(a, allowed, _, condition)
            local b = strided(getmetatable(a), Exact(a:nrow(), 2):normal())
            local m, p, x = exact(a, linalg.pinv(a), linalg.lstsq(a, b))
            assert_small(m * p * m - m, allowed * condition, "a p a - a")
            assert_small(p * m * p - p, allowed * condition * p:norm(), "p a p - p")
            assert_small(m * p - (m * p):trans(), allowed * condition, "a p - (a p)'")
            assert_small(p * m - (p * m):trans(), allowed * condition, "p a - (p a)'")
            assert_small(x - p * exact(b), allowed * p:norm() * b:norm(), "x - p b")
            assert.is_true(p:norm() <= 1.1 * condition * math.sqrt(a:ncol()))
        end)
    end)

    it("finds eigenvalues and eigenvectors", function()
        for_matrices(function(a, allowed)
            local symmetric = a:nrow() == a:ncol() and a + a:trans() or a * a:trans()
            local values, vectors = exact(linalg.eigh(symmetric))
            assert_small(exact(symmetric) * vectors - vectors:mul_elem(values), 2 * allowed, "a v - v w")
            assert_orthonormal(vectors, 2 * allowed)
            near(values, (values:rowsort()))
        end)
    end)

    it("factors a positive definite matrix, and takes it as the metric of an eigenproblem", function()
        for_matrices(function(a, allowed, _, condition)
            local n = a:nrow()
            local b = a * a:trans() + getmetatable(a).eye(n) * math.max(1 / condition, 1e-3)
            local l = exact(linalg.cholesky(b))
            assert_small(l * l:trans() - exact(b), allowed, "l l' - b")
            near(l, l:tril())
            near(2 * l:diag():log():sum(), linalg.logdet(b), 1e3 * allowed)
            local other = b:create():normal()
            other = other + other:trans()
            local values, v = exact(linalg.eigh(other, b))
            local scale = allowed * 1e3
            assert_small(exact(other) * v - (exact(b) * v):mul_elem(values), scale * values:norm(), "a v - b v w")
            assert_small(v:trans() * exact(b) * v - Exact.eye(n), scale, "v' b v - 1")
        end)
    end)

    it("fixes signs, so that every device and type agrees", function()
        nerv.seed(2)
        local a, root = with_spectrum(40, 6, 10), math.sqrt(0.5)
        local function vectors(m) return { select(2, linalg.eigh(m:trans() * m)), (linalg.qr(m)), linalg.svd(m) } end
        near(vectors(a), vectors(a:to(device.Float)), 1e-3)
        near({ { root, root }, { -root, root } }, select(2, linalg.eigh(device.Float({ { 2, 1 }, { 1, 2 } }))), 1e-6)
    end)

    it("takes empty matrices, and computes 16-bit ones in float", function()
        local none, flat = device.Float(0, 0), device.Float(3, 0)
        near({ {}, {}, 0 }, { linalg.inv(none), linalg.cholesky(none), linalg.logdet(none) })
        near({ { {} }, {} }, { linalg.eigh(none, none) })
        near({ flat, { {} }, {} }, { linalg.svd(flat) })
        near({ flat, {} }, { linalg.qr(flat) })
        near(device.Float(3, 2), linalg.lstsq(flat:trans(), device.Float(0, 2)))
        near(device.Float(3, 3), linalg.distances(flat, flat))
        local inverse = linalg.inv(device.Half({ { 2, 0 }, { 1, 4 } }))
        assert.equal(device.Half, getmetatable(inverse))
        near({ { 0.5, 0 }, { -0.125, 0.25 } }, inverse)
    end)

    it("says what is wrong with a matrix, at the caller's line", function()
        local good = device.Float.eye(2)
        for _, name in ipairs({ "solve", "lstsq", "inv", "pinv", "cholesky", "qr", "eigh", "svd", "logdet" }) do
            local function call(a) return (linalg[name](a, good)) end
            raises(function() call(good:clone():set(1, 1, 0 / 0)) end, "linalg_spec.lua:", name .. ": a (", "holds NaN")
            raises(function() call(good:clone():set(1, 1, math.huge)) end, "holds an infinity")
            raises(function() call(device.Int(2, 2)) end, name, "needs a floating type")
            raises(function() call({}) end, name .. ": a must be a matrix")
        end
        local indefinite = device.Float({ { 1, 2 }, { 2, 1 } })
        raises(function() linalg.cholesky(indefinite) end, "is not positive definite")
        raises(function() linalg.cholesky(device.Float(3, 3):fill(0.7)) end, "is not positive definite")
        raises(function() linalg.eigh(good, indefinite) end, "eigh: b (", "is not positive definite")
        raises(function() linalg.eigh(indefinite:triu()) end, "is not symmetric")
        raises(function() linalg.logdet(indefinite) end, "negative determinant")
        raises(function() linalg.solve(good, device.Float(3, 1)) end, "3x1", "must have 2 rows")
        raises(function() linalg.solve(good, device.Double(2, 1)) end, "m:to(" .. device.Float.__typename)
        raises(function() linalg.cov(good:rows(0, 1)) end, "at least two rows")
        raises(function() linalg.distances(good, device.Float(2, 3)) end, "distances", "2x2", "2x3")
        raises(function() linalg.distances(good, good, { metric = "far" }) end, "cosine")
    end)

    it("sees asymmetry beside one large element", function()
        for Class, large in pairs({ [device.Float] = 1e5, [device.Double] = 1e12 }) do
            local a = Class({ { large, 0, 0 }, { 0, 2, 1 }, { 0, 0, 2 } })
            raises(function() linalg.eigh(a) end, "is not symmetric")
            raises(function() linalg.cholesky(a) end, "is not symmetric")
        end
    end)

    it("takes products that are symmetric up to rounding, even where they cancel", function()
        nerv.seed(2)
        for _, Rounded in ipairs({ nerv.MMatrixFloat, nerv.MMatrixHalf, nerv.MMatrixBFloat16 }) do
            local function rounded(m) return m:to(Rounded):to(nerv.MMatrixFloat) end
            local function times(a, b) return rounded(a) * rounded(b) end
            for _, n in ipairs({ 2, 3, 8, 60 }) do
                for _, values in ipairs({ Exact.range(0, n):lt(1), 1e-6 ^ Exact.linspace(0, 1, n) }) do
                    local v = orthonormal(n, n)
                    local c = v:mul_elem(values) * v:trans()
                    linalg.eigh(times(v:mul_elem(values), v:trans()):to(device.Float))
                    linalg.eigh(times(v:trans(), times(c, v)):to(device.Float))
                end
            end
        end
    end)

    it("finds the covariance of samples with a large mean", function()
        local x = device.Float({ { 1, 2 }, { 2, 0 }, { 6, 1 } }) + 1e6
        near({ { 7, -0.5 }, { -0.5, 1 } }, linalg.cov(x), 1e-6)
    end)

    it("finds distances that keep their digits between near rows", function()
        nerv.seed(3)
        local a = strided(device.Float, Exact(37, 19):normal() + 100)
        local b = nerv.vcat({ a, a + a:create():normal(0, 1e-3), device.Float(5, 19):normal() })
        local p, q = exact(a, b)
        local squares = Exact(37, 79):generate(function(i, j) return (p[i] - q[j]):norm() ^ 2 end)
        local function assert_relative(expected, metric)
            local errors = (exact(linalg.distances(a, b, { metric = metric })) - expected):abs()
            assert.equal(1, errors:le(expected * 1e-4):min())
        end
        assert_relative(squares:sqrt(), "euclidean")
        assert_relative(squares, "sqeuclidean")
        local cosines = (p * q:trans()) / (p ^ 2):rowsum():sqrt() / (q ^ 2):rowsum():sqrt():trans()
        near(1 - cosines, linalg.distances(a, b, { metric = "cosine" }), 1e-6)
        local wild = device.Float({ { 0 / 0, 0 }, { math.huge, 0 }, { 3, 4 } })
        near({ { 0 / 0, math.huge, 5 } }, linalg.distances(device.Float(4, 2), wild):rows(0, 1))
    end)
end)

describe("linear algebra on the host", function()
    local function each_type(check)
        nerv.seed(4)
        check(nerv.MMatrixFloat, EPSILONS.Float)
        check(Exact, EPSILONS.Double)
    end

    it("solves for many right-hand sides, in systems that need their rows swapped", function()
        each_type(function(Class, epsilon)
            for _, shape in ipairs({ { 1, 16 }, { 3, 15 }, { 6, 17 }, { 40, 33 }, { 101, 700 } }) do
                local n, count = unpack(shape)
                local a, b = with_spectrum(n, n, 1e3):to(Class), Class(n, count):normal()
                local x = exact(linalg.solve(a, b))
                assert_small(exact(a) * x - exact(b), 10 * epsilon * n * x:norm(), "a x - b")
            end
        end)
    end)

    it("solves systems of several panels, and finds a dependent row in any of them", function()
        each_type(function(Class, epsilon)
            for _, n in ipairs({ 127, 128, 129, 192, 211, 333 }) do
                local a, b = with_spectrum(n, n, 1e3):to(Class), Class(n, 2):normal()
                local x = exact(linalg.solve(a, b))
                assert_small(exact(a) * x - exact(b), epsilon * n * x:norm(), "a x - b")
                near(-n * math.log(1e3), linalg.logdet(exact(a) * exact(a)), 1e-4)
                for _, row in ipairs({ 0, 70, n - 1 }) do
                    for _, factor in ipairs({ 0, 3 }) do
                        local singular = a:clone()
                        singular:rows(row, row + 1):copy_from(a:rows(5, 6) * factor)
                        raises(function() linalg.solve(singular, b) end, "is singular")
                    end
                end
            end
        end)
    end)

    local function check_spectra(a, scale, epsilon)
        local allowed = 10 * epsilon * (a:nrow() + a:ncol())
        local u, s, vt = exact(linalg.svd(a))
        assert_small((u:mul_elem(s) * vt - exact(a)) / scale, allowed, "u s vt - a")
        assert_orthonormal(u, allowed)
        assert_orthonormal(vt:trans(), allowed)
        near(s, s:abs():rowsort({ descending = true }))

        local is_symmetric = a:nrow() == a:ncol() and a:ne(a:trans()):max() == 0
        local symmetric = is_symmetric and a or (u:mul_elem(s - scale / 2) * u:trans()):to(getmetatable(a))
        local values, vectors = exact(linalg.eigh(symmetric))
        assert_small((exact(symmetric) * vectors - vectors:mul_elem(values)) / scale, allowed, "a v - v w")
        assert_orthonormal(vectors, allowed)
        near(values, (values:rowsort()))
    end

    it("finds eigenvalues and singular values at the sizes that two threads share, at any scale", function()
        each_type(function(Class, epsilon)
            for _, case in ipairs({
                { 95, 95, 1 },
                { 96, 96, 1 },
                { 150, 101, 1e9 },
                { 97, 130, 1e-9 },
                { 99, 99, 1e30 },
            }) do
                local m, n, scale = unpack(case)
                for _, kind in ipairs({ { 1 }, { 0.01 / epsilon }, { 3, 40 } }) do
                    check_spectra((with_spectrum(m, n, unpack(kind)) * scale):to(Class), scale, epsilon)
                end
            end
        end)
    end)

    it("finds them in matrices whose remainder vanishes exactly, or dwindles until it underflows", function()
        each_type(function(Class, epsilon)
            for _, n in ipairs({ 3, 16, 17, 33, 100 }) do
                local grades = 1e-3 ^ Exact.range(0, n)
                for _, a in ipairs({
                    Exact(n, n):fill(1 / n),
                    Exact(n + 1, n):fill(1 / n),
                    Exact.eye(n),
                    Exact.eye(n):mul_elem(grades),
                    Exact(n, n):normal():triu(n - 2),
                    Exact(n, n):uniform():mul_elem(grades):mul_elem(grades:trans()),
                    grades:trans() * grades,
                }) do
                    for _, scale in ipairs({ 1, 1e-9 }) do
                        check_spectra((a * scale):to(Class), scale, epsilon)
                    end
                end
            end
        end)
    end)

    it("keeps the digits of a block that is far smaller than the rest, as LAPACK does", function()
        each_type(function(Class, epsilon)
            local half, scale = Exact(9, 9):normal(), epsilon ^ 3
            local block, a = half * half:trans() + Exact.eye(9), Class.eye(10)
            a:rows(1, 10):cols(1, 10):copy_from(block * scale)
            local expected = linalg.eigh(block)
            assert_small(exact((linalg.eigh(a))):cols(0, 9) / scale - expected, 30 * epsilon * block:norm(), "eigh")
            local s = exact((select(2, linalg.svd(a)))):cols(1, 10):rowsort()
            assert_small(s / scale - expected, 30 * epsilon * block:norm(), "svd")
        end)
    end)

    it("finds them in a matrix too large for the caches #slow", function()
        nerv.seed(1)
        check_spectra(Exact(1030, 1030):normal() / 64, 1, EPSILONS.Double)
    end)
end)
