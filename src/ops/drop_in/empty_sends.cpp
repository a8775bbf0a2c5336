#include "ops/drop_in/empty_sends.hpp"

#include "request/raise.hpp"

namespace gpuferry::drop_in {
namespace {

// It needs the engine's lock, and keeps it only where other threads must send in the order of the announcements.
Outcome announce_and_send(Communicator& comm, const Envelope& to, Engine::Lock& lock, const auto& send) {
  Channel& channel = *comm.open_channel;
  const auto announce = [&](int64_t bytes) {
    channel.node().issue(*channel.peer(to.peer), channel.program.context, {channel.rank, to.tag}, bytes, nullptr);
  };
  try {
    announce(0);
    if (!has_thread_multiple()) lock.unlock();
    const Outcome outcome = callbacks.observe(send);
    if (!outcome.has_failed) return outcome;
    if (!lock) lock.lock();
    announce(kWithdrawal);
    return outcome;
  } catch (const Error& error) {
    lock.unlock();
    return {mpi_class_of(static_cast<gpuferry_error>(raise("an empty send", error, comm.handle()))), true};
  }
}

class EmptySend final : public Watched {
 public:
  EmptySend(Communicator& comm, const Envelope& to, bool persists)
      : Watched(comm.shared_from_this(), persists), to_(to) {}

  int start(MPI_Request* given, Engine::Lock& lock) override {
    return announce_and_send(*comm(), to_, lock, [&] { return PMPI_Start(given); }).code;
  }
  // Only the latest announcement can be withdrawn. MPI allows a cancelled send to go on.
  int cancel(MPI_Request* /*given*/, Engine::Lock& /*lock*/) override { return MPI_SUCCESS; }

 private:
  Envelope to_;
};

}  // namespace

Outcome send_empty(Communicator& comm, int dest, int tag, const MPI_Request* handle, const std::function<int()>& send) {
  advance_background_work();
  std::unique_ptr<Watched> entry;
  if (handle != nullptr) entry = std::make_unique<EmptySend>(comm, Envelope{dest, tag}, false);
  Engine::Lock lock = engine().lock();
  const Outcome outcome = announce_and_send(comm, {dest, tag}, lock, send);
  if (entry == nullptr || outcome.has_failed) return outcome;
  entry->handle = *handle;
  entry = watched().put(std::move(entry));
  return outcome;
}

void watch_empty_send(Communicator& comm, int dest, int tag, MPI_Request handle) {
  std::unique_ptr<Watched> entry = std::make_unique<EmptySend>(comm, Envelope{dest, tag}, true);
  entry->handle = handle;
  const Engine::Lock lock = WatchedTable::lock();
  entry = watched().put(std::move(entry));
}

}  // namespace gpuferry::drop_in
