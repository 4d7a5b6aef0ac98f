// The functions of the module `nerv.native`, table by table. A file registers its own at file scope:
//
//     const Bindings kRegistered([] { define("matrix", {{"nrow", nrow}, {"ncol", ncol}}); });
#pragma once

#include <functional>
#include <string>

#include "bind/call.h"

namespace nerv::bind {

struct Binding {
    /// Also what an error message starts with, without any leading underscores.
    std::string name;
    /// Returns the number of results that it has pushed.
    std::function<int(Call&)> function;
};

/// Adds functions to `native[table]`. The table "matrix" holds the methods of every matrix.
void define(const char* table, std::initializer_list<Binding> bindings);

struct Bindings {
    /// `definitions` runs once, when the module is first opened.
    explicit Bindings(void (*definitions)()) noexcept;
};

}  // namespace nerv::bind
