// Making and freeing fast communicators.
#include <thread>

#include "harness/api.hpp"
#include "harness/usage.hpp"

using namespace harness;

namespace {

int duplicate(MPI_Comm parent, const char* key, const std::string& value) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, key, value.c_str());
  MPI_Comm made = MPI_COMM_NULL;
  const int code = gpuferry_comm_dup(parent, info, &made);
  MPI_Info_free(&info);
  CHECK((made == MPI_COMM_NULL) == (code != GPUFERRY_SUCCESS));
  if (made != MPI_COMM_NULL) MPI_Comm_free(&made);
  return code;
}

void exchange_on(MPI_Comm comm, const Shape& shape) {
  const Operand out(kDevice, shape, mine());
  Operand in(kDevice, shape, kStale);
  pass_on(out, in, comm);
  CHECK(in.error_after(payload(shape, theirs())) == "");
}

int64_t slab_bytes() { return counter("slab.device_bytes") + counter("slab.shared_bytes"); }

}  // namespace

TEST_CASE("a bad duplicate fails on all ranks") {
  const ReturningErrors returning;
  MPI_Comm made = MPI_COMM_NULL;
  CHECK_ERROR(ARGUMENT, "MPI_COMM_NULL", gpuferry_comm_dup(MPI_COMM_NULL, MPI_INFO_NULL, &made));
  CHECK_ERROR(ARGUMENT, "fast", gpuferry_comm_dup(MPI_COMM_WORLD, MPI_INFO_NULL, nullptr));
  CHECK_ERROR(ARGUMENT, "pipelined", duplicate(MPI_COMM_WORLD, "protocol", "fastest"));
  CHECK_ERROR(ARGUMENT, "zero_copy", duplicate(MPI_COMM_WORLD, "zerocopy", "1"));
  CHECK_ERROR(ARGUMENT, "protocol", duplicate(MPI_COMM_WORLD, "GPUFERRY_PROTOCOL", "peer"));
  CHECK_ERROR(ARGUMENT, "inline_limit", duplicate(MPI_COMM_WORLD, "inline_limit", "1G"));
  CHECK_ERROR(ARGUMENT, "", duplicate(MPI_COMM_WORLD, "protocol", world_rank() == 0 ? "fastest" : "peer"));
  CHECK_ERROR(ARGUMENT, "gpuferry_comm_dup", gpuferry_comm_set(Comm({"fast", true, {}}), "peer_slab", "1M"));
  CHECK_ERROR(ARGUMENT, "ranks_per_node", duplicate(MPI_COMM_WORLD, "ranks_per_node", std::to_string(world_rank())));
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm bridge = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world_rank() % 2, 0, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - world_rank() % 2, 0, &bridge);
  CHECK_ERROR(UNSUPPORTED, "intercommunicator", gpuferry_comm_dup(bridge, MPI_INFO_NULL, &made));
  MPI_Comm_free(&bridge);
  MPI_Comm_free(&half);
}

TEST_CASE("MPI's own hints are taken") {
  CHECK(duplicate(MPI_COMM_WORLD, "mpi_assert_no_any_tag", "true") == GPUFERRY_SUCCESS);
  CHECK(duplicate(MPI_COMM_WORLD, "eager_rendezvous_threshold", "65536") == GPUFERRY_SUCCESS);
  MPI_Info hints = MPI_INFO_NULL;
  MPI_Comm_get_info(MPI_COMM_WORLD, &hints);
  MPI_Info_set(hints, "mpi_assert_allow_overtaking", "true");
  MPI_Comm made = MPI_COMM_NULL;
  OK(gpuferry_comm_dup(MPI_COMM_WORLD, hints, &made));
  exchange_on(made, dense_ints(kMany));
  MPI_Comm_free(&made);
  MPI_Info_free(&hints);
}

TEST_CASE("attributes are copied and deleted once, as by MPI_Comm_dup") {
  struct Calls {
    int copies = 0;
    int deletes = 0;
  } calls;
  const auto on_copy = [](MPI_Comm, int, void* state, void*, void*, int* is_kept) {
    ++static_cast<Calls*>(state)->copies;
    *is_kept = 1;
    return MPI_SUCCESS;
  };
  const auto on_delete = [](MPI_Comm, int, void*, void* state) {
    ++static_cast<Calls*>(state)->deletes;
    return gpuferry_trim();
  };
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(on_copy, on_delete, &key, &calls);
  {
    const Comm parent({"auto", false, {}});
    MPI_Comm_set_attr(parent, key, nullptr);
    exchange_on(Comm({"fast", true, {}}, parent), dense_ints(kMany));
    CHECK((calls.copies == 1 && calls.deletes == 1));
  }
  CHECK((calls.copies == 1 && calls.deletes == 2));
  MPI_Comm_free_keyval(&key);
}

TEST_CASE("many communicators cost what one does, and freed ones give everything back") {
  const Route route{"fast", true, {{"peer_slab", "3M"}, {"shared_slab", "1M"}}};
  settle();
  const int64_t before = slab_bytes();
  const auto usage_with = [&](int count) {
    std::vector<std::unique_ptr<Comm>> comms;
    for (int left = count; left != 0; --left) {
      exchange_on(*comms.emplace_back(std::make_unique<Comm>(route)), spaced_ints(kMany));
      exchange_on(*comms.back(), dense_ints(kFew));
    }
    CHECK(slab_bytes() - before == 4 << 20);
    comms.clear();
    settle();
    return Usage::now();
  };
  const Usage one = usage_with(1);
  CHECK(usage_with(20).growth_since(one) == "");
  CHECK(slab_bytes() == before);
}

TEST_CASE("a rank that trims does not make its peers wait for their GPU", "[gate]") {
  const Comm kept(Route{"fast", true, {}});
  const Operand out(kDevice, spaced_ints(kMany), mine());
  Operand in(kDevice, out.shape(), kStale);
  const Stream busy;
  Gate gate;
  for (int warm_up = 0; warm_up < 3; ++warm_up) pass_on(out, in, kept);
  in.refill(kStale);
  settle();
  const int64_t before = slab_bytes();
  exchange_on(Comm(Route{"fast", true, {{"peer_slab", "3M"}}}), spaced_ints(kMany));
  meet();
  if (world_rank() != 0) gate.shut(busy);
  meet();
  if (world_rank() == 0) OK(gpuferry_trim());
  meet();
  std::this_thread::sleep_for(std::chrono::milliseconds(100));  // for the helper thread to wake
  pass_on(out, in, kept);
  if (world_rank() != 0) REQUIRE(gate.open());
  CHECK(in.error_after(payload(out.shape(), theirs())) == "");
  settle();
  CHECK(slab_bytes() == before);
}

TEST_CASE("slabs do not pile up on a rank that alone trims") {
  const Route route{"fast", true, {{"peer_slab", "3M"}, {"shared_slab", "1M"}}};
  settle();
  const int64_t before = slab_bytes();
  for (int cycle = 0; cycle < 4; ++cycle) {
    {
      const Comm comm(route);
      exchange_on(comm, spaced_ints(kMany));
      exchange_on(comm, dense_ints(kFew));
      meet();
    }
    if (world_rank() == 0) OK(gpuferry_trim());
    CHECK(slab_bytes() - before <= 4 << 20);
  }
  settle();
  CHECK(slab_bytes() == before);
}

TEST_CASE("messages that are never received go with their communicator") {
  const Route route{"fast", true, {{"peer_slab", "3M"}}};
  const Operand out(kDevice, dense_ints(kMany), mine());
  settle();
  const int64_t before = slab_bytes();
  {
    const Comm comm(route);
    OK(gpuferry_send(TRIPLE(out), next_rank(), 0, comm, kReady));
    OK(gpuferry_probe(previous_rank(), 0, comm, MPI_STATUS_IGNORE));
  }
  settle();
  CHECK(slab_bytes() == before);
}
