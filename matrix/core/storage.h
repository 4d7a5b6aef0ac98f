#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/device.h"
#include "core/types.h"

namespace nerv {

enum class Fill : std::uint8_t { none, zeros };

/// A run of bytes on one device. Each kind of memory has a subclass, whose destructor gives the bytes back.
class Block : public std::enable_shared_from_this<Block> {
public:
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    virtual ~Block();

    /// Call before each use, to order that use after the work that it must follow.
    void use() {
        ++uses_;
        prepare();
    }

    /// Says that an address has gone to code which may write here at any time.
    void expose() { exposed_ = true; }

    /// A number that has changed if the bytes may have, so that a copy derived from them can be kept fresh.
    Index version() { return exposed_ ? ++uses_ : uses_; }

    virtual bool pinned() const { return false; }
    std::byte* data() const { return data_; }

protected:
    virtual void prepare() {}

    /// `owned` is how many bytes destroying this block would free.
    Block(void* data, Index owned);

private:
    std::byte* data_;
    Index owned_;
    Index uses_ = 0;
    bool exposed_ = false;
};

/// What a matrix shares with its views, so that freeing it ends them all.
struct Storage {
    Device device;
    std::shared_ptr<Block> block;
};

/// Runs `attempt`. If that runs out of memory, collects garbage, trims the pool and runs it again.
std::shared_ptr<Block> with_second_try(const std::function<std::shared_ptr<Block>()>& attempt);

/// Both of these try twice.
std::shared_ptr<Block> allocate(Device device, Index bytes, Fill fill);
std::shared_ptr<Block> allocate_pinned(Index bytes, Fill fill);

/// For a library that hangs or exits if its own allocation fails. `user` starts the message, as in "16 threads need".
void require_address_space(Index bytes, const std::string& user);

/// Other people's memory. It is never freed; `owner` is dropped once no work uses it.
std::shared_ptr<Block> borrow(Device device, void* data, std::shared_ptr<void> owner);

/// The bytes in all live blocks, on every device.
Index allocated_bytes();

/// How the language above this thread frees its dead matrices.
struct Collector {
    void (*collect)(void* state) = nullptr;
    void* state = nullptr;
};
Collector& thread_collector();

}  // namespace nerv
