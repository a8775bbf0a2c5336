// One call that completes requests on a program's stream, or in the graph that the stream is capturing.
//
// Outside a graph a stream waits only for work that a peer has enqueued already. So no cycle of waits can form,
// whatever hardware queue the streams share. In a graph every send that has been posted goes in before the next wait.
#pragma once

#include "protocols/stream_steps.hpp"

namespace gpuferry {

// A message's part in such a call. All of it is under the engine's lock.
class Enqueueable {
 public:
  // Whether it can give its work now, or has none to give.
  virtual bool is_ready() const { return true; }
  // For a captured send: whether it may go into the graph before it is ready, ahead of another wait.
  virtual bool may_go_early() const { return true; }
  // Says whether it has given any.
  virtual bool give_work(StreamSteps& steps) = 0;
  // The work is on the stream, unless it has ended already, with a failure.
  virtual void note_enqueued(const SharedStreamWork& work) = 0;
  // The call has no more use for it.
  virtual void leave() {}

 protected:
  ~Enqueueable() = default;
};

// It lives on the calling thread's stack. It takes the engine's lock itself, unless it says otherwise.
class Enqueuer {
 public:
  explicit Enqueuer(gpuferry_stream stream);
  ~Enqueuer();
  Enqueuer(const Enqueuer&) = delete;
  Enqueuer& operator=(const Enqueuer&) = delete;

  // This thread's, or null.
  static Enqueuer* current();

  bool is_capturing() const { return stream_.is_capturing(); }
  bool is_in(const Capture& capture) const { return capture && capture.id == stream_.capture_id(); }

  // Whether the stream can do work on `device`. A failure later on goes to the handler of the first `comm`.
  bool takes(Device& device, MPI_Comm comm);
  void add_send(std::shared_ptr<Enqueueable> send) { sends_.push_back(std::move(send)); }
  void add_receive(std::shared_ptr<Enqueueable> receive) { receives_.push_back(std::move(receive)); }
  // Enqueues what it can of those, and says whether that was all.
  bool launch_what_is_ready();
  // Ends the call's part of a graph, or throws. After a failure it spoils the capture, which then gives no graph.
  void end_capture(bool has_failed);

  // These two need the lock.

  // Null until takes() has said yes.
  StreamSteps* steps() { return steps_ ? &*steps_ : nullptr; }
  // Before a wait in a graph: the sends that have been posted in this capture. False, with nothing done, if one
  // may not go yet.
  bool launch_captured_sends();

 private:
  using Participants = std::vector<std::shared_ptr<Enqueueable>>;

  void launch(const Participants& participants, Engine::Lock* lock = nullptr);

  ProgramStream stream_;
  Enqueuer* outer_;
  std::optional<StreamSteps> steps_;
  Participants sends_;
  Participants receives_;
};

// The capture that a transfer was posted in, or none. Only a call in that capture may complete the transfer.
class PostedCapture {
 public:
  PostedCapture() = default;
  explicit PostedCapture(const Capture& capture) : capture_(capture) {}

  const Capture& get() const { return capture_; }
  explicit operator bool() const { return static_cast<bool>(capture_); }

  // Whether the call can complete the transfer on its stream. Outside a capture that needs the transfer's `device`.
  bool is_taken_by(Enqueuer& enqueuer, Device* device, MPI_Comm blamed);
  // For a transfer that is being completed: it is captured, and no call in its capture has taken it.
  bool is_stray() const { return capture_ && !is_taken_; }

 private:
  Capture capture_;
  bool is_taken_ = false;
};

inline Error completed_outside_capture() {
  return {GPUFERRY_ERROR_UNSUPPORTED,
          "the request was posted on a capturing stream, so gpuferry_waitall_enqueue must complete it in that capture"};
}

}  // namespace gpuferry
