// Which collectives on the program's own communicators take the algorithms of fast ones.
//
// A rank cannot know what memory the others pass. So before a blocking collective the ranks agree
// whether any has device memory. They skip that only by what all of them know.
#pragma once

#include "ops/drop_in/communicators.hpp"

namespace gpuferry::drop_in {

// With drop_in=everywhere, as a communicator is made: a non-blocking collective cannot make the twin, since that
// blocks.
void prepare_collectives(Communicator& comm);

// For a plain MPI call with host memory. If it says yes, the same call of gpuferry's must follow.
bool joins_collective(Communicator& comm, const CollectiveShape& shape);

// For a call of gpuferry's: the fast twin of `comm` that it runs on, or null.
Communicator* twin_for(Communicator& comm, const CollectiveShape& shape);

}  // namespace gpuferry::drop_in
