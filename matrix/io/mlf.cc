#include "io/mlf.h"

#include <cmath>
#include <unordered_set>

#include "io/detect.h"
#include "io/htk_names.h"
#include "io/words.h"

namespace nerv::io {
namespace {

constexpr std::string_view kHeading = "#!MLF!#";

/// A label may itself be a number, so a word is a time only if another follows it.
std::optional<double> take_time(std::string_view& words) {
    std::string_view rest = words;
    const std::optional<double> time = parse_real(take_word(rest));
    if (!time || !std::isfinite(*time) || rest.empty()) return std::nullopt;
    words = rest;
    return time;
}

// [START [STOP]] NAME [SCORE] {NAME [SCORE]}
Label parse_label(std::string_view words) {
    Label label;
    label.start = take_time(words);
    if (label.start) label.stop = take_time(words);
    label.name = take_htk_string(words);
    // A word of the next level may be "nan" or "infinity".
    const std::string_view next = take_word(words);
    if (std::ranges::any_of(next, is_digit)) label.score = parse_real(next);
    if (label.stop >= 0 && label.stop < label.start) fail("the label ", quote(label.name), " stops before it starts");
    return label;
}

std::string parse_file_name(std::string_view words) {
    // On Windows backslashes separate folders, and people do not double them.
    const bool is_windows_path =
        words.find('/') == std::string_view::npos && words.find('\\') != std::string_view::npos;
    std::string line(words);
    for (std::size_t at = 0; is_windows_path && at + 1 < line.size(); ++at) {
        if (line[at] == '\\' && !is_digit(line[at + 1])) line[at] = '/';
    }
    words = line;
    std::string name = take_htk_string(words);
    if (words.starts_with("->") || words.starts_with("=>")) fail("nerv does not follow an MLF's pointers to folders");
    if (!words.empty()) fail("a file name is due, not ", quote(line));
    return name;
}

bool is_file_name(std::string_view line) { return line.ends_with(".lab\"") || line.ends_with(".rec\""); }

class Parser {
public:
    void add(std::string_view line) {
        if (state_ == State::between) {
            // Files that were joined repeat their heading.
            if (line != kHeading) open(line);
        } else if (line == ".") {
            state_ = State::between;
        } else if (line == "///") {
            state_ = State::in_alternative;
        } else if (is_file_name(line)) {
            fail("the line \".\" is missing after ", quote(names_.back()));
        } else if (state_ == State::in_labels) {
            transcriptions_.back().labels.push_back(parse_label(line));
        }
    }

    std::vector<Transcription> finish() {
        if (state_ != State::between) fail("cut short: the line \".\" is missing after ", quote(names_.back()));
        const std::vector<std::string> keys = keys_of_htk_names(names_);
        std::unordered_set<std::string_view> seen;
        for (std::size_t k = 0; k < keys.size(); ++k) {
            if (!seen.insert(keys[k]).second) fail(quote(keys[k]), " has more than one transcription");
            transcriptions_[k].key = keys[k];
        }
        return std::move(transcriptions_);
    }

private:
    enum class State : std::uint8_t { between, in_labels, in_alternative };

    void open(std::string_view line) {
        names_.push_back(parse_file_name(line));
        transcriptions_.emplace_back();
        state_ = State::in_labels;
    }

    State state_ = State::between;
    std::vector<std::string> names_;
    std::vector<Transcription> transcriptions_;
};

}  // namespace

std::vector<Transcription> read_mlf(Source& source) {
    refuse_foreign(source);
    if (source.at_end()) fail("the file is empty");
    const std::string lines = read_text(source);
    if (!trim(lines).starts_with(kHeading)) fail("not an MLF: it does not start with ", kHeading);
    Parser parser;
    for_each_line(lines, [&](std::string_view line) { parser.add(line); });
    return parser.finish();
}

}  // namespace nerv::io
