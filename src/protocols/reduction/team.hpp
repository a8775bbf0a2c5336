// The ranks that a fast communicator has on this node, as they carry out collectives together, with no MPI call.
//
// They go through meetings. At each, every rank writes a note into every rank's memory, and waits for all notes in its
// own. So a rank that has heard the last meeting may free its memory at once.
#pragma once

#include "protocols/channel.hpp"
#include "protocols/reduction/line.hpp"

namespace gpuferry {

constexpr int64_t kCacheLineBytes = 64;

// What a rank says at a meeting. Reducer says which fields count at which.
struct Note {
  bool has_failed;
  bool objects;
  bool is_on_device;
  bool has_data;
  bool takes_turns;
  bool avoids_turns;
  bool can_wait;
  bool is_for_stream;
  bool is_captured;
  bool can_push;
  int8_t result_slot;
  int16_t flag_table;
  int16_t exported;
  int32_t device_flags;
  uint32_t flag_value;
  int64_t bytes;
  union {
    int64_t offset;
    uint64_t stamp;
  };
  uint64_t gpu;

  FlagPlace stream_flags() const { return {flag_table, flag_value}; }
  void set_stream_flags(FlagPlace place) {
    flag_table = static_cast<int16_t>(place.exported);
    flag_value = place.offset;
  }
};

// It needs the engine's lock, but must not be destroyed under it.
class Team {
 public:
  static constexpr int64_t kMostDataBytes = 8 << 10;
  static constexpr int64_t kAreaBytes = 63 << 10;

  // All ranks make their teams in one order. The channel has at most kMostSources ranks on this node, and outlives
  // this.
  explicit Team(Channel& channel);

  Channel& channel() const { return channel_; }
  // A team numbers its ranks from 0, in the channel's order.
  int rank() const { return rank_; }
  int size() const { return static_cast<int>(members_.size()); }
  Peer& peer(int rank) const { return *members_[static_cast<size_t>(rank)].peer; }
  int in_channel(int rank) const { return members_[static_cast<size_t>(rank)].rank; }

  // As Line's.
  void join(std::shared_ptr<Task> task);
  void leave();

  // For a collective that fails after its work is on the streams: it brings an error to the other ranks' handlers. It
  // needs the engine's lock, and may outlive the channel.
  std::function<void()> make_alarm() const;

  // False while the ranks are still mapping each other's memory. Throws on all ranks if one cannot.
  bool connect(Round& round, Task& task);

  // The data that a note may have with it. It is the same on all ranks.
  int64_t most_data_bytes() const { return letter_bytes_ - static_cast<int64_t>(sizeof(Letter)); }
  void tell(const Note& note, std::span<const char> data = {});
  // Throws if a rank has died.
  bool has_heard_all(Round& round);
  // Valid from then until the next tell().
  const Note& note_of(int rank) const { return letter(rank_, rank).note; }
  const char* data_of(int rank) const { return letter(rank_, rank).data(); }

  // Host memory of each rank that all can use, whatever becomes of the slabs.
  char* area_of(int rank) const { return halls_[static_cast<size_t>(rank)]->area.data(); }

  Backoff mapping;  // this rank could not map a device slab
  Backoff waiting;  // a kernel gave up waiting for the others'

 private:
  enum class Stage : uint8_t { apart, allocated, awaiting_offsets, mapped, awaiting_verdicts, connected, broken };

  struct Member {
    int rank;  // in the channel
    Peer* peer;
  };

  // Its data follows it.
  struct Letter {
    std::atomic<uint32_t> meeting;
    Note note;

    char* data() { return reinterpret_cast<char*>(this + 1); }
  };

  static_assert(sizeof(Letter) + sizeof(double) <= kCacheLineBytes);

  struct Hall {
    std::array<char, kPageBytes> letters;
    SharedCount joined;
    alignas(256) std::array<char, kAreaBytes> area;
  };
  static constexpr int64_t kHallBytes = 2 * kPageBytes;
  static_assert(sizeof(Hall) <= kHallBytes);

  // A rank is at most one meeting ahead of another, so two letters from each are enough.
  Letter& letter(int to, int from) const {
    char* const letters = halls_[static_cast<size_t>(to)]->letters.data();
    return *reinterpret_cast<Letter*>(letters + (2 * from + meeting_ % 2) * letter_bytes_);
  }
  void announce(int64_t number);
  bool has_announcements(Round& round);
  void map_halls();
  void nudge(Round& round, int rank);

  Channel& channel_;
  std::vector<Member> members_;
  int rank_ = 0;
  int tag_;
  int64_t letter_bytes_ = 0;
  Line line_;
  uint32_t joined_ = 0;
  uint32_t left_ = 0;

  Stage stage_ = Stage::apart;
  ExportTable::HostMemory own_{};
  std::vector<int64_t> announced_;
  std::vector<FileMapping> mappings_;
  std::vector<Hall*> halls_;

  uint32_t meeting_ = 0;
  int heard_ = 0;
  uint32_t looks_ = 0;
};

}  // namespace gpuferry
