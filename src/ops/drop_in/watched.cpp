#include "ops/drop_in/watched.hpp"

#include <algorithm>

#include "ops/drop_in/host_receives.hpp"

namespace gpuferry::drop_in {

Watched::~Watched() {
  if (may_call_back_) --watched().calling_back_;
}

void Watched::expect_callbacks() {
  if (!std::exchange(may_call_back_, true)) ++watched().calling_back_;
}

int Watched::start(MPI_Request* given, Engine::Lock& /*lock*/) { return PMPI_Start(given); }

int Watched::cancel(MPI_Request* given, Engine::Lock& lock) {
  lock.unlock();
  return callbacks.admit_during([&] { return PMPI_Cancel(given); });
}

std::unique_ptr<Watched>& WatchedTable::link_to(MPI_Request handle) {
  const uint64_t hash = std::hash<MPI_Request>{}(handle)*0x9E3779B97F4A7C15U;
  std::unique_ptr<Watched>* link = &buckets_[hash >> (64 - buckets_log2_)];
  while (*link != nullptr && (*link)->handle != handle) link = &(*link)->next_;
  return *link;
}

void WatchedTable::grow() {
  std::vector<std::unique_ptr<Watched>> old(2 * buckets_.size());
  old.swap(buckets_);
  ++buckets_log2_;
  for (std::unique_ptr<Watched>& bucket : old) {
    while (std::unique_ptr<Watched> entry = std::move(bucket)) {
      bucket = std::move(entry->next_);
      std::unique_ptr<Watched>& link = link_to(entry->handle);
      link = std::move(entry);
    }
  }
}

std::unique_ptr<Watched> WatchedTable::take(MPI_Request handle) {
  std::unique_ptr<Watched>& link = link_to(handle);
  std::unique_ptr<Watched> taken = std::move(link);
  if (taken == nullptr) return nullptr;
  link = std::move(taken->next_);
  size_.store(size_.load(std::memory_order_relaxed) - 1, std::memory_order_relaxed);
  return taken;
}

std::unique_ptr<Watched> WatchedTable::put(std::unique_ptr<Watched> entry) {
  const size_t size = size_.load(std::memory_order_relaxed);
  if (size == buckets_.size()) grow();
  std::unique_ptr<Watched>& link = link_to(entry->handle);
  if (link != nullptr) {
    entry->next_ = std::move(link->next_);
    if (HostReceive* const stale = link->as_receive()) stale->withdraw();
  } else {
    size_.store(size + 1, std::memory_order_relaxed);
  }
  return std::exchange(link, std::move(entry));
}

void WatchedTable::expect_callbacks_of(const Communicator& comm) {
  for (size_t bucket = 0; !is_empty() && bucket < buckets_.size(); ++bucket) {
    for (Watched* entry = buckets_[bucket].get(); entry != nullptr; entry = entry->next_.get()) {
      if (entry->comm() == &comm) entry->expect_callbacks();
    }
  }
}

bool is_any_watched(std::span<const MPI_Request> handles) {
  WatchedTable& table = watched();
  if (table.is_empty()) return false;
  const Engine::Lock lock = WatchedTable::lock();
  return std::ranges::any_of(handles, [&](MPI_Request handle) { return table.find(handle) != nullptr; });
}

WatchedAs watched_as(MPI_Request handle) {
  const Engine::Lock lock = WatchedTable::lock();
  Watched* const entry = watched().find(handle);
  if (entry != nullptr && entry->as_receive() != nullptr) return WatchedAs::receive;
  return entry != nullptr && entry->comm() == nullptr ? WatchedAs::generalized : WatchedAs::neither;
}

void watch_generalized(MPI_Request handle) {
  auto entry = std::make_unique<Watched>(nullptr, false);
  entry->handle = handle;
  entry->expect_callbacks();
  const Engine::Lock lock = WatchedTable::lock();
  entry = watched().put(std::move(entry));
}

bool forget_unless_receiving(MPI_Request handle) {
  std::unique_ptr<Watched> forgotten;
  const Engine::Lock lock = WatchedTable::lock();
  if (active_receive(watched().find(handle)) != nullptr) return false;
  forgotten = watched().take(handle);
  return true;
}

int start_request(MPI_Request* handle) {
  Engine::Lock lock = engine().lock();
  if (Watched* const entry = watched().find(*handle)) return entry->start(handle, lock);
  lock.unlock();
  return PMPI_Start(handle);
}

int cancel_request(MPI_Request* handle) {
  Engine::Lock lock = engine().lock();
  Watched* const entry = watched().find(*handle);
  return entry != nullptr ? entry->cancel(handle, lock) : PMPI_Cancel(handle);
}

}  // namespace gpuferry::drop_in
