// A reduction whose ranks leave the work to their streams. Each meeting of the hosts then has a barrier of the streams:
// a rank enqueues the raising of its flags before the meeting, and the wait for the others' after it.
#pragma once

#include "protocols/reduction/team.hpp"
#include "protocols/stream_steps.hpp"

namespace gpuferry {

// It needs the engine's lock, but for open().
class StreamBarriers {
 public:
  // Throws if this rank has no flags left.
  StreamBarriers(Team& team, Device& device, char* own_flags);

  FlagPlace place() const { return own_->place; }
  // After the meeting whose notes have the places.
  void read_places();
  // Whether all are mapped. If not, open() tries to map them, which may take long.
  bool find();
  void open();
  // For a graph, once all ranks have found the flags. When a rank's graph is gone the others' waits for it end, and its
  // flags and `kept` stay until theirs are gone too.
  void tie_to_graph(std::shared_ptr<const void> kept);

  // `is_extra` is for a last barrier whose number is even.
  void raise(StreamSteps& steps, bool is_extra);
  // For the barrier that was raised last, if it has not been waited for.
  void await(StreamSteps& steps);

  // For a ShortReduction, which needs no barriers: a flag for each rank.
  StreamFlag* escapes() const { return own_->flags.on_device; }
  void watch_escapes(StreamSteps& steps) const;

  // The reduction has failed. The waits end. The flags and `kept` are never used again, since a peer may yet write
  // them.
  void abandon(std::shared_ptr<const void> kept);

 private:
  FlagWait wait_for(int rank, int set) const;

  // A rank raises the flags of one set again only after all have passed a barrier of another. So two sets serve in
  // turn, and a third keeps the last barrier of a graph apart from the first of its next replay.
  static constexpr int kSets = 3;
  static constexpr int kFarewells = kSets;  // one more set, which hosts raise

  Team& team_;
  Device& device_;
  FlagTable::SharedLease own_;  // the others raise these
  std::vector<FlagPlace> places_;
  std::vector<MappedFlags> flags_;
  std::shared_ptr<const void> farewell_;  // raises them when its last owner has gone
  int raised_ = 0;
  std::optional<int> set_to_await_;
  std::shared_ptr<bool> is_abandoned_ = std::make_shared<bool>(false);
};

}  // namespace gpuferry
