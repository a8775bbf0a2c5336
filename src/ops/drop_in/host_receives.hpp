// The receives into host memory that a program gives to plain MPI, on a communicator with tickets.
//
// They stay MPI's own: the program's buffer, datatype and request. They are only watched, since one may match a ticket.
// Then the call that completes it reads the data. The sender does not wait for that: it spills if it must.
#pragma once

#include "ops/drop_in/watched.hpp"

namespace gpuferry::drop_in {

// Whether a message to or from there could be a ticket. It could not with a rank or a tag that MPI will refuse.
bool may_be_ticket(const Communicator& comm, const Envelope& envelope, bool is_receive);

// Whether a receive must not block inside MPI: another thread may have to look at it, or the engine
// has work.
inline bool must_poll() { return has_thread_multiple() || has_background_work(); }

class HostReceive final : public Watched, public PostedReceive {
 public:
  HostReceive(Communicator& comm, HostReceiveArguments&& arguments, bool persists)
      : Watched(comm.shared_from_this(), persists),
        PostedReceive({arguments.source, arguments.tag}, Urgency::when_completed),
        arguments_(std::move(arguments)) {}

  HostReceive* as_receive() override { return this; }
  int start(MPI_Request* given, Engine::Lock& lock) override;
  int cancel(MPI_Request* given, Engine::Lock& lock) override;

  // These need the table's lock.
  void post();
  // For one that has data, or that a callback of the program's has completed unseen.
  void withdraw();

  // These need the engine's lock.
  // Whether MPI has completed it; and whether with a truncation that only the length in its status shows.
  bool look();
  bool ends_wait_early() const { return ends_wait_early_; }
  void note_completion(int code, const MPI_Status& status);
  // Looking at a persistent request may make it inactive, so what was seen is kept for the program's own call.
  void note_seen(int code, const MPI_Status& status);
  // False while it is not known which ticket it has matched.
  bool settle() { return inbox().settle(*this); }

  // note_completion() for the program's own call, which takes the engine's lock only if it must. Says whether that has
  // settled the receive.
  bool note_end(int code, const MPI_Status& status, Engine::Lock& lock);

  bool was_seen_complete() const { return seen_.has_value(); }
  // Says whether MPI had forgotten it.
  bool restore_seen(MPI_Status& status);

  // After note_completion(), with no lock. It reads the ticket, if there is one, and mends `status`. A failure goes to
  // the error handler, once. Returns MPI's class.
  int conclude(MPI_Status& status, bool is_settled);

  bool is_active = false;

 private:
  Inbox& inbox() const { return *comm()->open_channel->program.inbox; }
  int64_t room() const;
  void test() override;
  void deliver(const Announcement* announcement) override;
  void wait_until_settled(const MPI_Status& status);
  void read(const Announcement& ticket, const MPI_Status& status);

  HostReceiveArguments arguments_;
  std::optional<Announcement> ticket_;  // that is still to be read
  std::optional<MPI_Status> seen_;      // with its code for MPI_ERROR
  int lost_failure_ = MPI_SUCCESS;
  int64_t ticket_bytes_ = 0;
  int failure_ = MPI_SUCCESS;
  bool ends_wait_early_ = false;
};

// Null for any other entry, and for none.
inline HostReceive* active_receive(Watched* entry) {
  HostReceive* const receive = entry != nullptr ? entry->as_receive() : nullptr;
  return receive != nullptr && receive->is_active ? receive : nullptr;
}

// `post` is MPI_Irecv or MPI_Recv_init, and gives `handle`. Returns its code.
int watch(Communicator& comm, HostReceiveArguments&& arguments, bool is_persistent, const MPI_Request* handle,
          const std::function<int()>& post);

// After a receive that has blocked inside MPI and succeeded, which needs !must_poll(). Returns MPI's class.
int conclude_blocking_receive(Communicator& comm, HostReceiveArguments&& arguments, MPI_Status& status);

// False unless a persistent receive has ever been seen complete, on an MPI that then forgets it.
bool may_have_forgotten_receives();

// Stands for MPI's call, on any request of MPI's own.
int get_request_status(MPI_Request handle, int* flag, MPI_Status* status);

}  // namespace gpuferry::drop_in
