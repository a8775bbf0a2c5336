#include "ops/drop_in/host_receives.hpp"

#include "ops/fast/receive.hpp"
#include "request/progress.hpp"
#include "request/raise.hpp"
#include "support/quirks.hpp"

namespace gpuferry::drop_in {
namespace {

std::atomic<bool> has_seen_persistent{false};

}  // namespace

bool may_be_ticket(const Communicator& comm, const Envelope& envelope, bool is_receive) {
  const Channel& channel = *comm.open_channel;
  const bool has_tag =
      (envelope.tag >= 0 && envelope.tag <= highest_tag()) || (is_receive && envelope.tag == MPI_ANY_TAG);
  return has_tag && (is_receive && envelope.peer == MPI_ANY_SOURCE ? channel.fabric->has_peers()
                                                                   : channel.peer(envelope.peer) != nullptr);
}

int HostReceive::start(MPI_Request* given, Engine::Lock& /*lock*/) {
  const int code = PMPI_Start(given);
  if (code == MPI_SUCCESS && !is_active) post();
  return code;
}

int HostReceive::cancel(MPI_Request* given, Engine::Lock& /*lock*/) {
  return is_active && was_seen_complete() ? MPI_SUCCESS : PMPI_Cancel(given);
}

void HostReceive::withdraw() {
  if (!is_posted()) return;
  set_match({wanted(), Match::Kind::plain});
  settle();
}

int64_t HostReceive::room() const {
  MPI_Count size = 0;
  if (arguments_.count != 0) PMPI_Type_size_x(arguments_.type, &size);
  return size * arguments_.count;
}

bool HostReceive::look() {
  if (!has_match()) test();
  return has_match();
}

void HostReceive::post() {
  ends_wait_early_ = false;
  seen_.reset();
  is_active = true;
  ticket_bytes_ = 0;
  failure_ = MPI_SUCCESS;
  forget_match();
  inbox().post(*this);
}

// The request is the program's, so it is only looked at. The program's own call tells of a failure.
void HostReceive::test() {
  int done = 0;
  MPI_Status status{};
  Callbacks& own = callbacks;
  own.drops_handlers = true;
  const int code = own.observe([&] { return PMPI_Request_get_status(handle, &done, &status); }).code_or(MPI_ERR_OTHER);
  own.drops_handlers = false;
  ends_wait_early_ = code == MPI_SUCCESS && done != 0 && fast::bytes_in(status) > room();
  if (code != MPI_SUCCESS || done != 0) note_seen(code, status);
}

void HostReceive::note_seen(int code, const MPI_Status& status) {
  note_completion(code, status);
  if (!is_persistent || seen_ || !has_quirk(Quirk::get_status_ends_persistent_request)) return;
  seen_ = status;
  seen_->MPI_ERROR = code;
  has_seen_persistent = true;
}

bool HostReceive::restore_seen(MPI_Status& status) {
  if (!seen_ || status.MPI_SOURCE != MPI_ANY_SOURCE) return false;
  hand_out(*seen_, &status);
  lost_failure_ = std::exchange(seen_->MPI_ERROR, MPI_SUCCESS);
  return true;
}

void HostReceive::note_completion(int code, const MPI_Status& status) {
  if (has_match()) return;
  Match match{{status.MPI_SOURCE, status.MPI_TAG}, Match::Kind::plain};
  int is_cancelled = 0;
  if (code == MPI_SUCCESS && fast::bytes_in(status) == 0 &&
      PMPI_Test_cancelled(&status, &is_cancelled) == MPI_SUCCESS && is_cancelled == 0)
    match.kind = comm()->open_channel->kind_of_arrival(match.envelope);
  set_match(match);
}

bool HostReceive::note_end(int code, const MPI_Status& status, Engine::Lock& lock) {
  const bool has_data = code == MPI_SUCCESS && fast::bytes_in(status) != 0;
  if (!lock && (!has_data || has_thread_multiple())) lock = engine().lock();
  has_data ? withdraw() : note_completion(code, status);
  return has_data;
}

void HostReceive::deliver(const Announcement* announcement) {
  if (announcement == nullptr) return;
  if (announcement->bytes == 0) return give_back(*announcement->peer, announcement->ticket);
  ticket_ = *announcement;
}

void HostReceive::wait_until_settled(const MPI_Status& status) {
  const auto describe = [&] {
    return describe_envelope("receive from", status.MPI_SOURCE, status.MPI_TAG) + " (behind an earlier receive)";
  };
  for (Patience patience;; patience.pause(describe)) {
    advance_background_work();
    const Engine::Lock lock = engine().lock();
    if (settle()) return;
  }
}

void HostReceive::read(const Announcement& ticket, const MPI_Status& status) {
  try {
    fast::read_ticket(*comm(), {status.MPI_SOURCE, status.MPI_TAG}, ticket, [this] {
      return Buffer(arguments_.buffer, arguments_.count, arguments_.type, Access::write, kOnlyBuffer).region();
    });
    ticket_bytes_ = ticket.bytes;
  } catch (...) {
    const Error error = current_error();
    raise("a receive into host memory", error, comm()->handle());
    MPI_Error_class(mpi_code_of(error), &failure_);
  }
}

int HostReceive::conclude(MPI_Status& status, bool is_settled) {
  if (!is_settled) wait_until_settled(status);
  if (ticket_) read(*std::exchange(ticket_, std::nullopt), status);
  if (const int lost = std::exchange(lost_failure_, MPI_SUCCESS); lost != MPI_SUCCESS) {
    PMPI_Comm_call_errhandler(comm()->handle(), lost);
    PMPI_Error_class(lost, &failure_);
  }
  if (ticket_bytes_ != 0) hand_out(make_status(status.MPI_SOURCE, status.MPI_TAG, ticket_bytes_), &status);
  return failure_;
}

int watch(Communicator& comm, HostReceiveArguments&& arguments, bool is_persistent, const MPI_Request* handle,
          const std::function<int()>& post) {
  auto receive = std::make_unique<HostReceive>(comm, std::move(arguments), is_persistent);
  std::unique_ptr<Watched> stale;
  const Engine::Lock lock = WatchedTable::lock();
  if (const Outcome outcome = callbacks.observe(post); outcome.has_failed) return outcome.code;
  receive->handle = *handle;
  if (!is_persistent) receive->post();
  stale = watched().put(std::move(receive));
  return MPI_SUCCESS;
}

int conclude_blocking_receive(Communicator& comm, HostReceiveArguments&& arguments, MPI_Status& status) {
  if (fast::bytes_in(status) != 0) return MPI_SUCCESS;
  HostReceive receive(comm, std::move(arguments), false);
  Engine::Lock lock = engine().lock();
  receive.post();
  receive.note_completion(MPI_SUCCESS, status);
  const bool is_settled = receive.settle();
  lock.unlock();
  return receive.conclude(status, is_settled);
}

bool may_have_forgotten_receives() { return has_seen_persistent.load(std::memory_order_relaxed); }

int get_request_status(MPI_Request handle, int* flag, MPI_Status* status) {
  advance_background_work();
  MPI_Status ignored{};
  MPI_Status& found = status != MPI_STATUS_IGNORE ? *status : ignored;
  Engine::Lock lock = engine().lock();
  HostReceive* const receive = active_receive(watched().find(handle));
  const auto ask = [&] { return PMPI_Request_get_status(handle, flag, &found); };
  if (receive == nullptr) {
    lock.unlock();
    return callbacks.admit_during(ask);
  }
  const int code = ask();
  if (code != MPI_SUCCESS || *flag == 0) return code;
  receive->note_seen(code, found);
  receive->restore_seen(found);
  *flag = receive->settle() ? 1 : 0;
  lock.unlock();
  return *flag != 0 ? receive->conclude(found, true) : code;
}

}  // namespace gpuferry::drop_in
