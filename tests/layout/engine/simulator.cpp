#include "layout/engine/simulator.hpp"

#include <stdexcept>

#include "modules/gpu/kernels/catalog.hpp"

namespace engine {
namespace {

using namespace gpuferry::gpu;

// Which bytes of a buffer a kernel may still touch.
class Permissions {
 public:
  void reset(std::span<uint8_t> buffer) {
    begin_ = reinterpret_cast<uintptr_t>(buffer.data());
    allowed_.assign(buffer.size(), 0);
  }

  void set(uintptr_t address, size_t bytes, bool allowed) { std::memset(&allowed_[address - begin_], allowed, bytes); }

  bool allow(uintptr_t address, size_t bytes) const {
    const size_t at = address - begin_;
    return address % bytes == 0 && at < allowed_.size() && bytes <= allowed_.size() - at &&
           std::memchr(&allowed_[at], 0, bytes) == nullptr;
  }

 private:
  uintptr_t begin_ = 0;
  Bytes allowed_;
};

Permissions readable;
Permissions writable;

__attribute__((noinline)) void check_load(uintptr_t address, size_t bytes) {
  if (readable.allow(address, bytes) || writable.allow(address, bytes)) return;
  throw std::runtime_error("a bad load of " + std::to_string(bytes) + " bytes");
}

__attribute__((noinline)) void check_store(uintptr_t address, size_t bytes) {
  if (!writable.allow(address, bytes)) throw std::runtime_error("a bad store of " + std::to_string(bytes) + " bytes");
  writable.set(address, bytes, false);
}

struct CheckedMemory {
  template <class Word>
  static Word load(uintptr_t address) {
    check_load(address, sizeof(Word));
    Word word;
    std::memcpy(&word, reinterpret_cast<const void*>(address), sizeof word);
    return word;
  }

  template <class Word>
  static void store(uintptr_t address, Word word) {
    check_store(address, sizeof word);
    std::memcpy(reinterpret_cast<void*>(address), &word, sizeof word);
  }

  static Wide load_once(uintptr_t address) { return load<Wide>(address); }
  static void store_once(uintptr_t address, Wide word) { store(address, word); }
};

template <class Body>
void run_block(const typename Body::Job& job, uint32_t block) {
  if constexpr (kUsesSharedMemory<Body>) {
    typename Body::Shared shared{};
    for (uint32_t thread = 0; thread < kThreads; ++thread) {
      Body::template gather<CheckedMemory>(job, block, thread, shared);
    }
    for (uint32_t thread = 0; thread < kThreads; ++thread) {
      Body::template scatter<CheckedMemory>(job, block, thread, shared);
    }
  } else {
    for (uint32_t thread = 0; thread < kThreads; ++thread) Body::template run<CheckedMemory>(job, block, thread);
  }
}

template <class Jobs>
void run_grid(const Launch& launch) {
  if (launch.blocks == 0) throw std::runtime_error("an empty grid");
  for (uint32_t index = 0; index < launch.blocks; ++index) {
    uint32_t block = index;
    const auto& job = static_cast<const Jobs*>(launch.argument)->job_of(block);
    run_block<typename Jobs::Body>(job, block);
  }
}

template <class... Batches>
void run_kernel(KernelList<Batches...> /*list*/, const Launch& launch) {
  constexpr void (*kGrids[])(const Launch&) = {run_grid<Batches>...};
  kGrids[launch.kernel](launch);
}

struct CpuLauncher final : Launcher {
  void enqueue(const Launch& launch) override { run_kernel(Kernels{}, launch); }
};

}  // namespace

void simulate(const std::vector<Piece>& pieces, const Thresholds& thresholds, std::span<uint8_t> source,
              std::span<uint8_t> target) {
  readable.reset(source);
  writable.reset(target);
  for (const Piece& piece : pieces) {
    for_each_run(piece, [](uint8_t* to, const uint8_t* from, size_t bytes) {
      readable.set(reinterpret_cast<uintptr_t>(from), bytes, true);
      writable.set(reinterpret_cast<uintptr_t>(to), bytes, true);
    });
  }
  CpuLauncher launcher;
  plan_launches(pieces.data(), static_cast<int32_t>(pieces.size()), launcher, thresholds);
}

bool UnusedKernels::note(const Scenario& scenario) {
  const size_t before = indices.size();
  const auto side_of = [&](const Operand& operand) {
    return operand.side(reinterpret_cast<const void*>(operand.misalignment), scenario.position);
  };
  for (const auto& launch : scenario.launches) {
    const std::vector<Piece> pieces = scenario.pieces(launch, side_of(scenario.from), side_of(scenario.to));
    plan_launches(pieces.data(), static_cast<int32_t>(pieces.size()), *this, thresholds_);
  }
  return indices.size() != before;
}

UnusedKernels::UnusedKernels(const Thresholds& thresholds) : thresholds_(thresholds) {
  for (int index = 0; index < Kernels::kCount; ++index) indices.insert(index);
}

}  // namespace engine
