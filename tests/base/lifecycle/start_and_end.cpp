// What the library takes at its start, and gives back at the end of MPI, of a device or of the process.
#include <thread>

#include "base/lifecycle/scenario.hpp"
#include "harness/usage.hpp"

namespace lifecycle {
namespace {

uint64_t devices_in_use() {
  uint64_t bits = 0;
  RUNTIME(devices_in_use, &bits);
  return bits;
}

void outside_mpi() {
  int number = -1;
  void* memory = nullptr;
  OK(gpuferry_version(&number, nullptr, nullptr));
  EXPECT(number == GPUFERRY_VERSION_MAJOR);
  OK(gpuferry_set("backend", "staged"));
  OK(gpuferry_malloc(sizeof number, kDevice, &memory));
  OK(gpuferry_memcpy(memory, &(number = 42), sizeof number));
  check_refuses_mpi_calls("MPI_Init");
  MPI_Initialized(&number);
  EXPECT(number == 0);
  initialize();
  exchange(kDevice);
  MPI_Finalize();
  check_refuses_mpi_calls("MPI_Finalize");
  EXPECT(counter("messages.staged") == 2);
  EXPECT(counter("pool.pinned_bytes") == 0 && counter("pool.device_bytes") == 0);
  OK(gpuferry_memcpy(&number, memory, sizeof number));
  EXPECT(number == 42);
  OK(gpuferry_free(memory));
  OK(gpuferry_trim());
}

void no_footprint() {
  initialize();
  const uint64_t mpis_own = devices_in_use();
  const int threads = thread_count();
  exchange(kHost);
  EXPECT(thread_count() == threads);
  for (const Route& route : routes()) {
    const Comm comm(route);
    for (gpuferry_stream stream : {kReady, gpuferry_stream{}, GPUFERRY_STREAM_DEVICE}) exchange(kHost, comm, stream);
  }
  EXPECT(devices_in_use() == mpis_own);

  const int last = device_count() - 1;
  RUNTIME(set_device, last);
  exchange_on_every_route();
  EXPECT(devices_in_use() == (mpis_own | uint64_t{1} << last));
  EXPECT(current_device() == last);
  const int helpers = std::ranges::any_of(routes(), &Route::fast) ? 1 : 0;
  if (is_emulated()) EXPECT(thread_count() == threads + helpers);  // a GPU's driver has threads of its own
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  int64_t left = 0;
  if (is_emulated()) RUNTIME(live_objects, &left);
  EXPECT(left == 0);
}

void reset_device() {
  initialize();
  OK(gpuferry_set("backend", "staged"));  // a GPU-aware MPI may not survive the reset
  exchange_on_every_route();
  MPI_Barrier(MPI_COMM_WORLD);
  RUNTIME(reset_device);
  MPI_Finalize();
  EXPECT(!is_emulated() || devices_in_use() == 0);
}

// A send may end before its receive begins. Its data must outlast the sender's MPI_Finalize.
void send_before_receive() {
  const Comm comm({"fast", true, {}});
  Operand operand(world_rank() == 0 ? kDevice : kHost, spaced_ints(kMany), mine());
  if (world_rank() == 0) OK(gpuferry_send(TRIPLE(operand), 1, 0, comm, kReady));
  if (world_rank() == 1) {
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    OK(gpuferry_recv(TRIPLE(operand), 0, 0, comm, kReady, MPI_STATUS_IGNORE));
    expect(operand.error_after(payload(operand.shape(), theirs())));
  }
}

// Such a sender gives nothing back in MPI_Finalize, but must still unmap the receiver's slab.
void receiver_ends_last() {
  initialize();
  exchange(kDevice, Comm({"fast", true, {}}));
  send_before_receive();
  MPI_Finalize();
  if (world_rank() == 1) EXPECT(counter("slab.device_bytes") == 0);
}

// Rank 1 is still at work when rank 0 takes its slabs back. Nothing of rank 1's may wait for its busy stream.
void peer_finalizes_first() {
  initialize();
  exchange(kDevice, Comm({"fast", true, {}}));
  const Operand from(kDevice, spaced_ints(kMany), mine());
  Operand to(kDevice, from.shape(), kStale);
  const Stream busy;
  const Stream other;
  const auto copy = [&] {
    OK(gpuferry_copy(TRIPLE(from), TRIPLE(to), MPI_REPLACE, other));
    RUNTIME(synchronize, other);
  };
  copy();
  to.refill(kStale);
  Gate gate;
  if (world_rank() == 1) gate.shut(busy);
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank() != 1) return;
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  copy();
  EXPECT(gate.open());
  expect(to.error_after(payload(to.shape(), mine())));
}

// The receive gets the data that was sent, or fails.
void sender_resets_first() {
  initialize();
  const Comm comm({"fast", true, {}});
  exchange(kDevice, comm);
  {
    const Operand out(kDevice, spaced_ints(kMany), mine());
    if (world_rank() == 0) OK(gpuferry_send(TRIPLE(out), 1, 0, comm, kReady));
  }
  if (world_rank() == 0) RUNTIME(reset_device);
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank() != 1) return;
  Operand in(kDevice, spaced_ints(kMany), kStale);
  const int code = gpuferry_recv(TRIPLE(in), 0, 0, comm, kReady, MPI_STATUS_IGNORE);
  EXPECT(code == GPUFERRY_ERROR_DEVICE ||
         (code == GPUFERRY_SUCCESS && in.error_after(payload(in.shape(), theirs())).empty()));
}

// MPI_Finalize drains freed sends, and is not held up by requests that were never freed.
void unfinished() {
  initialize();
  const Buffer out(kDevice, pattern(kMany, mine()));
  const auto count = static_cast<MPI_Count>(out.size());
  std::vector<std::unique_ptr<Comm>> comms;
  for (const Route& route : routes()) comms.push_back(std::make_unique<Comm>(route));
  for (const auto& comm : comms) {
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_send_init(out.data(), count, MPI_BYTE, next_rank(), 1, *comm, kReady, &request));
    if (world_rank() == 0) {
      OK(gpuferry_isend(out.data(), count, MPI_BYTE, 1, 0, *comm, kReady, &request));
      OK(gpuferry_request_free(&request));
    } else if (world_rank() == 1) {
      const Buffer in(kDevice, out.size());
      OK(gpuferry_recv(in.data(), count, MPI_BYTE, 0, 0, *comm, kReady, MPI_STATUS_IGNORE));
      expect(difference(in.read(), pattern(kMany, theirs())));
    }
  }
  comms.clear();
  MPI_Finalize();
}

#ifdef MPI_SESSION_NULL
void session() {
  MPI_Session session = MPI_SESSION_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Datatype ends = MPI_DATATYPE_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
  MPI_Type_commit(&ends);
  void* memory = nullptr;
  OK(gpuferry_malloc(3 * sizeof(int), kDevice, &memory));
  for (int round = 0; round < 2; ++round) {
    MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    std::array values{rank + round, rank, rank + 7};
    OK(gpuferry_memcpy(memory, values.data(), sizeof values));
    OK(gpuferry_bcast(memory, 1, ends, 0, comm, kReady));
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    EXPECT_ERROR(ARGUMENT, "-3", gpuferry_send(memory, -3, MPI_INT, 0, 0, comm, kReady));
    MPI_Comm_free(&comm);
    OK(gpuferry_copy(memory, 3, MPI_INT, values.data(), 3, MPI_INT, MPI_REPLACE, kReady));
    EXPECT(values == std::array{round, rank, 7});
  }
  EXPECT(counter("pool.pinned_bytes") == 0);
  OK(gpuferry_free(memory));
  MPI_Type_free(&ends);
  MPI_Group_free(&group);
  MPI_Session_finalize(&session);
}
#endif

void report() {
  const std::string printed = standard_error_of([] {
    initialize();
    exchange(kDevice);
    exchange(kDevice);
    MPI_Finalize();
  });
  std::fputs(printed.c_str(), stdout);
  EXPECT(contains(printed, "messages.staged=4"));
  EXPECT(contains(printed, "GPUFERRY_BAKEND") && printed.find("GPUFERRY_BAKEND") == printed.rfind("GPUFERRY_BAKEND"));
}

void no_finalize() {
  std::atexit([] { std::puts("exited cleanly"); });
  initialize();
  exchange_on_every_route();
  void* memory = nullptr;
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
  OK(gpuferry_malloc(kMany, kDevice, &memory));
  OK(gpuferry_irecv(memory, kMany, MPI_BYTE, 0, 0, MPI_COMM_WORLD, kReady, &request));
}

}  // namespace

Scenarios start_and_end_scenarios() {
  return {
      {"outside_mpi", outside_mpi},
      {"no_footprint", no_footprint},
      {"reset_device", reset_device},
      {"sender_ends_first", [] { initialize(), send_before_receive(), MPI_Finalize(); }},
      {"peer_finalizes_first", [] { peer_finalizes_first(), MPI_Finalize(); }},
      {"receiver_ends_last", receiver_ends_last},
      {"sender_resets_first", [] { sender_resets_first(), MPI_Finalize(); }},
      {"unfinished", unfinished},
#ifdef MPI_SESSION_NULL
      {"session", session},
#endif
      {"report", report},
      {"no_finalize", no_finalize},
  };
}

}  // namespace lifecycle
