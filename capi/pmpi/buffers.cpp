#include "buffers.hpp"

#include <array>

#include "base/private_self.hpp"
#include "plain_memory.hpp"

namespace gpuferry::pmpi {
namespace {

constexpr Memory kForGpuferryToTell{GPUFERRY_MEMORY_DEVICE, GPUFERRY_VENDOR_NONE};

// Data that spans more than this may lie in several allocations, of any kinds.
constexpr MPI_Count kSpanOfSeveralAllocations = MPI_Count{1} << 32;

// gpuferry looks at every run of such a block.
bool has_device_inside(const Block& block) {
  gpuferry_backend backend = GPUFERRY_BACKEND_HOST;
  return quiet_self() != MPI_COMM_NULL &&
         gpuferry_explain(block.base, block.count, block.type, GPUFERRY_OPERATION_POINT_TO_POINT, quiet_self(),
                          &backend, nullptr) != GPUFERRY_SUCCESS;
}

}  // namespace

bool is_predefined(MPI_Datatype type) {
  int combiner = MPI_COMBINER_NAMED;
#if MPI_VERSION >= 4
  MPI_Count counts[4];
  PMPI_Type_get_envelope_c(type, counts, counts + 1, counts + 2, counts + 3, &combiner);
#else
  int counts[3];
  PMPI_Type_get_envelope(type, counts, counts + 1, counts + 2, &combiner);
#endif
  return combiner == MPI_COMBINER_NAMED;
}

bool is_basic(MPI_Datatype type) {
  constexpr int kKnownLog2 = 8;
  static constinit std::array<std::atomic<MPI_Datatype>, size_t{1} << kKnownLog2> known{};
  std::atomic<MPI_Datatype>& slot = known[(std::hash<MPI_Datatype>{}(type)*0x9E3779B97F4A7C15U) >> (64 - kKnownLog2)];
  if (slot.load(std::memory_order_relaxed) == type) return true;
  if (!is_predefined(type) || packed_size({nullptr, 1, type}) == 0) return false;
  slot.store(type, std::memory_order_relaxed);
  return true;
}

MPI_Count extent_of(MPI_Datatype type) {
  MPI_Count lower = 0;
  MPI_Count extent = 0;
  PMPI_Type_get_extent_x(type, &lower, &extent);
  return extent;
}

MPI_Count packed_size(const Block& block) {
  MPI_Count size = 0;
  PMPI_Type_size_x(block.type, &size);
  MPI_Count bytes = 0;
  return __builtin_mul_overflow(block.count, size, &bytes) ? 0 : bytes;
}

// gpuferry is asked until it has answered once, so that a bad setting or module is reported for any buffer.
Memory memory_at(const void* address) {
  static constinit std::atomic<bool> has_answered{false};
  const bool can_skip = has_answered.load(std::memory_order_relaxed);
  Memory memory;
  if (address == nullptr || address == MPI_IN_PLACE || (can_skip && is_in_heap_or_stack(address))) return memory;
  if (core.look_at_buffer(address, &memory.kind, &memory.vendor) != GPUFERRY_SUCCESS) return kForGpuferryToTell;
  if (!can_skip) has_answered = true;
  return memory;
}

// With MPI_BOTTOM or an offset in the datatype, the first byte is not at the base.
Memory memory_of(const Block& block) {
  if (is_void(block)) return {};
  if (is_basic(block.type)) return memory_at(block.base);
  MPI_Count lowest = 0;
  MPI_Count span = 0;
  PMPI_Type_get_true_extent_x(block.type, &lowest, &span);
  if (span <= 0) return {};
  const Memory first = memory_at(offset_by(block.base, lowest));
  if (first.is_on_device() || span == packed_size({nullptr, 1, block.type})) return first;
  const Memory last = memory_at(offset_by(block.base, lowest + span - 1));
  const bool may_be_scattered = block.base == MPI_BOTTOM || span > kSpanOfSeveralAllocations;
  return !last.is_on_device() && may_be_scattered && has_device_inside(block) ? kForGpuferryToTell : last;
}

std::string objection(const Memory& memory, gpuferry_operation operation) {
  if (!memory.is_on_device()) return "";
  gpuferry_verdict verdict = GPUFERRY_VERDICT_UNKNOWN;
  const char* evidence = "";
  if (memory.vendor == GPUFERRY_VENDOR_NONE ||
      gpuferry_query_support(memory.vendor, operation, memory.kind, &verdict, &evidence) != GPUFERRY_SUCCESS) {
    return gpuferry_last_error();
  }
  return verdict >= GPUFERRY_VERDICT_CLAIMED ? "" : std::string("this MPI is not known to take it (") + evidence + ")";
}

bool offer_to_mpi(const Block& block) {
  MPI_Count lowest = 0;
  MPI_Count span = 0;
  PMPI_Type_get_true_extent_x(block.type, &lowest, &span);
  gpuferry_backend backend = GPUFERRY_BACKEND_STAGED;
  if (quiet_self() == MPI_COMM_NULL) return false;
  gpuferry_explain(offset_by(block.base, lowest), 1, MPI_BYTE, GPUFERRY_OPERATION_POINT_TO_POINT, quiet_self(),
                   &backend, nullptr);
  return backend == GPUFERRY_BACKEND_DIRECT;
}

bool may_pass(const Block& block, gpuferry_operation operation) {
  const Memory memory = memory_of(block);
  return !memory.is_on_device() || (objection(memory, operation).empty() && offer_to_mpi(block));
}

MPI_Comm quiet_self() {
  if (!has_world()) return MPI_COMM_NULL;
  static const MPI_Comm self = [] {  // NOLINT(misc-misplaced-const)
    MPI_Comm made = MPI_COMM_NULL;
    make_private_self(&made);
    return made;
  }();
  return self;
}

}  // namespace gpuferry::pmpi
