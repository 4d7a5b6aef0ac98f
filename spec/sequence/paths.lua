-- CTC by its definition: every path through a few frames, one at a time.
local paths = {}

---For each transcript that has a path, keyed by its labels with spaces between: `labels`, the log of its paths' `total`
---probability, and that of the `best` of them.
function paths.by_transcript(scores, blank)
    local log_probs, found = scores:to(nerv.MMatrixDouble):log_softmax():totable(), {}
    local function visit(t, last, labels, score)
        if t > #log_probs then
            local key = table.concat(labels, " ")
            local entry = found[key] or { labels = labels, total = -math.huge, best = -math.huge }
            entry.total, entry.best = math.log(math.exp(entry.total) + math.exp(score)), math.max(entry.best, score)
            found[key] = entry
            return
        end
        for class = 0, scores:ncol() - 1 do
            local spelt = { unpack(labels) }
            if class ~= blank and class ~= last then table.insert(spelt, class) end
            visit(t + 1, class, spelt, score + log_probs[t][class + 1])
        end
    end
    visit(1, blank, {}, 0)
    return found
end

return paths
