---@meta
-- The methods that come from classic NERV.

---@class nerv.Matrix
local Matrix = {}

---A new matrix of zeros, of the receiver's class and shape.
---```lua
---print(x:create()) --> 0 0 0 0 0 0
---```
---@return nerv.Matrix
function Matrix:create() end

---A copy on the host, of the same element type.
---```lua
---print(x:new_to_host()) --> [nerv.MMatrixFloat 2 x 3]
---```
---@return nerv.Matrix
function Matrix:new_to_host() end

---1 for a view `m[i]`, whose index gives a number, and 2 for any other matrix.
---```lua
---print(x:dim(), x[0]:dim()) --> 2 1
---```
---@return 1|2
function Matrix:dim() end

---Element k, in row-major order.
---```lua
---print(x:get_elem(4)) --> 5
---```
---@param k integer
---@return number
function Matrix:get_elem(k) end

---Sets element k, in row-major order.
---```lua
---print(x:set_elem(4, 0)[1]) --> 4 0 -6
---```
---@param k integer
---@param value number
---@return nerv.Matrix
function Matrix:set_elem(k, value) end

---How many live matrices share the storage.
---```lua
---local row = x[0]
---print(row:get_dataref_value()) --> 2
---```
---@return integer
function Matrix:get_dataref_value() end

---Another name of `copy_from`.
---```lua
---x:copy_fromh(x:create())
---```
---@param src nerv.Matrix
---@param first integer?
---@param stop integer?
---@param at integer?
---@return nerv.Matrix
function Matrix:copy_fromh(src, first, stop, at) end

---Another name of `copy_from`.
---```lua
---x:copy_fromd(x:create())
---```
---@param src nerv.Matrix
---@param first integer?
---@param stop integer?
---@param at integer?
---@return nerv.Matrix
function Matrix:copy_fromd(src, first, stop, at) end

---Another name of `copy_to`.
---```lua
---x:copy_toh(x:create())
---```
---@param dst nerv.Matrix
---@param first integer?
---@param stop integer?
---@param at integer?
---@return nerv.Matrix
function Matrix:copy_toh(dst, first, stop, at) end

---Another name of `copy_to`.
---```lua
---x:copy_tod(x:create())
---```
---@param dst nerv.Matrix
---@param first integer?
---@param stop integer?
---@param at integer?
---@return nerv.Matrix
function Matrix:copy_tod(dst, first, stop, at) end

---Row i becomes row `index[0][skip + i]` of a host matrix.
---```lua
---print(x:create():copy_rows_fromh_by_idx(x, nerv.MMatrixInt{{1, 0}})) --> 4 5 -6 1 -2 3
---```
---@param src nerv.Matrix
---@param index nerv.Matrix
---@param skip integer? 0 by default
---@return nerv.Matrix
function Matrix:copy_rows_fromh_by_idx(src, index, skip) end

---Adds beta times a row to every row, in place.
---```lua
---print(x:add_row(nerv.MMatrixFloat{{1, 1, 1}}, 10)[0]) --> 11 8 13
---```
---@param row nerv.Matrix
---@param beta number? 1 by default
---@return nerv.Matrix
function Matrix:add_row(row, beta) end

---Multiplies element (i, j) by `row[0][j]`, in place.
---```lua
---print(x:scale_rows_by_row(nerv.MMatrixFloat{{1, 5, 2}})[0]) --> 1 -10 6
---```
---@param row nerv.Matrix
---@return nerv.Matrix
function Matrix:scale_rows_by_row(row) end

---Multiplies element (i, j) by `col[i][0]`, in place.
---```lua
---print(x:scale_rows_by_col(nerv.MMatrixFloat{{2}, {1}})[0]) --> 2 -4 6
---```
---@param col nerv.Matrix
---@return nerv.Matrix
function Matrix:scale_rows_by_col(col) end

---log(max(a, FLT_MIN)), for each element: a logarithm that stays finite.
---```lua
---print(x:log_elem()[0]) --> 0.0000 -87.3365 1.0986
---```
---@param a nerv.Operand? without it, a is the receiver and the result is new
---@return nerv.Matrix
function Matrix:log_elem(a) end

---a b (1 - b), for each element: the gradient at a sigmoid's input, from that at its output, a, and the output, b.
---```lua
---print(x:sigmoid_grad(0.5)[0]) --> 0.2500 -0.5000 0.7500
---```
---@param a nerv.Operand
---@param b nerv.Operand? without it, the operands are the receiver and a, and the result is new
---@return nerv.Matrix
function Matrix:sigmoid_grad(a, b) end

---Each row's largest element and its index, as two columns.
---```lua
---print(select(2, x:rowmax_idx())) --> 2 1
---```
---@return nerv.Matrix maxima
---@return nerv.Matrix indices
function Matrix:rowmax_idx() end

---For each column, in how many rows two matrices are equal.
---```lua
---print(x:colsame(x:abs())) --> 2 1 1
---```
---@param other nerv.Matrix
---@return nerv.Matrix
function Matrix:colsame(other) end

---A column of class numbers as one-hot rows.
---```lua
---print(nerv.MMatrixFloat{{2}, {0}}:decompress(3)) --> 0 0 1 1 0 0
---```
---@param classes integer
---@return nerv.Matrix
function Matrix:decompress(classes) end

---Row i becomes rows i - context to i + context of `a`, side by side, with the end rows repeated.
---```lua
---print(nerv.MMatrixFloat(2, 9):expand_frm(x, 1)[0]) --> 1 -2 3 1 -2 3 4 5 -6
---```
---@param a nerv.Matrix
---@param context integer
---@return nerv.Matrix
function Matrix:expand_frm(a, context) end

---Groups spliced frames by column: c[i][j] = a[i][floor(j / step) + (j mod step) ncol / step].
---```lua
---print(nerv.MMatrixFloat(1, 6):rearrange_frm(x:reshape(1, 6), 2)) --> 1 4 -2 5 3 -6
---```
---@param a nerv.Matrix
---@param step integer
---@return nerv.Matrix
function Matrix:rearrange_frm(a, step) end

---Writes the matrix to a chunk, within a parameter's `write`.
---```lua
---local Gain = nerv.class("Gain", "nerv.Param")
---function Gain:write(handle) x:save(handle) end
---```
---@param handle userdata
function Matrix:save(handle) end
