// Finding device memory among a call's arguments, by their positions, without touching what MPI ignores.
#pragma once

#include "intercept.hpp"

namespace gpuferry::pmpi {

struct Block {
  const void* base = nullptr;
  MPI_Count count = 0;
  MPI_Datatype type = MPI_DATATYPE_NULL;
};

// Unlike pointer arithmetic, this is defined for MPI_BOTTOM.
inline void* offset_by(const void* base, MPI_Count bytes) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(base) + static_cast<uintptr_t>(bytes));
}

// Whether it has no elements, or arguments that MPI will refuse.
inline bool is_void(const Block& block) {
  return block.count <= 0 || block.base == MPI_IN_PLACE || block.type == MPI_DATATYPE_NULL ||
         block.type == MPI_Datatype{};
}

bool is_predefined(MPI_Datatype type);
// Whether it is predefined and has data. The second time, MPI is not asked.
bool is_basic(MPI_Datatype type);
MPI_Count extent_of(MPI_Datatype type);
// 0 if it overflows, which gpuferry then reports.
MPI_Count packed_size(const Block& block);

struct Memory {
  gpuferry_memory kind = GPUFERRY_MEMORY_HOST;
  gpuferry_vendor vendor = GPUFERRY_VENDOR_NONE;

  bool is_on_device() const { return kind != GPUFERRY_MEMORY_HOST && kind != GPUFERRY_MEMORY_PINNED; }
};

// Where gpuferry cannot tell, as with a bad setting, these say device memory of no vendor. The call then goes to
// gpuferry, which reports why.
Memory memory_at(const void* address);
Memory memory_of(const Block& block);

// Empty if the MPI is known to take this memory in such calls, and else the evidence.
std::string objection(const Memory& memory, gpuferry_operation operation);

// Whether gpuferry would give MPI this allocation in a message. If so, MPI's stale IPC handles for it are dropped.
bool offer_to_mpi(const Block& block);

// Whether the block may go to MPI as it is.
bool may_pass(const Block& block, gpuferry_operation operation);

// A communicator of this process alone, whose errors are returned. Null with sessions alone.
MPI_Comm quiet_self();

// Each of these has of(arguments), which gives a Block from the arguments as a tuple.

template <size_t Buffer, size_t Count = Buffer + 1, size_t Type = Buffer + 2>
struct Data {
  static constexpr size_t kBuffer = Buffer;
  static Block of(const auto& arguments) {
    return {std::get<Buffer>(arguments), std::get<Count>(arguments), std::get<Type>(arguments)};
  }
};

template <size_t Buffer, size_t Type>
struct Element {
  static constexpr size_t kBuffer = Buffer;
  static Block of(const auto& arguments) { return {std::get<Buffer>(arguments), 1, std::get<Type>(arguments)}; }
};

template <size_t Buffer, size_t Size = Buffer + 1>
struct Bytes {
  static Block of(const auto& arguments) { return {std::get<Buffer>(arguments), std::get<Size>(arguments), MPI_BYTE}; }
};

// The part of a Handler that wants the calls with device memory on any of its sides.
template <class... Sides>
struct OnDevice {
  static bool wants(auto... arguments) {
    const std::tuple all{arguments...};
    return (memory_of(Sides::of(all)).is_on_device() || ...);
  }
};

}  // namespace gpuferry::pmpi
