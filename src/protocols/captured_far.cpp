#include "protocols/captured_far.hpp"

namespace gpuferry {
namespace {

constexpr std::array<char, 2> kAnswers{0, 1};

void cancel_and_free(MPI_Request& receive) {
  if (receive == MPI_REQUEST_NULL) return;
  MPI_Cancel(&receive);
  MPI_Wait(&receive, MPI_STATUS_IGNORE);
}

}  // namespace

FarCapturedWriter::FarCapturedWriter(std::shared_ptr<Fabric> fabric, const Envelope& to, Region region,
                                     const Capture& capture)
    : CapturedSend(fabric->runtime()->node, to, std::move(region), capture),
      fabric_(std::move(fabric)),
      comm_(fabric_->pipelines()) {
  protocol_ = Protocol::pipelined;
  try {
    if (region_.bytes > INT32_MAX)
      fail(GPUFERRY_ERROR_UNSUPPORTED, "a graph cannot hold a message of 2 GiB or more to another node");
    if (!failure) room_ = capture.device->pinned_pool().acquire(static_cast<size_t>(region_.bytes));
  } catch (...) {
    note_failure(current_error());
  }
}

void FarCapturedWriter::issue(uint64_t context, int /*rank*/) {
  take_flags();
  ticket_ = {context,
             region_.bytes,
             region_.bytes,
             to_.tag,
             fabric_->reserve_chunk_tag(),
             failure ? FarKind::not_captured_after_all : FarKind::captured};
  check_mpi(MPI_Isend(&ticket_, sizeof ticket_, MPI_BYTE, to_.peer, FarTicket::kTag, comm_, &announcing_), "MPI_Isend");
  note_mpi(MPI_Irecv(&answer_, 1, MPI_CHAR, to_.peer, ticket_.chunk_tag + 1, comm_, &hearing_), "MPI_Irecv", *this);
  proxied_.emplace(fabric_, 0);
  enlist();
}

FlagWait FarCapturedWriter::wait_for_room() {
  return {flags_->flags + kEmpty, nullptr, "send to", to_.peer, to_.tag, [this] { return receiver_is_gone_; }};
}

void FarCapturedWriter::hear(Round& round) {
  if (MPI_Status status; hearing_ == MPI_REQUEST_NULL || !is_complete(hearing_, *this, status)) return;
  round.has_moved = true;
  if (answer_ == 0) {
    receiver_is_gone_ = true;
    if (!is_taken_) note_failure(refusal());
    return;
  }
  is_taken_ = true;
  note_mpi(MPI_Irecv(&answer_, 1, MPI_CHAR, to_.peer, ticket_.chunk_tag + 1, comm_, &hearing_), "MPI_Irecv", *this);
}

// The sends are synchronous, so that a graph that is far ahead is held back.
void FarCapturedWriter::send(Round& round) {
  if (sending_ != MPI_REQUEST_NULL) {
    if (MPI_Status status; !is_complete(sending_, *this, status)) return;
    if (!receiver_is_gone_) raise_on_host(flags_->flags.on_host[kEmpty]);
    round.has_moved = true;
  }
  // Asked first, since the graph raises its last flag before it ends.
  const bool is_over = is_out_of_use() || receiver_is_gone_ || Proxied::is_finalizing();
  if (has_sent_end_) return;
  const bool has_data = lower_on_host(flags_->flags.on_host[kFull]) && !receiver_is_gone_;
  if (!has_data && !is_over) return;
  has_sent_end_ = !has_data;
  round.has_moved = true;
  note_mpi((has_data ? MPI_Issend : MPI_Isend)(room_.data(), has_data ? static_cast<int>(region_.bytes) : 0, MPI_BYTE,
                                               to_.peer, ticket_.chunk_tag, comm_, &sending_),
           "MPI_Isend", *this);
}

Task::Next FarCapturedWriter::advance(Round& round) {
  if (!proxied_) return Next::sleep;
  if (!round.may_call_mpi()) return Next::again;
  hear(round);
  if (work_ != nullptr && work_->failure) note_failure(*work_->failure);
  if (failure || (work_ != nullptr && counts_as_taken())) conclude();
  if (is_taken_) send(round);
  const bool is_quiet = sending_ == MPI_REQUEST_NULL && (has_sent_end_ || !is_taken_);
  if (Proxied::is_finalizing() && is_quiet) cancel_and_free(hearing_);
  if (MPI_Status status; !is_quiet || hearing_ != MPI_REQUEST_NULL || !is_complete(announcing_, *this, status))
    return Next::again;
  if (!is_done() && is_taken_ && !Proxied::is_finalizing()) return Next::again;  // it may still go into its graph
  if (!is_done()) note_failure(refusal());
  conclude();
  receiver_is_gone_ = true;
  fabric_->release_chunk_tag(ticket_.chunk_tag);
  fabric_ = nullptr;
  proxied_.reset();
  return Next::sleep;
}

FarCapturedReader::FarCapturedReader(std::shared_ptr<Fabric> fabric, const Destination& to,
                                     const Announcement& announcement, Device* device)
    : fabric_(*fabric), proxied_(std::in_place, std::move(fabric), 0), to_(to), from_(announcement), device_(device) {
  is_enqueueable = true;
  protocol = Protocol::pipelined;
  if (device == nullptr) to_.task.note_failure(captured_at_one_end(to_.source, false));
  if (from_.kind != FarKind::captured) to_.task.note_failure(sender_could_not_capture(to_.source));
}

void FarCapturedReader::answer(bool takes) {
  note_mpi(MPI_Isend(&kAnswers[takes ? 1 : 0], 1, MPI_CHAR, to_.source, from_.chunk_tag + 1, fabric_.pipelines(),
                     &answering_.at(answers_++)),
           "MPI_Isend", to_.task);
}

void FarCapturedReader::take_ticket() {
  flags_ = fabric_.runtime()->node.stream_flags().take(2, own_flags_);
  raise_on_host(flags_->flags.on_host[CapturedSend::kEmpty]);
  source = {room_.data(), Link::bus,
            FlagWait{flags_->flags + CapturedSend::kFull, nullptr, "receive from", to_.source, to_.tag,
                     [this] { return sender_is_gone_; }},
            flags_->flags + CapturedSend::kEmpty};
  answer(true);
}

// Once its graph is gone, it takes what is still on its way, up to the end.
void FarCapturedReader::receive(Round& round, bool is_gone) {
  if (receiving_ == MPI_REQUEST_NULL) {
    if (!lower_on_host(flags_->flags.on_host[CapturedSend::kEmpty]) && !is_gone) return;
    note_mpi(MPI_Irecv(room_.data(), static_cast<int>(from_.bytes), MPI_BYTE, to_.source, from_.chunk_tag,
                       fabric_.pipelines(), &receiving_),
             "MPI_Irecv", to_.task);
  }
  MPI_Status status{};
  if (!is_complete(receiving_, to_.task, status)) return;
  int bytes = 0;
  MPI_Get_count(&status, MPI_BYTE, &bytes);
  sender_is_gone_ = bytes == 0;
  if (!sender_is_gone_) raise_on_host(flags_->flags.on_host[CapturedSend::kFull]);
  round.has_moved = true;
}

bool FarCapturedReader::advance(Round& round) {
  if (!proxied_) return work == nullptr || work->has_ended;
  if (!round.may_call_mpi()) return false;
  Task& task = to_.task;
  if (answers_ == 0 && !task.failure && room_.data() == nullptr) {
    round.add_chore(task, [this] {
      own_flags_ = fabric_.runtime()->prepare_for_streams(*device_);
      if (own_flags_ == nullptr) fail_without_flags();
      room_ = device_->pinned_pool().acquire(static_cast<size_t>(from_.bytes));
    });
    return false;
  }
  if (answers_ == 0) task.failure ? answer(false) : take_ticket();
  if (source) {
    const bool is_gone = (work != nullptr ? work->has_ended : task.failure.has_value()) || Proxied::is_finalizing();
    if (is_gone && answers_ == 1) answer(false);
    if (!sender_is_gone_) receive(round, is_gone);
    if (Proxied::is_finalizing()) cancel_and_free(receiving_);
    if (!is_gone || !(sender_is_gone_ || Proxied::is_finalizing())) return false;
    sender_is_gone_ = true;
  }
  for (MPI_Request& request : answering_) {
    if (MPI_Status status; !is_complete(request, task, status)) return false;
  }
  proxied_.reset();
  return work == nullptr || work->has_ended;
}

}  // namespace gpuferry
