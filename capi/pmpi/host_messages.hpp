// Messages in host memory on a communicator with tickets. They stay MPI's own calls, with two exceptions. An empty send
// must be announced, since a ticket is empty too. A receive may match a ticket, whose data must then be read.
#pragma once

#include "core.hpp"
#include "held_types.hpp"

namespace gpuferry::pmpi {

// Null unless this send from host memory is empty, and could be taken for a ticket.
Communicator* announcer_of(const Block& block, int dest, int tag, MPI_Comm comm);

// MPI_BYTE for no elements of MPI_DATATYPE_NULL, if this MPI takes that.
MPI_Datatype type_for_gpuferry(const Block& block);

// Null unless the receive could match a ticket.
inline Communicator* watcher_of(int source, int tag, MPI_Comm comm) {
  return core.with_tickets_for(comm, source, tag, true);
}

// `call` is MPI's blocking call, which takes the status.
int receive_blocking(Communicator& comm, drop_in::HostReceiveArguments receive, MPI_Status* status, auto call) {
  MPI_Status ignored{};
  MPI_Status* const kept = status != MPI_STATUS_IGNORE ? status : &ignored;
  if (const drop_in::Outcome outcome = callbacks().observe([&] { return call(kept); }); outcome.has_failed)
    return outcome.code;
  return core.conclude_blocking_receive(comm, std::move(receive), *kept);
}

// `call` is MPI's non-blocking or persistent call, which gives `handle`.
int receive_watched(Communicator& comm, drop_in::HostReceiveArguments&& receive, bool is_persistent,
                    MPI_Request* handle, auto call) {
  receive.keeps_type = hold_type_of({receive.buffer, receive.count, receive.type});
  return core.watch(comm, std::move(receive), is_persistent, handle, std::ref(call));
}

// MPI_Irecv and MPI_Isend with a count of either width.
int post_receive(Communicator& watcher, const drop_in::HostReceiveArguments& receive, MPI_Comm comm,
                 MPI_Request* handle);
int post_send(const Block& block, int dest, int tag, MPI_Comm comm, MPI_Request* handle);
int wait_for(MPI_Request* handle, MPI_Status* status);

}  // namespace gpuferry::pmpi
