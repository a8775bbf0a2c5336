#include "protocols/fabric.hpp"

#include <algorithm>

#include "protocols/pipeline.hpp"

namespace gpuferry {
namespace {

// A receive that is waited for looks for its own announcement. This is for the others.
constexpr uint32_t kRoundsPerProbe = 16;

struct Member {
  NodeAddress address;
  int64_t rank;
};

}  // namespace

PrivateComm::PrivateComm(MPI_Comm parent) {
  MPI_Group group = MPI_GROUP_NULL;
  check_mpi(MPI_Comm_group(parent, &group), "MPI_Comm_group");
  const int code = MPI_Comm_create(parent, group, &handle_);
  MPI_Group_free(&group);
  check_mpi(code, "MPI_Comm_create");
  MPI_Comm_set_errhandler(handle_, MPI_ERRORS_RETURN);
}

PrivateComm PrivateComm::node_of(MPI_Comm parent) {
  PrivateComm node;
  check_mpi(MPI_Comm_split_type(parent, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node.handle_), "MPI_Comm_split_type");
  return node;
}

PrivateComm PrivateComm::owning(MPI_Comm handle) {
  PrivateComm owner;
  owner.handle_ = handle;
  return owner;
}

PrivateComm::~PrivateComm() {
  if (handle_ != MPI_COMM_NULL && mpi_is_usable()) MPI_Comm_free(&handle_);
}

int highest_tag() {
  static const int highest = [] {
    constexpr int kGuaranteed = 32767;
    int* value = nullptr;
    int found = 0;
    if (has_world()) MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &value, &found);
    return found != 0 ? *value : kGuaranteed;
  }();
  return highest;
}

Fabric::Fabric(MPI_Comm parent) : collectives_(parent) {
  find_peers();
  int size = 0;
  MPI_Comm_size(parent, &size);
  const bool has_helper_in_mpi = runtime_ != nullptr && has_thread_multiple() && runtime_->helper.may_call_mpi();
  std::array<int64_t, 3> lowest{std::ssize(peers_) == size, has_helper_in_mpi, static_cast<int64_t>(random_token())};
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, lowest.data(), lowest.size(), MPI_INT64_T, MPI_MIN, collectives()),
            "MPI_Allreduce");
  is_one_node_ = lowest[0] != 0;
  token_ = static_cast<uint64_t>(lowest[2]);
  if (lowest[1] != 0) pipelines_ = PrivateComm(collectives());
}

Fabric::Fabric(Peers peers, int size)
    : runtime_(Runtime::find()), peers_(std::move(peers)), is_one_node_(std::ssize(peers_) == size) {}

void Fabric::find_peers() {
  int rank = 0;
  MPI_Comm_rank(collectives(), &rank);
  const PrivateComm owned = PrivateComm::node_of(collectives());
  MPI_Comm node = owned.get();
  int size = 0;
  MPI_Comm_size(node, &size);
  const Member own{runtime_ != nullptr ? runtime_->node.address() : NodeAddress{}, rank};
  std::vector<Member> members(static_cast<size_t>(size));
  int code = MPI_Allgather(&own, sizeof own, MPI_BYTE, members.data(), sizeof own, MPI_BYTE, node);
  for (const Member& member : members) {
    Peer* const opened = runtime_ != nullptr ? runtime_->node.connect(member.address) : nullptr;
    if (opened != nullptr) peers_.emplace_back(member.rank, opened);
  }
  // Each tells the others whether it has opened their boards, so that both ends of a pair decide alike.
  std::vector<char> has_opened(members.size());
  std::vector<char> was_opened(members.size());
  std::transform(members.begin(), members.end(), has_opened.begin(),
                 [&](const Member& member) { return peer(static_cast<int>(member.rank)) != nullptr; });
  if (code == MPI_SUCCESS) code = MPI_Alltoall(has_opened.data(), 1, MPI_CHAR, was_opened.data(), 1, MPI_CHAR, node);
  check_mpi(code, "finding the ranks of this node");
  for (size_t index = 0; index < members.size(); ++index) {
    if (was_opened[index] == 0)
      std::erase_if(peers_, [&](const auto& one) { return one.first == members[index].rank; });
  }
  for (const auto& [other, opened] : peers_) opened->find_own_entry(own.address.token);
}

Peer* Fabric::peer(int rank) const {
  const auto found = std::lower_bound(peers_.begin(), peers_.end(), rank,
                                      [](const auto& entry, int wanted) { return entry.first < wanted; });
  return found != peers_.end() && found->first == rank ? found->second : nullptr;
}

// A tag comes round again only after all others, by when the other ranks have long freed its communicator too.
int Fabric::take_collective_tag() {
  const std::lock_guard lock(mutex_);
  do {
    last_collective_tag_ = last_collective_tag_ % highest_tag() + 1;
  } while (!collective_tags_.insert(last_collective_tag_).second);
  return last_collective_tag_;
}

void Fabric::free_collective_tag(int tag) {
  const std::lock_guard lock(mutex_);
  collective_tags_.erase(tag);
}

int Fabric::next_chunk_tag() {
  do {
    last_chunk_tag_ = last_chunk_tag_ > highest_tag() - 3 ? 2 : last_chunk_tag_ + 2;
  } while (reserved_chunk_tags_.contains(last_chunk_tag_));
  return last_chunk_tag_;
}

// Nobody waits for it, so its few bytes are kept for good.
void Fabric::send_refusal(int rank, uint64_t context, int tag) const {
  const FarTicket& refusal =
      immortal<std::deque<FarTicket>>().emplace_back(FarTicket{context, tag, 0, kRefusalTag, 0, {}});
  MPI_Request request = MPI_REQUEST_NULL;
  if (MPI_Isend(&refusal, sizeof refusal, MPI_BYTE, rank, FarTicket::kTag, pipelines(), &request) == MPI_SUCCESS)
    MPI_Request_free(&request);
}

void Fabric::count_pipelines(int change) {
  if (pipeline_users_ == 0) engine().add_poller(*this);
  pipeline_users_ += change;
  if (pipeline_users_ == 0) engine().remove_poller(*this);
  runtime_->helper.count_pipelines(change);
}

void Fabric::collect_far_announcements() {
  for (;;) {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    FarTicket ticket{};
    if (MPI_Improbe(MPI_ANY_SOURCE, FarTicket::kTag, pipelines(), &found, &message, &status) != MPI_SUCCESS ||
        found == 0)
      return;
    MPI_Mrecv(&ticket, sizeof ticket, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    Inbox* const inbox = runtime_->node.find_inbox(ticket.context);
    if (inbox == nullptr) continue;
    ticket.tag == kRefusalTag
        ? inbox->note_refusal(status.MPI_SOURCE, ticket.bytes)
        : inbox->announce({status.MPI_SOURCE, ticket.tag},
                          {ticket.bytes, nullptr, 0, ticket.chunk_tag, ticket.chunk_bytes, ticket.kind});
  }
}

// With nothing pending the program may call MPI_Finalize, and no other thread may then be in MPI.
void Fabric::before_tasks(Round& round) {
  const bool is_due = round.driver == Driver::program ? ++rounds_ % kRoundsPerProbe == 0
                                                      : round.may_call_mpi() && runtime_->node.has_posted_receive();
  if (is_due) collect_far_announcements();
}

}  // namespace gpuferry
