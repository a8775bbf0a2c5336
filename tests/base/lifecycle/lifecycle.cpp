// Scenarios that need a process of their own: test_lifecycle SCENARIO.
#include <csignal>
#include <map>
#include <thread>

#include "harness/api.hpp"
#include "harness/usage.hpp"

#define EXPECT(...) expect((__VA_ARGS__) ? "" : #__VA_ARGS__, __LINE__)
#define EXPECT_ERROR(code, word, ...) expect(unexpected((__VA_ARGS__), GPUFERRY_ERROR_##code, word), __LINE__)

using namespace harness;

namespace {

void expect(const std::string& error, int line) {
  if (!error.empty()) throw std::runtime_error("line " + std::to_string(line) + ": " + error);
}

void initialize() {
  int argc = 0;
  char** argv = nullptr;
  start_mpi(argc, argv);
}

void exchange(gpuferry_memory kind, MPI_Comm comm = MPI_COMM_WORLD, gpuferry_stream stream = kReady) {
  const Shape shape(kMany / 4, Type::indexed({1, 3}, {7, 0}, MPI_INT));
  const Operand out(kind, shape, mine());
  Operand in(kind, shape, kStale);
  pass_on(out, in, comm, stream);
  expect(in.error_after(payload(shape, theirs())), __LINE__);
}

// Leaves the communicators unfreed, as many programs do.
void exchange_on_every_route() {
  for (const Route& route : routes()) {
    alignas(Comm) char storage[sizeof(Comm)];
    if (suits(route, kDevice, spaced_ints(kMany))) exchange(kDevice, *new (storage) Comm(route));
  }
}

uint64_t devices_in_use() {
  uint64_t bits = 0;
  RUNTIME(devices_in_use, &bits);
  return bits;
}

void check_refuses_mpi_calls(const std::string& word) {
  int value = 0;
  MPI_Datatype view = MPI_DATATYPE_NULL;
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
  EXPECT_ERROR(STATE, word, gpuferry_send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, kReady));
  EXPECT_ERROR(STATE, word, gpuferry_irecv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, kReady, &request));
  EXPECT_ERROR(STATE, word, gpuferry_wait(&request, MPI_STATUS_IGNORE));
  EXPECT_ERROR(STATE, word, gpuferry_iprobe(0, 0, MPI_COMM_WORLD, &value, MPI_STATUS_IGNORE));
  EXPECT_ERROR(STATE, word, gpuferry_copy(&value, 0, MPI_INT, &value, 0, MPI_INT, MPI_REPLACE, kReady));
  EXPECT_ERROR(STATE, word, gpuferry_type_strided(0, nullptr, nullptr, MPI_INT, &view));
  EXPECT_ERROR(STATE, word, gpuferry_comm_set(MPI_COMM_WORLD, "trace", "1"));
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
    expect(operand.error_after(payload(operand.shape(), theirs())), __LINE__);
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
  expect(to.error_after(payload(to.shape(), mine())), __LINE__);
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
      expect(difference(in.read(), pattern(kMany, theirs())), __LINE__);
    }
  }
  comms.clear();
  MPI_Finalize();
}

// Runs `action` from a delete callback of MPI_COMM_SELF.
void when_finalizing(std::function<void()> action) {
  const auto run = [](MPI_Comm /*self*/, int /*key*/, void* value, void* /*extra*/) {
    try {
      (*std::unique_ptr<std::function<void()>>(static_cast<std::function<void()>*>(value)))();
    } catch (const std::exception& error) {
      std::printf("[rank %d] FAILED: %s\n", world_rank(), error.what());
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, run, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, new std::function(std::move(action)));
  MPI_Comm_free_keyval(&key);
}

// On rank 0 the program's callback runs before the library's, and on rank 1 after it. All handles outlive both.
void late_calls() {
  initialize();
  if (world_rank() == 0) OK(gpuferry_comm_set(MPI_COMM_WORLD, "trace", "0"));
  const Buffer out(kDevice, pattern(kMany, mine()));
  const Buffer in(kDevice, out.size());
  const auto count = static_cast<MPI_Count>(out.size());
  const std::array<int, 3> terms{1, 100, 2};
  const Buffer sums(kDevice, sizeof terms);
  OK(gpuferry_memcpy(sums.data(), terms.data(), sizeof terms));
  gpuferry_request pending = GPUFERRY_REQUEST_NULL;
  MPI_Datatype view = MPI_DATATYPE_NULL;
  std::array<int, 3> got{};
  MPI_Comm fast = MPI_COMM_NULL;
  when_finalizing([&] {
    exchange(kDevice, fast);
    const char* backend = nullptr;
    OK(gpuferry_comm_get(MPI_COMM_WORLD, "backend", &backend, nullptr));
    EXPECT(std::string(backend) == "staged");
    OK(gpuferry_send(out.data(), count, MPI_BYTE, next_rank(), 1, MPI_COMM_WORLD, kReady));
    OK(gpuferry_wait(&pending, MPI_STATUS_IGNORE));
    expect(difference(in.read(), pattern(kMany, theirs())), __LINE__);
    OK(gpuferry_allreduce(MPI_IN_PLACE, sums.data(), 1, view, MPI_SUM, MPI_COMM_WORLD, kReady));
    MPI_Type_free(&view);
    OK(gpuferry_memcpy(got.data(), sums.data(), sizeof got));
    exchange(kDevice);
  });
  OK(gpuferry_comm_dup(MPI_COMM_WORLD, MPI_INFO_NULL, &fast));
  exchange(kDevice, fast);
  const MPI_Count extent = 2;
  const MPI_Aint stride = 2 * sizeof(int);
  OK(gpuferry_type_strided(1, &extent, &stride, MPI_INT, &view));
  OK(gpuferry_comm_set(MPI_COMM_WORLD, "backend", "staged"));
  OK(gpuferry_irecv(in.data(), count, MPI_BYTE, previous_rank(), 1, MPI_COMM_WORLD, kReady, &pending));
  MPI_Finalize();
  EXPECT(got == std::array{2, 100, 4});
  EXPECT(counter("pool.pinned_bytes") == 0);
  check_refuses_mpi_calls("MPI_Finalize");
}

// Each of rank 0's late calls ends with a release, while rank 1 has yet to finalize, and keeps its slabs mapped.
void late_calls_to_running_peer() {
  initialize();
  MPI_Comm fast = MPI_COMM_NULL;
  int64_t level = 0;
  const auto exchange_often = [&] {
    for (int round = 0; round < 20; ++round) {
      exchange(kDevice, fast);
      EXPECT(counter("slab.device_bytes") <= level);
    }
  };
  if (world_rank() == 0) when_finalizing(exchange_often);
  OK(gpuferry_comm_dup(MPI_COMM_WORLD, MPI_INFO_NULL, &fast));
  exchange(kDevice, fast);
  level = counter("slab.device_bytes");
  if (world_rank() != 0) exchange_often();
  MPI_Finalize();
}

void first_call_is_late() {
  initialize();
  when_finalizing([] { exchange(kDevice); });
  MPI_Finalize();
  EXPECT(counter("messages.staged") + counter("messages.packed") == 2);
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

int handler_calls = 0;
void count_handler_call(MPI_Comm* /*comm*/, int* /*code*/, ...) { ++handler_calls; }

// Errors of calls with no communicator reach the world's handler, and are printed where that would end the job.
void errors_without_comm() {
  initialize();
  const auto fail_thrice = [] {
    int value = 0;
    EXPECT_ERROR(ARGUMENT, "to is NULL", gpuferry_memcpy(nullptr, &value, 1));
    EXPECT_ERROR(ARGUMENT, "bakend", gpuferry_set("bakend", "staged"));
    EXPECT_ERROR(TRUNCATED, "4 bytes", gpuferry_copy(&value, 1, MPI_INT, &value, 0, MPI_INT, MPI_REPLACE, kReady));
  };
  const std::string printed = standard_error_of(fail_thrice);
  EXPECT(contains(printed, "gpuferry_memcpy") && contains(printed, "bakend") && contains(printed, "gpuferry_copy"));
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(count_handler_call, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  MPI_Errhandler_free(&handler);
  EXPECT(standard_error_of(fail_thrice).empty() && handler_calls == 3);
  MPI_Finalize();
}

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

int send_to_nobody() {
  const int value = 0;
  return gpuferry_send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, kReady);
}

void bad_setting() {
  initialize();
  ReturningErrors::set(MPI_ERRORS_RETURN);
  EXPECT_ERROR(ARGUMENT, "GPUFERRY_BACKEND", send_to_nobody());
  EXPECT_ERROR(ARGUMENT, "staged", send_to_nobody());
  MPI_Finalize();
}

void no_device() {
  OK(gpuferry_set("device", "none"));
  initialize();
  for (const Route& route : routes()) exchange(kHost, Comm(route), nullptr);
  void* memory = nullptr;
  EXPECT_ERROR(DEVICE, "device", gpuferry_malloc(1, kDevice, &memory));
  MPI_Finalize();
}

void foreign_module() {
  initialize();
  ReturningErrors::set(MPI_ERRORS_RETURN);
  int value = 0;
  void* memory = nullptr;
  EXPECT_ERROR(DEVICE, "foreign/libgpuferry_emulated.so", gpuferry_malloc(1, kDevice, &memory));
  EXPECT_ERROR(DEVICE, "does not match", gpuferry_send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, kReady));
  MPI_Finalize();
}

void fatal_by_default() {
  initialize();
  gpuferry_send(nullptr, -3, MPI_INT, 0, 0, MPI_COMM_WORLD, kReady);
  throw std::runtime_error("the call returned");
}

// Rank 1 dies with messages on their way. Rank 0 may get them, or an error, until the launcher ends it.
void killed_rank() {
  initialize();
  const Comm comm({"fast-tiny", true, {{"peer_slab", "64K"}, {"shared_slab", "64K"}}});
  exchange(kDevice, comm);
  const Shape shapes[] = {spaced_ints(4096), dense_ints(4096), dense_ints(kMany)};
  std::vector<Operand> operands;
  for (const Shape& shape : shapes) operands.emplace_back(kDevice, shape, mine());
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
  if (world_rank() == 1) {
    for (const Operand& out : operands) OK(gpuferry_isend(TRIPLE(out), 0, 0, comm, kReady, &request));
    OK(gpuferry_ssend(nullptr, 0, MPI_INT, 0, 1, comm, kReady));
    std::puts("killing rank 1");
    std::fflush(stdout);
    std::raise(SIGKILL);
  }
  OK(gpuferry_recv(nullptr, 0, MPI_INT, 1, 1, comm, kReady, MPI_STATUS_IGNORE));
  for (Operand& in : operands) {
    if (gpuferry_recv(TRIPLE(in), 1, 0, comm, kReady, MPI_STATUS_IGNORE) != GPUFERRY_SUCCESS) continue;
    expect(in.error_after(payload(in.shape(), theirs())), __LINE__);
  }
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

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios{
      {"outside_mpi", outside_mpi},
      {"no_footprint", no_footprint},
      {"reset_device", reset_device},
      {"sender_ends_first", [] { initialize(), send_before_receive(), MPI_Finalize(); }},
      {"peer_finalizes_first", [] { peer_finalizes_first(), MPI_Finalize(); }},
      {"receiver_ends_last", receiver_ends_last},
      {"sender_resets_first", [] { sender_resets_first(), MPI_Finalize(); }},
      {"unfinished", unfinished},
      {"late_calls", late_calls},
      {"late_calls_to_running_peer", late_calls_to_running_peer},
      {"first_call_is_late", first_call_is_late},
#ifdef MPI_SESSION_NULL
      {"session", session},
#endif
      {"errors_without_comm", errors_without_comm},
      {"report", report},
      {"bad_setting", bad_setting},
      {"no_device", no_device},
      {"foreign_module", foreign_module},
      {"fatal_by_default", fatal_by_default},
      {"no_finalize", no_finalize},
      {"killed_rank", killed_rank}};
  try {
    if (!load_runtime()) return kSkipped;
    scenarios.at(argc == 2 ? argv[1] : "")();
    return 0;
  } catch (const std::exception& error) {
    std::printf("[rank %d] FAILED: %s\n", world_rank(), error.what());
    return 1;
  }
}
