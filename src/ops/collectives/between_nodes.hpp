// What the algorithms that cross nodes need to know of a reduction, a broadcast or an allgather.
#pragma once

#include "ops/collectives/plan.hpp"

namespace gpuferry::collectives {

// Whether it is one of those, with arithmetic that the library knows.
bool has_whole_form(const Plan& plan);

// Below this the latency of two levels outweighs what they save.
constexpr int64_t kFewestBytesOfLong = 64 << 10;

// It bounds the memory that a collective takes, outside a graph.
constexpr int64_t kMostChunkBytes = 32 << 20;

struct WholeBuffers {
  // That of either buffer, or null.
  Device* device() const { return input.device() != nullptr ? input.device() : output.device(); }
  // Null unless it has all their bytes.
  Device* only_device() const {
    const bool is_mixed = input.bytes != 0 && output.bytes != 0 && input.device() != output.device();
    return is_mixed ? nullptr : device();
  }

  Region input;  // either may be empty
  Region output;
  int64_t output_start = 0;  // in the whole result
};

// Whether it is a reduction whose terms have 16 bits, and are combined as floats.
bool is_widened(const Plan& plan);

// How MPI is told to combine the packed terms.
struct MpiArithmetic {
  bool widens = false;
  MPI_Datatype type = MPI_BYTE;
  MPI_Op op = MPI_OP_NULL;
};

// What is read from the program's arguments. It stays valid once their datatypes and counts are gone.
struct WholeCall {
  // Throws an ARGUMENT error as Buffer does. For a plan that has or gets a failure, the buffers stay empty.
  explicit WholeCall(Plan& plan);

  int64_t bytes;  // of the whole data
  Kept kept;
  Arithmetic arithmetic{Operator::sum, Element::u8};
  MpiArithmetic for_mpi;
  WholeBuffers buffers;
};

}  // namespace gpuferry::collectives
