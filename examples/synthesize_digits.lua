-- Makes a corpus for digits.lua with the speech synthesizer espeak-ng.
local parser = require("argparse")("synthesize_digits.lua", "Makes a synthetic corpus of spoken digits.")
parser:argument("dir", "the folder to fill")
parser:option("--takes", "of each digit in each voice; the first five are for testing", "12"):convert(tonumber)
parser:option("--voices", "how many voices, up to 12", "12"):convert(tonumber)
local args = parser:parse()

-- "en-gb+f3" would silently ignore its variant; these names do not.
local VOICES = {
    "en+m1",
    "en-us+f3",
    "en+f2",
    "en-us+m3",
    "en+m4",
    "en-us+f1",
    "en+f4",
    "en-us+m2",
    "en+m7",
    "en-us+f5",
    "en+klatt",
    "en-us+m6",
}
local RATE, NOISE = 8000, 0.002

local function quote(word) return "'" .. word:gsub("'", [['\'']]) .. "'" end

local function run(command)
    local status = os.execute(command)
    if status ~= 0 and status ~= true then nerv.error("this command failed: %s", command) end
end

local function speak(digit, voice, path)
    local raw, speed, pitch = args.dir .. "/speaking.tmp", math.random(120, 220), math.random(25, 75)
    run(("espeak-ng -z -v %s -s %d -p %d -w %s %d"):format(voice, speed, pitch, quote(raw), digit))
    local samples, info = nerv.load(raw)
    os.remove(raw)
    samples = nerv.speech.resample(samples, info.rate, RATE) * (0.2 + 0.6 * math.random())
    -- The synthesizer's silence is exact zeros, which no microphone gives.
    nerv.save(path, samples + samples:create():normal(0, NOISE), { rate = RATE })
end

print(("Synthetic speech, not real recordings: espeak-ng speaks the digits into %s"):format(args.dir))
run("mkdir -p -- " .. quote(args.dir))
local present = {}
for _, name in ipairs(nerv.list_folder(args.dir)) do
    present[name] = true
end
for number = 1, math.min(args.voices, #VOICES) do
    for take = 0, args.takes - 1 do
        for digit = 0, 9 do
            local name = ("%d_%s_%d.wav"):format(digit, VOICES[number]:gsub("%W", ""), take)
            nerv.seed((number * 1000 + take) * 10 + digit)
            if not present[name] then speak(digit, VOICES[number], args.dir .. "/" .. name) end
        end
    end
end
