// The contract of the module table, on two ranks.
#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>
#include <set>
#include <thread>
#include <utility>

#include "layout/engine/loaded.hpp"

namespace engine {

const gpuferry::Module* load_module(const std::string& vendor) {
  const auto build = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  const auto file = build / "lib/gpuferry" / ("libgpuferry_" + vendor + ".so");
  if (!exists(file)) return nullptr;
  void* const library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return reinterpret_cast<gpuferry::ModuleEntry>(dlsym(library, gpuferry::kModuleEntryName))();
}

const gpuferry::Module& module() {
  static const gpuferry::Module* const opened = [] {
    constexpr const char* kNames[] = {"none", "cuda", "hip", "emulated"};
    const gpuferry::Module* const loaded = load_module(kNames[harness::vendor()]);
    const gpuferry::ModuleOptions options{};
    REQUIRE(loaded != nullptr);
    REQUIRE(loaded->open(&options) == gpuferry::Status::ok);
    return loaded;
  }();
  return *opened;
}

namespace {

using namespace gpuferry;
using namespace harness;

constexpr size_t kBytes = 300'000;

PointerInfo info_of(const void* address) {
  PointerInfo info{};
  MODULE_OK(classify(address, &info));
  return info;
}

Bytes read(const void* address) {
  Bytes bytes(kBytes);
  RUNTIME(memcpy, bytes.data(), address, kBytes);
  return bytes;
}

void launch_copy(void* to, const void* from, StreamHandle stream) {
  const Piece piece{dense_side(from), dense_side(to), 0, kBytes};
  MODULE_OK(launch(&piece, 1, stream));
}

Bytes copied_by_kernel(const void* from) {
  const Buffer to(GPUFERRY_MEMORY_DEVICE, kBytes);
  launch_copy(to.data(), from, nullptr);
  MODULE_OK(synchronize_stream(nullptr));
  MODULE_OK(synchronize_context());
  return to.read();
}

// Where HIP does not name a pool, its memory counts as what it is made of.
bool is_seen_as(const PointerInfo& info, gpuferry_memory kind) {
  const bool is_made_of = info.kind == GPUFERRY_MEMORY_DEVICE || info.kind == GPUFERRY_MEMORY_VMM;
  return info.kind == kind || (vendor() == GPUFERRY_VENDOR_HIP && kind == GPUFERRY_MEMORY_POOL && is_made_of);
}

TEST_CASE("a module without its driver loads, and says why it steps aside", "[cpu]") {
  const bool has_cuda = dlopen("libcuda.so.1", RTLD_NOW) != nullptr;
  const bool has_hip = access("/dev/kfd", R_OK | W_OK) == 0;
  for (const auto& [name, has_driver, cause] :
       {std::tuple{"cuda", has_cuda, "libcuda.so.1"}, std::tuple{"hip", has_hip, "/dev/kfd"}}) {
    const Module* const absent = has_driver ? nullptr : load_module(name);
    if (absent == nullptr) {
      announce_skip(std::string("the module for ") + name + " was not built, or has its driver");
      continue;
    }
    const ModuleOptions options{};
    CHECK(absent->open(&options) == Status::unsupported);
    CHECK(std::string(absent->last_error()).find(cause) != std::string::npos);
  }
}

TEST_CASE("devices are counted and described", "[module]") {
  int32_t count = 0;
  MODULE_OK(count_devices(&count));
  CHECK(count == device_count());
  DeviceInfo info{};
  MODULE_OK(describe(0, &info));
  CHECK(info.name[0] != 0);
  Bytes theirs(info.uuid, std::end(info.uuid));
  MPI_Bcast(theirs.data(), static_cast<int>(theirs.size()), MPI_BYTE, 0, MPI_COMM_WORLD);
  CHECK(theirs == Bytes(info.uuid, std::end(info.uuid)));
  CHECK(theirs != Bytes(theirs.size()));
  if (vendor() == GPUFERRY_VENDOR_CUDA) CHECK(info.takes_turns == (getenv("CUDA_MPS_PIPE_DIRECTORY") == nullptr));
  CHECK(module().describe(count, &info) != Status::ok);
}

TEST_CASE("the program's memory is classified, on any thread", "[module]") {
  for (const gpuferry_memory kind : memory_kinds()) {
    INFO(name_of(kind));
    const Buffer buffer(kind, 3 << 20);
    const auto first = reinterpret_cast<uintptr_t>(buffer.data());
    PointerInfo info{};
    std::thread([&] { module().classify(buffer.data() + 5, &info); }).join();
    CHECK(is_seen_as(info, kind));
    CHECK(is_seen_as(info_of(buffer.data() + buffer.size() - 1), kind));
    if (kind == GPUFERRY_MEMORY_HOST) continue;
    CHECK(info.device == current_device());
    CHECK(info.begin <= first);
    CHECK((info.begin + info.bytes >= first + buffer.size()) == (kind != GPUFERRY_MEMORY_VMM));  // it has two mappings
    CHECK(info.context == nullptr);
    CHECK_FALSE(info.is_imported);
    CHECK(info.device_shift == 0);
    CHECK(info.id == info_of(buffer.data()).id);
  }
  CHECK(info_of(nullptr).kind == GPUFERRY_MEMORY_HOST);
}

TEST_CASE("every kind of memory is allocated, reached by kernels and freed", "[module]") {
  const DeviceScope scope(module(), {0});
  const Buffer from(GPUFERRY_MEMORY_DEVICE, pattern(kBytes, 1));
  for (const gpuferry_memory kind : memory_kinds()) {
    INFO(name_of(kind));
    void* address = nullptr;
    if (kind == GPUFERRY_MEMORY_HOST) continue;
    if (kind != GPUFERRY_MEMORY_MANAGED && kind != GPUFERRY_MEMORY_PINNED) {
      CHECK(module().allocate(kind, size_t{1} << 50, &address) == Status::no_memory);
    }
    uint64_t id = 0;
    for (int round = 0; round < 2; ++round) {
      MODULE_OK(allocate(kind, kBytes, &address));
      CHECK(is_seen_as(info_of(address), kind));
      CHECK(std::exchange(id, info_of(address).id) != info_of(address).id);
      launch_copy(address, from.data(), nullptr);
      MODULE_OK(synchronize_stream(nullptr));
      CHECK(difference(read(address), from.read()) == "");
      MODULE_OK(deallocate(kind, address, kBytes));
    }
  }
}

TEST_CASE("registered memory is pinned until it is unregistered", "[module]") {
  const DeviceScope scope(module(), {0});
  Bytes memory = pattern(kBytes, 2);
  void* on_device = nullptr;
  CHECK(info_of(memory.data()).kind == GPUFERRY_MEMORY_HOST);
  MODULE_OK(register_host(memory.data(), kBytes, &on_device));
  const PointerInfo info = info_of(memory.data());
  CHECK(info.kind == GPUFERRY_MEMORY_PINNED);
  CHECK(reinterpret_cast<uintptr_t>(memory.data()) + info.device_shift == reinterpret_cast<uintptr_t>(on_device));
  CHECK(difference(copied_by_kernel(on_device), memory) == "");
  MODULE_OK(unregister_host(memory.data()));
  CHECK(info_of(memory.data()).kind == GPUFERRY_MEMORY_HOST);
}

TEST_CASE("a kernel reads another process's memory", "[module]") {
  const DeviceScope scope(module(), {0});
  void* mine = nullptr;
  void* theirs = nullptr;
  IpcHandle handle{};
  MODULE_OK(allocate(GPUFERRY_MEMORY_DEVICE, kBytes, &mine));
  RUNTIME(memcpy, mine, pattern(kBytes, world_rank()).data(), kBytes);
  MODULE_OK(export_memory(mine, &handle));
  CHECK(module().open_memory(&handle, &theirs) != Status::ok);
  MPI_Sendrecv_replace(&handle, sizeof handle, MPI_BYTE, next_rank(), 0, previous_rank(), 0, MPI_COMM_WORLD,
                       MPI_STATUS_IGNORE);
  MODULE_OK(open_memory(&handle, &theirs));
  CHECK(difference(copied_by_kernel(theirs), pattern(kBytes, previous_rank())) == "");
  CHECK(info_of(theirs).is_imported);
  MODULE_OK(close_memory(theirs));
  MPI_Barrier(MPI_COMM_WORLD);
  MODULE_OK(deallocate(GPUFERRY_MEMORY_DEVICE, mine, kBytes));
}

TEST_CASE("streams and events follow the work, and loaded kernels wait for no other stream", "[module]") {
  const DeviceScope scope(module(), {0});
  const Buffer from(GPUFERRY_MEMORY_PINNED, pattern(kBytes, 3));
  const Buffer to(GPUFERRY_MEMORY_PINNED, kBytes);
  StreamHandle own = nullptr;
  EventHandle event = nullptr;
  MODULE_OK(load_kernels());
  MODULE_OK(create_stream(&own));
  MODULE_OK(create_event(&event));
  Gate gate;
  gate.shut(nullptr);
  MODULE_OK(record_event(event, nullptr));
  const Piece sum{dense_side(from.data()), dense_side(to.data()), 0, 1, Combine::sum, Scalar::u8};
  MODULE_OK(launch(&sum, 1, own));
  MODULE_OK(synchronize_stream(own));
  CHECK(to.data()[0] == static_cast<uint8_t>(from.data()[0] + Buffer::kBlank));
  for (const bool opened : {false, true}) {
    if (opened) CHECK(gate.open());
    bool done = !opened;
    MODULE_OK(query_event(event, &done));
    CHECK(done == opened);
  }
  MODULE_OK(destroy_event(event));
  MODULE_OK(destroy_stream(own));
}

TEST_CASE("an event behind a kernel passes after it, however many others do first", "[module]") {
  const DeviceScope scope(module(), {0});
  const Stream held;
  const Stream running;
  const Buffer from(GPUFERRY_MEMORY_PINNED, pattern(kBytes, 7));
  const Buffer to(GPUFERRY_MEMORY_PINNED, kBytes);
  const Buffer count(GPUFERRY_MEMORY_PINNED, bytes_of<uint32_t>({1, 0}));
  const Piece increment{dense_side(count.data()), dense_side(count.data() + 4), 0, 4, Combine::sum, Scalar::u32};
  EventHandle event = nullptr;
  bool done = false;
  MODULE_OK(load_kernels());
  MODULE_OK(create_event(&event));
  const auto run_others = [&](uint32_t rounds) {
    const uint32_t first = values_of<uint32_t>(count.read())[1];
    for (uint32_t round = 1; round <= rounds; ++round) {
      MODULE_OK(launch(&increment, 1, running));
      MODULE_OK(synchronize_stream(running));
      REQUIRE(values_of<uint32_t>(count.read())[1] == first + round);
    }
  };
  Gate gate;
  gate.shut(held);
  launch_copy(to.data(), from.data(), held);
  MODULE_OK(record_event(event, held));
  run_others(3);
  MODULE_OK(query_event(event, &done));
  CHECK_FALSE(done);
  CHECK(gate.open());
  if (world_rank() == 0) run_others(1100);
  while (!done) REQUIRE(module().query_event(event, &done) == Status::ok);
  CHECK(difference(to.read(), from.read()) == "");
  MODULE_OK(destroy_event(event));
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST_CASE("a stream's id stays, and is not given to a later stream", "[module]") {
  SKIP_UNLESS(vendor() == GPUFERRY_VENDOR_CUDA, "only CUDA numbers its streams");
  const auto id_of = [](StreamHandle stream) {
    StreamInfo info{};
    MODULE_OK(inspect_stream(stream, &info));
    return info.id;
  };
  const Stream first;
  CHECK(std::set{uint64_t{0}, id_of(nullptr), id_of(first), id_of(Stream()), id_of(Stream())}.size() == 5);
  CHECK(id_of(first) == id_of(first));
}

TEST_CASE("the copy engine moves rows", "[module]") {
  const DeviceScope scope(module(), {0});
  const Bytes source = pattern(1000, 4);
  for (const gpuferry_memory kind : memory_kinds()) {
    for (const size_t count : {1, 7}) {
      const Buffer from(kind, source);
      const Buffer to(GPUFERRY_MEMORY_DEVICE, 500);
      const Rows rows{to.data(), count == 1 ? 0U : 61U, from.data(), count == 1 ? 0U : 130U, 33, count};
      MODULE_OK(copy_rows(&rows, nullptr));
      MODULE_OK(synchronize_stream(nullptr));
      Bytes expected = filled(500, Buffer::kBlank);
      for (size_t row = 0; row < count; ++row) std::memcpy(&expected[row * 61], &source[row * 130], 33);
      CHECK(difference(to.read(), expected) == "");
    }
  }
}

TEST_CASE("a thread without a device has none again after leave", "[module]") {
  SKIP_UNLESS(vendor() != GPUFERRY_VENDOR_HIP, "HIP always has a current device");
  const Stream stream;
  std::vector<int32_t> seen;
  std::thread([&] {
    for (StreamHandle handle : {StreamHandle{}, StreamHandle{stream}}) {
      StreamInfo info{};
      seen.push_back(module().inspect_stream(handle, &info) == Status::ok ? info.context.device : -2);
    }
    seen.push_back(module().synchronize_stream(stream) == Status::ok ? module().current_context().device : -2);
    {
      const DeviceScope outer(module(), {0});
      { const DeviceScope inner(module(), {0}); }
      seen.push_back(module().current_context().device);
    }
    seen.push_back(module().current_context().device);
  }).join();
  CHECK(seen == std::vector<int32_t>{-1, 0, -1, 0, -1});
}

TEST_CASE("launches are captured, and other calls leave a capture whole", "[module]") {
  const DeviceScope scope(module(), {0});
  const Stream captured;
  const Stream other;
  Buffer from(GPUFERRY_MEMORY_DEVICE, kBytes);
  const Buffer to(GPUFERRY_MEMORY_DEVICE, kBytes);
  RUNTIME(begin_capture, captured);
  for (StreamHandle stream : {StreamHandle{captured}, StreamHandle{other}}) {
    StreamInfo info{};
    MODULE_OK(inspect_stream(stream, &info));
    CHECK(info.capturing == (stream == captured));
  }
  launch_copy(to.data(), from.data(), captured);
  MODULE_OK(synchronize_stream(other));
  for (const gpuferry_memory kind : {GPUFERRY_MEMORY_DEVICE, GPUFERRY_MEMORY_PINNED}) {
    void* address = nullptr;
    MODULE_OK(allocate(kind, kBytes, &address));
    MODULE_OK(deallocate(kind, address, kBytes));
  }
  void* graph = nullptr;
  RUNTIME(end_capture, captured, &graph);
  from.write(pattern(kBytes, 5));
  RUNTIME(launch_graph, graph, captured);
  RUNTIME(synchronize, captured);
  RUNTIME(destroy_graph, graph);
  CHECK(difference(to.read(), pattern(kBytes, 5)) == "");
}

TEST_CASE("the module works again after the program resets the device", "[module]") {
  for (int round = 0; round < 2; ++round) {
    {
      const DeviceScope scope(module(), {0});
      CHECK(module().devices_in_use() == 1);
      MODULE_OK(load_kernels());
      const Buffer from(GPUFERRY_MEMORY_DEVICE, pattern(kBytes, 6));
      CHECK(difference(copied_by_kernel(from.data()), pattern(kBytes, 6)) == "");
    }
    if (round == 1) break;
    RUNTIME(reset_device);
    if (vendor() != GPUFERRY_VENDOR_HIP) CHECK(module().devices_in_use() == 0);
  }
}

}  // namespace
}  // namespace engine
