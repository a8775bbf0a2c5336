// One rank's run of a reduction on a node. It makes no MPI call, so the helper thread can drive it.
//
// The ranks meet between these steps, and decide only by what all have said:
//
//   arrive    say what memory the buffers are in; a short vector in host memory comes along, and is combined at once
//   offer     take a workspace, and say where it is
//   exchange  put a chunk of the input into the workspace, and fetch the result of the chunk before
//   combine   read the chunk in all workspaces; then exchange again
//
// A job that only gathers has nothing to combine: in that step each rank puts a chunk of its share into its workspace.
// A rank that fails says so at the next meeting, where all ranks stop.
#pragma once

#include "protocols/enqueuer.hpp"
#include "protocols/reduction/processor.hpp"
#include "protocols/reduction/stream_barriers.hpp"
#include "protocols/reduction/workspaces.hpp"

namespace gpuferry {

class Reducer final : public Task {
 public:
  // The arguments must last until it is done. `ready` is the work that was on the stream. Not under the engine's lock.
  Reducer(Team& team, const ReductionJob& job, SharedFence ready, const Capture& capture = {});
  // For a rank that has failed already: it tells the others, and ends with `cause`.
  Reducer(Team& team, const ReductionJob& job, const Error& cause) : team_(team), job_(job), earlier_failure_(cause) {}

  // A thread blocks until it is done, so the GPU may be made to wait too.
  std::atomic<bool> is_awaited{false};

  // The call that is completing it for a stream. Under the engine's lock.
  const Enqueuer* enqueuer = nullptr;
  // Null unless a GPU can combine on this rank.
  Device* device() const { return device_; }
  // Under the lock. In a capture, its stream is the one that has the reduction's last work.
  const Capture& capture() const { return capture_; }
  // Under the lock: it fails, and tells the other ranks if it has not begun.
  void refuse(const Error& cause) {
    if (!earlier_failure_) earlier_failure_ = cause;
  }

  // Once it is done: the way that the bytes took, and why.
  Protocol protocol() const { return protocol_; }
  const char* reason() const { return reason_; }
  // The same, under the lock: behind what it has left to a stream, or null.
  SharedFence end_on_stream() const { return work_ != nullptr ? work_->end : nullptr; }

  Next advance(Round& round) override;

 private:
  using Step = void (Reducer::*)(Round&);
  // What comes before the next step.
  enum class Pause : uint8_t { round, work, work_and_meeting, meeting, hearing };

  void then(Pause pause, Step step, const Note& note = {});
  bool has_paused(Round& round);
  bool has_heard(Round& round);
  bool any_says(bool Note::*field) const;
  bool all_say(bool Note::*field) const;
  bool shares_turns(bool Note::*field) const;

  void connect(Round& round);
  void arrive(Round& round);
  void choose(Round& round);
  void combine_notes();
  void use(Round& round, Store store);
  void offer(Round& round);
  void map(Round& round);
  void begin(Round& round);
  void step_down(Round& round);
  void exchange(Round& round);
  void combine(Round& round);
  void announce_packing();
  void combine_early(Round& round);
  void report_early(Round& round);
  void repeat_if_needed(Round& round);
  void deliver_last(Round& round);
  void end(Round& round);

  Enqueuer* own_enqueuer() const;
  void choose_streams(Round& round);
  void offer_on_stream(Round& round);
  void map_on_stream(Round& round);
  void report_mapping(Round& round);
  void begin_on_stream(Round& round);
  void leave_streams(Round& round);
  void take_step_on_stream(Round& round);
  void enqueue_step(Round& round, StreamSteps& steps, Engine::Lock& lock);
  std::shared_ptr<const void> room_for_pushes() const;
  ShortReduction short_reduction(bool pushes) const;
  void push(Round& round);
  void combine_pushed(Round& round);

  void add_packing();
  void offer_share();
  void add_delivery(int64_t chunk);
  void start_combination(const Handshake& waits = {}, bool publishes = false);

  Team& team_;
  const ReductionJob& job_;
  SharedFence ready_;
  std::optional<Error> earlier_failure_;
  Device* device_ = nullptr;  // null unless it can combine
  Semaphores semaphores_;
  ReachedSlab slab_;

  Pause pause_ = Pause::work;
  Step step_ = &Reducer::connect;
  Note note_{};
  bool owes_meeting_ = false;

  bool shares_turns_ = false;
  Store store_ = Store::team;
  std::optional<Division> division_;
  std::shared_ptr<Workspaces> workspaces_;
  std::optional<Processor> processor_;
  int64_t chunk_ = 0;
  bool is_early_ = false;  // the combination is launched before the ranks' packing has ended
  bool must_repeat_ = false;

  Capture capture_;
  char* own_flags_ = nullptr;
  std::optional<StreamBarriers> barriers_;
  bool pushes_ = false;
  uint64_t stamp_ = 0;
  bool has_stream_steps_ = false;
  bool is_on_lane_ = false;
  std::optional<ProgramStream> lane_;
  SharedStreamWork work_;  // of the last step

  Protocol protocol_ = Protocol::shared;
  const char* reason_ = "";
};

}  // namespace gpuferry
