// Point-to-point on a channel, and what the collectives of fast communicators are made of.
#pragma once

#include "backends/staging.hpp"
#include "ops/message.hpp"
#include "protocols/inbox.hpp"

namespace gpuferry::fast {

// A message that a matched probe has taken out of MPI's queue.
struct Probed {
  MPI_Message* handle;
  std::optional<Announcement> announcement;
};

void send(Communicator& comm, const Message& message, SendMode mode, gpuferry_stream stream);
void receive(Communicator& comm, const Message& message, gpuferry_stream stream, MPI_Status* status);

// A persistent request is inactive; the other kind has been posted.
OwnedRequest send_request(Communicator& comm, const Message& message, SendMode mode, gpuferry_stream stream,
                          Reuse reuse);
OwnedRequest receive_request(Communicator& comm, const Message& message, gpuferry_stream stream, Reuse reuse,
                             const Probed* probed = nullptr);

// With `in_place`, `out` and `in` are one buffer.
void exchange(Communicator& comm, const Message& out, const Message& in, bool in_place, gpuferry_stream stream,
              MPI_Status* status);

// For a ticket of this node that a receive of plain MPI's has matched. It is given back in any case.
void read_ticket(Communicator& comm, const Envelope& from, const Announcement& ticket,
                 const std::function<Region()>& room);

// Looks once; `source` is not MPI_PROC_NULL. With `matched` the message leaves the queue.
bool probe(Communicator& comm, int source, int tag, MPI_Status& status, Probed* matched);

// One message of a collective. Those between one pair of ranks match in order; a rank may name itself.
struct Leg {
  Region region;
  int peer;
  Scratch copy{};  // for a send: pooled memory that the region lies in
};

// Posts all legs in a context of their own. The ranks call it in the same order.
OwnedRequest collective(Communicator& comm, std::vector<Leg> sends, std::vector<Leg> receives, gpuferry_stream stream);

// For sends from buffers that are about to be overwritten: contiguous copies in the pool of `backend`, made in one
// launch after the work on `stream`. The legs are all on one device, or all on the host.
void replace_by_copies(std::span<Leg> sends, gpuferry_stream stream,
                       gpuferry_backend backend = GPUFERRY_BACKEND_PACKED);

// The same on all ranks.
bool is_on_one_node(const Communicator& comm);
// For the collectives that stay MPI's: it has no topology, and returns its errors.
MPI_Comm private_comm(const Communicator& comm);

}  // namespace gpuferry::fast
