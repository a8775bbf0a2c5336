// Each of MPI's ways to complete requests, noting all that it gives back.
#pragma once

#include "transcript.hpp"

namespace transcript {

constexpr int kCompletions = 9;

// Repeats the call until it has reported every active request. Each must be a receive that MPI has finished before
// this, or else there must be only one: the order of the reports would depend on timing.
void complete(int way, std::vector<MPI_Request>& requests);

// When rank 0 has called this, and rank 1 too, MPI has finished the short messages that rank 0 has sent to rank 1.
void flush_messages(MPI_Comm comm);

}  // namespace transcript
