// What lies inside nerv's userdata, and in the table that every binding has as an upvalue.
#pragma once

#include <lua.hpp>
#include <memory>
#include <optional>
#include <typeinfo>

#include "bind/call.h"

namespace nerv::bind {

// A mark in the userdata is quicker to check than its metatable, and a script cannot forge it.
struct MatrixBox {
    static constexpr std::uint64_t kMark = 0x6E65'7276'4D61'7472;
    std::uint64_t mark = kMark;
    std::optional<Matrix> matrix;
    bool is_row = false;
    bool anchors = false;  ///< its environment table keeps the owner of wrapped memory alive
};

struct ObjectBox {
    static constexpr std::uint64_t kMark = 0x6E65'7276'4F62'6A65;
    std::uint64_t mark = kMark;
    std::shared_ptr<void> object;
    const std::type_info* type = nullptr;
};

template <class Box>
Box* box_at(lua_State* L, int at) {
    // A light userdata has the length 0.
    auto* box = static_cast<Box*>(lua_touserdata(L, at));
    return box != nullptr && lua_objlen(L, at) == sizeof(Box) && box->mark == Box::kMark ? box : nullptr;
}

/// The `__gc` of matrices and objects. It is harmless to call twice, or on anything else.
int finalize(lua_State* L);

/// Maps class numbers to the matrix classes and back, and names to the module's tables.
inline constexpr int kModuleState = lua_upvalueindex(2);

constexpr int class_number(MatrixClass kind) { return 2 * static_cast<int>(kind.type) + (kind.on_host ? 1 : 2); }

constexpr MatrixClass class_with_number(int number) { return {number % 2 == 1, static_cast<Type>((number - 1) / 2)}; }

}  // namespace nerv::bind
