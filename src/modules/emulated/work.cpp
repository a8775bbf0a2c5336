#include "modules/emulated/work.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <span>
#include <vector>

#include "layout/cpu_copy.hpp"
#include "modules/emulated/context.hpp"
#include "modules/emulated/memory.hpp"

namespace gpuferry::emulated {
namespace {

constexpr size_t kPitchLimit = size_t{1} << 31;

uintptr_t number(const void* address) { return reinterpret_cast<uintptr_t>(address); }

// Where the copy engine finds these bytes. It takes pageable memory too.
char* engine_address(const void* address, size_t bytes) {
  const std::optional<Region> region = region_at(number(address));
  if (region && !region->holds(number(address), bytes)) {
    fail(Status::failed, "a copy of %zu bytes at %p runs past the end of its allocation", bytes, address);
  }
  return reinterpret_cast<char*>(number(address) + (region ? region->alias_shift : 0));
}

size_t span_of(const Rows& rows, size_t pitch) {
  if (rows.count > 1 && (pitch < rows.width || pitch >= kPitchLimit)) {
    fail(Status::failed, "rows of %zu bytes cannot have a pitch of %zu", rows.width, pitch);
  }
  return (rows.count - 1) * pitch + rows.width;
}

Region kernel_region(int32_t context, uintptr_t address, size_t bytes, const char* what) {
  const std::optional<Region> region = region_at(address);
  const char* cause = nullptr;
  if (!region) {
    cause = "is pageable, freed or out of bounds";
  } else if (region->origin == Origin::registered) {
    cause = "is the host's address of registered memory";
  } else if (!region->holds(address, bytes)) {
    cause = "runs past the end of its allocation";
  } else if (device_of(region->context) != device_of(context) && region->kind != GPUFERRY_MEMORY_PINNED &&
             region->kind != GPUFERRY_MEMORY_MANAGED) {
    cause = "is on another device";
  } else if (region->context != context && region->kind == GPUFERRY_MEMORY_DEVICE) {
    cause = "is of another context";
  } else {
    return *region;
  }
  fail(Status::failed, "illegal address in a kernel on device %d: %s at %#zx %s", device_of(context), what, address,
       cause);
}

void check_arguments(int32_t context, const Side& side, int64_t first, const char* what) {
  if (is_regular(side)) {
    kernel_region(context, locate(side, first).address, 1, what);
  } else {
    kernel_region(context, number(side.tables.nodes), sizeof(Node), "a table");
  }
}

// The same side over the aliases, after a check of every run that the piece touches.
Side aliased(int32_t context, Side side, const Piece& piece, const char* what) {
  if (!is_regular(side)) {
    const uintptr_t shift = kernel_region(context, number(side.tables.nodes), sizeof(Node), "a table").alias_shift;
    side.tables = {reinterpret_cast<const Node*>(number(side.tables.nodes) + shift),
                   reinterpret_cast<const int64_t*>(number(side.tables.words) + shift)};
    side.host_tables = side.tables;
  }
  Region region = kernel_region(context, locate(side, piece.first).address, 1, what);
  const uintptr_t shift = region.alias_shift;
  const int64_t end = piece.first + piece.bytes;
  for (int64_t position = piece.first; position < end;) {
    const Spot spot = locate(side, position);
    const int64_t run = std::min(spot.run, end - position);
    if (!region.holds(spot.address, static_cast<size_t>(run))) {
      region = kernel_region(context, spot.address, static_cast<size_t>(run), what);
      if (region.alias_shift != shift) fail(Status::failed, "%s spans registered memory and other memory", what);
    }
    position += run;
  }
  side.origin += shift;
  return side;
}

std::atomic_ref<uint32_t> flag_at(int32_t context, const uint32_t* flag) {
  return std::atomic_ref(*reinterpret_cast<uint32_t*>(kernel_address(context, flag, sizeof *flag, "a flag")));
}

// On a real GPU the wrong flag would let a kernel read data that has not arrived.
bool has_risen(int32_t context, const uint32_t* flag, uint32_t value) {
  const Region region = kernel_region(context, number(flag), sizeof *flag, "a flag");
  const bool is_for_its_own_gpu =
      (number(flag) - region.begin) % sizeof(DeviceFlags) == offsetof(DeviceFlags, for_this_gpu);
  if (is_for_its_own_gpu && is_on_other_gpu(context, flag))
    fail(Status::failed, "a kernel waits for a flag that orders memory only within another GPU");
  return static_cast<int32_t>(flag_at(context, flag) - value) >= 0;
}

char* vector_at(int32_t context, const char* address, const Combination& combination) {
  if (number(address) % kCombinationAlignment != 0) fail(Status::failed, "a vector of a combination is misaligned");
  return kernel_address(context, address, static_cast<size_t>(combination.bytes), "a vector");
}

}  // namespace

char* kernel_address(int32_t context, const void* address, size_t bytes, const char* what) {
  return reinterpret_cast<char*>(number(address) + kernel_region(context, number(address), bytes, what).alias_shift);
}

bool is_on_other_gpu(int32_t context, const void* address) {
  const Region region = kernel_region(context, number(address), 1, "a flag");
  return region.origin == Origin::imported && region.gpu != gpu_of(device_of(context));
}

Work with_handshake(int32_t context, Work kernel, const Handshake& handshake) {
  return {[context, run = std::move(kernel.action), handshake] {
    bool have_risen = true;
    for (uint32_t wait = 0; wait < handshake.waits; ++wait)
      have_risen &= has_risen(context, handshake.awaited[wait], handshake.awaited_values[wait]);
    if (have_risen) run();
    if (handshake.host == nullptr) return;
    if (!have_risen) flag_at(context, &handshake.host->given_up) = handshake.value;
    if (handshake.is_awaited) flag_at(context, &handshake.device->for_this_gpu) = handshake.value;
    for (const uint32_t* flag : {&handshake.device->for_any_gpu, &handshake.host->ended})
      flag_at(context, flag) = handshake.value;
  }};
}

Work raising_work(int32_t context, const FlagGate& gate) {
  return {[context, gate] {
    for (const StreamFlag* flag : std::span(gate.raised, gate.raises)) flag_at(context, &flag->is_raised) = 1;
  }};
}

Work waiting_work(int32_t context, const FlagGate& gate) {
  std::vector<std::pair<std::atomic_ref<uint32_t>, std::atomic_ref<uint32_t>>> flags;
  for (const StreamFlag* flag : std::span(gate.awaited, gate.waits))
    flags.emplace_back(flag_at(context, &flag->is_raised), flag_at(context, &flag->waiter));
  const auto pass = [flags, lowers = gate.lowers] {
    for (const auto& [is_raised, waiter] : flags) {
      waiter = StreamFlag::kNobody;
      if (lowers) is_raised = 0;
    }
  };
  const auto are_raised = [flags, is_captured = gate.is_captured] {
    bool all = true;
    for (const auto& [is_raised, waiter] : flags) {
      if (is_raised != 0) continue;
      all = false;
      if (is_captured && waiter == StreamFlag::kNobody) waiter = StreamFlag::kWaits;
    }
    return all;
  };
  return {.action = pass, .can_start = are_raised};
}

void copy_now(const Rows& rows) {
  char* const to = engine_address(rows.to, span_of(rows, rows.to_pitch));
  const char* const from = engine_address(rows.from, span_of(rows, rows.from_pitch));
  for (size_t row = 0; row < rows.count; ++row) {
    std::memcpy(to + row * rows.to_pitch, from + row * rows.from_pitch, rows.width);
  }
}

Work copy_work(const Rows& rows) {
  if (rows.count == 0 || rows.width == 0) return {};
  engine_address(rows.to, span_of(rows, rows.to_pitch));
  engine_address(rows.from, span_of(rows, rows.from_pitch));
  if (region_at(number(rows.from))) return {[rows] { copy_now(rows); }};
  // A pageable source is the caller's again at once.
  std::vector<char> held(rows.width * rows.count);
  copy_now({held.data(), rows.width, rows.from, rows.from_pitch, rows.width, rows.count});
  return {[rows, held = std::move(held)] {
    copy_now({rows.to, rows.to_pitch, held.data(), rows.width, rows.width, rows.count});
  }};
}

Work fill_work(void* address, int byte, size_t bytes) {
  return {[=] { std::memset(engine_address(address, bytes), byte, bytes); }};
}

Work kernel_work(int32_t context, const Piece* pieces, int32_t count) {
  if (count < 1) fail(Status::failed, "a launch cannot have %d pieces", count);
  std::vector<Piece> held(pieces, pieces + count);
  for (const Piece& piece : held) {
    if (piece.bytes <= 0) fail(Status::failed, "a launch cannot have an empty piece");
    check_arguments(context, piece.from, piece.first, "the source");
    check_arguments(context, piece.to, piece.first, "the destination");
  }
  // The pieces of a launch have no order, so the least expected one is used.
  std::reverse(held.begin(), held.end());
  return {[context, held = std::move(held)] {
    for (const Piece& piece : held) {
      Piece reachable = piece;
      reachable.from = aliased(context, piece.from, piece, "the source");
      reachable.to = aliased(context, piece.to, piece, "the destination");
      copy_on_cpu(reachable);
    }
  }};
}

Work publishing_work(int32_t context, const Combination& combination, const Handshake& handshake) {
  if (combination.bytes > kMostPublishedBytes) fail(Status::failed, "the vector is too long to publish");
  return {[=] {
    std::memcpy(vector_at(context, combination.published, combination),
                vector_at(context, combination.to_publish, combination), static_cast<size_t>(combination.bytes));
    flag_at(context, &handshake.device->for_this_gpu) = handshake.value;
    if (combination.is_for_other_gpus) flag_at(context, &handshake.device->for_any_gpu) = handshake.value;
  }};
}

Work combining_work(int32_t context, const Combination& combination) {
  if (combination.bytes <= 0) fail(Status::failed, "a combination cannot be empty");
  return {[context, combination] {
    Combination reachable = combination;
    for (int32_t source = 0; source < combination.sources; ++source)
      reachable.from[source] = vector_at(context, combination.from[source], combination);
    Combination results = combination;
    if (combination.widens) results.bytes *= 2;
    reachable.to = vector_at(context, combination.to, results);
    if (combination.also_to != nullptr) reachable.also_to = vector_at(context, combination.also_to, combination);
    combine_on_cpu(reachable);
  }};
}

}  // namespace gpuferry::emulated
