-- The files of a model on Hugging Face's hub, or on the server that HF_ENDPOINT names.
local StatusLine = require("nerv.status_line")
local errors = require("nerv.errors")
local interrupt = require("nerv.interrupt")
local native = require("nerv.native")

local remote = {}

local MOST_REDIRECTS = 10

---@param name string
---@return string? value nil if it is empty
function remote.variable(name) return os.getenv(name) ~= "" and os.getenv(name) or nil end

---@param text string?
---@param length integer
---@return boolean
function remote.is_hash(text, length) return text ~= nil and #text == length and not text:find("[^0-9a-f]") end

local function endpoint() return ((remote.variable("HF_ENDPOINT") or "https://huggingface.co"):gsub("/+$", "")) end

local function origin_of(url) return url:lower():match("^https?://[^/?#]+") end

local function is_at_hub(url) return origin_of(url) == origin_of(endpoint()) end

local function send(request, url, ...)
    if not origin_of(url) then errors.raise("%s is not an http or https address", errors.describe(url)) end
    local token = is_at_hub(url) and (remote.variable("HF_TOKEN") or ""):match("^%s*(.-)%s*$") or ""
    if token:find("%G") then errors.raise("HF_TOKEN holds a space or a control character") end
    return errors.as(origin_of(url), request, url, token ~= "" and token or nil, ...)
end

local function refuse(url, status)
    local is_denied = is_at_hub(url) and (status == 401 or status == 403 or status == 404)
    local advice = is_denied and ": there is no such model, or it needs an HF_TOKEN that may read it" or ""
    errors.raise("%s answers with the status %d%s", origin_of(url), status, advice)
end

---@class nerv.RemoteFile
---@field commit string
---@field url string? nil if that commit has no such file
---@field hash string SHA-256 of the content, or for a small file Git's SHA-1
---@field size integer

local function described(url, headers, linked)
    local hash = (linked["x-linked-etag"] or headers.etag or ""):gsub("^W/", ""):gsub('"', "")
    local size = tonumber((linked["x-linked-size"] or headers["content-length"] or ""):match("^%d+$"))
    if not (remote.is_hash(hash, 40) or remote.is_hash(hash, 64)) or not size then
        errors.raise("%s does not give its checksum and size", origin_of(url))
    end
    return { url = url, hash = hash, size = size }
end

---What the hub says of a file.
---@param name string of the model
---@param revision string
---@param file string
---@return nerv.RemoteFile
function remote.describe(name, revision, file)
    local url, linked = ("%s/%s/resolve/%s/%s"):format(endpoint(), name, revision, file), {}
    for _ = 0, MOST_REDIRECTS do
        local reply = send(native.download.head, url)
        for _, header in ipairs({ "x-repo-commit", "x-linked-etag", "x-linked-size" }) do
            linked[header] = linked[header] or reply.headers[header]
        end
        -- The hub itself describes a large file, and then redirects to where it is stored.
        if not reply.redirect or linked["x-linked-size"] then
            local commit = linked["x-repo-commit"] or revision
            local is_of_file = (reply.headers["x-error-code"] or "EntryNotFound") == "EntryNotFound"
            local is_absent = reply.status == 404 and is_of_file and remote.is_hash(commit, 40)
            if not (is_absent or reply.redirect or reply.status == 200) then refuse(url, reply.status) end
            if not remote.is_hash(commit, 40) then errors.raise("%s does not name its commit", origin_of(url)) end
            local found = is_absent and {} or described(url, reply.headers, linked)
            found.commit = commit
            return found
        end
        url = reply.redirect
    end
    return errors.raise("there are more than %d redirects", MOST_REDIRECTS) --[[@as nerv.RemoteFile]]
end

---Gives a function that shows the bytes held, as a bar on a terminal and otherwise in one line.
local function progress(status, title, size)
    local function show(held)
        status:show(
            ("%s %.0f of %.0f MB %s"):format(status.bar(held / math.max(size, 1)), held / 1e6, size / 1e6, title)
        )
    end
    if not status.columns and size >= 1e6 then
        io.stderr:write(("Downloading %s (%.0f MB)\n"):format(title, size / 1e6))
    end
    show(0)
    return function(held)
        interrupt.check()
        if status:is_due() then show(held) end
    end
end

local function transfer(found, path, advanced)
    local url = found.url
    for _ = 0, MOST_REDIRECTS do
        local reply = send(native.download.resume, url, path, found.size, advanced)
        if reply.status == 200 or reply.status == 206 then return end
        url = reply.redirect or refuse(url, reply.status)
    end
    errors.raise("there are more than %d redirects", MOST_REDIRECTS)
end

local function hash_of(path, found)
    if #found.hash == 64 then return native.download.digest("sha256", "", path) end
    return native.download.digest("sha1", ("blob %d\0"):format(found.size), path)
end

---Downloads a file, or the rest of one that was cut off. It is at `path` only once it is whole and checked.
---@param found nerv.RemoteFile
---@param path string
---@param title string
function remote.download(found, path, title)
    local partial, status = path .. ".incomplete", StatusLine()
    local succeeded, problem = pcall(transfer, found, partial, progress(status, title, found.size))
    status:clear()
    if not succeeded then errors.raise("%s; another try resumes the download", errors.without_place(problem)) end
    if hash_of(partial, found) ~= found.hash then
        os.remove(partial)
        errors.raise("what came does not have the checksum that the hub gave, and was removed")
    end
    local is_renamed, reason = os.rename(partial, path)
    if not is_renamed then errors.raise("%s", reason) end
end

return remote
