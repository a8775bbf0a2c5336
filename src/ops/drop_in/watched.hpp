// The requests that stay MPI's own, but whose end the library must see.
#pragma once

#include <span>

#include "ops/drop_in/communicators.hpp"

namespace gpuferry::drop_in {

class HostReceive;

inline thread_local constinit Callbacks callbacks{};

// It must not be destroyed under the engine's lock.
class Watched {
 public:
  // Null for a generalized request.
  Watched(std::shared_ptr<Communicator> comm, bool persists) : is_persistent(persists), comm_(std::move(comm)) {}
  virtual ~Watched();
  Watched(const Watched&) = delete;
  Watched& operator=(const Watched&) = delete;

  virtual HostReceive* as_receive() { return nullptr; }
  // These stand for MPI's calls. They need the engine's lock, which they may let go.
  virtual int start(MPI_Request* given, Engine::Lock& lock);
  virtual int cancel(MPI_Request* given, Engine::Lock& lock);

  // Whether its completion may run a callback of the program's: that of a generalized request, or the delete callbacks
  // of a freed communicator that MPI has kept for it.
  bool may_call_back() const { return may_call_back_; }
  void expect_callbacks();
  Communicator* comm() const { return comm_.get(); }

  const bool is_persistent;
  MPI_Request handle = MPI_REQUEST_NULL;

 private:
  friend class WatchedTable;

  std::shared_ptr<Communicator> comm_;
  bool may_call_back_ = false;
  std::unique_ptr<Watched> next_;
};

// The watched requests by their handles. It allocates nothing for an entry, since each host receive pays for that.
class WatchedTable {
 public:
  bool is_empty() const { return size_.load(std::memory_order_relaxed) == 0; }
  bool may_any_call_back() const { return calling_back_.load(std::memory_order_relaxed) != 0; }

  // The rest needs this. So does a call that may free a handle while other threads get new ones. Below
  // MPI_THREAD_MULTIPLE it holds nothing: the helper thread then touches neither the table nor a posted receive.
  static Engine::Lock lock() { return has_thread_multiple() ? engine().lock() : Engine::Lock(); }

  Watched* find(MPI_Request handle) { return link_to(handle).get(); }
  std::unique_ptr<Watched> take(MPI_Request handle);
  // Returns the entry that had its handle. Sends that have ended may share one, and a callback of the program's may
  // have completed a request unseen.
  [[nodiscard]] std::unique_ptr<Watched> put(std::unique_ptr<Watched> entry);

  // Before the program frees `comm`.
  void expect_callbacks_of(const Communicator& comm);

 private:
  friend class Watched;

  std::unique_ptr<Watched>& link_to(MPI_Request handle);
  void grow();

  int buckets_log2_ = 6;
  std::vector<std::unique_ptr<Watched>> buckets_{size_t{1} << buckets_log2_};
  std::atomic<size_t> size_{0};
  std::atomic<size_t> calling_back_{0};
};

inline WatchedTable& watched() { return immortal<WatchedTable>(); }

bool is_any_watched(std::span<const MPI_Request> handles);
WatchedAs watched_as(MPI_Request handle);

// After MPI_Grequest_start.
void watch_generalized(MPI_Request handle);

// Stops watching a request that is about to be freed. It says no, and keeps it, if that is an active receive.
bool forget_unless_receiving(MPI_Request handle);

// These stand for MPI's calls, on any request of MPI's own.
int start_request(MPI_Request* handle);
int cancel_request(MPI_Request* handle);

}  // namespace gpuferry::drop_in
