// What a message waits for without being told, and what it must not wait for.
#include <thread>

#include "device/contexts/fresh_memory.hpp"
#include "harness/api.hpp"

using namespace harness;

namespace {

constexpr int kSize = 4096;

void exchange_ready(const void* out, void* in, MPI_Comm comm) {
  OK(gpuferry_sendrecv(out, kSize, MPI_BYTE, next_rank(), 0, in, kSize, MPI_BYTE, previous_rank(), 0, comm, kReady,
                       MPI_STATUS_IGNORE));
}

void delay_default_stream() { RUNTIME(queue_delay, nullptr, scaled(5, 100)); }

}  // namespace

TEST_CASE("a buffer is ready once cudaMemcpy or cudaMemset has returned", "[ready]") {
  const Bytes data = pattern(kSize, 1);
  const Buffer source(kDevice, data);
  Bytes received(kSize);
  for_each_route([&](const Route& route, MPI_Comm comm) {
    for (const gpuferry_memory kind : memory_kinds()) {
      if (kind == kHost || kind == GPUFERRY_MEMORY_PINNED || !route.takes(kind)) continue;
      INFO(name_of(kind));
      const FreshMemory out(kind, filled(kSize, 0));
      for (const void* const from : {static_cast<const void*>(source.data()), static_cast<const void*>(data.data())}) {
        delay_default_stream();
        RUNTIME(default_copy, out.data(), from, kSize);
        exchange_ready(out.data(), received.data(), comm);
        CHECK(difference(received, data) == "");
        delay_default_stream();
        RUNTIME(default_fill, out.data(), 7, kSize);
        exchange_ready(out.data(), received.data(), comm);
        CHECK(difference(received, filled(kSize, 7)) == "");
      }
      const FreshMemory in(kind, filled(kSize, 0));
      delay_default_stream();
      RUNTIME(default_fill, in.data(), 7, kSize);
      exchange_ready(data.data(), in.data(), comm);
      CHECK(difference(in.read(), data) == "");

      if (!route.takes(kind, false, GPUFERRY_OPERATION_COLLECTIVE)) continue;
      const FreshMemory broadcast(kind, filled(kSize, 0));
      delay_default_stream();
      RUNTIME(default_fill, broadcast.data(), 7 + world_rank(), kSize);
      OK(gpuferry_bcast(broadcast.data(), kSize, MPI_BYTE, 0, comm, kReady));
      CHECK(difference(broadcast.read(), filled(kSize, 7)) == "");
    }
  });
}

TEST_CASE("a copy of a ready buffer comes after cudaMemset too", "[ready]") {
  const FreshMemory memory(kDevice, filled(kSize, 0));
  Bytes copied(kSize);
  delay_default_stream();
  RUNTIME(default_fill, memory.data(), 7, kSize);
  OK(gpuferry_memcpy(copied.data(), memory.data(), kSize));
  CHECK(difference(copied, filled(kSize, 7)) == "");
}

TEST_CASE("a ready buffer waits for no other work on the default stream", "[ready][gate]") {
  SKIP_UNLESS(vendor() != GPUFERRY_VENDOR_HIP, "HIP waits for the default stream when it first meets an allocation");
  Gate gate;
  Bytes received(kSize);
  const FreshMemory out(kDevice, pattern(kSize, mine()));
  gate.shut(nullptr);
  for (int round = 0; round < 3; ++round) exchange_ready(out.data(), received.data(), MPI_COMM_WORLD);
  CHECK(gate.open());
  CHECK(difference(received, pattern(kSize, theirs())) == "");
}

TEST_CASE("a context's first messages go through while other work waits for them", "[ready][gate]") {
  SKIP_UNLESS(vendor() != GPUFERRY_VENDOR_HIP, "HIP has one context on a device");
  const Shape scrambled(5, Type::indexed({2, 1, 3, 1, 1, 1}, {9, 0, 3, 14, 16, 18}, MPI_INT));
  for_each_route([&](const Route&, MPI_Comm comm) {
    const OwnContext context;
    const Stream stream;
    std::vector<std::pair<Operand, Operand>> pairs;
    for (const Shape& shape : {spaced_ints(kFew), dense_ints(kMany), spaced_ints(kMany), scrambled}) {
      pairs.emplace_back(Operand(kDevice, shape, mine()), Operand(kDevice, shape, kStale));
    }
    Gate gate;
    gate.shut(stream);
    for (const auto& [out, in] : pairs) pass_on(out, in, comm);
    CHECK(gate.open());
    for (auto& [out, in] : pairs) CHECK(in.error_after(payload(in.shape(), theirs())) == "");
    meet();  // a receiver that cannot map this rank's slab needs its context
  });
}

TEST_CASE("the first message spoils no capture on another thread", "[capture]") {
  const Operand out(kDevice, spaced_ints(kMany), mine());
  Operand in(kDevice, out.shape(), kStale);
  const Stream stream;
  const Comm comm(routes().front());
  std::atomic<int> stage = 0;
  std::jthread capturing([&] {
    void* graph = nullptr;
    RUNTIME(begin_capture, stream);
    stage = 1;
    stage.notify_one();
    stage.wait(1);
    RUNTIME(end_capture, stream, &graph);  // a spoiled capture ends the program
    RUNTIME(destroy_graph, graph);
  });
  stage.wait(0);
  pass_on(out, in, comm);
  stage = 2;
  stage.notify_one();
  capturing.join();
  CHECK(in.error_after(payload(in.shape(), theirs())) == "");
}

TEST_CASE("an MPI gets device memory only of a primary context that has once been idle", "[aware]") {
  const auto backend_for = [](const Buffer& buffer) {
    gpuferry_backend backend{};
    OK(gpuferry_explain(buffer.data(), kSize, MPI_BYTE, GPUFERRY_OPERATION_POINT_TO_POINT, MPI_COMM_WORLD, &backend,
                        nullptr));
    return backend;
  };
  const Buffer primary(kDevice, kSize);
  const Stream stream;
  Gate gate;
  gate.shut(stream);
  CHECK(backend_for(primary) == GPUFERRY_BACKEND_STAGED);
  CHECK(gate.open());
  while (backend_for(primary) != GPUFERRY_BACKEND_DIRECT) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  const OwnContext context;
  CHECK(backend_for(Buffer(kDevice, kSize)) == GPUFERRY_BACKEND_STAGED);
}
