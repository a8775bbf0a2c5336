// test_transcript FOLDER host|device PART: each rank writes its transcript to a file in FOLDER. The parts are
//   calls     statuses, errors and objects
//   progress  programs that could hang
//   session   the same with a session and no MPI_Init
//   stay      prints its process id, exchanges data, says so, and waits to be killed
#include <unistd.h>

#include <fstream>
#include <iostream>

#include "transcript.hpp"

namespace transcript {
namespace {

std::string folder;

// Jobs with different seeds send different data, and write the same transcript.
uint64_t seed_of(int sender, int label) {
  return static_cast<uint64_t>(harness::option("TEST_SEED", 0) << 32) + static_cast<uint64_t>(label * 16 + sender);
}

void stay() {
  pass_on(MPI_COMM_WORLD, 0);
  Data data(0, 1);
  MPI_Bcast(TRIPLE(data), 0, MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, TRIPLE(data), MPI_BXOR, MPI_COMM_WORLD);
  MPI_Request unreceived = MPI_REQUEST_NULL;
  MPI_Isend(TRIPLE(data), harness::next_rank(), 0, MPI_COMM_WORLD, &unreceived);
  MPI_Barrier(MPI_COMM_WORLD);
  std::cout << "exchanged\n" << std::flush;
  pause();
}

void run_in_world(const std::string& part) {
  if (part == "stay") return stay();
  if (part == "calls") {
    statuses();
    // With threads, MPICH aborts if a handler calls it, and Open MPI's Waitall hangs on a request that has failed.
    if (!harness::has_threads()) errors();
    return objects();
  }
  if (part != "progress") throw std::invalid_argument("there is no part " + part);
  progress();
  communicators();
  leave_work_to_finalize();
}

}  // namespace

// Never closed, since callbacks write to it in MPI_Finalize.
void write_line(const std::string& line) {
  static auto* const file = new std::ofstream(folder + "/" + std::to_string(rank));
  *file << line << '\n' << std::flush;
}

int class_of(int code) {
  if (code != MPI_SUCCESS) MPI_Error_class(code, &code);
  return code;
}

MPI_Status marked_status() {
  MPI_Status status{};
  status.MPI_SOURCE = status.MPI_TAG = -77;
  status.MPI_ERROR = MPI_ERR_INTERN;
  return status;
}

std::string text_of(const MPI_Status& status) {
  int ints = 0;
  int bytes = 0;
  int is_cancelled = 0;
  MPI_Get_count(&status, MPI_INT, &ints);
  MPI_Get_elements(&status, MPI_BYTE, &bytes);
  MPI_Test_cancelled(&status, &is_cancelled);
  std::ostringstream text;
  text << "{source " << status.MPI_SOURCE << ", tag " << status.MPI_TAG << ", error " << class_of(status.MPI_ERROR)
       << ", ints " << ints << ", bytes " << bytes << ", cancelled " << is_cancelled << "}";
  return text.str();
}

Data::Data(int sender, int label, int ints)
    : sender_(sender),
      label_(label),
      operand_(memory, harness::dense_ints(ints), sender == rank ? seed_of(sender, label) : ~uint64_t{0}) {}

void Data::note_arrival() {
  const std::string error = operand_.error_after(harness::payload(shape(), seed_of(sender_, label_)));
  note("data", label_, "of rank", sender_, error.empty() ? "is right" : "is WRONG: " + error);
}

void pass_on(MPI_Comm comm, int label) {
  int own = 0;
  int size = 0;
  MPI_Comm_rank(comm, &own);
  MPI_Comm_size(comm, &size);
  const int to = (own + 1) % size;
  const int from = (own + size - 1) % size;
  int sender = rank;
  MPI_Sendrecv_replace(&sender, 1, MPI_INT, to, 1, from, 1, comm, MPI_STATUS_IGNORE);
  const Data out(rank, label);
  Data in(sender, label);
  MPI_Request requests[2];
  MPI_Isend(nullptr, 0, MPI_INT, to, 0, comm, &requests[0]);
  MPI_Isend(TRIPLE(out), to, 0, comm, &requests[1]);
  for (MPI_Request& request : requests) {
    MPI_Status status = marked_status();
    MPI_Recv(TRIPLE(in), from, 0, comm, &status);
    note(text_of(status));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  in.note_arrival();
}

}  // namespace transcript

int main(int count, char** words) {
  using namespace transcript;
  if (count != 4) return 2;
  folder = words[1];
  const std::string part = words[3];
  if (part == "stay") std::cout << "process " + std::to_string(getpid()) + "\n" << std::flush;
  if (std::string(words[2]) == "device") {
    if (!harness::load_runtime()) return harness::kSkipped;
    memory = GPUFERRY_MEMORY_DEVICE;
  }
  if (part == "session") {
    session();
  } else {
    harness::start_mpi(count, words);
    rank = harness::world_rank();
    run_in_world(part);
    MPI_Finalize();
  }
  note("the end");
}
