#include "ops/drop_in/votes.hpp"

#include "request/patience.hpp"

namespace gpuferry::drop_in {
namespace {

std::optional<unsigned> take_vote(Channel& channel, int from) {
  const Engine::Lock lock = engine().lock();
  channel.node().collect_announcements();
  Inbox& inbox = *channel.program.inbox;
  if (!inbox.has_announcement({from, kVoteTag})) return std::nullopt;
  const Announcement vote = inbox.take({from, kVoteTag});
  give_back(*vote.peer, vote.ticket);
  return static_cast<unsigned>(vote.bytes);
}

// As in MPI's own collective, the rank that is waited for may first need a message of this one's.
unsigned wait_for_vote(Channel& channel, int from) {
  std::unique_ptr<MpiProgress> mpi;
  for (Patience patience;; patience.pause_quietly()) {
    if (const std::optional<unsigned> vote = take_vote(channel, from)) return *vote;
    if (mpi == nullptr) mpi = channel.make_mpi_progress();
    mpi->keep_going();
    advance_background_work();
  }
}

}  // namespace

// In each round a rank passes on all that it has heard, twice as far as before.
unsigned bits_of_any(const Communicator& comm, unsigned own) {
  Channel& channel = *comm.open_channel;
  if (!channel.is_one_node()) {
    check_mpi(PMPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_UNSIGNED, MPI_BOR, comm.handle()), "MPI_Allreduce");
    return own;
  }
  for (int distance = 1; distance < channel.size; distance *= 2) {
    Peer& ahead = *channel.peer((channel.rank + distance) % channel.size);
    Engine::Lock lock = engine().lock();
    channel.node().issue(ahead, channel.program.context, {channel.rank, kVoteTag}, own, nullptr);
    lock.unlock();
    own |= wait_for_vote(channel, (channel.rank + channel.size - distance) % channel.size);
  }
  return own;
}

}  // namespace gpuferry::drop_in
