#include "protocols/reduction/stream_barriers.hpp"

namespace gpuferry {

StreamBarriers::StreamBarriers(Team& team, Device& device, char* own_flags)
    : team_(team),
      device_(device),
      own_(team.channel().node().stream_flags().take((kSets + 1) * team.size(), own_flags)) {}

void StreamBarriers::read_places() {
  for (int rank = 0; rank < team_.size(); ++rank) places_.push_back(team_.note_of(rank).stream_flags());
}

bool StreamBarriers::find() {
  flags_.clear();
  for (int rank = 0; rank < team_.size(); ++rank) {
    const std::optional<MappedFlags> found =
        rank == team_.rank() ? own_->flags : find_flags(team_.peer(rank), places_[static_cast<size_t>(rank)], device_);
    if (!found) return false;
    flags_.push_back(*found);
  }
  return true;
}

void StreamBarriers::open() {
  try {
    for (int rank = 0; rank < team_.size(); ++rank) {
      if (rank != team_.rank()) open_flags(team_.peer(rank), places_[static_cast<size_t>(rank)], device_);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): find() says so
  }
}

void StreamBarriers::tie_to_graph(std::shared_ptr<const void> kept) {
  const int first = kFarewells * team_.size();
  const std::span<StreamFlag> of_all((own_->flags + first).on_host, flags_.size());
  farewell_ = {nullptr, [&table = team_.channel().node().stream_flags(),
                         own = std::make_shared<std::pair<FlagTable::SharedLease, std::shared_ptr<const void>>>(
                             own_, std::move(kept)),
                         of_all, flags = flags_, index = first + team_.rank()](const void*) {
                 for (const MappedFlags& of_rank : flags) raise_on_host(of_rank.on_host[index]);
                 table.retire(own, of_all);
               }};
}

void StreamBarriers::raise(StreamSteps& steps, bool is_extra) {
  const int set = is_extra ? kSets - 1 : raised_++ % 2;
  for (int rank = 0; rank < team_.size(); ++rank) {
    if (rank != team_.rank()) steps.raise(flags_[static_cast<size_t>(rank)] + (set * team_.size() + team_.rank()));
  }
  set_to_await_ = set;
}

FlagWait StreamBarriers::wait_for(int rank, int set) const {
  const auto has_left = [is_abandoned = is_abandoned_,
                         &farewell = own_->flags.on_host[kFarewells * team_.size() + rank]] {
    return *is_abandoned || read_flag(farewell.is_raised) != 0;
  };
  return {own_->flags + (set * team_.size() + rank),
          &team_.peer(rank),
          "a reduction with",
          team_.in_channel(rank),
          std::nullopt,
          has_left};
}

void StreamBarriers::await(StreamSteps& steps) {
  steps.keep(own_);
  steps.keep(farewell_);
  const std::optional<int> set = std::exchange(set_to_await_, std::nullopt);
  for (int rank = 0; set && rank < team_.size(); ++rank) {
    if (rank != team_.rank()) steps.await(wait_for(rank, *set), StreamSteps::Afterwards::lowered);
  }
}

void StreamBarriers::watch_escapes(StreamSteps& steps) const {
  for (int rank = 0; rank < team_.size(); ++rank) {
    if (rank != team_.rank()) steps.watch_escape(wait_for(rank, 0));
  }
}

void StreamBarriers::abandon(std::shared_ptr<const void> kept) {
  *is_abandoned_ = true;
  auto& abandoned = immortal<std::vector<std::shared_ptr<const void>>>();
  abandoned.push_back(own_);
  abandoned.push_back(std::move(kept));
}

}  // namespace gpuferry
