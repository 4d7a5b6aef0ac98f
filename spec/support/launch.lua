local support = require("spec.support")

-- The ranks talk through shared memory and the loopback device.
local MPIRUN = "LC_MESSAGES=C OMP_NUM_THREADS=1 NCCL_SOCKET_IFNAME=lo timeout --verbose --kill-after=10 300 mpirun"
    .. " --oversubscribe --bind-to none --allow-run-as-root --mca odls_base_sigkill_timeout 0"
    .. " --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo"

-- For compute-sanitizer, which stalls NCCL jobs if it is put around mpirun.
local LUAJIT = os.getenv("NERV_RANK_LUAJIT") or "luajit"

---Runs `./nerv COMMAND` as this many ranks, each inside `wrapper` if that is given. Without Open MPI, more than one
---rank ends the running spec as pending.
return function(ranks, command, wrapper)
    if ranks == 1 then return support.shell(("./nerv %s; exit $?"):format(command)) end
    local is_built = io.open((os.getenv("NERV_BUILD") or "build") .. "/libnerv_mpi.so")
    if not is_built or support.shell("mpirun --version | grep 'Open MPI'").status ~= 0 then
        support.skip("no Open MPI")
    end
    local result = support.shell(("%s -n %d %s %s ./nerv %s"):format(MPIRUN, ranks, wrapper or "", LUAJIT, command))
    assert(not result.err:find("timeout: sending signal", 1, true), "the ranks hung:\n" .. result.err)
    return result
end
