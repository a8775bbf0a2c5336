#include "ops/drop_in/communicators.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "ops/drop_in/agreement.hpp"
#include "ops/drop_in/watched.hpp"
#include "ops/drop_in/world.hpp"

namespace gpuferry::drop_in {
namespace {

enum Seed : uint8_t { kWorldSeed = 1, kSelfSeed, kBetweenGroupsSeed };

constexpr std::array kHintsAgainstTickets{"mpi_assert_allow_overtaking", "mpi_assert_exact_length"};

class Group {
 public:
  Group(int (*query)(MPI_Comm, MPI_Group*), MPI_Comm comm) { check_mpi(query(comm, &handle_), "MPI_Comm_group"); }
  ~Group() { MPI_Group_free(&handle_); }
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;

  // MPI_UNDEFINED for those that `other` lacks.
  std::vector<int> translate(const std::vector<int>& ranks, const Group& other) const {
    std::vector<int> translated(ranks.size());
    if (ranks.empty()) return translated;
    check_mpi(MPI_Group_translate_ranks(handle_, static_cast<int>(ranks.size()), ranks.data(), other.handle_,
                                        translated.data()),
              "MPI_Group_translate_ranks");
    return translated;
  }

  // The same in all processes of one MPI_COMM_WORLD.
  uint64_t fingerprint() const {
    int size = 0;
    MPI_Group_size(handle_, &size);
    std::vector<int> ranks(static_cast<size_t>(size));
    std::iota(ranks.begin(), ranks.end(), 0);
    ranks = translate(ranks, Group(MPI_Comm_group, MPI_COMM_WORLD));
    return std::accumulate(ranks.begin(), ranks.end(), uint64_t{0},
                           [](uint64_t seed, int rank) { return mixed(seed, static_cast<uint32_t>(rank)); });
  }

 private:
  MPI_Group handle_ = MPI_GROUP_NULL;
};

// The peers among the ranks that messages on `comm` go to.
std::shared_ptr<Fabric> fabric_of(const Communicator& comm) {
  const bool is_inter = comm.remote_size() != 0;
  std::vector<int> ranks;
  for (const auto& [rank, peer] : world().peers) ranks.push_back(rank);
  ranks = Group(MPI_Comm_group, MPI_COMM_WORLD)
              .translate(ranks, Group(is_inter ? MPI_Comm_remote_group : MPI_Comm_group, comm.handle()));
  Fabric::Peers peers;
  for (size_t index = 0; index < ranks.size(); ++index) {
    if (ranks[index] != MPI_UNDEFINED) peers.emplace_back(ranks[index], world().peers[index].second);
  }
  std::ranges::sort(peers);
  return std::make_shared<Fabric>(std::move(peers), is_inter ? comm.remote_size() : comm.size());
}

bool speaks_against_tickets(MPI_Info hints) {
  return hints != MPI_INFO_NULL && std::ranges::any_of(kHintsAgainstTickets, [&](const char* key) {
           std::array<char, MPI_MAX_INFO_VAL + 1> value{};
           int is_set = 0;
           MPI_Info_get(hints, key, MPI_MAX_INFO_VAL, value.data(), &is_set);
           return is_set != 0 && lower_case(trimmed(value.data())) != "false";
         });
}

void open_channel(Communicator& comm, std::shared_ptr<Fabric> fabric, uint64_t name, bool descends_from_world) {
  comm.drop_in = std::make_shared<DropInState>();
  comm.drop_in->descends_from_world = descends_from_world;
  comm.drop_in->has_all_ranks =
      comm.remote_size() == 0 && (fabric->is_one_node() || (descends_from_world && world().mode == Mode::everywhere));
  comm.open_channel = std::make_shared<Channel>(comm, std::move(fabric), name);
}

// The name of the next communicator that has the `likeness` of earlier ones. Threads give them different tags.
uint64_t next_name_like(uint64_t likeness) {
  struct Counts {
    std::mutex mutex;
    std::map<uint64_t, uint64_t> by_likeness;
  };
  auto& counts = immortal<Counts>();
  const std::lock_guard lock(counts.mutex);
  return mixed(likeness, ++counts.by_likeness[likeness]);
}

uint64_t name_by_groups(const Birth& birth, const Communicator* parent, MPI_Comm made) {
  const uint64_t own = Group(MPI_Comm_group, made).fingerprint();
  const auto tag = static_cast<uint32_t>(birth.tag);
  if (birth.kind == Birth::Kind::of_group)
    return next_name_like(mixed(mixed(parent->open_channel->program.context, own), tag));
  return next_name_like(mixed(kBetweenGroupsSeed, own + Group(MPI_Comm_remote_group, made).fingerprint()));
}

}  // namespace

void start() {
  find_peers_in_world();
  if (world().mode == Mode::ordinary) return;
  for (const auto& [handle, seed] : {std::pair{MPI_COMM_WORLD, kWorldSeed}, {MPI_COMM_SELF, kSelfSeed}}) {
    Communicator& comm = Communicator::of(handle);
    open_channel(comm, fabric_of(comm), mixed(seed, 0), true);
    prepare_collectives(comm);
  }
}

void name_communicator(const Birth& birth, MPI_Comm made) {
  using enum Birth::Kind;
  const Communicator* const parent = find_with_tickets(birth.parent);
  // Threads may connect the same two groups at once, in another order on each rank.
  if (birth.kind == between_groups ? world().mode == Mode::ordinary || world().has_threads : parent == nullptr) return;
  const bool is_of_all = birth.kind != of_group && birth.kind != between_groups;
  const uint64_t place = is_of_all ? ++parent->drop_in->children : 0;
  if (made == MPI_COMM_NULL) return;

  const uint64_t name =
      is_of_all ? mixed(parent->open_channel->program.context, place) : name_by_groups(birth, parent, made);
  const bool is_duplicate = birth.kind == duplicate || birth.kind == pending_duplicate;
  const auto comm = is_duplicate ? std::make_shared<Communicator>(made, *parent) : std::make_shared<Communicator>(made);
  open_channel(*comm, is_duplicate ? parent->open_channel->fabric : fabric_of(*comm), name,
               birth.kind != between_groups && parent->drop_in->descends_from_world);
  comm->open_channel->forbids_tickets =
      speaks_against_tickets(birth.hints) || (is_duplicate && parent->open_channel->forbids_tickets);
  Communicator::enroll(comm);
  if (birth.kind != pending_duplicate) prepare_collectives(*comm);
}

void note_hints(MPI_Comm handle, MPI_Info hints) {
  const Communicator* const comm = find_with_tickets(handle);
  if (comm != nullptr && speaks_against_tickets(hints)) comm->open_channel->forbids_tickets = true;
}

int free_communicator(MPI_Comm* handle, int (*free_in_mpi)(MPI_Comm*)) {
  const bool may_be_freed = handle != nullptr && *handle != MPI_COMM_WORLD && *handle != MPI_COMM_SELF;
  Communicator* const comm = may_be_freed ? find_with_tickets(*handle) : nullptr;
  if (comm == nullptr) return free_in_mpi(handle);
  {
    const Engine::Lock lock = WatchedTable::lock();
    watched().expect_callbacks_of(*comm);
  }
  return comm->withdraw_during([&] {
    if (comm->open_channel->persistent_requests == 0) return free_in_mpi(handle);
    comm->open_channel->take_over(std::exchange(*handle, MPI_COMM_NULL));
    return MPI_SUCCESS;
  });
}

}  // namespace gpuferry::drop_in
