-- Busted's output: failures in full, skipped specs counted by reason, and one closing line.
return function()
    local busted = require("busted")
    local handler = require("busted.outputHandlers.base")()

    local function print_skipped()
        local counts, reasons = {}, {}
        for _, skipped in ipairs(handler.pendings) do
            local reason = tostring(skipped.message or "pending"):gsub("^.-:%d+: ", "")
            if not counts[reason] then reasons[#reasons + 1] = reason end
            counts[reason] = (counts[reason] or 0) + 1
        end
        for _, reason in ipairs(reasons) do
            print(("skipped %d: %s"):format(counts[reason], reason))
        end
    end

    local function print_problems(problems)
        for _, problem in ipairs(problems) do
            print(("\nFAILED %s\n%s"):format(problem.name, tostring(problem.message)))
            if problem.isError and problem.trace then print(problem.trace.traceback) end
        end
    end

    local started
    busted.subscribe({ "file", "start" }, function(file)
        started = nerv.clock()
        io.stdout:write(file.name)
        io.stdout:flush()
        return nil, true
    end)
    busted.subscribe({ "file", "end" }, function()
        print((" (%.1f s)"):format(nerv.clock() - started))
        return nil, true
    end)
    busted.subscribe({ "suite", "end" }, function()
        print_problems(handler.failures)
        print_problems(handler.errors)
        print_skipped()
        local failed = handler.failuresCount + handler.errorsCount
        print(("%d passed, %d failed, %d skipped"):format(handler.successesCount, failed, handler.pendingsCount))
        return nil, true
    end)
    return handler
end
