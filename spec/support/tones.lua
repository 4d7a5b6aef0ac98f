local support = require("spec.support")

---Makes a small corpus in which digit d is a tone that rises from 300 (d + 1) Hz. A recording has 3200 samples, or
---`length`, and the first half is only noise.
return function(length)
    length = length or 3200
    local folder = support.scratch_folder()
    nerv.seed(1)
    for digit = 0, 9 do
        for take = 4, 12 do
            local turn = 2 * math.pi * (300 * (digit + 1) + take) / 8000
            local samples = nerv.MMatrixFloat(length, 1)
                :generate(function(i) return i < length / 2 and 0 or 0.3 * math.sin(turn * i) end)
            nerv.save(
                ("%s/%d_tone_%d.wav"):format(folder, digit, take),
                samples + samples:create():normal(0, 0.01),
                { rate = 8000 }
            )
        end
    end
    return folder
end
