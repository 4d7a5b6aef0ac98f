-- Run on every rank, with an empty folder.
local dist, nn, folder = nerv.dist, nerv.nn, arg[1]
local rank = dist.rank()
local net = nn.sequential({ nn.affine(2) }, { dim_in = 2, device = "host" })

net:save(folder .. "/saved" .. rank)
net:export(folder .. "/exported" .. rank)
if rank == 0 then net:save(folder .. "/guarded") end

-- Rank 0 is late, so a rank that did not wait would find no file, or the one before.
for round = 1, 2 do
    if rank == 0 then os.execute("sleep 0.2") end
    net.metadata.round = round
    net:save(folder .. "/shared")
    assert(nn.load(folder .. "/shared", { device = "host" }).metadata.round == round)
    assert(dist.allreduce(nerv.MMatrixInt({ { 1 } })):get(0, 0) == dist.size())
end
net:save(folder .. "/last")
