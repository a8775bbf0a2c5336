#include "base/lifecycle.hpp"

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>

#include "base/abi.hpp"
#include "base/counters.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/mpi_says.hpp"
#include "base/settings.hpp"

namespace gpuferry {

std::atomic<bool> detail::awaits_finalize{false};
std::atomic<int64_t> detail::device_holds{0};

namespace {

using Release = void (*)();

struct Releases {
  std::mutex mutex;
  std::array<std::vector<Release>, static_cast<size_t>(FinalStage::devices) + 1> by_stage;
};

struct Lifecycle {
  std::recursive_mutex mutex;  // a release may reach an error handler, which may call the library
  int late_uses = 0;
  bool has_reported = false;
  std::atomic<bool> has_seen_world{false};
  std::atomic<bool> has_seen_session{false};
  std::atomic<bool> is_thread_multiple{false};
};

const std::string& abi_mismatch() {
  static const auto* const found = new std::string(find_abi_mismatch());
  return *found;
}

// Without MPI_Init, only a session can have made such a communicator.
bool is_of_session([[maybe_unused]] MPI_Comm comm) {
#ifdef MPI_SESSION_NULL
  return comm != MPI_COMM_NULL && comm != MPI_Comm{} && comm != MPI_COMM_WORLD && comm != MPI_COMM_SELF;
#else
  return false;
#endif
}

std::vector<Release> releases_of(FinalStage stage) {
  auto& releases = immortal<Releases>();
  const std::lock_guard lock(releases.mutex);
  return releases.by_stage[static_cast<size_t>(stage)];
}

void release_all(Lifecycle& state) {
  const auto attempt = [](Release release) {
    try {
      release();
    } catch (...) {  // the rest must still be released, and MPI must finalize
      print_line(concat("MPI_Finalize: ", current_error().what()));
    }
  };
  if (!std::exchange(state.has_reported, state.has_seen_world)) {
    attempt([] {
      if (Settings::of_process().enabled(Setting::report)) print_report();
    });
  }
  for (const FinalStage stage :
       {FinalStage::transfers, FinalStage::communicators, FinalStage::datatypes, FinalStage::devices}) {
    if (stage == FinalStage::devices && detail::device_holds != 0) return;
    for (const Release release : releases_of(stage)) attempt(release);
  }
}

int on_finalize(MPI_Comm /*comm*/, int /*key*/, void* /*value*/, void* /*extra*/) {
  if (detail::awaits_finalize.exchange(false) && has_world()) const MpiUse last;
  return MPI_SUCCESS;
}

void attach_to_world(Lifecycle& state) {
  int rank = 0;
  check_mpi(MPI_Comm_rank(MPI_COMM_WORLD, &rank), "MPI_Comm_rank");
  set_log_rank(rank);
  int threads = MPI_THREAD_MULTIPLE;
  check_mpi(MPI_Query_thread(&threads), "MPI_Query_thread");
  state.is_thread_multiple = threads == MPI_THREAD_MULTIPLE;
  if (threads != MPI_THREAD_MULTIPLE) count_messages_serially();
  int key = MPI_KEYVAL_INVALID;
  check_mpi(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr), "MPI_Comm_create_keyval");
  // If this very call comes from a delete callback of MPI_COMM_SELF, only MPI_COMM_WORLD can still tell of the end.
  for (MPI_Comm comm : {MPI_COMM_SELF, MPI_COMM_WORLD})
    check_mpi(MPI_Comm_set_attr(comm, key, nullptr), "MPI_Comm_set_attr");
  MPI_Comm_free_keyval(&key);
  state.has_seen_world = true;
  detail::awaits_finalize = true;
}

gpuferry_error error_of_class(int mpi_class) {
  constexpr std::array kArgumentClasses{MPI_ERR_BUFFER, MPI_ERR_COUNT,    MPI_ERR_TYPE,   MPI_ERR_TAG,
                                        MPI_ERR_COMM,   MPI_ERR_RANK,     MPI_ERR_ROOT,   MPI_ERR_OP,
                                        MPI_ERR_ARG,    MPI_ERR_TOPOLOGY, MPI_ERR_REQUEST};
  if (std::count(kArgumentClasses.begin(), kArgumentClasses.end(), mpi_class) != 0) return GPUFERRY_ERROR_ARGUMENT;
  if (mpi_class == MPI_ERR_TRUNCATE) return GPUFERRY_ERROR_TRUNCATED;
  return mpi_class == MPI_ERR_NO_MEM ? GPUFERRY_ERROR_NO_MEMORY : GPUFERRY_ERROR_MPI;
}

}  // namespace

bool detail::is_usable_late() {
  const auto& state = immortal<Lifecycle>();
  return (state.has_seen_world || state.has_seen_session) && !mpi_says(MPI_Finalized);
}

bool has_world() { return mpi_says(MPI_Initialized) && !mpi_says(MPI_Finalized) && abi_mismatch().empty(); }

bool has_thread_multiple() { return immortal<Lifecycle>().is_thread_multiple; }

bool MpiUse::begin(MPI_Comm comm) {
  if (!abi_mismatch().empty()) fail(GPUFERRY_ERROR_STATE, abi_mismatch());
  if (mpi_says(MPI_Finalized)) fail(GPUFERRY_ERROR_STATE, "called after MPI_Finalize");
  auto& state = immortal<Lifecycle>();
  const std::lock_guard lock(state.mutex);
  if (mpi_says(MPI_Initialized)) {
    if (!state.has_seen_world) attach_to_world(state);
    if (detail::awaits_finalize) return false;
  } else if (is_of_session(comm)) {
    state.has_seen_session = true;
  } else if (!state.has_seen_session || comm == MPI_COMM_WORLD || comm == MPI_COMM_SELF) {
    fail(GPUFERRY_ERROR_STATE, "called before MPI_Init, and before any call with a communicator of a session");
  }
  ++state.late_uses;
  return true;
}

void MpiUse::end() noexcept {
  auto& state = immortal<Lifecycle>();
  const std::lock_guard lock(state.mutex);
  if (state.late_uses == 1 && !detail::awaits_finalize && !mpi_says(MPI_Finalized)) release_all(state);
  --state.late_uses;
}

void at_finalize(FinalStage stage, void (*release)()) {
  auto& releases = immortal<Releases>();
  const std::lock_guard lock(releases.mutex);
  auto& known = releases.by_stage[static_cast<size_t>(stage)];
  if (std::find(known.begin(), known.end(), release) == known.end()) known.push_back(release);
}

Error mpi_error(int code, const char* call, const char* advice) {
  int mpi_class = MPI_ERR_OTHER;
  MPI_Error_class(code, &mpi_class);
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  const gpuferry_error error = error_of_class(mpi_class);
  const bool is_truncated = error == GPUFERRY_ERROR_TRUNCATED;
  const bool advises = advice != nullptr && (is_truncated || mpi_class == MPI_ERR_OTHER);
  return {error,
          concat(call, is_truncated ? ": the message was truncated" : " failed",
                 advises ? concat(". ", advice, ". MPI says") : "", ": ", text.data()),
          code, !std::exchange(handler_was_skipped, false)};
}

}  // namespace gpuferry
