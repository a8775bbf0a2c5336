// What the algorithms that cross nodes need to know of a reduction, a broadcast or an allgather.
#pragma once

#include "ops/collectives/plan.hpp"

namespace gpuferry::collectives {

// Whether it is one of those, with arithmetic that the library knows.
bool has_whole_form(const Plan& plan);

// Below this the latency of two levels outweighs what they save.
constexpr int64_t kFewestBytesOfLong = 64 << 10;

struct WholeBuffers {
  Region input;  // either may be empty
  Region output;
  int64_t output_start = 0;  // in the whole result
};

// Throws an ARGUMENT error as Buffer does.
WholeBuffers buffers_of(const Plan& plan);

// How MPI is told to combine the packed terms.
struct MpiArithmetic {
  bool widens = false;  // the terms have 16 bits, and are combined as floats
  MPI_Datatype type = MPI_BYTE;
  MPI_Op op = MPI_OP_NULL;
};

MpiArithmetic mpi_arithmetic_of(const Plan& plan, Kept& kept);

}  // namespace gpuferry::collectives
