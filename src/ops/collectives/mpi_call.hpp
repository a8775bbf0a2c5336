// The one MPI call that a collective is.
#pragma once

#include "ops/collectives/plan.hpp"

namespace gpuferry::collectives {

enum class Mode : bool { blocking, immediate };

// Brings counts and arrays into the width that MPI takes: int wherever they fit. An immediate call gets arrays of its
// own. Throws UNSUPPORTED where this MPI cannot express the call.
void fit_for_mpi(Plan& plan, Mode mode, MPI_Comm comm);

// Blocks if `request` is null. Returns MPI's code.
int post(const Plan& plan, MPI_Comm comm, MPI_Request* request);

}  // namespace gpuferry::collectives
