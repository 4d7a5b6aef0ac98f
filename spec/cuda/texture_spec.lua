local gl = require("spec.support.gl")
local gpu = require("spec.support.gpu")
local support = require("spec.support")

local cuda, host, near, raises = support.cuda, support.host, support.near, support.raises

describe("a texture #gpu", function()
    it("starts as zeros, and copies to and from any matrix", function()
        nerv.seed(1)
        local values = host.Double(13, 39):uniform(-200, 200)
        for _, element_type in ipairs({ "Byte", "Char", "Short", "Int", "Half", "Float" }) do
            local expected = values:to(host[element_type])
            for _, source in ipairs({
                values,
                values:to(cuda.Double),
                cuda[element_type](13, 42):cols(1, 40):copy_from(values),
            }) do
                local texture, whole = nerv.CuTexture(13, 39, { type = element_type }), cuda[element_type](13, 41)
                near(0, host.Float(13, 39):fill(1):copy_from(texture):norm())
                texture:copy_from(source):copy_to(whole:cols(2, 41))
                near(expected, whole:cols(2, 41))
                near(0, whole:cols(0, 2):sum())
            end
        end
    end)

    it("is made from a matrix, of its type", function()
        local texture = nerv.CuTexture(cuda.Half({ { 1, 2, 3 } }))
        near({ 1, 3 }, { texture:nrow(), texture:ncol() })
        assert.equal("[nerv.CuTexture Half 1x3]", tostring(texture))
        host.Int({ { 4, 5, 6 } }):copy_to(texture)
        near({ { 4, 5, 6 } }, cuda.Float(1, 3):copy_from(texture))
    end)

    it("counts as GPU memory until it is freed", function()
        local before = gpu.settled_memory().active
        local texture = nerv.CuTexture(1024, 1024)
        near(before + 4 * 2 ^ 20, nerv.cuda.memory().active)
        texture:free()
        near(before, nerv.cuda.memory().active)
        raises(function() texture:nrow() end, "freed")
    end)

    it("refuses what it cannot hold", function()
        raises(function() nerv.CuTexture(0, 4) end, "from 1x1")
        raises(function() nerv.CuTexture(2 ^ 20, 4) end, "from 1x1")
        raises(function() nerv.CuTexture(2, 2, { type = "Double" }) end, "not Double")
        raises(function() nerv.CuTexture(2, 2):copy_from(cuda.Float(2, 3)) end, "2x3", "2x2")
    end)
end)

describe("an OpenGL texture #gpu", function()
    it(
        "is refused without a context",
        function()
            assert.matches("context must be current", support.run("print(select(2, pcall(nerv.CuTexture.from_gl, 1)))"))
        end
    )

    it("shows what nerv writes, and gives what OpenGL wrote", function()
        if not gl.start() then support.skip("no headless EGL context") end
        nerv.seed(1)
        for _, kind in ipairs({ gl.R32F, gl.RGBA8 }) do
            local function random() return host.Float(9, 20):uniform(0, 256):to(kind.Class) end
            local first, second = random(), random()
            local texture = nerv.CuTexture.from_gl(gl.texture(kind, first))
            near(first, cuda.Double(9, 20):copy_from(texture))

            -- This fails while the texture is mapped, when it asks for memory to convert in.
            local source = second:to(cuda.Double)
            nerv.cuda.set_limit(0)
            local copied = pcall(texture.copy_from, texture, source)
            nerv.cuda.set_limit(nil)
            assert.is_false(copied)

            texture:copy_from(source)
            near(second, gl.read(kind, first:create()))
            texture:free()
        end
        raises(function() nerv.CuTexture.from_gl(12345) end, "cannot register")
    end)
end)
