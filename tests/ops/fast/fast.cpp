// What is particular to fast communicators. The point-to-point and stress suites run on them too.
#include <sys/resource.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "harness/api.hpp"
#include "harness/usage.hpp"

using namespace harness;

namespace {

using Settings = std::vector<std::pair<std::string, std::string>>;

Route fast(Settings settings = {}) { return {"fast", true, std::move(settings)}; }

// Passes a checked message round the ring, and names the protocols that this rank's two transfers ended with.
std::string protocols_of(MPI_Comm comm, const Shape& shape, gpuferry_memory from = kDevice,
                         gpuferry_memory to = kDevice) {
  const std::string names[] = {"inline", "peer", "shared", "pipelined", "whole"};
  std::vector<int64_t> before;
  for (const std::string& name : names) before.push_back(counter("messages." + name));
  const Operand out(from, shape, mine());
  Operand in(to, shape, kStale);
  gpuferry_request requests[2];
  OK(gpuferry_irecv(TRIPLE(in), previous_rank(), 0, comm, kReady, &requests[0]));
  MPI_Barrier(MPI_COMM_WORLD);  // so that the sender knows where it goes
  OK(gpuferry_isend(TRIPLE(out), next_rank(), 0, comm, kReady, &requests[1]));
  OK(gpuferry_waitall(2, requests, MPI_STATUSES_IGNORE));
  CHECK(in.error_after(payload(shape, theirs())) == "");
  std::string used;
  for (size_t index = 0; index < before.size(); ++index) {
    if (counter("messages." + names[index]) != before[index]) used += (used.empty() ? "" : " ") + names[index];
  }
  return used;
}

// Makes all of the library's calls of one kind fail, until the end of the scope.
struct Failing {
  Failing(gpuferry_testing_call kind, bool here) : call(kind) { RUNTIME(fail, call, here ? -1 : 0); }
  ~Failing() {
    release_quietly([&] { RUNTIME(fail, call, 0); });
  }
  gpuferry_testing_call call;
};

std::set<std::string> mapped_files_in(const std::string& folder) {
  std::set<std::string> files;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (contains(line, folder)) files.insert(line.substr(line.find(folder)));
  }
  return files;
}

}  // namespace

TEST_CASE("gpuferry calls match only each other, and so do plain MPI calls") {
  const Comm comm(fast());
  int plain = -1;
  MPI_Request native = MPI_REQUEST_NULL;
  MPI_Irecv(&plain, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &native);
  for (const int ints : {1, kMany}) protocols_of(comm, dense_ints(ints), kHost, kHost);
  const int rank = world_rank();
  MPI_Send(&rank, 1, MPI_INT, next_rank(), 0, comm);
  MPI_Wait(&native, MPI_STATUS_IGNORE);
  CHECK(plain == previous_rank());

  MPI_Isend(&rank, 1, MPI_INT, next_rank(), 0, comm, &native);
  MPI_Probe(previous_rank(), 0, comm, MPI_STATUS_IGNORE);
  int found = 1;
  OK(gpuferry_iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, MPI_STATUS_IGNORE));
  CHECK(found == 0);
  MPI_Recv(&plain, 1, MPI_INT, previous_rank(), 0, comm, MPI_STATUS_IGNORE);
  MPI_Wait(&native, MPI_STATUS_IGNORE);
}

TEST_CASE("its duplicates are ordinary, and it can be made fast again") {
  const Comm comm(fast());
  CHECK(protocols_of(Comm({"auto", false, {}}, comm), dense_ints(kFew)) == "");
  CHECK(protocols_of(Comm(fast(), comm), dense_ints(kFew)) == "inline");
}

TEST_CASE("a forced protocol is taken, and the trace says why") {
  for (const std::string protocol : {"inline", "peer", "shared", "whole"}) {
    const Comm comm(fast({{"inline_limit", protocol == "inline" ? "1M" : "8K"}, {"trace", "1"}}));
    OK(gpuferry_comm_set(comm, "protocol", protocol.c_str()));
    std::string used;
    const std::string trace = standard_error_of([&] { used = protocols_of(comm, spaced_ints(kMany)); });
    INFO(trace);
    CHECK(used == protocol);
    CHECK(contains(trace, "protocol=" + protocol + " is set"));
  }
}

TEST_CASE("the choice follows the size, the memory and the node", "[nodes]") {
  const Comm near(fast({{"inline_limit", "1K"}, {"shared_limit", "64K"}, {"turn_limit", "0"}}));
  CHECK(protocols_of(near, dense_ints(256)) == "inline");
  CHECK(protocols_of(near, dense_ints(257)) == "shared");
  CHECK(protocols_of(near, dense_ints(kMany)) == "peer");
  CHECK(protocols_of(near, spaced_ints(kMany)) == "peer");
  CHECK(protocols_of(near, dense_ints(kMany), kDevice, kHost) == "shared");
  CHECK(protocols_of(near, dense_ints(kMany), kHost, kHost) == "whole");

  const int64_t slabs = counter("slab.device_bytes") + counter("slab.shared_bytes");
  const Comm far(fast({{"ranks_per_node", "1"}, {"backend", "staged"}}));
  const std::string between_nodes = has_threads() ? "pipelined" : "whole";
  CHECK(protocols_of(far, dense_ints(kMany)) == between_nodes);
  CHECK(protocols_of(far, dense_ints(kMany), kDevice, kHost) == between_nodes);
  OK(gpuferry_comm_set(far, "protocol", "peer"));
  CHECK(protocols_of(far, dense_ints(kMany)) == between_nodes);
  CHECK(counter("slab.device_bytes") + counter("slab.shared_bytes") <= slabs);
}

TEST_CASE("ranks that take turns on one GPU prefer the copy engines", "[.turns]") {
  RUNTIME(take_turns, 1);
  const Comm comm(fast({{"shared_limit", "0"}, {"turn_limit", "1M"}}));
  CHECK(protocols_of(comm, dense_ints(kMany)) == "shared");
  CHECK(protocols_of(comm, spaced_ints(kMany)) == "peer");
  CHECK(protocols_of(comm, dense_ints(1 << 19)) == "peer");

  // Nobody takes turns on a GPU that a rank has to itself.
  RUNTIME(set_device, world_rank() % 2);
  for (int again = 0; again < 2; ++again) CHECK(contains(protocols_of(comm, dense_ints(kMany)), "peer"));
  CHECK(protocols_of(comm, dense_ints(4096)) == "peer");
}

TEST_CASE("a pair steps down without slabs") {
  CHECK(protocols_of(Comm(fast({{"protocol", "peer"}, {"peer_slab", "0"}})), spaced_ints(kMany)) == "shared");
  const Settings neither{{"peer_slab", "0"}, {"shared_slab", "0"}, {"backend", "staged"}};
  CHECK(protocols_of(Comm(fast(neither)), spaced_ints(kMany)) == "whole");
  const Settings least{{"protocol", "peer"}, {"peer_slab", "4K"}};
  // On a busy machine the messages may be spilled, which counts as `shared`.
  const Comm comm(fast(least));
  CHECK_FALSE(contains(protocols_of(comm, spaced_ints(kMany)), "whole"));
  CHECK(protocols_of(comm, dense_ints(256)) == "peer");
}

TEST_CASE("a pair steps down while IPC or pinning fails at either end, and comes back") {
  SKIP_UNLESS(is_emulated(), "only the emulated device can be made to fail");
  const Comm comm(fast({{"zero_copy", "1"}, {"peer_slab", "2M"}, {"shared_slab", "2M"}}));
  {
    // Every rank has a failing rank at one end of both its messages.
    const bool fails = world_rank() % 2 == 0;
    const Failing ipc(GPUFERRY_TESTING_IPC, fails);
    const Failing pinning(GPUFERRY_TESTING_REGISTRATION, fails);
    for (int again = 0; again < 3; ++again) CHECK(contains(protocols_of(comm, spaced_ints(kMany)), "shared"));
  }
  for (int again = 0; again < 5; ++again) protocols_of(comm, spaced_ints(kMany));
  CHECK(protocols_of(comm, spaced_ints(kMany)) == "peer");
}

TEST_CASE("a pair steps down while the system refuses shared memory, and comes back") {
  const Comm comm(fast({{"protocol", "whole"}, {"shared_slab", "17M"}}));
  protocols_of(comm, dense_ints(kMany));
  OK(gpuferry_comm_set(comm, "protocol", "shared"));
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small{8 << 20, limit.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string used = protocols_of(comm, dense_ints(kMany));
  setrlimit(RLIMIT_FSIZE, &limit);
  CHECK(used == "whole");
  CHECK(protocols_of(comm, dense_ints(kMany)) == "shared");
}

TEST_CASE("a send that cannot be spilled waits for its receiver") {
  const Comm comm(fast({{"protocol", "peer"}, {"peer_slab", "64K"}}));
  protocols_of(comm, dense_ints(kMany));
  Operand operand(kDevice, dense_ints(kMany), world_rank() == 0 ? mine() : kStale);
  if (world_rank() == 0) {
    rlimit limit{};
    getrlimit(RLIMIT_FSIZE, &limit);
    const rlimit small{100'000, limit.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    const int code = gpuferry_send(TRIPLE(operand), 1, 0, comm, kReady);
    setrlimit(RLIMIT_FSIZE, &limit);
    OK(code);
  } else if (world_rank() == 1) {
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_irecv(TRIPLE(operand), 0, 0, comm, kReady, &request));
    for (int found = 0, left = 50; left != 0; --left) {
      MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
    CHECK(operand.error_after(payload(operand.shape(), theirs())) == "");
  }
}

TEST_CASE("shared memory has no name that a kill could leave behind, and is its owner's alone") {
  const Comm comm(fast({{"protocol", "whole"}}));
  protocols_of(comm, dense_ints(kMany));
  const std::set<std::string> mpis_own = mapped_files_in("/dev/shm/");
  OK(gpuferry_comm_set(comm, "protocol", "shared"));
  REQUIRE(protocols_of(comm, dense_ints(kMany)) == "shared");
  CHECK(mapped_files_in("/dev/shm/") == mpis_own);
  int segments = 0;
  for (const auto& descriptor : std::filesystem::directory_iterator("/proc/self/fd")) {
    if (!std::filesystem::read_symlink(descriptor).string().starts_with("/memfd:gpuferry ")) continue;
    struct stat facts {};
    REQUIRE(stat(descriptor.path().c_str(), &facts) == 0);
    CHECK((facts.st_nlink == 0 && (facts.st_mode & (S_IRWXG | S_IRWXO)) == 0));
    ++segments;
  }
  CHECK(segments > 0);
}

TEST_CASE("waitall and startall send all faces in one launch") {
  constexpr int kFaces = 6;
  const Comm comm(fast({{"protocol", "peer"}}));
  const Operand out(kDevice, spaced_ints(kMany), mine());
  std::vector<Operand> ins;
  gpuferry_request requests[2 * kFaces];
  ins.reserve(kFaces);
  for (int face = 0; face < kFaces; ++face) ins.emplace_back(kDevice, out.shape(), kStale);
  protocols_of(comm, out.shape());  // mapping the slab would put the first face off
  for (const bool persistent : {false, true}) {
    const auto attempt = [&] {
      for (Operand& in : ins) in.refill(kStale);
      const int64_t launches = counter("launches");
      for (int face = 0; face < kFaces; ++face) {
        OK((persistent ? gpuferry_recv_init : gpuferry_irecv)(TRIPLE(ins[face]), previous_rank(), face, comm, kReady,
                                                              &requests[face]));
        OK((persistent ? gpuferry_send_init : gpuferry_isend)(TRIPLE(out), next_rank(), face, comm, kReady,
                                                              &requests[kFaces + face]));
      }
      if (persistent) OK(gpuferry_startall(2 * kFaces, requests));
      MPI_Barrier(MPI_COMM_WORLD);  // a peer that waited would have the helper send the first faces
      OK(gpuferry_waitall(2 * kFaces, requests, MPI_STATUSES_IGNORE));
      const int64_t made = counter("launches") - launches;
      for (Operand& in : ins) CHECK(in.error_after(payload(out.shape(), theirs())) == "");
      for (gpuferry_request& request : requests) {
        if (persistent) OK(gpuferry_request_free(&request));
      }
      return made <= 4;  // out and in; the latter again if its kernel gave up waiting
    };
    CHECK(holds_when_undisturbed(attempt));
  }
}

TEST_CASE("long runs and short ones share a launch") {
  const Comm comm(fast({{"protocol", "peer"}}));
  const std::array shapes{dense_ints(4 * kMany), spaced_ints(kMany)};
  const std::array outs{Operand(kDevice, shapes[0], mine()), Operand(kDevice, shapes[1], mine())};
  std::array ins{Operand(kDevice, shapes[0], kStale), Operand(kDevice, shapes[1], kStale)};
  gpuferry_request requests[4];
  protocols_of(comm, shapes[0]);
  const auto attempt = [&] {
    for (Operand& in : ins) in.refill(kStale);
    const int64_t before = counter("launches");
    for (int face = 0; face < 2; ++face) {
      OK(gpuferry_isend(TRIPLE(outs[face]), next_rank(), face, comm, kReady, &requests[2 + face]));
    }
    OK(gpuferry_waitall(2, requests + 2, MPI_STATUSES_IGNORE));
    const int64_t packed = counter("launches");
    MPI_Barrier(MPI_COMM_WORLD);
    for (int face = 0; face < 2; ++face)
      OK(gpuferry_irecv(TRIPLE(ins[face]), previous_rank(), face, comm, kReady, &requests[face]));
    OK(gpuferry_waitall(2, requests, MPI_STATUSES_IGNORE));
    for (Operand& in : ins) CHECK(in.error_after(payload(in.shape(), theirs())) == "");
    return packed == before + 1 && counter("launches") == before + 2;
  };
  CHECK(holds_when_undisturbed(attempt));
}

TEST_CASE("zero copy maps only arrays that recur, and never a stale one") {
  const Shape shape = spaced_ints(kMany);
  Operand in(kDevice, shape, kStale);
  for (const bool enabled : {false, true}) {
    const Comm comm(fast({{"protocol", "peer"}, {"zero_copy", enabled ? "1" : "0"}}));
    for (int array = 0; array < 4; ++array) {
      Operand out(kDevice, shape, kStale);
      for (int use = 0; use < 3; ++use) {
        CAPTURE(enabled, array, use);
        const int64_t before = counter("zero_copy.messages");
        out.refill(mine(array * 3 + use));
        MPI_Barrier(MPI_COMM_WORLD);
        pass_on_without_spill(out, in, comm);
        CHECK(in.error_after(payload(shape, theirs(array * 3 + use))) == "");
        const bool was_lent = counter("zero_copy.messages") != before;
        // A GPU-aware MPI may still map older arrays at these addresses, and the message then takes the slab.
        if (was_lent || is_emulated() || !mpi_takes(GPUFERRY_OPERATION_POINT_TO_POINT, GPUFERRY_MEMORY_DEVICE))
          CHECK(was_lent == (enabled && use > 0));
      }
    }
  }
}

TEST_CASE("zero copy's mappings are bounded") {
  SKIP_UNLESS(is_emulated(), "only the emulated device counts mappings");
  const Comm comm(fast({{"protocol", "peer"}, {"zero_copy", "1"}}));
  const Operand in(kDevice, dense_ints(kFew), kStale);
  std::vector<Operand> outs;
  constexpr int kArrays = 400;
  outs.reserve(kArrays);
  for (int array = 0; array < kArrays; ++array) outs.emplace_back(kDevice, in.shape(), mine());
  const auto usage_after = [&](size_t first, size_t end) {
    for (size_t use = 2 * first; use < 2 * end; ++use) pass_on_without_spill(outs[use / 2], in, comm);
    return Usage::now();
  };
  Usage full = usage_after(0, 200);
  full.device_objects += 32;  // how many of the 128 lent arrays are mapped just then depends on timing
  CHECK(usage_after(200, 400).growth_since(full) == "");
}

TEST_CASE("an array is unmapped soon after it is freed, with no call, and none is lent past the limit") {
  SKIP_UNLESS(is_emulated(), "only the emulated device counts mappings");
  const Comm comm(fast({{"protocol", "peer"}, {"zero_copy", "1"}}));
  const Operand in(kDevice, dense_ints(kMany), kStale);
  const auto lends = [&](const Operand& out) {
    const int64_t before = counter("zero_copy.messages");
    for (int use = 0; use < 2; ++use) pass_on_without_spill(out, in, comm);
    return counter("zero_copy.messages") != before;
  };
  {
    const Setting limit("zero_copy_limit", "64K");
    CHECK_FALSE(lends(Operand(kDevice, in.shape(), mine())));
  }
  settle();
  const auto objects = [] { return Usage::now().device_objects; };
  std::optional<Operand> out(std::in_place, kDevice, in.shape(), mine());
  CHECK(lends(*out));
  const int64_t mapped = objects();
  MPI_Barrier(MPI_COMM_WORLD);
  out.reset();
  for (int left = 1000; left != 0 && objects() > mapped - 2; --left)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  CHECK(objects() == mapped - 2);  // its own array, and its mapping of the previous rank's
}

TEST_CASE("freeing a communicator unmaps the arrays that it lent") {
  SKIP_UNLESS(is_emulated(), "only the emulated device counts mappings");
  const Operand in(kDevice, dense_ints(kMany), kStale);
  const Operand out(kDevice, in.shape(), mine());
  std::optional<Comm> comm(std::in_place, fast({{"protocol", "peer"}, {"zero_copy", "1"}}));
  const int64_t before = counter("zero_copy.messages");
  for (int use = 0; use < 2; ++use) pass_on_without_spill(out, in, *comm);
  CHECK(counter("zero_copy.messages") != before);
  const int64_t mapped = Usage::now().device_objects;
  MPI_Barrier(MPI_COMM_WORLD);
  comm.reset();
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK(Usage::now().device_objects == mapped - 1);
}

TEST_CASE("a send whose launch fails ends its receive, also one that waits on the GPU") {
  SKIP_UNLESS(is_emulated(), "only the emulated device can be made to fail");
  const Comm comm(fast({{"protocol", "peer"}}));
  protocols_of(comm, spaced_ints(kMany));
  for (const gpuferry_memory to : {kDevice, kHost}) {
    const Operand operand(world_rank() == 0 ? kDevice : to, spaced_ints(kMany), mine());
    if (world_rank() == 0) {
      RUNTIME(fail, GPUFERRY_TESTING_LAUNCH, 1);
      CHECK_ERROR(DEVICE, "gpuferry_send", gpuferry_send(TRIPLE(operand), 1, 0, comm, kReady));
    } else if (world_rank() == 1) {
      CHECK_ERROR(DEVICE, "rank 0", gpuferry_recv(TRIPLE(operand), 0, 0, comm, kReady, MPI_STATUS_IGNORE));
    }
    CHECK(protocols_of(comm, spaced_ints(kMany)) == "peer");
  }
}
