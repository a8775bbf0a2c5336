// One rank's run of a collective across nodes that is left to a stream or a graph. The program's stream copies the
// input to pinned memory, the helper thread makes the MPI calls, and the stream waits for a flag and copies the result.
//
// Each begins with a short collective in the order of the calls. Once that has ended, every rank has enqueued its
// input, so a stream may wait. The data follows in the same order on a second communicator. A graph takes a duplicate
// of that, since its replays come in no order with the others.
#pragma once

#include "ops/collectives/host_collective.hpp"
#include "ops/collectives/owned_comm.hpp"
#include "protocols/enqueuer.hpp"
#include "protocols/proxied.hpp"

namespace gpuferry {

struct HelperComms {
  // Collective, and it blocks.
  explicit HelperComms(MPI_Comm like)
      : calls(collectives::plain_twin_of(like)), data(collectives::plain_twin_of(like)) {}

  collectives::OwnedComm calls;
  collectives::OwnedComm data;
  // Under the engine's lock: the collectives that have begun, and those that have been posted on `data`.
  uint64_t begun = 0;
  uint64_t posted = 0;
};

namespace collectives {

// It needs the engine's lock, but for its constructors.
class HelpedTask : public Task, public Enqueueable {
 public:
  using SharedRecipe = std::shared_ptr<const HostCollective::Recipe>;

  // The task goes through all its MPI calls, even if it has a failure by now.
  void begin(std::shared_ptr<Fabric> fabric, std::shared_ptr<HelperComms> comms);

  // That of the stream that may wait for it; null if none may.
  Device* device() const { return device_; }

  bool is_for_stream = false;
  MPI_Comm blamed = MPI_COMM_NULL;  // for a failure once the stream has it

  void leave() final { is_for_stream = false; }
  Next advance(Round& round) final;

 protected:
  HelpedTask(SharedRecipe recipe, Device* device, bool is_captured, std::optional<Error> earlier)
      : collective_(std::move(recipe), device, earlier), device_(device), is_captured_(is_captured) {
    failure = std::move(earlier);
  }

  // After the first collective, or at once if it need not know of that. Says whether it has made all its MPI calls.
  virtual bool carry_on(Round& round) = 0;

  bool have_all_called() const { return calling_ == MPI_REQUEST_NULL; }
  bool are_all_captured() const { return are_all_captured_ != 0; }
  // Null unless it is this one's turn to post there.
  MPI_Comm comm_in_turn() const { return comms_->posted == turn_ ? *comms_->data : MPI_COMM_NULL; }
  void end_turn() { ++comms_->posted; }
  void await_result(StreamSteps& steps, FlagTable::SharedLease flag, const Side& output,
                    StreamSteps::Afterwards afterwards, std::function<bool()> is_abandoned = {});

  HostCollective collective_;
  std::shared_ptr<Fabric> fabric_;
  SharedStreamWork work_;  // that waits for the result

 private:
  Device* device_;
  bool is_captured_;
  std::shared_ptr<HelperComms> comms_;
  std::optional<Proxied> proxied_;
  uint64_t turn_ = 0;
  int are_all_captured_ = 0;
  MPI_Request calling_ = MPI_REQUEST_NULL;
};

// It runs once. It is done when the result is in place, or when a stream waits for that.
class EnqueuedCollective final : public HelpedTask {
 public:
  // Enqueues the input on `stream`, unless there is `earlier` failure.
  EnqueuedCollective(const SharedRecipe& recipe, gpuferry_stream stream, const std::optional<Error>& earlier);

  bool is_ready() const override { return have_all_called(); }
  bool give_work(StreamSteps& steps) override;
  void note_enqueued(const SharedStreamWork& work) override;

 private:
  enum class Step : uint8_t { pack, await_turn, in_mpi, deliver, unpack };

  bool carry_on(Round& round) override;
  bool deliver(Round& round);

  Step step_ = Step::pack;
  SharedFence copied_;
  FlagTable::SharedLease answered_;
};

// It is done once it is in the graph, and runs for each replay. Its last run tells the other ranks that the graph is
// gone.
class CapturedCollective final : public HelpedTask {
 public:
  CapturedCollective(const SharedRecipe& recipe, const Capture& capture, Runtime& runtime,
                     const std::optional<Error>& earlier);

  // Before begin(): the input goes into the graph before its next wait, as a send does.
  void enlist();
  const Capture& capture() const { return capture_; }

  bool is_ready() const override { return is_done() || step_ > Step::duplicate; }
  bool give_work(StreamSteps& steps) override;
  void note_enqueued(const SharedStreamWork& work) override;

 private:
  enum class Step : uint8_t { await_turn, duplicate, await_replay, in_mpi, ended };
  class Input;

  bool carry_on(Round& round) override;
  void take_own_comm();
  void replay(Round& round);
  void conclude();

  LocalNode& node_;
  Capture capture_;
  Side input_{};
  Side output_{};
  char* own_flags_ = nullptr;
  FlagTable::SharedLease asked_;
  FlagTable::SharedLease answered_;
  std::shared_ptr<Input> enlisted_;

  Step step_ = Step::await_turn;
  OwnedComm own_comm_;
  MPI_Request duplicating_ = MPI_REQUEST_NULL;
};

}  // namespace collectives
}  // namespace gpuferry
