// Random programs of messages and collectives on streams and in graphs, checked against a model of all ranks' memory.
//
// All ranks draw the same operations. Each draws its own streams, delays and ways of completing. A program orders its
// streams only where the rules require it, and copies each result aside in the order of the stream.
#pragma once

#include <deque>
#include <list>
#include <memory>

#include "protocols/enqueue/common.hpp"

namespace enqueue {

class RandomProgram {
 public:
  enum class Captures : uint8_t { none, may_fail, succeed };

  // Collective. Programs that run at once may share `messages` if they differ in `thread`, which is below 4.
  RandomProgram(MPI_Comm messages, MPI_Comm collectives, Captures captures, int64_t seed, int thread = 0);

  // Collective. Throws at the first fault.
  void run(int steps);
  int replays() const { return replays_; }
  int64_t operations() const { return operations_; }  // this rank's sends, receives and collectives, in replays too

 private:
  using Words = std::vector<unsigned>;
  using Requests = std::vector<gpuferry_request>;

  struct Operation {
    enum class Kind : uint8_t { message, allreduce, scan, bcast };

    Kind kind;
    int from;  // slots, which are the same for a call in place
    int to;
    int count;
    int send_stride = 1;
    int receive_stride = 1;
    int shift = 0;     // to the receiver, or the root
    int senders = ~0;  // a bit for each rank
    int tag = 0;
    bool takes_any_source = false;

    int span() const { return count * std::max(send_stride, receive_stride); }
    bool sends(int rank) const { return (senders >> rank & 1) != 0; }
  };

  // Operations on different slots, which are posted together. It has requests if persistent, or a graph, or neither.
  struct Routine {
    std::vector<Operation> operations;
    gpuferry_stream stream = nullptr;
    Requests persistent{};
    std::shared_ptr<void> graph{};
  };

  struct Slot {
    Buffer buffer;
    std::vector<Words> of_rank;
    gpuferry_stream last_user;
  };

  struct Snapshot {
    Words expected;
    std::string name;
  };

  gpuferry_stream any_stream();
  Routine draw_routine(bool is_for_graph);
  void take_step();
  void keep_new_routine();
  void drop_routine();
  void capture(Routine& routine);
  Requests post(const Routine& routine, bool is_persistent);
  void complete(Requests& requests, gpuferry_stream stream, bool may_use_host);
  void perform(Routine& routine);
  void apply_to_model(const Operation& operation);

  unsigned* use(int slot, gpuferry_stream stream);
  void refill(int slot, int words, gpuferry_stream stream);
  void take_snapshot(int slot, int words, gpuferry_stream stream, const char* when);
  void check_snapshots();

  MPI_Comm messages_;
  MPI_Comm collectives_;
  Comm control_{{"control", false, {}}};
  Captures captures_;
  int64_t seed_;
  int thread_;
  Random common_;
  Random own_;
  const Type spaced_ = Type::resized(0, 2 * sizeof(unsigned), MPI_UNSIGNED);
  std::array<Stream, 3> streams_;
  Words noise_;
  Buffer noise_on_device_;
  Buffer album_;
  std::deque<Slot> slots_;
  std::vector<Snapshot> snapshots_;
  std::list<Routine> kept_;
  int step_ = 0;
  int tags_ = 0;
  int replays_ = 0;
  int64_t operations_ = 0;
};

}  // namespace enqueue
