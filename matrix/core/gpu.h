// What the rest of nerv needs from the CUDA module, besides kernels. Nothing here includes a CUDA header.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "core/error.h"
#include "core/storage.h"

namespace nerv {

class Matrix;

class NoGpu : public Error {
public:
    using Error::Error;
};

struct GpuMemory {
    Index active;     ///< held by live matrices
    Index cached;     ///< kept by the pool for reuse
    Index peak;       ///< the most that was ever active
    Index available;  ///< what a new matrix could take
};

/// A queue of GPU work.
class Stream {
public:
    virtual ~Stream() = default;
    virtual Device device() const = 0;
    virtual void synchronize() = 0;
    /// Later work on this stream starts after all that `other` holds now.
    virtual void wait(Stream& other) = 0;
    /// The cudaStream_t.
    virtual void* handle() const = 0;
};

/// A timed point in a stream's work.
class Event {
public:
    virtual ~Event() = default;
    virtual void record(Stream& stream) = 0;
    /// Later work on `stream` starts after this point.
    virtual void hold(Stream& stream) = 0;
    virtual bool done() = 0;
    virtual void synchronize() = 0;
    virtual double seconds_since(Event& start) = 0;
};

/// Queued work, recorded so that it can be queued again with one call. It keeps the memory that it uses alive.
class Graph {
public:
    virtual ~Graph() = default;
    /// How many random draws one replay takes.
    virtual std::uint64_t draws() const = 0;
    /// Queues the work on the current stream, with its draws numbered from `first_draw`.
    virtual void replay(std::uint64_t seed, std::uint64_t first_draw) = 0;
};

/// A CUDA array, as rows of elements. A pixel's channels lie side by side.
class Texture : public Block {
public:
    struct Layout {
        Device device;
        Type type;
        Index nrow, ncol;
    };

    const Layout& layout() const { return layout_; }

    /// Each takes a matrix of the same shape and device. Only `write` converts.
    virtual void write(const Matrix& src) = 0;
    virtual void read(const Matrix& dst) = 0;

protected:
    Texture(Layout layout, Index owned) : Block(nullptr, owned), layout_(layout) {}

private:
    Layout layout_;
};

class Gpu {
public:
    virtual ~Gpu() = default;

    virtual int device_count() = 0;
    /// Where this thread's new matrices go.
    virtual Device current_device() = 0;
    virtual void set_device(Index number) = 0;
    /// Points the CUDA runtime at the device that the next kernel runs on.
    virtual void activate(Device device) = 0;
    /// Waits for all work on the current device, and raises any bad index that it met.
    virtual void synchronize() = 0;

    virtual std::shared_ptr<Block> allocate(Device device, Index bytes, Fill fill) = 0;
    virtual std::shared_ptr<Block> allocate_pinned(Index bytes) = 0;
    virtual std::shared_ptr<Block> borrow(Device device, void* data, std::shared_ptr<void> owner) = 0;
    /// The device that an address belongs to.
    virtual Device locate(const void* data) = 0;
    virtual GpuMemory memory() = 0;
    virtual void set_limit(Index bytes) = 0;
    virtual void trim() = 0;

    /// Queues a pitched copy between a pinned matrix and a GPU matrix of one type and shape.
    virtual void transfer(const Matrix& dst, const Matrix& src) = 0;

    /// The GPU starts the work of a `background` stream only when other streams have none waiting.
    virtual std::shared_ptr<Stream> make_stream(bool background) = 0;
    virtual std::shared_ptr<Event> make_event() = 0;
    virtual std::shared_ptr<Stream> current_stream(Device device) = 0;
    /// Makes `stream` current on its device, for this thread, and returns the one that was.
    virtual std::shared_ptr<Stream> exchange_stream(std::shared_ptr<Stream> stream) = 0;

    /// Records what `body` queues on the current stream, instead of running it.
    virtual std::shared_ptr<Graph> capture(const std::function<void()>& body) = 0;

    /// A texture of zeros.
    virtual std::shared_ptr<Texture> make_texture(const Texture::Layout& layout) = 0;
    /// A two-dimensional texture of this thread's current OpenGL context.
    virtual std::shared_ptr<Texture> register_gl_texture(unsigned name) = 0;
};

/// Loads the CUDA module on first use. Without a usable GPU it raises one line that says what is missing.
Gpu& gpu();

/// Why gpu() would fail, or "" if it would not.
std::string why_no_gpu();

/// The device that an address belongs to. A process that has not loaded the driver is not made to.
Device locate(const void* data);

/// Whether this process has started CUDA and may still call it.
bool gpu_in_use();

}  // namespace nerv

/// The CUDA module's entry point.
extern "C" nerv::Gpu* nerv_cuda_open();
