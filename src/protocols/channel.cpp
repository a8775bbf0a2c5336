#include "protocols/channel.hpp"

#include "base/private_self.hpp"
#include "protocols/proxied.hpp"
#include "request/communicator.hpp"
#include "support/quirks.hpp"

namespace gpuferry {

// The inboxes are there before the ranks agree, and so before any can send.
Channel::Channel(MPI_Comm parent, std::shared_ptr<Fabric> shared, uint64_t name)
    : fabric(std::move(shared)), comm_(parent) {
  MPI_Comm_rank(parent, &rank);
  MPI_Comm_size(parent, &size);
  program.comm = comm_.get();
  program.context = context_of(name, ContextKind::program);
  collective.comm = fabric->collectives();
  collective.context = context_of(name, ContextKind::collective);
  add_inbox(program);
  add_inbox(collective);
}

// Each rank has its own inline_limit here: a receive takes any message that a send can give.
Channel::Channel(const Communicator& own, std::shared_ptr<Fabric> shared, uint64_t name)
    : fabric(std::move(shared)), rank(own.rank()), size(own.remote_size() != 0 ? own.remote_size() : own.size()) {
  program.comm = own.handle();
  program.context = context_of(name, ContextKind::open);
  add_inbox(program);
  set_terms({std::min(own.settings.number(Setting::inline_limit), kLargestInlineLimit), 0, 0}, own.shared_settings);
}

void Channel::add_inbox(Endpoint& endpoint) {
  endpoint.inbox = std::make_shared<Inbox>(engine(), [group = fabric.get()](Match::Kind kind) {
    kind == Match::Kind::near_ticket ? group->runtime()->node.collect_announcements()
                                     : group->collect_far_announcements();
  });
  const Engine::Lock lock = engine().lock();
  if (fabric->runtime() != nullptr) node().add_inbox(endpoint.context, *endpoint.inbox);
}

std::unique_ptr<MpiProgress> Channel::make_mpi_progress() const {
  return is_open() ? std::make_unique<MpiProgress>(PrivateSelf().get(), 0)
                   : std::make_unique<MpiProgress>(collective.comm, rank);
}

void Channel::set_terms(const Terms& agreed, std::shared_ptr<const Settings> in_force) {
  terms = agreed;
  settings = std::move(in_force);
  if (fabric->runtime() == nullptr) return;
  slabs = node().slabs_of({settings->number(Setting::peer_slab), settings->number(Setting::shared_slab)});
  has_pipelines_ = fabric->can_pipeline() && !is_one_node();
  const Engine::Lock lock = engine().lock();
  if (has_pipelines_) fabric->count_pipelines(1);
}

// MPICH 5 ends the job if a communicator is freed with messages in it. Long ones are left, since they need their
// sender.
void Channel::drop_unreceived() const {
  for (std::vector<char> scratch;;) {
    int found = 0;
    int bytes = 0;
    MPI_Status status;
    if (MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, program.comm, &found, &status) != MPI_SUCCESS || found == 0) return;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    if (bytes < 0 || bytes > terms.inline_limit) return;
    scratch.resize(static_cast<size_t>(bytes));
    MPI_Recv(scratch.data(), bytes, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, program.comm, MPI_STATUS_IGNORE);
  }
}

Channel::~Channel() {
  if (!is_open() && mpi_is_usable()) drop_unreceived();
  if (rank == 0) fabric->free_collective_tag(terms.collective_tag);
  if (fabric->runtime() == nullptr) return;
  if (has_pipelines_ && has_quirk(Quirk::finalize_drops_lock_early) && mpi_is_usable()) Proxied::let_leftovers_end();
  if (has_lent_arrays) node().take_back_arrays();
  const Engine::Lock lock = engine().lock();
  if (has_pipelines_) fabric->count_pipelines(-1);
  node().remove_inbox(program.context);
  if (!is_open()) node().remove_inbox(collective.context);
}

Peer* Channel::peer(int other) const {
  const int64_t block = terms.ranks_per_node;
  return block == 0 || other / block == rank / block ? fabric->peer(other) : nullptr;
}

std::vector<int> Channel::near_ranks() const {
  std::vector<int> ranks;
  for (const auto& [other, opened] : fabric->peers()) {
    if (peer(other) != nullptr) ranks.push_back(other);
  }
  return ranks;
}

Match::Kind Channel::kind_of_arrival(const Envelope& envelope) const {
  if (!is_open()) return kind_of_empty_message(envelope.peer);
  if (!fabric->has_peers()) return Match::Kind::plain;
  node().collect_announcements();
  return program.inbox->has_announcement(envelope) ? Match::Kind::near_ticket : Match::Kind::plain;
}

bool Channel::is_one_node() const {
  return fabric->is_one_node() && (terms.ranks_per_node == 0 || terms.ranks_per_node >= size);
}

}  // namespace gpuferry
