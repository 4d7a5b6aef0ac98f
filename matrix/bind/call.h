// One call from Lua: its arguments, checked, and its results. Mistakes are thrown as nerv::Error, never raised as
// Lua errors, and the registry turns them into Lua errors at the caller's line.
#pragma once

#include <lua.hpp>
#include <memory>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "core/matrix.h"

namespace nerv::bind {

/// What a class such as nerv.CuMatrixFloat stands for.
struct MatrixClass {
    bool on_host;
    Type type;

    /// The host, or the current GPU.
    Device device() const;
};

/// Arguments are numbered from 1, as on Lua's stack. `name` is what an error message calls the argument.
class Call {
public:
    explicit Call(lua_State* state) : L(state), count_(lua_gettop(state)) {}

    lua_State* const L;

    int count() const { return count_; }
    bool is_absent(int at) const { return at > count_ || lua_isnil(L, at); }
    bool is(int at, int lua_type_code) const { return at <= count_ && lua_type(L, at) == lua_type_code; }
    void require_at_most(int limit) const;

    /// These also read values that the binding has pushed; give them -1 for the top.
    double number(int at, std::string_view name) const;
    Index integer(int at, std::string_view name) const;
    bool flag(int at, std::string_view name) const;
    /// A string without NUL bytes, as paths and names are.
    std::string string(int at, std::string_view name) const;
    /// Any string. It lasts as long as it stays on the stack.
    std::string_view bytes(int at, std::string_view name) const;
    const Matrix& matrix(int at, std::string_view name) const;
    /// Of a table whose keys are 1, 2 and so on. Lua's own length would pass over any other entry.
    int list_length(int at, std::string_view name) const;
    std::vector<Matrix> matrices(int at, std::string_view name) const;
    MatrixClass matrix_class(int at, std::string_view name) const;

    double number_or(int at, std::string_view name, double fallback) const {
        return is_absent(at) ? fallback : number(at, name);
    }

    /// The matrix before the colon.
    const Matrix& self() const;
    /// The matrix at `at`, even a freed one, or null.
    const Matrix* find_matrix(int at) const;
    /// Whether the matrix at `at` came from `m[i]`.
    bool is_row(int at) const;

    /// An object that push_object made from a shared_ptr<T>.
    template <class T>
    std::shared_ptr<T> object(int at, std::string_view name, std::string_view wanted) const {
        auto found = find_object<T>(at);
        if (!found) reject(at, name, wanted);
        return found;
    }

    template <class T>
    std::shared_ptr<T> find_object(int at) const {
        return std::static_pointer_cast<T>(find_object(at, typeid(T)));
    }

    /// Raises "NAME must be WANTED, not WHAT IT IS".
    [[noreturn]] void reject(int at, std::string_view name, std::string_view wanted) const;

    /// Each of these pushes one result and returns 1.
    int push(double value) const;
    int push(Index value) const { return push(static_cast<double>(value)); }
    int push(bool value) const;
    int push(std::string_view value) const;
    int push(const char* value) const { return push(std::string_view(value)); }
    int push(Matrix m) const;
    int push_self() const;
    /// A view of self(). It keeps alive whatever that does.
    int push_view(Matrix m, bool is_row = false) const;

    /// A userdata whose metatable is the registry's table `table`.
    template <class T>
    int push_object(const char* table, std::shared_ptr<T> object) const {
        return push_object(table, std::move(object), typeid(T));
    }

    /// Sets `key` in the table on top of the stack.
    template <class T>
    void set_field(const char* key, T&& value) const {
        push(std::forward<T>(value));
        lua_setfield(L, -2, key);
    }

    /// Makes the matrix on top of the stack, and its views, keep the value at `at` alive.
    void anchor(int at) const;
    bool is_anchored(int at) const;

private:
    int push_matrix(Matrix m, bool is_row) const;
    int push_object(const char* table, std::shared_ptr<void> object, const std::type_info& type) const;
    std::shared_ptr<void> find_object(int at, const std::type_info& type) const;

    int count_;
};

}  // namespace nerv::bind
