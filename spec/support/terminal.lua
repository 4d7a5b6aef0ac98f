-- A program on a pseudo-terminal: type at it, and wait for what it prints.
local ffi = require("ffi")

ffi.cdef([[
    struct nerv_pollfd { int fd; short events, revents; };
    int posix_openpt(int flags);
    int unlockpt(int fd);
    const char *ptsname(int fd);
    int nerv_ioctl(int fd, unsigned long request, void *argument) __asm__("ioctl");
    int nerv_poll(struct nerv_pollfd *fds, unsigned long count, int milliseconds) __asm__("poll");
    long nerv_read(int fd, void *bytes, size_t count) __asm__("read");
    long nerv_write(int fd, const void *bytes, size_t count) __asm__("write");
    int nerv_open(const char *path, int flags) __asm__("open");
    int nerv_close(int fd) __asm__("close");
    int nerv_kill(int pid, int signal) __asm__("kill");
    int nerv_waitpid(int pid, int *status, int options) __asm__("waitpid");
    int posix_spawnp(int *pid, const char *file, void *actions, void *attributes, const char **argv, char **envp);
    extern char **environ;
]])
local C = ffi.C

local READ_WRITE_PRIVATELY = 0x80102 -- O_RDWR | O_NOCTTY | O_CLOEXEC
local TIOCSWINSZ, POLLIN, WNOHANG, SIGKILL = 0x5414, 1, 1, 9
local ROWS, COLUMNS, PATIENCE = 24, 80, 60

local Terminal = {}
Terminal.__index = Terminal

---Starts a shell command, which may begin with `NAME=value`.
function Terminal.start(command)
    local master = C.posix_openpt(READ_WRITE_PRIVATELY)
    assert(master >= 0 and C.unlockpt(master) == 0, "no pseudo-terminal is to be had")
    C.nerv_ioctl(master, TIOCSWINSZ, ffi.new("unsigned short[4]", ROWS, COLUMNS))
    local name, pid = ffi.string(C.ptsname(master)), ffi.new("int[1]")
    -- Held open, so that the master does not hang up before the program has started.
    local slave = C.nerv_open(name, READ_WRITE_PRIVATELY)
    local line = ("exec <%s >%s 2>&1; exec setsid --ctty env TERM=xterm NO_COLOR= %s"):format(name, name, command)
    assert(C.posix_spawnp(pid, "sh", nil, nil, ffi.new("const char *[4]", { "sh", "-c", line }), C.environ) == 0)
    return setmetatable({ master = master, slave = slave, pid = pid[0], raw = "", seen = 0 }, Terminal)
end

function Terminal:send(keys) assert(C.nerv_write(self.master, keys, #keys) == #keys) end

local buffer = ffi.new("char[65536]")

---Takes in output until `is_done()`, and returns what that gave.
function Terminal:wait(what, is_done)
    local deadline = os.time() + PATIENCE
    while true do
        local result = is_done()
        if result then return result end
        assert(os.time() < deadline, ("waited in vain for %s after:\n%s"):format(what, self:text()))
        if C.nerv_poll(ffi.new("struct nerv_pollfd", self.master, POLLIN), 1, 10) > 0 then
            self.raw = self.raw .. ffi.string(buffer, math.max(0, tonumber(C.nerv_read(self.master, buffer, 65536))))
        end
    end
end

---All the output, without escape sequences and carriage returns.
function Terminal:text()
    local unerased = self.raw:gsub((" "):rep(COLUMNS) .. "\r\27%[K", "")
    return (unerased:gsub("\27%[[%d;?]*[%a@]", ""):gsub("\27[^%a]*$", ""):gsub("\r", ""))
end

---Waits for a text, and returns what came between the last one waited for and it.
function Terminal:expect(wanted)
    local at = self:wait(("%q"):format(wanted), function() return self:text():find(wanted, self.seen + 1, true) end)
    local before = self:text():sub(self.seen + 1, at - 1)
    self.seen = at + #wanted - 1
    return before
end

---Waits until the program has computed for a while longer, and so is well inside its loop.
function Terminal:let_run()
    local function ticks()
        local file = assert(io.open(("/proc/%d/stat"):format(self.pid)))
        local user, system = file:read("*a"):match("%) " .. ("%S+ "):rep(11) .. "(%d+) (%d+)")
        file:close()
        return user + system
    end
    local start = ticks()
    self:wait("work", function() return ticks() > start + 4 end)
end

---The status as a shell gives it, once the program has ended.
function Terminal:status()
    local code = ffi.new("int[1]")
    if not self.ended and C.nerv_waitpid(self.pid, code, WNOHANG) == self.pid then
        self.ended = code[0] % 128 > 0 and 128 + code[0] % 128 or code[0] / 256
    end
    return self.ended
end

function Terminal:close()
    if not self:status() then
        C.nerv_kill(self.pid, SIGKILL)
        C.nerv_waitpid(self.pid, nil, 0)
    end
    C.nerv_close(self.slave)
    C.nerv_close(self.master)
end

return Terminal
