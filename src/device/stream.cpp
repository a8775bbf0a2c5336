#include "device/stream.hpp"

namespace gpuferry {
namespace {

bool is_created_stream(gpuferry_stream stream) {
  return !is_default_stream(stream) && stream != GPUFERRY_STREAM_DEVICE;
}

}  // namespace

void ProgramStream::inspect(Capture capture) {
  module_ = device_ != nullptr ? &device_->module() : module_in_use();
  if (module_ == nullptr && is_created_stream(stream_)) {
    module_ = started_module();
    if (module_ == nullptr) fail_for_stream_without_module();
  }
  if (module_ == nullptr || stream_ == GPUFERRY_STREAM_DEVICE) return;
  StreamInfo info{};
  check(*module_, module_->inspect_stream(stream_, &info), "use the stream");
  if (!info.may_be_unchosen || device_ != nullptr) context_ = info.context;
  stream_id_ = info.id;
  capturing_ = info.capturing;
  capture_id_ = info.capture_id;
  if (capturing_) CallBesideCaptures::note_capture(*module_);
  if (capture == Capture::refused) refuse_capture();
}

// The drivers refuse to wait for a capturing stream, and take its capture for failed.
void ProgramStream::spoil_capture() const noexcept {
  if (capture_id_ != 0) module_->synchronize_stream(stream_);
}

void ProgramStream::refuse_capture() const {
  if (!capturing_) return;
  fail(GPUFERRY_ERROR_UNSUPPORTED,
       "the stream is capturing a graph, which can hold only copies, and transfers on a fast "
       "communicator: between nodes only under MPI_THREAD_MULTIPLE");
}

std::optional<StreamHandle> ProgramStream::handle_on(const Device& device) const {
  if (module_ != &device.module() || stream_ == GPUFERRY_STREAM_DEVICE) return std::nullopt;
  if (context_ == device.context() || (context_.device < 0 && device_ == &device)) return stream_;
  return std::nullopt;
}

void ProgramStream::synchronize() const {
  if (context_.device >= 0) {
    synchronize_in({*module_, context_});
    if (stream_ == nullptr && device_ != nullptr && device_->context() != context_) synchronize_in(device_->enter());
  } else if (device_ != nullptr && stream_ != GPUFERRY_STREAM_DEVICE) {
    synchronize_in(device_->enter());
  } else {
    for (const GpuContext context : Device::contexts_in_use(*module_)) {
      if (device_ == nullptr || context.device == device_->index()) synchronize_in({*module_, context});
    }
  }
}

void ProgramStream::synchronize_in(const DeviceScope& /*scope*/) const {
  const bool whole = stream_ == GPUFERRY_STREAM_DEVICE;
  check(*module_, whole ? module_->synchronize_context() : module_->synchronize_stream(stream_),
        "complete the work on the stream");
}

SharedFence ProgramStream::mark_on_own_device() const {
  return is_created_stream(stream_) && module_ != nullptr && context_.device >= 0 ? mark_on(own_device()) : mark();
}

SharedFence ProgramStream::mark() const {
  if (device_ == nullptr || !handle_on(*device_)) {
    wait();
    return nullptr;
  }
  return mark_on(*device_);
}

SharedFence ProgramStream::mark_on(Device& device) const {
  const DeviceScope scope = device.enter();
  auto fence = std::make_shared<Fence>(device);
  fence->settle_after(stream_);  // this costs a tenth of asking whether the stream is idle
  if (stream_id_ == 0) return fence;
  thread_local struct {
    uint64_t stream_id;
    Device* device;
    std::shared_ptr<FenceLine> line;
  } last{};
  if (last.stream_id != stream_id_ || last.device != &device)
    last = {stream_id_, &device, std::make_shared<FenceLine>(stream_id_)};
  fence->follow(last.line);
  return fence;
}

}  // namespace gpuferry
