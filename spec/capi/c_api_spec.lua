local ffi = require("ffi")
local support = require("spec.support")

local nn, near = nerv.nn, support.near
local BUILD = os.getenv("NERV_BUILD") or "build"

local function declarations(path)
    local source = support.read_file(path):gsub("#ifdef __cplusplus.-#endif", "")
    return (source:gsub("\n#[^\n]*", ""))
end

ffi.cdef(declarations("matrix/nerv.h") .. declarations("embed/nerv_net.h"))
local C = ffi.load(BUILD .. "/libnerv_embed.so")

local function failure(status)
    assert.is_true(status ~= C.NERV_OK)
    return ffi.string(C.nerv_last_error())
end

local function describe_matrix(m, space, element_type)
    return ffi.new("nerv_matrix", m:ptr(), m:nrow(), m:ncol(), m:stride(), space, element_type)
end

local function open(path, device, layers)
    local net = ffi.new("nerv_net *[1]")
    local status = C.nerv_net_open(net, path, device, layers)
    return status == C.NERV_OK and net[0] or nil, status
end

support.on_each_device("the C API", function(device)
    it("allocates, copies and refuses nonsense in a C99 program", function()
        local result = support.shell(BUILD .. "/c-api-spec " .. device.name)
        assert.same({ 0, "" }, { result.status, result.err })
    end)

    it("runs a saved network, with a user's layer, as Lua does", function()
        local folder = support.scratch_folder()
        local layers = support.write_file(
            folder .. "/layers.lua",
            [[
            local Twice = nerv.class("nerv.EmbeddedTwice", "nerv.Layer")
            function Twice:propagate(input, output) output[1]:mul_elem(input[1], 2) end
        ]]
        )
        dofile(layers)
        local net = nn.sequential({ nn.affine(4), nn.layer(nerv.EmbeddedTwice) }, { dim_in = 3, device = device.name })
        net:save(folder .. "/net.safetensors")
        assert.matches("define that first", failure(select(2, open(folder .. "/net.safetensors", device.name))))

        local embedded = assert(open(folder .. "/net.safetensors", device.name, layers))
        local x, y = device.Float(5, 3):normal(), nerv.MMatrixDouble(5, 4)
        local expected = net:forward(x):totable()
        local input = describe_matrix(x, device.name == "host" and C.NERV_HOST or C.NERV_DEVICE, C.NERV_FLOAT)
        assert.is_true(C.nerv_net_forward(embedded, input, describe_matrix(y, C.NERV_HOST, C.NERV_DOUBLE)) == C.NERV_OK)
        near(expected, y)

        assert.matches("5x4.*5x3", failure(C.nerv_net_forward(embedded, input, input)))
        assert.matches("NULL", failure(C.nerv_net_forward(embedded, input, nil)))
        assert.matches("no input transform", failure(C.nerv_net_transform(embedded, input, ffi.new("nerv_matrix"))))
        assert.is_true(C.nerv_net_close(embedded) == C.NERV_OK)
    end)

    it("says how many frames a network with a stride gives", function()
        local path, frames = support.scratch_folder() .. "/net.safetensors", ffi.new("int64_t[1]")
        nn.sequential({ nn.stack(3) }, { dim_in = 2, device = device.name }):save(path)
        local embedded = assert(open(path, device.name))
        assert.is_true(C.nerv_net_output_frames(embedded, 100, frames) == C.NERV_OK and frames[0] == 34)
        assert.matches("not %-1", failure(C.nerv_net_output_frames(embedded, -1, frames)))
        assert.is_true(C.nerv_net_close(embedded) == C.NERV_OK)
    end)
end)

describe("the C API", function()
    it("tells a missing GPU from other failures", function()
        assert.equal(0, support.shell("CUDA_VISIBLE_DEVICES=-1 " .. BUILD .. "/c-api-spec no-gpu").status)
        assert.matches("^nerv_net_open: .*/no/such/model", failure(select(2, open("/no/such/model", "host"))))
    end)
end)
