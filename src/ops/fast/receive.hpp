#pragma once

#include "ops/fast/address.hpp"
#include "protocols/enqueuer.hpp"

namespace gpuferry::fast {

class Receive;

// One receive, which is one MPI receive. It cannot know whether a ticket or the data will come, so it posts room for
// the data.
class ReceiveRequest final : public Request {
 public:
  ReceiveRequest(Communicator& comm, const Address& from, Region region, gpuferry_stream stream, Reuse reuse);
  ~ReceiveRequest() override;

  // Does all that may fail for lack of memory, and marks the stream.
  void make_ready();
  // After make_ready().
  void post(const Probed* probed = nullptr);
  // In place of both, for an empty message that MPI has received: with its `ticket`, or else as the latest receive.
  void adopt(const MPI_Status& completed, const Announcement* ticket = nullptr);

  bool is_persistent() const override { return reuse_ == Reuse::persistent; }
  void prepare(StartGroup& group) override;
  void start(StartGroup& group) override;
  gpuferry_stream* capturable_stream() override { return &stream_; }

  bool has_message() const override;
  void await() override;
  bool enqueue_on(Enqueuer& enqueuer) override;
  void cancel() override;
  MPI_Request* shared_native() override;
  void note_completion(int code, const MPI_Status& status) override;

 private:
  void make_task(const ProgramStream& stream);
  const char* progress() const override;
  bool finish(Batch& batch) override;

  Channel& channel_;
  Address from_;
  Region region_;
  gpuferry_stream stream_;
  Reuse reuse_;
  PersistentUse use_;
  std::shared_ptr<Receive> task_;  // null for MPI_PROC_NULL
  bool is_settled_ = false;
  PostedCapture capture_;
};

}  // namespace gpuferry::fast
