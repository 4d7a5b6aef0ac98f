#include "harness.h"
#include "io/formats.h"

using namespace nerv::io;

void fuzz(const std::string& bytes) {
    as_file_and_pipe(bytes, [](Source source) {
        // Audio has a target of its own.
        if (format_of_content(source).name != "audio") read_matrix_file(source);
    });
}
