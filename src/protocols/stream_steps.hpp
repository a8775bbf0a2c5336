// Work for one stream that nobody will wait for. Each step is: waits for flags, then copies, then flags are raised.
#pragma once

#include "protocols/local_node.hpp"

namespace gpuferry {

// Where a transfer was posted in a capture.
struct Capture {
  uint64_t id = 0;  // 0 outside one
  StreamHandle stream = nullptr;
  Device* device = nullptr;

  explicit operator bool() const { return id != 0; }
};

// For a transfer that is posted on `stream`. It loads the kernels.
Capture capture_of(const ProgramStream& stream);
inline Capture capture_of(gpuferry_stream stream) {
  return capture_of(ProgramStream(stream, nullptr, ProgramStream::Capture::allowed));
}

// Throws UNSUPPORTED unless the capture's kernels can reach the region.
void require_capturable(const Region& region, const Capture& capture);

// It needs the engine's lock, also to be destroyed.
class StreamSteps {
 public:
  // `stream` is one of `device`'s, and `own_flags` is what the flag table gave for that. A failure that comes later
  // goes to the handler of `blamed`, unless that is null.
  StreamSteps(LocalNode& node, const ProgramStream& stream, Device& device, char* own_flags, MPI_Comm blamed)
      : node_(node),
        stream_(stream),
        device_(device),
        handle_(*stream.handle_on(device)),
        own_flags_(own_flags),
        blamed_(blamed) {}

  Device& device() const { return device_; }
  StreamHandle handle() const { return handle_; }

  // The stream comes after this work, from this step on. The second may throw.
  void follow(SharedFence fence);
  void follow(const Capture& capture) const;

  // A flag that is `lowered` serves again. In one step, all are or none.
  enum class Afterwards : bool { stays_raised, lowered };
  void await(FlagWait wait, Afterwards afterwards);
  void copy(const Piece& piece, Link link) { copies_.add(device_, piece, link); }
  // In place of copies. Throws.
  void combine(const Combination& combination);
  void raise(MappedFlags flag) { to_raise_.push_back(flag.on_device); }
  // In a capture: a whole end of a message, which waits and signals by itself. Those of one call share a launch.
  void hand_over(const MessageEnd& end, FlagWait escape);
  // One half of it, in place of all else. In a capture the halves share a launch if nothing comes between. Throws.
  void reduce(const ShortReduction& reduction);
  void watch_escape(FlagWait escape);
  // A lowered flag of this process's. Throws.
  FlagTable::SharedLease take_flag() const { return node_.stream_flags().take(1, own_flags_); }
  // One flag of this process's that is raised at the end of the step.
  FlagTable::SharedLease flag_of_step();
  // Enqueues the step, but leaves its flags for the next gate. Throws.
  void end_step();

  // The task is activated when the work has ended. Another owner is kept until then.
  void wake(Task& task) { launch_.tasks.push_back(task.shared_from_this()); }
  void keep(std::shared_ptr<const void> owner) { launch_.kept.push_back(std::move(owner)); }

  // Runs `add_steps`, enqueues what it has added, and has that watched. A failure of either is in the result. In a
  // capture what does not wait may be left for the next gate.
  // A driver whose queue is full blocks until the stream moves, which may need the helper thread. So if `lock` is
  // given, it is free while the work is enqueued.
  SharedStreamWork commit(const std::function<void()>& add_steps, Engine::Lock* lock = nullptr);
  // Enqueues those. Throws.
  void pass_gates();

 private:
  void follow_earlier_launches() const;
  void enqueue_gates(std::span<StreamFlag* const> raised, std::span<StreamFlag* const> awaited) const;
  void exchange();
  void hold_for_graph();
  void drain() const noexcept;
  // While commit() has a lock that it may free, and has not freed it already.
  std::optional<Engine::Unlocked> unlock() const;

  LocalNode& node_;
  ProgramStream stream_;
  Device& device_;
  StreamHandle handle_;
  char* own_flags_;
  MPI_Comm blamed_;
  Engine::Lock* lock_ = nullptr;

  std::vector<SharedFence> followed_;
  std::vector<StreamFlag*> raised_;  // by the next gate
  std::vector<StreamFlag*> awaited_;
  bool lowers_ = false;
  std::optional<ShortReduction> held_reduction_;
  std::vector<MessageEnd> message_ends_;  // between the next gate's raising and its waiting
  Batch copies_{Lane::out, Batch::Locked::yes};
  std::vector<StreamFlag*> to_raise_;
  FlagTable::SharedLease flag_of_step_;
  StreamWatch::Launch launch_;
};

}  // namespace gpuferry
