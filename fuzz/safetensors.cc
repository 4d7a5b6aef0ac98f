#include "io/safetensors.h"
#include "harness.h"

using namespace nerv::io;

void fuzz(const std::string& bytes) { read_whole_table(*open_safetensors(Source::of_memory(bytes))); }
