// MPICH 4.0 compares unsigned integers as signed ones, where its datatype engine does its reductions.
#pragma once

#include <mpi.h>

namespace gpuferry::collectives {

// If the MPI would get this op on this type wrong in that way, makes it use its plain loops from now on, in this
// process. Other ranks cannot tell, so they may use plain MPI. False if it stays wrong.
bool mend_unsigned_order(MPI_Op op, MPI_Datatype type);

}  // namespace gpuferry::collectives
