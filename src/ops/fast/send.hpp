#pragma once

#include "ops/fast/address.hpp"
#include "protocols/captured_far.hpp"
#include "protocols/writer.hpp"
#include "request/mpi_progress.hpp"

namespace gpuferry::fast {

// One send, which is one MPI message: the data itself, or a ticket.
class SendRequest final : public Request {
 public:
  struct Options {
    bool is_synchronous = false;
    // A blocking call waits for its stream anyway, so a small message goes as it is. Otherwise it takes a ticket, and
    // shares a launch.
    bool may_block = false;
    Reuse reuse = Reuse::once;
  };

  SendRequest(Communicator& comm, const Address& to, Leg leg, gpuferry_stream stream, Options options);

  // prepare() and start() for one request.
  void post();

  bool is_persistent() const override { return options_.reuse == Reuse::persistent; }
  void prepare(StartGroup& group) override;
  void start(StartGroup& group) override;
  gpuferry_stream* capturable_stream() override { return &stream_; }

  bool enqueue_on(Enqueuer& enqueuer) override;
  void cancel() override {}
  bool needs_finishing() const override { return true; }
  Device* device_for_mpi() const override { return is_plain() ? staging_.device_for_mpi() : nullptr; }

 private:
  enum class Way : uint8_t { nowhere, plain, empty, near, pipeline, captured };

  bool is_plain() const { return way_ == Way::plain; }
  // On an open channel it does not: a test of plain MPI's that completes a ticket waits for the data.
  bool leaves_before_stream() const { return (way_ == Way::near || way_ == Way::pipeline) && !channel_.is_open(); }
  // Also for a capturing stream.
  void choose(const ProgramStream& stream);
  void choose();
  void choose_for_device(Peer* peer);
  bool plan_near(Protocol protocol, bool is_for_being_short, std::string& obstacle);
  // The send will complete only once no more of the peer's marks are unreceived.
  void hold_back_past(size_t marks);
  bool is_held_back();
  void use_plain();
  void use_pipeline();
  void trace(const char* reason, const std::string& obstacle) const;
  void fill_after(const ProgramStream& stream) const;
  void post_chosen(SharedFence ready);
  void post_plain();
  void post_captured();
  bool finish_captured();
  void enqueue_pipeline(Enqueuer& enqueuer);
  void wait_for_room(Writer& writer, Engine::Lock& lock, bool& has_room);
  bool post_near(SharedFence ready);
  void post_far(SharedFence ready);
  void post_empty_message(bool is_synchronous);
  const char* progress() const override;
  bool finish(Batch& batch) override;

  Channel& channel_;
  Address to_;
  Leg leg_;
  gpuferry_stream stream_;
  Options options_;
  PersistentUse use_;

  Way way_ = Way::nowhere;
  Protocol protocol_ = Protocol::whole;
  NearPlan plan_;
  Staging staging_;
  std::shared_ptr<Writer> writer_;
  std::shared_ptr<PipelineWriter> pipeline_;
  PostedCapture capture_;
  std::shared_ptr<CapturedSend> captured_;
  bool is_array_ = false;
  bool awaits_match_ = false;
  std::unique_ptr<MpiProgress> held_;  // null unless it is held back
  size_t allowed_marks_ = 0;
};

}  // namespace gpuferry::fast
