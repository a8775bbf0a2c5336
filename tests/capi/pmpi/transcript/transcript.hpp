// A plain MPI program that writes down what it sees, for comparing runs with and without the drop-in library.
// It does not link gpuferry. Nothing that it writes depends on timing, or is left undefined by MPI.
#pragma once

#include <sstream>

#include "harness/operand.hpp"
#include "harness/world.hpp"

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define HAS_SESSIONS
#endif

// Makes a call, and notes its text and its error class.
#define CALL(...) transcript::note(#__VA_ARGS__, "gives", transcript::class_of(__VA_ARGS__))

namespace transcript {

inline int rank = 0;
inline gpuferry_memory memory = GPUFERRY_MEMORY_HOST;  // of each Data

void write_line(const std::string& line);

void note(const auto&... words) {
  std::ostringstream line;
  ((line << words << ' '), ...);
  write_line(line.str());
}

int class_of(int code);

// One whose fields show whether a call has set them.
MPI_Status marked_status();
std::string text_of(const MPI_Status& status);

// Ints that every MPI sends at once, and ints that none does.
constexpr int kEager = 8;
constexpr int kLong = 50000;

// The buffer of one message, which both ends know by its label. It starts with that message's data if `sender` is this
// rank.
class Data {
 public:
  Data(int sender, int label, int ints = kLong);

  void* address() const { return operand_.address(); }
  const harness::Shape& shape() const { return operand_.shape(); }
  void note_arrival();

 private:
  int sender_;
  int label_;
  harness::Operand operand_;
};

// A long message and an empty one, with one tag, to the next rank of the communicator.
void pass_on(MPI_Comm comm, int label);

// On host memory, between ranks 0 and 1.
void statuses();
void errors();
void objects();

// Legal programs that end only if MPI's rules of progress hold, on three ranks.
void progress();
void communicators();
void leave_work_to_finalize();
void session();

}  // namespace transcript
