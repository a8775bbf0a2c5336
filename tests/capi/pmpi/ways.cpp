// Which way plain calls take under the drop-in library, by its counters.
#include "harness/drop_in.hpp"

using namespace harness;

namespace {

struct Ways {
  int64_t tickets = 0;
  int64_t ordinary = 0;  // messages of device memory that MPI carries
};

Ways ways_so_far() {
  if (!has_drop_in()) return {};
  return {counter("messages.peer") + counter("messages.shared"),
          counter("messages.staged") + counter("messages.packed") + counter("messages.direct")};
}

Ways ways_of(const std::function<void()>& action) {
  const Ways before = ways_so_far();
  action();
  const Ways after = ways_so_far();
  return {after.tickets - before.tickets, after.ordinary - before.ordinary};
}

gpuferry_memory own_memory() { return has_drop_in() ? kDevice : kHost; }

bool is_ordinary() {
  const char* const mode = std::getenv("GPUFERRY_DROP_IN");
  return mode != nullptr && std::string(mode) == "ordinary";
}

// Sends to one rank of the communicator and receives from another. Both must exist.
void check_exchange(MPI_Comm comm, int to, int from, bool may_have_tickets = true) {
  const int own[] = {has_drop_in() ? 1 : 0, world_rank()};
  int sender[2];
  int receiver[2];
  MPI_Sendrecv(own, 2, MPI_INT, to, 0, sender, 2, MPI_INT, from, 0, comm, MPI_STATUS_IGNORE);
  MPI_Sendrecv(own, 2, MPI_INT, from, 1, receiver, 2, MPI_INT, to, 1, comm, MPI_STATUS_IGNORE);
  const Shape shape = spaced_ints(kMany);
  const Operand out(own_memory(), shape, mine());
  Operand in(own_memory(), shape, kStale);
  const Ways ways = ways_of([&] {
    MPI_Request request = MPI_REQUEST_NULL;
    OK(MPI_Irecv(TRIPLE(in), from, 2, comm, &request));
    OK(MPI_Send(TRIPLE(out), to, 2, comm));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  });
  CHECK(in.error_after(payload(shape, seed_of(sender[1], 0))) == "");
  const int tickets = has_drop_in() && may_have_tickets && !is_ordinary() ? sender[0] + receiver[0] : 0;
  CHECK(ways.tickets == tickets);
  if (tickets == 2) CHECK(ways.ordinary == 0);
}

void check_ring(MPI_Comm comm, bool may_have_tickets = true) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  if (size > 1) check_exchange(comm, (rank + 1) % size, (rank + size - 1) % size, may_have_tickets);
}

}  // namespace

TEST_CASE("device memory goes by ticket between ranks that have the library") {
  for_each_communicator([](const std::string& /*name*/, MPI_Comm comm) { check_ring(comm); });
}

TEST_CASE("it does so between two groups") {
  MPI_Comm between = MPI_COMM_NULL;
  if (world_rank() > 1) return;
  MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, 1 - world_rank(), 0, &between);
  check_exchange(between, 0, 0);
  MPI_Comm_free(&between);
}

TEST_CASE("where messages may overtake each other they are ordinary") {
  MPI_Info hints = MPI_INFO_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "mpi_assert_allow_overtaking", "true");
  MPI_Comm_dup_with_info(MPI_COMM_WORLD, hints, &comm);
  check_ring(comm, false);
  MPI_Comm_free(&comm);
  MPI_Info_free(&hints);
}

TEST_CASE("MPI carries no device memory of a blocking collective if all ranks have the library") {
  for_each_communicator([](const std::string& /*name*/, MPI_Comm comm) {
    const std::vector<int> who = who_has_drop_in(comm);
    const int size = static_cast<int>(who.size());
    if (size == 1) return;
    const Buffer out(own_memory(), filled(sizeof(int) * kMany * size, 0));
    const Buffer in(own_memory(), out.size());
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    // Where MPI takes device memory, a fast communicator leaves a gather and a scatter to it.
    gpuferry_backend backend = GPUFERRY_BACKEND_STAGED;
    if (has_drop_in())
      OK(gpuferry_explain(out.data(), kMany, MPI_INT, GPUFERRY_OPERATION_COLLECTIVE, comm, &backend, nullptr));
    const int at_root = rank == 1 ? kMany : 0;
    const std::pair<const char*, std::function<void()>> calls[] = {
        {"Allreduce", [&] { OK(MPI_Allreduce(out.data(), in.data(), kMany, MPI_INT, MPI_SUM, comm)); }},
        {"Bcast", [&] { OK(MPI_Bcast(out.data(), kMany, MPI_INT, 0, comm)); }},
        {"Gather", [&] { OK(MPI_Gather(out.data(), kMany, MPI_INT, in.data(), at_root, MPI_INT, 1, comm)); }},
        {"Scatter", [&] { OK(MPI_Scatter(out.data(), at_root, MPI_INT, in.data(), kMany, MPI_INT, 1, comm)); }},
        {"Alltoall", [&] { OK(MPI_Alltoall(out.data(), kMany, MPI_INT, in.data(), kMany, MPI_INT, comm)); }}};
    const bool is_ours = !is_ordinary() && std::ranges::count(who, 0) == 0;
    for (const auto& [name, call] : calls) {
      INFO(name);
      const Ways ways = ways_of(call);
      // It leaves a long broadcast of two ranks too, unless that MPI would stage it.
      if (name == std::string("Bcast") && size == 2 && backend == GPUFERRY_BACKEND_DIRECT) continue;
      const bool is_rooted = name == std::string("Gather") || name == std::string("Scatter");
      const bool is_left = is_rooted && backend == GPUFERRY_BACKEND_DIRECT;
      CHECK((ways.ordinary == 0) == ((is_ours && !is_left) || !has_drop_in()));
    }
  });
}
