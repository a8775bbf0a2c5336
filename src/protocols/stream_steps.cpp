#include "protocols/stream_steps.hpp"

#include <algorithm>

#include "protocols/runtime.hpp"

namespace gpuferry {
namespace {

// The driver calls this on a thread of its own, where nothing may call the driver.
void note_graph_destroyed(void* argument) {
  const std::unique_ptr<std::shared_ptr<std::atomic<bool>>> is_destroyed(
      static_cast<std::shared_ptr<std::atomic<bool>>*>(argument));
  **is_destroyed = true;
  Runtime::find()->node.board().ring();
}

}  // namespace

Capture capture_of(const ProgramStream& stream) {
  if (!stream.is_capturing()) return {};
  if (stream.capture_id() == 0)
    fail(GPUFERRY_ERROR_UNSUPPORTED,
         "the stream cannot be used: another is capturing a graph, or its own capture has failed");
  Device& device = stream.own_device();
  device.load_kernels();
  return {stream.capture_id(), *stream.handle_on(device), &device};
}

void require_capturable(const Region& region, const Capture& capture) {
  if (region.place.kind() == GPUFERRY_MEMORY_HOST)
    fail(GPUFERRY_ERROR_UNSUPPORTED,
         "the stream is capturing a graph, which cannot hold a transfer of pageable memory");
  if (region.place.module != &capture.device->module() ||
      (region.device() != nullptr && region.device() != capture.device))
    fail(GPUFERRY_ERROR_UNSUPPORTED, "the capturing stream is of another device or context than the memory");
}

void StreamSteps::follow(SharedFence fence) {
  if (fence != nullptr && !fence->is_on(stream_.id())) followed_.push_back(std::move(fence));
}

void StreamSteps::follow(const Capture& capture) const {
  if (capture.stream == handle_) return;
  const DeviceScope scope = device_.enter();
  device_.check(device_.module().follow_stream(handle_, capture.stream), "make a stream wait for another");
}

// The branches of a graph may run one after the other, in any order. So all waits and sends lie on one path.
void StreamSteps::follow_earlier_launches() const {
  if (!stream_.is_capturing()) return;
  if (const std::optional<StreamHandle> last = node_.stream_watch().last_stream_in(stream_.capture_id()))
    follow(Capture{stream_.capture_id(), *last, &device_});
}

void StreamSteps::await(FlagWait wait, Afterwards afterwards) {
  lowers_ = afterwards == Afterwards::lowered;
  if (std::ranges::find(awaited_, wait.flag.on_device) != awaited_.end()) return;
  awaited_.push_back(wait.flag.on_device);
  launch_.waits.push_back(std::move(wait));
}

void StreamSteps::combine(const Combination& combination) {
  const auto unlocked = unlock();
  pass_gates();
  const DeviceScope scope = device_.enter();
  const Handshake none{};
  device_.check(device_.module().combine(&combination, &none, handle_), "launch a kernel");
  add_to(Counter::launches, 1);
}

FlagTable::SharedLease StreamSteps::flag_of_step() {
  if (flag_of_step_ == nullptr) {
    flag_of_step_ = take_flag();
    raise(flag_of_step_->flags);
    keep(flag_of_step_);
  }
  return flag_of_step_;
}

void StreamSteps::watch_escape(FlagWait escape) {
  escape.is_escape = true;
  launch_.waits.push_back(std::move(escape));
}

void StreamSteps::hand_over(const MessageEnd& end, FlagWait escape) {
  message_ends_.push_back(end);
  watch_escape(std::move(escape));
}

void StreamSteps::reduce(const ShortReduction& reduction) {
  if (held_reduction_ && held_reduction_->stamp == reduction.stamp && message_ends_.empty() && raised_.empty()) {
    held_reduction_->combines = true;
    return pass_gates();
  }
  pass_gates();
  held_reduction_ = reduction;
  if (reduction.combines) pass_gates();
}

// A call that works in place receives into what it sends, so there the sends go first, on their own.
void StreamSteps::exchange() {
  const std::vector<MessageEnd> ends = std::exchange(message_ends_, {});
  const auto receives_in_place = [&](const MessageEnd& receive) {
    return !receive.handover.is_send && std::ranges::any_of(ends, [&](const MessageEnd& send) {
      return send.handover.is_send && send.piece.from.origin == receive.piece.to.origin;
    });
  };
  const auto in_place = std::ranges::find_if(ends, receives_in_place);
  const DeviceScope scope = device_.enter();
  for (const std::span together : {std::span(ends.begin(), in_place), std::span(in_place, ends.end())}) {
    if (together.empty()) continue;
    device_.check(device_.module().exchange(together.data(), static_cast<int32_t>(together.size()),
                                            node_.sharers_of(device_).possible, handle_),
                  "launch a kernel");
    add_to(Counter::launches, 1);
  }
}

void StreamSteps::pass_gates() {
  const auto unlocked = unlock();
  for (const SharedFence& fence : std::exchange(followed_, {})) fence->hold_up(handle_);
  if (const std::optional<ShortReduction> reduction = std::exchange(held_reduction_, std::nullopt)) {
    const DeviceScope scope = device_.enter();
    device_.check(device_.module().reduce_short(&*reduction, handle_), "launch a kernel");
    add_to(Counter::launches, 1);
  }
  if (!message_ends_.empty()) {
    enqueue_gates(std::exchange(raised_, {}), {});
    exchange();
  }
  enqueue_gates(std::exchange(raised_, {}), std::exchange(awaited_, {}));
}

// Where one gate cannot hold them, all flags are raised before the first wait.
void StreamSteps::enqueue_gates(std::span<StreamFlag* const> raised, std::span<StreamFlag* const> awaited) const {
  const auto take = [](std::span<StreamFlag* const>& from, StreamFlag** to) {
    const size_t count = std::min<size_t>(from.size(), kMostGateFlags);
    std::copy_n(from.begin(), count, to);
    from = from.subspan(count);
    return static_cast<uint32_t>(count);
  };
  while (!raised.empty() || !awaited.empty()) {
    FlagGate gate{stream_.is_capturing(), lowers_, stream_.is_capturing() && node_.takes_turns_on(device_)};
    gate.raises = take(raised, gate.raised);
    if (raised.empty()) gate.waits = take(awaited, gate.awaited);
    const DeviceScope scope = device_.enter();
    device_.check(device_.module().enqueue_gate(&gate, handle_), "make a stream wait for a flag");
  }
}

void StreamSteps::end_step() {
  if (!awaited_.empty() || !copies_.empty()) pass_gates();
  node_.beat();
  copies_.enqueue_on(handle_);
  node_.beat();
  raised_.insert(raised_.end(), to_raise_.begin(), to_raise_.end());
  to_raise_.clear();
  flag_of_step_ = nullptr;
}

void StreamSteps::hold_for_graph() {
  const auto is_destroyed = std::make_shared<std::atomic<bool>>(false);
  auto held = std::make_unique<std::shared_ptr<std::atomic<bool>>>(is_destroyed);
  const DeviceScope scope = device_.enter();
  device_.check(device_.module().hold_for_graph(handle_, note_graph_destroyed, held.get()),
                "tie a transfer to its graph");
  std::ignore = held.release();
  launch_.is_destroyed = is_destroyed;
}

// What is on the stream must not outlive the memory that it uses.
void StreamSteps::drain() const noexcept {
  for (const FlagWait& wait : launch_.waits) {
    if (wait.peer == nullptr) raise_on_host(*wait.flag.on_host);  // its own task would, but that has failed with this
  }
  try {
    stream_.wait();
  } catch (...) {  // NOLINT(bugprone-empty-catch): then its work has ended too
  }
}

std::optional<Engine::Unlocked> StreamSteps::unlock() const {
  if (lock_ == nullptr || !lock_->owns_lock()) return std::nullopt;
  return std::make_optional<Engine::Unlocked>(*lock_, launch_.tasks);
}

SharedStreamWork StreamSteps::commit(const std::function<void()>& add_steps, Engine::Lock* lock) {
  const std::shared_ptr<StreamWork> work = launch_.work;
  lock_ = stream_.is_capturing() ? nullptr : lock;
  try {
    node_.beat();
    follow_earlier_launches();
    add_steps();
    if (launch_.tasks.empty()) {
      lock_ = nullptr;
      return work;
    }
    if (stream_.is_capturing()) {
      end_step();
      hold_for_graph();
    } else {
      const auto unlocked = unlock();
      end_step();
      pass_gates();
      work->end = stream_.mark_on(device_);
    }
    launch_.blamed = blamed_;
    launch_.stream_id = stream_.id();
    launch_.capture_id = stream_.capture_id();
    launch_.stream = handle_;
    node_.stream_watch().add(std::exchange(launch_, {}));
  } catch (...) {
    *work = {true, current_error()};
    if (stream_.is_capturing()) {
      stream_.spoil_capture();
    } else {
      const auto unlocked = unlock();
      drain();
    }
    followed_.clear();
    copies_ = Batch(Lane::out, Batch::Locked::yes);
    for (std::vector<StreamFlag*>* flags : {&raised_, &awaited_, &to_raise_}) flags->clear();
    message_ends_.clear();
    held_reduction_.reset();
    flag_of_step_ = nullptr;
    launch_ = {};
  }
  lock_ = nullptr;
  return work;
}

}  // namespace gpuferry
