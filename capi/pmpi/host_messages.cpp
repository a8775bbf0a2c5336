#include "host_messages.hpp"

namespace gpuferry::pmpi {

Communicator* announcer_of(const Block& block, int dest, int tag, MPI_Comm comm) {
  const bool is_empty =
      block.count == 0 || (!is_void(block) && !is_basic(block.type) && packed_size({nullptr, 1, block.type}) == 0);
  return is_empty ? core.with_tickets_for(comm, dest, tag, false) : nullptr;
}

MPI_Datatype type_for_gpuferry(const Block& block) {
  const bool is_taken = block.count == 0 && block.type == MPI_DATATYPE_NULL &&
                        PMPI_Send(nullptr, 0, block.type, MPI_PROC_NULL, 0, quiet_self()) == MPI_SUCCESS;
  return is_taken ? MPI_BYTE : block.type;
}

int post_receive(Communicator& watcher, const drop_in::HostReceiveArguments& receive, MPI_Comm comm,
                 MPI_Request* handle) {
  return receive_watched(watcher, drop_in::HostReceiveArguments(receive), false, handle, [&] {
#if MPI_VERSION >= 4
    return PMPI_Irecv_c(receive.buffer, receive.count, receive.type, receive.source, receive.tag, comm, handle);
#else
    return PMPI_Irecv(receive.buffer, static_cast<int>(receive.count), receive.type, receive.source, receive.tag, comm,
                      handle);
#endif
  });
}

int post_send(const Block& block, int dest, int tag, MPI_Comm comm, MPI_Request* handle) {
  const auto send = [&] {
#if MPI_VERSION >= 4
    return PMPI_Isend_c(block.base, block.count, block.type, dest, tag, comm, handle);
#else
    return PMPI_Isend(block.base, static_cast<int>(block.count), block.type, dest, tag, comm, handle);
#endif
  };
  Communicator* const announcer = announcer_of(block, dest, tag, comm);
  return announcer != nullptr ? core.send_empty(*announcer, dest, tag, nullptr, std::ref(send)).code : send();
}

int wait_for(MPI_Request* handle, MPI_Status* status) {
  return core.complete({drop_in::Completion::Of::one, true, 1, handle, status});
}

}  // namespace gpuferry::pmpi
