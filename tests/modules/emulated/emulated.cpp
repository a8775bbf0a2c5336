// The emulated device must be unforgiving, or the other tests prove little.
#include <dlfcn.h>
#include <unistd.h>

#include <thread>

#include "device/module.hpp"
#include "harness/harness.hpp"

using namespace harness;
using gpuferry::dense_side;
using gpuferry::Status;

namespace {

const gpuferry::Module& module() {
  Dl_info library{};
  dladdr(runtime_symbol("error"), &library);
  void* const entry = dlsym(dlopen(library.dli_fname, RTLD_NOW), gpuferry::kModuleEntryName);
  return *reinterpret_cast<gpuferry::ModuleEntry>(entry)();
}

struct Entered {
  explicit Entered(gpuferry::GpuContext context) { REQUIRE(module().enter(context, &saved) == Status::ok); }
  explicit Entered(int device = own_device()) : Entered(gpuferry::GpuContext{device}) {}
  ~Entered() { module().leave(saved); }
  uintptr_t saved = 0;
};

Status launch_copy(void* to, const void* from, int64_t bytes) {
  const gpuferry::Piece piece{dense_side(from), dense_side(to), 0, bytes};
  return module().launch(&piece, 1, nullptr);
}

// An allocation of each rank, which the others may map. Collective.
class Exported {
 public:
  Exported() {
    const Entered entered;
    RUNTIME(malloc, sizeof(gpuferry::DeviceFlags), GPUFERRY_MEMORY_DEVICE, &memory_);
    gpuferry::IpcHandle own{};
    REQUIRE(module().export_memory(memory_, &own) == Status::ok);
    MPI_Allgather(&own, sizeof own, MPI_BYTE, handles_.data(), sizeof own, MPI_BYTE, MPI_COMM_WORLD);
  }

  gpuferry::IpcHandle handle_of(int rank) const { return handles_.at(static_cast<size_t>(rank)); }

 private:
  void* memory_ = nullptr;  // left to the end of the process, since a peer may map it until then
  std::vector<gpuferry::IpcHandle> handles_{static_cast<size_t>(world_size())};
};

// Its memory goes with the current context.
Status launch_waiting_for(const uint32_t* flag) {
  gpuferry::Handshake handshake{};
  char* bytes = nullptr;
  RUNTIME(malloc, sizeof *handshake.host, GPUFERRY_MEMORY_PINNED, reinterpret_cast<void**>(&handshake.host));
  RUNTIME(malloc, sizeof *handshake.device, GPUFERRY_MEMORY_DEVICE, reinterpret_cast<void**>(&handshake.device));
  RUNTIME(malloc, 2, GPUFERRY_MEMORY_DEVICE, reinterpret_cast<void**>(&bytes));
  handshake.awaited[handshake.waits++] = flag;
  const gpuferry::Piece piece{dense_side(bytes), dense_side(bytes + 1), 0, 1};
  REQUIRE(module().launch_with_handshake(&piece, 1, &handshake, nullptr) == Status::ok);
  return module().synchronize_stream(nullptr);
}

// The kernel reports a fault where the program would crash.
bool cpu_can_read(const void* address) {
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  const bool readable = write(ends[1], address, 1) == 1;
  close(ends[0]);
  close(ends[1]);
  return readable;
}

gpuferry::PointerInfo classify(const void* address) {
  gpuferry::PointerInfo info{};
  REQUIRE(module().classify(address, &info) == Status::ok);
  return info;
}

Bytes contents(const void* address, size_t size) {
  Bytes bytes(size);
  RUNTIME(memcpy, bytes.data(), address, size);
  return bytes;
}

}  // namespace

TEST_CASE("a device is in use only once it has been used") {
  CHECK(classify(&module()).kind == GPUFERRY_MEMORY_HOST);
  CHECK(module().devices_in_use() == 0);
  { const Entered entered(1); }
  CHECK(module().devices_in_use() == 2);
  CHECK(module().current_context().device == -1);
  CHECK(module().synchronize_context() == Status::failed);
}

TEST_CASE("the CPU faults on device memory, unless it is made readable") {
  for (const gpuferry_memory kind : memory_kinds()) {
    const Buffer buffer(kind, 100);
    const bool for_cpu =
        kind == GPUFERRY_MEMORY_HOST || kind == GPUFERRY_MEMORY_PINNED || kind == GPUFERRY_MEMORY_MANAGED;
    CHECK(classify(buffer.data()).kind == kind);
    for (const bool readable : {true, false}) {
      const gpuferry::ModuleOptions options{readable};
      REQUIRE(module().open(&options) == Status::ok);
      CHECK(cpu_can_read(buffer.data()) == (for_cpu || readable));
    }
  }
}

TEST_CASE("addresses recur, with a new identity and poisoned") {
  void* addresses[2];
  uint64_t ids[2];
  for (const int round : {0, 1}) {
    RUNTIME(malloc, 64, GPUFERRY_MEMORY_DEVICE, &addresses[round]);
    ids[round] = classify(addresses[round]).id;
    CHECK(contents(addresses[round], 64) == filled(64, 0xDB));
    RUNTIME(queue_fill, nullptr, addresses[round], 1, 64);
    RUNTIME(free, addresses[round], 64, GPUFERRY_MEMORY_DEVICE);
  }
  CHECK(addresses[0] == addresses[1]);
  CHECK(ids[0] != ids[1]);
}

TEST_CASE("work runs later, in order, and without being waited for") {
  const Buffer buffer(GPUFERRY_MEMORY_DEVICE, 8);
  const Stream stream;
  Gate gate;
  gate.shut(stream);
  RUNTIME(queue_fill, stream, buffer.data(), 1, 8);
  CHECK(buffer.read() == filled(8, Buffer::kBlank));
  CHECK(gate.open());
  CHECK(buffer.read() == filled(8, 1));

  const Entered entered;
  gpuferry::EventHandle event = nullptr;
  REQUIRE(module().create_event(&event) == Status::ok);
  RUNTIME(queue_fill, stream, buffer.data(), 2, 8);
  REQUIRE(module().record_event(event, stream) == Status::ok);
  for (bool done = false; !done;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    REQUIRE(module().record_event(event, stream) == Status::ok);  // so that the query hurries nothing
    REQUIRE(module().query_event(event, &done) == Status::ok);
  }
  CHECK(buffer.read() == filled(8, 2));
}

TEST_CASE("kernels fail on memory that a real one cannot reach") {
  const Entered entered;
  {
    const Buffer device(GPUFERRY_MEMORY_DEVICE, 64);
    const Buffer host(GPUFERRY_MEMORY_HOST, pattern(64, 1));
    CHECK(launch_copy(device.data(), host.data(), 64) == Status::failed);
    void* window = nullptr;
    REQUIRE(module().register_host(host.data(), 64, &window) == Status::ok);
    CHECK(launch_copy(device.data(), host.data(), 64) == Status::failed);
    CHECK(launch_copy(device.data(), window, 64) == Status::ok);
    REQUIRE(module().unregister_host(host.data()) == Status::ok);
    CHECK(device.read() == host.read());
    const Entered other(1);
    CHECK(launch_copy(device.data(), device.data() + 32, 32) == Status::failed);
  }
  char* memory = nullptr;
  RUNTIME(malloc, 64, GPUFERRY_MEMORY_DEVICE, reinterpret_cast<void**>(&memory));
  CHECK(launch_copy(memory + 33, memory, 32) == Status::ok);
  CHECK(module().synchronize_stream(nullptr) == Status::failed);
  CHECK(module().synchronize_context() == Status::failed);
  RUNTIME(reset_device);
  CHECK(classify(memory).kind == GPUFERRY_MEMORY_HOST);
}

TEST_CASE("another process can map an allocation, and never sees the next one at its address") {
  SKIP_UNLESS(world_size() > 1, "IPC needs two ranks");
  const Entered entered;
  void* mine = nullptr;
  RUNTIME(malloc, 64, GPUFERRY_MEMORY_DEVICE, &mine);
  RUNTIME(memcpy, mine, pattern(64, world_rank()).data(), 64);
  gpuferry::IpcHandle handle{};
  void* theirs = nullptr;
  REQUIRE(module().export_memory(mine, &handle) == Status::ok);
  CHECK(module().open_memory(&handle, &theirs) == Status::failed);
  MPI_Sendrecv_replace(&handle, sizeof handle, MPI_BYTE, next_rank(), 0, previous_rank(), 0, MPI_COMM_WORLD,
                       MPI_STATUS_IGNORE);
  REQUIRE(module().open_memory(&handle, &theirs) == Status::ok);
  CHECK(contents(theirs, 64) == pattern(64, previous_rank()));
  MPI_Barrier(MPI_COMM_WORLD);
  RUNTIME(free, mine, 64, GPUFERRY_MEMORY_DEVICE);
  RUNTIME(malloc, 64, GPUFERRY_MEMORY_DEVICE, &mine);
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK(contents(theirs, 64) == filled(64, 0));
  CHECK(module().close_memory(theirs) == Status::ok);
}

TEST_CASE("only one context of a device can map another process's memory") {
  const Exported exported;
  const gpuferry::IpcHandle handle = exported.handle_of(previous_rank());
  const auto open_in_own_context = [&] {
    const OwnContext context;
    const Entered entered(module().current_context());
    void* mapped = nullptr;
    return module().open_memory(&handle, &mapped);
  };
  const Entered entered;
  void* mapped = nullptr;
  REQUIRE(module().open_memory(&handle, &mapped) == Status::ok);
  CHECK(open_in_own_context() == Status::failed);
  REQUIRE(module().close_memory(mapped) == Status::ok);
  CHECK(open_in_own_context() == Status::ok);
}

TEST_CASE("another GPU's memory is mapped only with peer access, and only its flag for any GPU may be awaited",
          "[.nodes]") {
  const Exported exported;
  const int64_t group = option("EMULATED_PEER_GROUP", world_size());
  for (int other = 0; other < world_size(); ++other) {
    if (other == world_rank()) continue;
    const gpuferry::IpcHandle handle = exported.handle_of(other);
    const OwnContext context;  // a fault ends it
    const Entered entered(module().current_context());
    gpuferry::DeviceFlags* theirs = nullptr;
    const bool is_mapped = module().open_memory(&handle, reinterpret_cast<void**>(&theirs)) == Status::ok;
    CHECK(is_mapped == (other / group == world_rank() / group));
    if (!is_mapped) continue;
    CHECK(launch_waiting_for(&theirs->for_any_gpu) == Status::ok);
    CHECK(launch_waiting_for(&theirs->for_this_gpu) == Status::failed);
  }
}

TEST_CASE("a GPU has one UUID, whichever device it is to a process", "[.nodes]") {
  gpuferry::DeviceInfo own{};
  REQUIRE(module().describe(own_device(), &own) == Status::ok);
  std::vector<gpuferry::DeviceInfo> all(static_cast<size_t>(world_size()));
  MPI_Allgather(&own, sizeof own, MPI_BYTE, all.data(), sizeof own, MPI_BYTE, MPI_COMM_WORLD);
  for (int device = 0; device < device_count(); ++device) {
    gpuferry::DeviceInfo seen{};
    REQUIRE(module().describe(device, &seen) == Status::ok);
    const int owner = device_count() == 1 ? world_rank() : device;
    for (int rank = 0; rank < world_size(); ++rank)
      CHECK(std::ranges::equal(seen.uuid, all[rank].uuid) == (rank == owner));
  }
}

TEST_CASE("the n-th call can be made to fail") {
  const Entered entered;
  RUNTIME(fail, GPUFERRY_TESTING_ALLOCATION, 2);
  for (const Status expected : {Status::ok, Status::no_memory, Status::ok}) {
    void* address = nullptr;
    CHECK(module().allocate(GPUFERRY_MEMORY_PINNED, 1, &address) == expected);
  }
}
