// The small collective by which the ranks of one of the program's communicators agree.
#pragma once

#include "ops/drop_in/communicators.hpp"

namespace gpuferry::drop_in {

// The bits that any rank has set. All ranks must have the library. On one node it needs no message of MPI's, whose
// smallest MPI_Allreduce can take over 10 µs.
unsigned bits_of_any(const Communicator& comm, unsigned own);

}  // namespace gpuferry::drop_in
