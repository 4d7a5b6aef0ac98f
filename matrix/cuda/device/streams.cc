#include "cuda/device/streams.h"

#include <map>
#include <optional>
#include <utility>

#include "cuda/device/faults.h"
#include "cuda/device/graph.h"
#include "cuda/device/pool.h"

namespace nerv::cuda {
namespace {

// Makes a device active for a while. Streams and events belong to the device that is active when they are made.
class Visit {
public:
    explicit Visit(Device device) : outer_(device_in_use().value_or(device)) { activate(device); }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit() {
        if (outer_ != active_device()) release_quietly([this] { activate(outer_); });
    }

private:
    Device outer_;
};

cudaStream_t handle_of(const Stream& stream) { return static_cast<cudaStream_t>(stream.handle()); }

class TimedEvent final : public Event {
public:
    void record(Stream& stream) override {
        require_not_capturing("an event");
        marker_.emplace(stream, cudaEventDefault);
    }
    void hold(Stream& stream) override { recorded().hold(stream); }
    bool done() override { return recorded().reached(); }

    void synchronize() override {
        recorded().wait();
        raise_pending_fault();
    }

    double seconds_since(Event& start) override {
        const Marker& first = dynamic_cast<TimedEvent&>(start).recorded();
        first.wait();
        synchronize();
        float milliseconds = 0;
        check(cudaEventElapsedTime(&milliseconds, first.get(), recorded().get()));
        return milliseconds / 1e3;
    }

private:
    const Marker& recorded() const {
        require_not_capturing("an event");
        if (!marker_) fail("the event has not been recorded");
        return *marker_;
    }

    std::optional<Marker> marker_;
};

// It lies outside the pool and its limit, but as a block it urges the collector to free dead streams.
struct Workspace final : Block {
    explicit Workspace(void* data) : Block(data, CudaStream::kWorkspaceBytes) {}
};

std::shared_ptr<CudaStream>& stream_slot(Device device) {
    thread_local std::map<int, std::shared_ptr<CudaStream>> streams;
    std::shared_ptr<CudaStream>& slot = streams[device.gpu];
    if (!slot) slot = std::make_shared<CudaStream>(device);
    return slot;
}

}  // namespace

CudaStream::CudaStream(Device device, bool background) : device_(device) {
    const Visit visit(device);
    check(cudaStreamCreateWithPriority(&stream_, cudaStreamNonBlocking, background ? 0 : -1));
}

CudaStream::~CudaStream() {
    release_quietly([this] {
        if (workspace_) cudaFreeAsync(workspace_->data(), stream_);
        Pool::of(device_).spares().release(stream_);
        Pool::of(device_).releases().wait(*this);
        cudaStreamDestroy(stream_);
    });
}

void CudaStream::synchronize() {
    require_not_capturing("a wait for the GPU");
    share_context();
    check(cudaStreamSynchronize(stream_));
    raise_pending_fault();
}

void CudaStream::wait(Stream& other) {
    if (&other != this) Marker(other).hold(*this);
}

void* CudaStream::workspace() {
    if (Recording* recording = current_recording()) return recording->workspace_for(*this);
    if (!workspace_) {
        workspace_ = with_second_try([this] {
            void* data = nullptr;
            check(cudaMallocAsync(&data, kWorkspaceBytes, stream_));
            return std::make_shared<Workspace>(data);
        });
    }
    return workspace_->data();
}

Marker::Marker(const Stream& stream, unsigned flags) {
    const Visit visit(stream.device());
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, flags));
    event_.reset(event);
    check(cudaEventRecord(event, handle_of(stream)));
}

void Marker::hold(const Stream& stream) const {
    share_context();
    check(cudaStreamWaitEvent(handle_of(stream), get()));
}

bool Marker::reached() const {
    share_context();
    const cudaError_t status = cudaEventQuery(get());
    if (status != cudaErrorNotReady) check(status);
    return status == cudaSuccess;
}

void Marker::wait() const {
    share_context();
    check(cudaEventSynchronize(get()));
}

void Marker::Destroy::operator()(cudaEvent_t event) const noexcept {
    release_quietly([event] { cudaEventDestroy(event); });
}

std::shared_ptr<Event> make_event() { return std::make_shared<TimedEvent>(); }

const std::shared_ptr<CudaStream>& current_stream(Device device) { return stream_slot(device); }

std::shared_ptr<CudaStream> exchange_stream(std::shared_ptr<CudaStream> stream) {
    std::shared_ptr<CudaStream>& slot = stream_slot(stream->device());
    return std::exchange(slot, std::move(stream));
}

}  // namespace nerv::cuda
