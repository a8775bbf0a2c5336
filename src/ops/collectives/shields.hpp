// Steers a collective round the faults of the running MPI, which support/quirks.def lists.
#pragma once

#include "ops/collectives/mpi_call.hpp"

namespace gpuferry::collectives {

// Who the other ranks may be. Where they may use plain MPI, a call that the MPI gets right must look the same to them.
enum class Peers : bool { any, gpuferry };

// Before the buffers are routed: decides how they are handled.
void shield_buffers(Plan& plan, Mode mode, Peers peers);

// After that: changes the arguments that MPI gets. Throws UNSUPPORTED where no arguments would give the right result.
void shield_arguments(Plan& plan, Mode mode);

}  // namespace gpuferry::collectives
