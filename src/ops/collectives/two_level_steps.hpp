// The steps of each collective in two levels. Long data goes through them chunk by chunk.
#pragma once

#include "ops/collectives/levels.hpp"
#include "ops/collectives/steps.hpp"

namespace gpuferry::collectives {

// Throws NO_MEMORY. For a plan that has a failure it looks at no buffer.
// `is_for_streams` keeps device memory from MPI, whose own work on the GPU could get stuck behind a waiting stream.
StepList list_steps(const Communicator& comm, const Plan& plan, const WholeCall& call, const Levels& levels,
                    bool is_for_streams);

}  // namespace gpuferry::collectives
