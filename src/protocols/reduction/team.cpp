#include "protocols/reduction/team.hpp"

#include <algorithm>
#include <cstring>

namespace gpuferry {
namespace {

constexpr int64_t kNoHall = -1;
// Ranks that are all in the library mostly meet within this many looks, which spares reading the clock.
constexpr uint32_t kLooksBeforeNudging = 16;

}  // namespace

Team::Team(Channel& channel) : channel_(channel), tag_(-++channel.teams) {
  for (const int rank : channel.near_ranks()) {
    if (rank == channel.rank) rank_ = size();
    members_.push_back({rank, channel.peer(rank)});
  }
  letter_bytes_ = std::min(kMostDataBytes, kPageBytes / (2 * size()) / kCacheLineBytes * kCacheLineBytes);
}

void Team::join(std::shared_ptr<Task> task) {
  ++joined_;
  if (stage_ == Stage::connected)
    halls_[static_cast<size_t>(rank_)]->joined.value.store(joined_, std::memory_order_relaxed);
  line_.join(std::move(task));
}

void Team::leave() {
  ++left_;
  line_.leave();
}

std::function<void()> Team::make_alarm() const {
  return [&node = channel_.node(), members = members_, context = channel_.program.context, own = channel_.rank] {
    for (const Member& member : members) {
      if (member.rank == own) continue;
      node.issue(*member.peer, context, {own, kAlarmTag}, 0, nullptr);
      member.peer->board().ring();
    }
  };
}

// Until the ranks have each other's memory, a number travels as the length of a ticket.
void Team::announce(int64_t number) {
  announced_.clear();
  for (int rank = 0; rank < size(); ++rank) {
    channel_.node().issue(peer(rank), channel_.collective.context, {channel_.rank, tag_}, number, nullptr);
    peer(rank).restart_nudging();
  }
}

bool Team::has_announcements(Round& round) {
  Inbox& inbox = *channel_.collective.inbox;
  for (auto rank = static_cast<int>(announced_.size()); rank < size(); ++rank) {
    if (!inbox.has_announcement({in_channel(rank), tag_})) {
      for (; rank < size(); ++rank) nudge(round, rank);
      return false;
    }
    const Announcement announcement = inbox.take({in_channel(rank), tag_});
    announced_.push_back(announcement.bytes);
    give_back(*announcement.peer, announcement.ticket);
  }
  return round.has_moved = true;
}

void Team::map_halls() {
  halls_.clear();
  mappings_.clear();
  for (int rank = 0; rank < size(); ++rank) {
    const int64_t offset = announced_[static_cast<size_t>(rank)];
    if (offset == kNoHall) return;
    char* const address = rank == rank_ ? own_.memory->reach(nullptr).address
                                        : mappings_.emplace_back(peer(rank).data().map(offset, kHallBytes)).get();
    halls_.push_back(reinterpret_cast<Hall*>(address));
  }
}

bool Team::connect(Round& round, Task& task) {
  const auto attempt = [&](Stage next, std::function<void()> work) {
    stage_ = next;
    round.add_chore(task, [work = std::move(work)] {
      try {
        work();
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next announcement tells all ranks
      }
    });
    return false;
  };
  switch (stage_) {
    case Stage::apart:
      return attempt(Stage::allocated, [this] { own_ = channel_.node().exports().allocate_host(kHallBytes); });
    case Stage::allocated:
      announce(own_.memory != nullptr ? own_.offset : kNoHall);
      stage_ = Stage::awaiting_offsets;
      return false;
    case Stage::awaiting_offsets:
      return has_announcements(round) && attempt(Stage::mapped, [this] { map_halls(); });
    case Stage::mapped:
      announce(std::ssize(halls_));
      stage_ = Stage::awaiting_verdicts;
      return false;
    case Stage::awaiting_verdicts:
      if (!has_announcements(round)) return false;
      if (const auto worst = std::ranges::min_element(announced_); *worst != size()) {
        stage_ = Stage::apart;
        fail(GPUFERRY_ERROR_NO_MEMORY, "the ranks cannot all get the shared memory that this collective needs");
      }
      halls_[static_cast<size_t>(rank_)]->joined.value = joined_;
      stage_ = Stage::connected;
      return true;
    case Stage::connected:
      return true;
    case Stage::broken:
      break;
  }
  fail(GPUFERRY_ERROR_MPI, "a rank of this communicator has died");
}

void Team::tell(const Note& note, std::span<const char> data) {
  ++meeting_;
  heard_ = 0;
  looks_ = 0;
  for (int rank = 0; rank < size() && !data.empty(); ++rank)
    std::memcpy(letter(rank, rank_).data(), data.data(), data.size());
  for (int rank = 0; rank < size(); ++rank) {
    Letter& to = letter(rank, rank_);
    to.note = note;
    to.meeting.store(meeting_, std::memory_order_release);
  }
}

bool Team::has_heard_all(Round& round) {
  const auto has_told = [&](int rank) {
    return letter(rank_, rank).meeting.load(std::memory_order_acquire) == meeting_;
  };
  while (heard_ < size() && has_told(heard_)) ++heard_;
  if (heard_ == size()) return round.has_moved = true;
  const bool begins = ++looks_ == kLooksBeforeNudging;
  if (looks_ < kLooksBeforeNudging) return false;
  for (int rank = heard_; rank < size(); ++rank) {
    if (begins) peer(rank).restart_nudging();
    // The helper thread of a rank that has not made the call yet has nothing to do.
    const uint32_t joined = halls_[static_cast<size_t>(rank)]->joined.value.load(std::memory_order_relaxed);
    if (!has_told(rank) && has_reached(joined, left_ + 1)) nudge(round, rank);
  }
  return false;
}

void Team::nudge(Round& round, int rank) {
  try {
    peer(rank).nudge(round);
  } catch (const Error&) {
    stage_ = Stage::broken;
    fail(GPUFERRY_ERROR_MPI, "rank ", in_channel(rank), " has died in the middle of this collective");
  }
}

}  // namespace gpuferry
