local support = require("spec.support")

describe("nerv doctor", function()
    it("reports what is in use, and why no GPU is", function()
        local result = support.shell("NERV_SIMD=none OMP_NUM_THREADS=3 CUDA_VISIBLE_DEVICES=-1 ./nerv doctor")
        assert.same({ 0, "" }, { result.status, result.err })
        assert.matches("\nSIMD +baseline %(NERV_SIMD=none%)\n", result.out)
        assert.matches("\nThreads +3 ", result.out)
        assert.matches("\nBLAS +OpenBLAS %d", result.out)
        assert.matches("\nGPU +none is usable: %a", result.out)
    end)

    it("shows fitting kernels where OpenBLAS has fallen back on its oldest", function()
        local shim = (os.getenv("NERV_BUILD") or "build") .. "/stand-in/unknown-processor.so"
        local command = 'env -u OPENBLAS_CORETYPE LD_PRELOAD="$LD_PRELOAD %s" NERV_SIMD=%s ./nerv doctor'
        local report = support.shell(command:format(shim, "avx2")).out
        if report:find("\nSIMD +baseline") then support.skip("no AVX2") end
        assert.matches("Haswell kernels\n", report)
        report = support.shell(command:format(shim, "none")).out
        assert.matches("Prescott kernels\n", report)
    end)

    it("points out BLAS kernels that leave the processor's SIMD unused", function()
        local report = support.shell("OPENBLAS_CORETYPE=Prescott NERV_SIMD=avx2 ./nerv doctor").out
        if not report:find("\nSIMD +AVX2") then support.skip("no AVX2") end
        assert.matches("Prescott kernels[^\n]*\n +These are slow[^\n]*=Haswell\n", report)
    end)

    it("names AMX only if Linux permits it", function()
        local function report(is_permitted)
            return support.run(([[
                local machine = require("nerv.native").machine
                local is_used = machine.uses_amx()
                assert(is_used == false or machine.simd() == "AMX")
                machine.simd, machine.uses_amx = function() return "AMX" end, function() return %s end
                require("nerv.cli.doctor").run({})
            ]]):format(is_permitted))
        end
        assert.matches("\nSIMD +AMX", report(true))
        assert.matches("\nSIMD +AVX%-512[^\n]*\n +The processor has AMX, but Linux does not permit it", report(false))
    end)

    it("names the #gpu", function()
        local result = support.nerv("doctor")
        assert.equal(0, result.status, result.out)
        assert.matches("\nGPU +0: %a[^\n]*, [%d.]+ GiB, compute capability %d+%.%d\n", result.out)
    end)

    it("fails, with the cause, when a library does not load", function()
        local result = support.shell("NERV_BUILD=/absent ./nerv doctor")
        assert.equal(1, result.status)
        assert.matches("\nLibrary +BROKEN: .*/absent/nerv_native.so", result.out)

        local folder = support.scratch_folder()
        support.write_file(folder .. "/libopenblas.so.0", "")
        result = support.shell("LD_LIBRARY_PATH=" .. folder .. ":$LD_LIBRARY_PATH ./nerv doctor")
        assert.equal(1, result.status)
        assert.matches("\nBLAS +BROKEN: [^\n]*libopenblas.so.0[^\n]*\nGPU ", result.out)
    end)

    it("takes no arguments", function() assert.equal(2, support.nerv("doctor", "--fix").status) end)
end)
