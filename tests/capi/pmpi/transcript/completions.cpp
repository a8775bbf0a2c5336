#include "completions.hpp"

namespace transcript {
namespace {

void complete_each(int way, std::vector<MPI_Request>& requests) {
  for (MPI_Request& request : requests) {
    MPI_Status status = marked_status();
    int code = MPI_SUCCESS;
    for (int is_done = 0; is_done == 0 && code == MPI_SUCCESS; is_done |= way == 0 ? 1 : 0) {
      status = marked_status();
      code = way == 0   ? MPI_Wait(&request, &status)
             : way == 1 ? MPI_Test(&request, &is_done, &status)
                        : MPI_Request_get_status(request, &is_done, &status);
    }
    note("gives", class_of(code), text_of(status));
    if (way == 2) CALL(MPI_Wait(&request, MPI_STATUS_IGNORE));
  }
}

void complete_all(bool blocks, std::vector<MPI_Request>& requests) {
  const int count = static_cast<int>(requests.size());
  std::vector<MPI_Status> statuses;
  int code = MPI_SUCCESS;
  for (int are_done = 0; are_done == 0 && code == MPI_SUCCESS; are_done |= blocks ? 1 : 0) {
    statuses.assign(requests.size(), marked_status());
    code = blocks ? MPI_Waitall(count, requests.data(), statuses.data())
                  : MPI_Testall(count, requests.data(), &are_done, statuses.data());
  }
  note("gives", class_of(code));
  for (const MPI_Status& status : statuses) note(text_of(status));
}

void complete_any(bool blocks, std::vector<MPI_Request>& requests) {
  const int count = static_cast<int>(requests.size());
  for (int index = 0, reports = 0; index != MPI_UNDEFINED && reports <= count; ++reports) {
    MPI_Status status = marked_status();
    int code = MPI_SUCCESS;
    for (int is_done = 0; is_done == 0 && code == MPI_SUCCESS; is_done |= blocks ? 1 : 0) {
      status = marked_status();
      code = blocks ? MPI_Waitany(count, requests.data(), &index, &status)
                    : MPI_Testany(count, requests.data(), &index, &is_done, &status);
    }
    note("gives", class_of(code), "at", index, text_of(status));
  }
}

void complete_some(bool blocks, std::vector<MPI_Request>& requests) {
  const int count = static_cast<int>(requests.size());
  std::vector<int> indices(requests.size());
  for (int done = 0, reports = 0; done != MPI_UNDEFINED && reports <= count; reports += done) {
    std::vector<MPI_Status> statuses(requests.size(), marked_status());
    const int code =
        (blocks ? MPI_Waitsome : MPI_Testsome)(count, requests.data(), &done, indices.data(), statuses.data());
    if (done != 0) note("gives", class_of(code), "for", done);
    for (int entry = 0; entry < done; ++entry) note("at", indices[entry], text_of(statuses[entry]));
  }
}

}  // namespace

void complete(int way, std::vector<MPI_Request>& requests) {
  constexpr const char* kNames[kCompletions] = {"Wait",    "Test",    "Request_get_status", "Waitall", "Testall",
                                                "Waitany", "Testany", "Waitsome",           "Testsome"};
  note("by", kNames[way]);
  if (way < 3) {
    complete_each(way, requests);
  } else {
    (way < 5 ? complete_all : way < 7 ? complete_any : complete_some)(way % 2 == 1, requests);
  }
  for (MPI_Request request : requests) note(request == MPI_REQUEST_NULL ? "is null" : "is left");
}

void flush_messages(MPI_Comm comm) {
  constexpr int kTag = 999;
  int word = 0;
  if (rank == 0) MPI_Send(&word, 1, MPI_INT, 1, kTag, comm);
  if (rank == 1) MPI_Recv(&word, 1, MPI_INT, 0, kTag, comm, MPI_STATUS_IGNORE);
}

}  // namespace transcript
