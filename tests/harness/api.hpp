// What tests of the C interface have in common.
#pragma once

#include "harness/operand.hpp"
#include "harness/routes.hpp"

// Checks a call's code, and that its message holds `word`.
#define CHECK_ERROR(code, word, ...) CHECK(harness::unexpected((__VA_ARGS__), GPUFERRY_ERROR_##code, word) == "")

namespace harness {

constexpr gpuferry_memory kHost = GPUFERRY_MEMORY_HOST;
constexpr gpuferry_memory kDevice = GPUFERRY_MEMORY_DEVICE;
inline const gpuferry_stream kReady = GPUFERRY_STREAM_NONE;  // NOLINT(misc-misplaced-const)

// Ints in a message that is small for every MPI and protocol, and in one that is not.
constexpr int kFew = 24;
constexpr int kMany = 40000;

// Whether MPI may complete a receive into this memory after it has told the sender, and after later messages.
inline bool may_complete_late(gpuferry_memory kind) {
  return kind != kHost && kind != GPUFERRY_MEMORY_PINNED && !is_emulated() &&
         mpi_takes(GPUFERRY_OPERATION_POINT_TO_POINT, kDevice);
}

// Sizes and rounds are cut short unless TEST_FULL=1.
inline int scaled(int brief, int full) { return option("TEST_FULL", 0) != 0 ? full : brief; }

// Seeds for what this rank sends in a round, what the previous rank sends, and what is never sent.
inline uint64_t seed_of(int rank, int round) {
  return static_cast<uint64_t>(round) * 1024 + static_cast<uint64_t>(rank);
}
inline uint64_t mine(int round = 0) { return seed_of(world_rank(), round); }
inline uint64_t theirs(int round = 0) { return seed_of(previous_rank(), round); }
constexpr uint64_t kStale = ~uint64_t{1};

std::string unexpected(int code, int expected, const std::string& word);

int class_of(int code);  // MPI's class of one of its error codes
int count_in(const MPI_Status& status, MPI_Datatype type);
bool is_cancelled(const MPI_Status& status);

// Sends to the next rank and receives from the previous one, without blocking calls.
MPI_Status pass_on(const Operand& out, const Operand& in, MPI_Comm comm, gpuferry_stream stream = kReady, int tag = 0);

// The same, but no send is waited for until all messages have arrived. Only a send that is waited for is spilled, so
// the protocol does not depend on how soon the receiver runs. Collective.
void pass_on_without_spill(const Operand& out, const Operand& in, MPI_Comm comm);

// For what gpuferry does only while nothing disturbs it, such as fusing launches, which a helper thread that wakes
// late may split. Repeats `attempt` until it is true on all ranks at once, at most 50 times. Collective.
bool holds_when_undisturbed(const std::function<bool()>& attempt);

// Whether a route can be given this operand, and would finish with it in good time.
bool suits(const Route& route, gpuferry_memory kind, const Shape& shape);

struct Case {
  const Route& route;
  MPI_Comm comm;
  gpuferry_memory kind;
  const Shape& shape;
};

// For each route: host and device memory, small and large, dense and spaced.
void for_each_case(const std::function<void(const Case&)>& body);

// A setting of the process, until the end of the scope.
class Setting {
 public:
  Setting(const char* name, const char* value) : name_(name) { OK(gpuferry_set(name, value)); }
  ~Setting() { gpuferry_set(name_, nullptr); }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;

 private:
  const char* name_;
};

// MPI_COMM_WORLD and MPI_COMM_SELF return errors until the end of the scope.
struct ReturningErrors {
  ReturningErrors() { set(MPI_ERRORS_RETURN); }
  ~ReturningErrors() { set(MPI_ERRORS_ARE_FATAL); }
  static void set(MPI_Errhandler handler);
};

// For threads, which cannot use Catch2: throws unless `error` is empty.
void expect_none(const std::string& error);

// A thread that fails may leave the others waiting, so its error ends the job.
void on_threads(int count, const std::function<void(int thread)>& body);

// What `action` writes to standard error.
std::string standard_error_of(const std::function<void()>& action);

inline bool contains(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

}  // namespace harness
