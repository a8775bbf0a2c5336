// What receives, probes and completions give back when nothing fails. Rank 0 sends, and rank 1 takes notes.
#include "completions.hpp"

namespace transcript {
namespace {

// Of the messages, in bytes: an empty one, one that is no whole number of ints, and a long one.
constexpr int kLengths[] = {0, 7, 4 * kEager, 4 * kLong};
char room[4 * kLong + 8];

using Receive = void (*)(int source, int tag, MPI_Status* status);

void receive_in_one_call(int source, int tag, MPI_Status* status) {
  CALL(MPI_Recv(room, sizeof room, MPI_BYTE, source, tag, MPI_COMM_WORLD, status));
}

void receive_after_probes(int source, int tag, MPI_Status* status) {
  MPI_Status probed = marked_status();
  CALL(MPI_Probe(source, tag, MPI_COMM_WORLD, &probed));
  note(text_of(probed));
  int is_found = 0;
  probed = marked_status();
  CALL(MPI_Iprobe(source, tag, MPI_COMM_WORLD, &is_found, &probed));
  note(is_found, text_of(probed));
  CALL(MPI_Probe(source, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  receive_in_one_call(source, tag, status);
}

void receive_matched(int source, int tag, MPI_Status* status) {
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Status probed = marked_status();
  CALL(MPI_Mprobe(source, tag, MPI_COMM_WORLD, &message, &probed));
  note(text_of(probed), "is of no process", message == MPI_MESSAGE_NO_PROC);
  CALL(MPI_Mrecv(room, sizeof room, MPI_BYTE, &message, status));
  note("the message is null", message == MPI_MESSAGE_NULL);
}

void receive_matched_without_blocking(int source, int tag, MPI_Status* status) {
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  for (int is_found = 0; is_found == 0;)
    MPI_Improbe(source, tag, MPI_COMM_WORLD, &is_found, &message, MPI_STATUS_IGNORE);
  CALL(MPI_Imrecv(room, sizeof room, MPI_BYTE, &message, &request));
  CALL(MPI_Wait(&request, status));
}

void receive_in_exchange(int source, int tag, MPI_Status* status) {
  CALL(MPI_Sendrecv(nullptr, 0, MPI_BYTE, MPI_PROC_NULL, 0, room, sizeof room, MPI_BYTE, source, tag, MPI_COMM_WORLD,
                    status));
}

void receive_in_place(int source, int tag, MPI_Status* status) {
  CALL(MPI_Sendrecv_replace(room, sizeof room, MPI_BYTE, MPI_PROC_NULL, 0, source, tag, MPI_COMM_WORLD, status));
}

void receive_in_place_of_sent(int source, int tag, MPI_Status* status) {
  static char sent[sizeof room];
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(sent, sizeof sent, MPI_BYTE, rank, 77, MPI_COMM_WORLD, &request);
  CALL(MPI_Sendrecv_replace(room, sizeof room, MPI_BYTE, rank, 77, source, tag, MPI_COMM_WORLD, status));
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

void receive_every_length(Receive receive) {
  for (const int bytes : kLengths) {
    const harness::Bytes sent = harness::pattern(static_cast<size_t>(bytes), static_cast<uint64_t>(bytes));
    if (rank == 0) CALL(MPI_Send(sent.data(), bytes, MPI_BYTE, 1, bytes % 100, MPI_COMM_WORLD));
    if (rank != 1) continue;
    MPI_Status status = marked_status();
    receive(bytes == 7 ? 0 : MPI_ANY_SOURCE, bytes == 0 ? 0 : MPI_ANY_TAG, &status);
    note(text_of(status), "the data is", harness::Bytes(room, room + bytes) == sent ? "right" : "WRONG");
  }
  MPI_Status status = marked_status();
  receive(MPI_PROC_NULL, 5, &status);
  note(text_of(status));
  MPI_Barrier(MPI_COMM_WORLD);
}

void complete_receives(int way, bool is_persistent) {
  const int sources[] = {0, MPI_ANY_SOURCE, 0};
  std::vector<MPI_Request> requests(std::size(sources) + 1, MPI_REQUEST_NULL);
  for (int index = 0; rank == 1 && index < 3; ++index) {
    (is_persistent ? MPI_Recv_init : MPI_Irecv)(room + 100 * index, 100, MPI_BYTE, sources[index], index / 2,
                                                MPI_COMM_WORLD, &requests[index + 1]);
  }
  for (int round = 0; round < (is_persistent ? 2 : 1); ++round) {
    if (rank == 1 && is_persistent) CALL(MPI_Startall(3, &requests[1]));
    MPI_Barrier(MPI_COMM_WORLD);
    for (int index = 0; rank == 0 && index < 3; ++index)
      MPI_Send(room, kLengths[(index + round) % 3], MPI_BYTE, 1, index / 2, MPI_COMM_WORLD);
    flush_messages(MPI_COMM_WORLD);
    if (rank == 1) complete(way, requests);
  }
  if (rank != 1) return;
  complete(way, requests);  // now null or inactive
  for (int index = 1; is_persistent && index < 4; ++index) CALL(MPI_Request_free(&requests[index]));
}

// Requests that need no peer: from no process, never started, and cancelled.
void complete_alone(int way) {
  std::vector<MPI_Request> requests(1);
  MPI_Irecv(room, 1, MPI_INT, MPI_PROC_NULL, 3, MPI_COMM_WORLD, requests.data());
  complete(way, requests);
  MPI_Send_init(room, 1, MPI_INT, 0, 3, MPI_COMM_WORLD, requests.data());
  complete(way, requests);
  CALL(MPI_Request_free(requests.data()));

  MPI_Irecv(room, 1, MPI_INT, MPI_ANY_SOURCE, 3, MPI_COMM_WORLD, requests.data());
  int is_done = 0;
  MPI_Status status = marked_status();
  CALL(MPI_Test(requests.data(), &is_done, &status));
  note("is done", is_done);
  CALL(MPI_Cancel(requests.data()));
  CALL(MPI_Wait(requests.data(), &status));
  MPI_Test_cancelled(&status, &is_done);
  note("is cancelled", is_done);
  requests.clear();
  requests.reserve(1);
  if (way == 3 || way == 4) complete(way, requests);
}

void complete_empty_sends(int way) {
  for (const auto post : {MPI_Isend, MPI_Issend, MPI_Send_init}) {
    std::vector<MPI_Request> requests(1);
    post(room, 0, MPI_INT, rank, 6, MPI_COMM_WORLD, requests.data());
    for (int round = 0; round < (post == MPI_Send_init ? 2 : 1); ++round) {
      if (post == MPI_Send_init) CALL(MPI_Start(requests.data()));
      receive_in_one_call(rank, 6, MPI_STATUS_IGNORE);
      complete(way, requests);
    }
    if (post == MPI_Send_init) CALL(MPI_Request_free(requests.data()));
  }
}

void complete_generalized(int way) {
  const auto query = [](void* /*state*/, MPI_Status* status) {
    note("the request is queried");
    status->MPI_SOURCE = 41;
    status->MPI_TAG = 42;
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_BYTE, 0);
  };
  const auto release = [](void* /*state*/) {
    note("the request is released");
    return MPI_SUCCESS;
  };
  std::vector<MPI_Request> requests(2);
  MPI_Grequest_start(
      query, release, [](void* /*state*/, int /*is_complete*/) { return MPI_SUCCESS; }, nullptr, requests.data());
  MPI_Grequest_complete(requests[0]);
  if (rank == 1) MPI_Irecv(room, 1, MPI_INT, 0, 4, MPI_COMM_WORLD, &requests[1]);
  if (rank != 1) requests.pop_back();
  if (rank == 0) MPI_Send(nullptr, 0, MPI_INT, 1, 4, MPI_COMM_WORLD);
  flush_messages(MPI_COMM_WORLD);
  complete(way, requests);
}

}  // namespace

void statuses() {
  for (const Receive receive :
       {receive_in_one_call, receive_after_probes, receive_matched, receive_matched_without_blocking,
        receive_in_exchange, receive_in_place, receive_in_place_of_sent}) {
    receive_every_length(receive);
  }
  for (int way = 0; way < kCompletions; ++way) {
    complete_receives(way, false);
    complete_receives(way, true);
    complete_alone(way);
    complete_empty_sends(way);
    complete_generalized(way);
  }
}

}  // namespace transcript
