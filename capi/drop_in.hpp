// What the drop-in library needs of the core beyond the C interface. It is no part of the ABI: the two libraries are
// built and installed together.
#pragma once

#include <gpuferry.h>

#include <functional>
#include <span>

#include "ops/drop_in/calls.hpp"

namespace gpuferry {
class Communicator;
}

namespace gpuferry::capi {

// Each is the function of its name in src/ops/drop_in/, unless it says more. They throw only for lack of memory.
struct DropInCalls {
  void (*register_process)();
  // These two raise their failure, and return MPI's class.
  int (*start)();
  int (*name_communicator)(const char* call, const drop_in::Birth& birth, MPI_Comm made);
  const char* (*summary)();
  void (*note_hints)(MPI_Comm, MPI_Info);
  int (*free_communicator)(MPI_Comm*, int (*)(MPI_Comm*));

  // As gpuferry_pointer_info. A module's memory becomes the chosen buffer, whose address must be cleared as the call
  // ends.
  int (*look_at_buffer)(const void*, gpuferry_memory*, gpuferry_vendor*);
  const void*& (*chosen_address)();

  // The communicator, if a message with this envelope could be a ticket.
  Communicator* (*with_tickets_for)(MPI_Comm, int peer, int tag, bool is_receive);
  // Whether a matched message is a ticket. If not, the core forgets it.
  bool (*is_ticket)(MPI_Message);
  // For a reduction that MPI gets as it is, and whose other ranks may have device memory.
  bool (*mend_unsigned_order)(MPI_Op, MPI_Datatype);
  bool (*joins_collective)(MPI_Comm, const drop_in::CollectiveShape&);

  bool (*has_thread_multiple)();
  bool (*must_poll)();
  // Launches the sends that were put off, before a call that may block inside MPI.
  void (*advance)();
  int (*watch)(Communicator&, drop_in::HostReceiveArguments&&, bool is_persistent, const MPI_Request*,
               const std::function<int()>& post);
  int (*conclude_blocking_receive)(Communicator&, drop_in::HostReceiveArguments&&, MPI_Status&);
  drop_in::Outcome (*send_empty)(Communicator&, int dest, int tag, const MPI_Request*,
                                 const std::function<int()>& send);
  void (*watch_empty_send)(Communicator&, int dest, int tag, MPI_Request);
  void (*watch_generalized)(MPI_Request);
  int (*complete)(drop_in::Completion);
  bool (*is_any_watched)(std::span<const MPI_Request>);
  drop_in::WatchedAs (*watched_as)(MPI_Request);
  bool (*forget_unless_receiving)(MPI_Request);
  int (*start_request)(MPI_Request*);
  int (*cancel_request)(MPI_Request* handle);
  int (*get_request_status)(MPI_Request, int* flag, MPI_Status*);

  // For a handler of the program's that MPI has called, and that `can_wait` for the end of the call or not. If this
  // says yes, it must not run: the core only looks at a request, or holds its lock and will raise the error itself.
  bool (*takes_over_error)(bool can_wait);
  // These two are this thread's. The second says whether it is in a function of gpuferry's, whose MPI calls a profiler
  // may be passing on.
  drop_in::Callbacks& (*callbacks)();
  bool& (*is_in_call)();
};

}  // namespace gpuferry::capi

extern "C" GPUFERRY_API const gpuferry::capi::DropInCalls gpuferry_private_drop_in;
