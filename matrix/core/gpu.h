// What the rest of nerv needs from the CUDA module, besides kernels. Nothing here includes a CUDA header.
#pragma once

#include <memory>
#include <string>

#include "core/storage.h"

namespace nerv {

class Matrix;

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

    virtual std::shared_ptr<Stream> make_stream() = 0;
    virtual std::shared_ptr<Event> make_event() = 0;
    virtual std::shared_ptr<Stream> current_stream(Device device) = 0;
    /// Makes `stream` current on its device, for this thread, and returns the one that was.
    virtual std::shared_ptr<Stream> exchange_stream(std::shared_ptr<Stream> stream) = 0;
};

/// Loads the CUDA module on first use. Without a usable GPU it raises one line that says what is missing.
Gpu& gpu();

/// Why gpu() would fail, or "" if it would not.
std::string why_no_gpu();

/// Whether this process has started CUDA and may still call it.
bool gpu_in_use();

}  // namespace nerv

/// The CUDA module's entry point.
extern "C" nerv::Gpu* nerv_cuda_open();
