#include "ops/drop_in/completion.hpp"

#include <algorithm>
#include <memory_resource>
#include <span>

#include "ops/drop_in/host_receives.hpp"
#include "request/patience.hpp"

namespace gpuferry::drop_in {
namespace {

using Of = Completion::Of;

int call_mpi(const Completion& call, bool blocks) {
  const auto& [of, is_wait, count, handles, statuses, flag, indices, outcount] = call;
  *flag = 1;
  switch (of) {
    case Of::one:
      return blocks ? PMPI_Wait(handles, statuses) : PMPI_Test(handles, flag, statuses);
    case Of::all:
      return blocks ? PMPI_Waitall(count, handles, statuses) : PMPI_Testall(count, handles, flag, statuses);
    case Of::any:
      *indices = MPI_UNDEFINED;
      return blocks ? PMPI_Waitany(count, handles, indices, statuses)
                    : PMPI_Testany(count, handles, indices, flag, statuses);
    case Of::some:
      break;
  }
  *outcount = 0;
  const int code = (blocks ? PMPI_Waitsome : PMPI_Testsome)(count, handles, outcount, indices, statuses);
  *flag = *outcount != 0 ? 1 : 0;
  return code;
}

// What Open MPI's wait for all does when a request fails. Its own hangs, under threads, on one that has failed already.
int end_wait_after_failure(const Completion& call) {
  const auto count = static_cast<size_t>(call.count);
  std::vector<int> indices(count);
  std::vector<MPI_Status> ended(count);
  int outcount = 0;
  const int code = PMPI_Testsome(call.count, call.handles, &outcount, indices.data(), ended.data());
  for (size_t each = 0; each < count; ++each) {
    call.statuses[each] = empty_status();
    call.statuses[each].MPI_ERROR = call.handles[each] == MPI_REQUEST_NULL ? MPI_SUCCESS : MPI_ERR_PENDING;
  }
  for (size_t each = 0; std::cmp_less(each, outcount); ++each) call.statuses[indices[each]] = ended[each];
  *call.flag = 1;
  return code;
}

bool has_several_statuses(const Completion& call) { return call.of == Of::all || call.of == Of::some; }

// The statuses that MPI has filled.
std::span<MPI_Status> statuses_of(const Completion& call) {
  const int filled = call.of == Of::all ? call.count : call.of == Of::some ? std::max(*call.outcount, 0) : 1;
  return {call.statuses, static_cast<size_t>(filled)};
}

bool is_in_status(int code) {
  int mpi_class = MPI_SUCCESS;
  if (code != MPI_SUCCESS) PMPI_Error_class(code, &mpi_class);
  return mpi_class == MPI_ERR_IN_STATUS;
}

// One call, with the watched requests that it has completed.
//
// Other threads, and callbacks that MPI runs in the call, must find no watched request that MPI has freed. So the call
// is made under the lock, or its watched requests are claimed first: they leave the table once MPI has completed them.
class Attempt {
 public:
  explicit Attempt(const Completion& given)
      : call_(given), before_(given.handles, given.handles + given.count, &memory_) {
    if (call_.flag == nullptr) call_.flag = &flag_;
    const bool ignores_statuses = has_several_statuses(call_) && call_.statuses == MPI_STATUSES_IGNORE;
    if (ignores_statuses || (!has_several_statuses(call_) && call_.statuses == MPI_STATUS_IGNORE)) {
      // Not cleared: a test of many requests fills few.
      call_.statuses = std::pmr::polymorphic_allocator<MPI_Status>(&memory_).allocate(
          has_several_statuses(call_) ? before_.size() : 1);
    } else if (!has_several_statuses(call_)) {
      error_field_ = call_.statuses->MPI_ERROR;
    }
  }

  // Says whether the call has ended.
  bool make() {
    Engine::Lock lock = WatchedTable::lock();
    const bool is_shared = lock.owns_lock();
    const bool calls_back = table_.may_any_call_back() && may_call_back();
    const bool is_of_all = call_.of == Of::one || call_.of == Of::all;
    // MPI's test of all differs from its wait, and fails on some requests in MPICH 4.0. So the wait is made, once no
    // other thread has to look at its receives.
    bool blocks = call_.is_wait && (call_.of == Of::all || (!is_shared && !has_background_work()));
    if (calls_back || (is_shared && call_.is_wait && is_of_all)) {
      if (!lock) lock = engine().lock();
      if (!claim(is_of_all)) {
        *call_.flag = 0;
        return !call_.is_wait;
      }
      if (!has_failed_receive_) lock.unlock();
      blocks = call_.is_wait && (is_of_all || (blocks && hidden_ == 0));
    }
    const auto call = [&] { return call_with_cures(blocks); };
    Callbacks& own = callbacks;
    const Outcome outcome = own.observe([&] { return calls_back && !lock ? own.admit_during(call) : call(); });
    code_ = outcome.code;
    if (hidden_ != 0) show_hidden();
    const bool has_news = code_ != MPI_SUCCESS || *call_.flag != 0;
    if (has_news) {
      if (call_.is_wait && !blocks && code_ == MPI_SUCCESS && call_.of == Of::any && *call_.indices == MPI_UNDEFINED)
        code_ = call_mpi(call_, true);  // only that gives the empty status on all MPIs
      take_ended(outcome);
      settle_ended(lock);
    }
    if (!claimed_.empty()) put_back(lock);
    return has_news || !call_.is_wait;
  }

  int conclude() {
    for (const Ended& ended : ended_) {
      const int failure = ended.receive->conclude(*ended.status, ended.is_settled);
      if (failure == MPI_SUCCESS) continue;
      if (!has_several_statuses(call_)) return failure;
      if (std::exchange(code_, MPI_ERR_IN_STATUS) == MPI_SUCCESS) {
        for (MPI_Status& status : statuses_of(call_)) status.MPI_ERROR = MPI_SUCCESS;
      }
      ended.status->MPI_ERROR = failure;
    }
    return code_;
  }

 private:
  struct Claimed {
    std::unique_ptr<Watched> entry;
    bool is_settled = false;
    bool is_hidden = false;  // a receive that is still pending, and stays in the table
  };

  struct Ended {
    HostReceive* receive;
    MPI_Status* status;
    int code;
    bool is_settled;
  };

  bool may_call_back() const {
    return std::ranges::any_of(before_, [&](MPI_Request handle) {
      const Watched* const entry = table_.find(handle);
      return entry != nullptr && entry->may_call_back();
    });
  }

  Watched* entry_at(size_t index) const {
    return claimed_.empty() ? table_.find(before_[index]) : claimed_[index].entry.get();
  }

  int call_with_cures(bool blocks) {
    if (has_failed_receive_ && call_.of == Of::all) return end_wait_after_failure(call_);
    const int forgotten = call_.indices != nullptr && may_have_forgotten_receives() ? find_forgotten() : MPI_UNDEFINED;
    if (forgotten == MPI_UNDEFINED) return call_mpi(call_, blocks);
    *call_.flag = 1;
    *call_.indices = forgotten;
    if (call_.of == Of::some) *call_.outcount = 1;
    const int code = PMPI_Wait(call_.handles + forgotten, call_.statuses);
    if (code == MPI_SUCCESS || call_.of != Of::some) return code;
    call_.statuses->MPI_ERROR = code;
    return MPI_ERR_IN_STATUS;
  }

  // The index of a receive that has completed, but that MPI's calls for any or some might pass over as inactive.
  int find_forgotten() const {
    for (size_t index = 0; index < before_.size(); ++index) {
      const HostReceive* const receive = active_receive(entry_at(index));
      if (receive != nullptr && receive->was_seen_complete()) return static_cast<int>(index);
    }
    return MPI_UNDEFINED;
  }

  // If it `needs_all`, it says no until MPI has completed all watched receives. Otherwise the others are hidden from
  // MPI. If one has failed, Open MPI's wait returns at once, and so is made under the lock with nothing claimed.
  bool claim(bool needs_all) {
    bool are_matched = true;
    for (MPI_Request handle : before_) {
      HostReceive* const receive = active_receive(table_.find(handle));
      if (receive == nullptr) continue;
      are_matched = receive->look() && are_matched;
      if (needs_all && call_.is_wait && receive->ends_wait_early()) return has_failed_receive_ = true;
    }
    if (needs_all && !are_matched) return false;
    claimed_.resize(before_.size());
    for (size_t index = 0; index < before_.size(); ++index) {
      Claimed& claimed = claimed_[index];
      HostReceive* const receive = active_receive(table_.find(before_[index]));
      claimed.is_hidden = receive != nullptr && !receive->has_match();
      if (claimed.is_hidden) {
        call_.handles[index] = MPI_REQUEST_NULL;
        ++hidden_;
      } else {
        claimed.is_settled = receive != nullptr && receive->settle();
        claimed.entry = table_.take(before_[index]);
      }
    }
    return true;
  }

  void show_hidden() {
    for (size_t index = 0; index < before_.size(); ++index) {
      if (claimed_[index].is_hidden) call_.handles[index] = before_[index];
    }
    hidden_ = 0;
    if (call_.of == Of::some && *call_.outcount == MPI_UNDEFINED) *call_.outcount = 0;
    if (call_.of == Of::some ? *call_.outcount == 0 : *call_.indices == MPI_UNDEFINED) *call_.flag = 0;
  }

  void put_back(Engine::Lock& lock) {
    for (Claimed& left : claimed_) {
      if (left.entry == nullptr) continue;
      if (!lock) lock = WatchedTable::lock();
      if (std::unique_ptr<Watched> twin = table_.put(std::move(left.entry))) freed_.push_back(std::move(twin));
    }
    claimed_.clear();
  }

  void take_ended(const Outcome& outcome) {
    const int call_code = outcome.code_or(has_several_statuses(call_) ? MPI_ERR_IN_STATUS : MPI_ERR_OTHER);
    const bool has_errors_in_statuses = is_in_status(call_code);
    const std::span<MPI_Status> statuses = statuses_of(call_);
    freed_.reserve(statuses.size());
    ended_.reserve(statuses.size());
    for (size_t each = 0; each < statuses.size(); ++each) {
      if (call_.indices != nullptr && call_.indices[each] == MPI_UNDEFINED) continue;
      const size_t index = call_.indices != nullptr ? static_cast<size_t>(call_.indices[each]) : each;
      const int code = has_errors_in_statuses ? statuses[each].MPI_ERROR : call_code;
      const bool is_freed = call_.handles[index] == MPI_REQUEST_NULL;
      const bool is_pending =
          code == MPI_ERR_PENDING || (call_.of == Of::all && code != MPI_SUCCESS && !has_errors_in_statuses);
      Watched* const entry = entry_at(index);
      if (entry == nullptr || (is_pending && !is_freed)) continue;
      if (is_freed || !entry->is_persistent)
        freed_.push_back(claimed_.empty() ? table_.take(before_[index]) : std::move(claimed_[index].entry));
      HostReceive* const receive = active_receive(entry);
      if (receive == nullptr) continue;
      receive->is_active = false;
      const bool is_settled = !claimed_.empty() && claimed_[index].is_settled;
      ended_.push_back({receive, &statuses[each], code, is_settled});
    }
  }

  // All matches are noted first, since settling one may ask about another.
  void settle_ended(Engine::Lock& lock) {
    for (Ended& ended : ended_) {
      if (ended.receive->restore_seen(*ended.status) && !has_several_statuses(call_))
        ended.status->MPI_ERROR = error_field_;
      ended.is_settled = ended.is_settled || ended.receive->note_end(ended.code, *ended.status, lock);
    }
    for (Ended& ended : ended_) ended.is_settled = ended.is_settled || ended.receive->settle();
  }

  Completion call_;
  WatchedTable& table_ = watched();
  bool has_failed_receive_ = false;
  size_t hidden_ = 0;
  int error_field_ = MPI_SUCCESS;  // of a single status, which only an inactive request changes
  int flag_ = 0;
  int code_ = MPI_SUCCESS;
  std::array<std::byte, 2048> storage_;
  std::pmr::monotonic_buffer_resource memory_{storage_.data(), storage_.size()};
  std::pmr::vector<MPI_Request> before_;
  std::pmr::vector<Claimed> claimed_{&memory_};  // empty, or by the call's indices
  std::pmr::vector<std::unique_ptr<Watched>> freed_{&memory_};
  std::pmr::vector<Ended> ended_{&memory_};
};

// The same for the usual call, in less than half the time: one request, which is watched, ends for good, and runs no
// callback. Nothing for any other.
std::optional<int> complete_usual(const Completion& call) {
  MPI_Status ignored;
  MPI_Status* const status = call.statuses != MPI_STATUS_IGNORE ? call.statuses : &ignored;
  for (Patience patience;; patience.pause_quietly()) {
    advance_background_work();
    std::unique_ptr<Watched> ended;
    Engine::Lock lock = WatchedTable::lock();
    const Watched* const entry = watched().find(*call.handles);
    if (entry == nullptr || entry->is_persistent || entry->may_call_back()) return std::nullopt;
    const bool blocks = call.is_wait && !lock && !has_background_work();
    int is_done = 1;
    const Outcome outcome = callbacks.observe(
        [&] { return blocks ? PMPI_Wait(call.handles, status) : PMPI_Test(call.handles, &is_done, status); });
    if (call.flag != nullptr) *call.flag = is_done;
    if (outcome.code == MPI_SUCCESS && is_done == 0) {
      if (call.is_wait) continue;
      return MPI_SUCCESS;
    }
    ended = watched().take(entry->handle);
    HostReceive* const receive = ended->as_receive();
    if (receive == nullptr) return outcome.code;
    const bool is_settled = receive->note_end(outcome.code_or(MPI_ERR_OTHER), *status, lock) || receive->settle();
    lock = {};
    const int failure = receive->conclude(*status, is_settled);
    return failure != MPI_SUCCESS ? failure : outcome.code;
  }
}

class WatchedRequest final : public Request {
 public:
  explicit WatchedRequest(MPI_Request taken) : Request(Kind::receive, MPI_COMM_WORLD) {
    native() = taken;
    enter_library();
  }
  ~WatchedRequest() override { forget_unless_receiving(native()); }

  bool is_persistent() const override { return !is_pending() && native() != MPI_REQUEST_NULL; }
  bool has_message() const override { return !is_pending(); }

  void start(StartGroup& /*group*/) override {
    check_mpi(start_request(&native()), "MPI_Start");
    enter_library();
  }

  void cancel() override {
    if (!is_pending()) return;
    check_mpi(cancel_request(&native()), "MPI_Cancel");
  }

 private:
  const char* progress() const override { return "in MPI"; }

  bool finish(Batch& /*batch*/) override {
    int done = 0;
    MPI_Status status = empty_status();
    const int code = complete({Of::one, false, 1, &native(), &status, &done});
    set_status(status);
    check_mpi(code, "the MPI receive");
    return done != 0;
  }
};

}  // namespace

// A long wait of plain MPI's is nothing to report: the library may have no part in it.
int complete(Completion call) {
  if (const std::optional<int> code = call.of == Of::one ? complete_usual(call) : std::nullopt) return *code;
  Attempt attempt(call);
  for (Patience patience;; patience.pause_quietly()) {
    advance_background_work();
    if (attempt.make()) return attempt.conclude();
  }
}

OwnedRequest adopt_watched(MPI_Request native) { return std::make_unique<WatchedRequest>(native); }

}  // namespace gpuferry::drop_in
