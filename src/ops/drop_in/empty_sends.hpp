// The empty sends that a program gives to plain MPI, on a communicator with tickets.
//
// They stay MPI's own calls. But a ticket is an empty message too, so each is announced before it leaves.
#pragma once

#include "ops/drop_in/watched.hpp"

namespace gpuferry::drop_in {

// `send` is MPI's call, which gives `handle` unless that is null. Under MPI_THREAD_MULTIPLE it must not block.
Outcome send_empty(Communicator& comm, int dest, int tag, const MPI_Request* handle, const std::function<int()>& send);

// After MPI has made a persistent one.
void watch_empty_send(Communicator& comm, int dest, int tag, MPI_Request handle);

}  // namespace gpuferry::drop_in
