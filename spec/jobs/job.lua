-- A job for the specs to start, kill and start again: job.lua FOLDER SETTINGS, where SETTINGS is a Lua table.
local ffi = require("ffi")
local kit = require("spec.jobs.kit")
local training = require("spec.support.training")

ffi.cdef([[
    int raise(int signal);
    int pause(void);
    typedef struct { void *value; int signal, notify, rest[12]; } alarm_event;
    int timer_create(int clock, alarm_event *event, void **timer);
    int timer_settime(void *timer, int flags, const long *times, void *old);
]])

local SIGKILL, CLOCK_MONOTONIC = 9, 1
local folder, case = arg[1], assert(loadstring("return " .. arg[2]))()
local rank, taken, is_doomed = nerv.dist.rank(), 0, false

-- The kernel's timer finds the process wherever it happens to be.
local function kill_in(seconds)
    local timer, nanoseconds = ffi.new("void *[1]"), math.min(math.ceil(seconds * 1e9), 1e9 - 1)
    assert(ffi.C.timer_create(CLOCK_MONOTONIC, ffi.new("alarm_event", { signal = SIGKILL }), timer) == 0)
    assert(ffi.C.timer_settime(timer[0], 0, ffi.new("long[4]", 0, 0, 0, nanoseconds), nil) == 0)
    is_doomed = true
end

-- The kill comes `share` of the way through a checkpoint, or through the time between two, judging by the last.
if case.kill then
    local save, began, ended, writing, working = nerv.save, nil, nil, nil, nil
    io.stdout:setvbuf("no")
    function nerv.save(...)
        began = nerv.clock()
        working = ended and began - ended
        if is_doomed then ffi.C.pause() end
        if taken >= case.kill.after and case.kill.in_save and writing then kill_in(case.kill.share * writing) end
        io.write("(")
        save(...)
        io.write(")")
        ended = nerv.clock()
        writing = ended - began
        if taken >= case.kill.after and working and not is_doomed then kill_in(case.kill.share * working) end
    end
end

function case.on_step(trainer, step)
    taken = taken + 1
    if step ~= case.at or rank ~= (case.rank or 0) then return end
    if case.signal then ffi.C.raise(case.signal) end
    if case.beta1 then trainer.optimizer.beta1 = case.beta1 end
    if case.error then error(case.error) end
    if case.exit then os.exit(case.exit) end
end

-- An exchange may read its gradients as soon as it starts.
if case.hurries then
    local dist = require("nerv.native").dist
    local begin_sum = dist.begin_sum
    function dist.begin_sum(...)
        begin_sum(...)
        dist.finish_sums()
    end
end

-- Ranks must end up with rank 0's weights and draws, whatever they began with.
local setup = kit.setup
function kit.setup(...)
    local trainer, data, validation = setup(...)
    if rank > 0 then trainer.net:params()[1].trans:normal() end
    return trainer, data, validation
end

local options =
    { checkpoint = folder, checkpoint_seconds = case.seconds, epochs = case.epochs, batch_size = case.batch_size }
options.accumulate, options.average = case.accumulate, case.average
local trainer = kit.fit(case, options)
nerv.save(("%s/weights%d.npy"):format(folder, rank), training.weights(trainer.net))
