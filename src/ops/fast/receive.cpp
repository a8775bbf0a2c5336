#include "ops/fast/receive.hpp"

#include "backends/confined_receive.hpp"
#include "base/log.hpp"
#include "base/names.hpp"
#include "protocols/captured_far.hpp"
#include "protocols/pipeline.hpp"
#include "protocols/reader.hpp"
#include "request/late_errors.hpp"
#include "request/progress.hpp"

namespace gpuferry::fast {
namespace {

constexpr int64_t kBounceChunk = 1 << 20;

bool is_of_captured_send(const Announcement& announcement) {
  if (announcement.peer != nullptr) return announcement.peer->board().ticket(announcement.ticket).is_captured;
  return announcement.kind == FarKind::captured || announcement.kind == FarKind::not_captured_after_all;
}

// The data itself has come, into room other than the receive's buffer.
class PlainDelivery final : public Delivery {
 public:
  PlainDelivery(const Destination& to, const Reach& room, int64_t bytes)
      : to_(to),
        copier_(
            to.region, ChunkCopier::Direction::unpack, bytes,
            {room, is_in_one_copy(to.region, room) ? bytes : chunk_size_for(to.region.host_side(), bytes, kBounceChunk),
             INT32_MAX},
            nullptr) {
    is_enqueueable = room.kind != Reach::Kind::pageable;
    if (is_enqueueable) source = {room.address, room.kind == Reach::Kind::device ? Link::device : Link::bus};
  }

  const char* state() const override { return "received, and waiting for its GPU"; }

  bool advance(Round& round) override {
    if (work != nullptr) return work->has_ended;
    if (to_.is_for_stream && is_enqueueable && !to_.task.failure) return false;
    if (round.has_passed(to_.ready, to_.task)) {
      is_enqueueable = false;
      copier_.advance(round, to_.task, copier_.chunks());
    }
    return copier_.is_complete() || (to_.task.failure && copier_.is_idle());
  }

 private:
  static bool is_in_one_copy(const Region& region, const Reach& room) {
    return region.device() == nullptr || room.kind != Reach::Kind::pageable;
  }

  Destination to_;
  ChunkCopier copier_;
};

}  // namespace

// The engine's part of a receive. The request keeps the channel until this is done.
class Receive final : public Task, public PostedReceive, public Enqueueable {
 public:
  Receive(Channel& channel, const Address& from, Region buffer)
      : PostedReceive(from.envelope), region(std::move(buffer)), channel_(channel), endpoint_(from.endpoint) {}

  void take_room(bool must_not_wait);
  void post(const Probed* probed);
  void note_completion(int code, const MPI_Status& completed);
  void deliver(const Announcement* announcement) override;

  // Whether MPI can complete it only while its device is current.
  bool needs_device() const { return device_for_mpi_ != nullptr; }
  const char* state() const { return delivery_ != nullptr ? delivery_->state() : "not yet matched"; }
  Next advance(Round& round) override;

  bool is_ready() const override;
  bool give_work(StreamSteps& steps) override;
  void note_enqueued(const SharedStreamWork& work) override;
  void leave() override { is_for_stream = false; }

  Capture capture;
  bool is_for_stream = false;
  MPI_Comm blamed = MPI_COMM_NULL;  // for a failure once the stream has it
  Region region;
  SharedFence ready;
  std::atomic<bool> is_awaited{false};
  MPI_Request native = MPI_REQUEST_NULL;
  bool is_being_cancelled = false;

  // Once it is done.
  MPI_Status status{};
  int64_t bytes = 0;
  bool is_cancelled = false;
  Protocol protocol = Protocol::whole;
  bool is_zero_copy = false;

 private:
  void test() override;
  void deliver_plain();
  void deliver_ticket(const Announcement& announcement);
  Destination destination() {
    return {*this, region, ready, status.MPI_SOURCE, status.MPI_TAG, is_awaited, is_for_stream};
  }
  void check_capture(const Announcement* announcement);
  bool may_get_ticket(int source) const;

  Channel& channel_;
  Endpoint& endpoint_;
  Semaphores semaphores_;
  Block room_;  // empty if MPI writes the buffer itself
  Reach::Kind room_kind_ = Reach::Kind::pageable;
  Device* device_for_mpi_ = nullptr;
  Side side_{};  // for the capture's kernels
  std::optional<Announcement> probed_;
  std::unique_ptr<Delivery> delivery_;
};

bool Receive::may_get_ticket(int source) const {
  if (source == MPI_ANY_SOURCE) return channel_.is_one_node() || channel_.has_pipelines();
  return channel_.kind_of_empty_message(source) != Match::Kind::plain;
}

// Where a ticket is likely, the room is pageable memory, which costs nothing while it is not touched.
void Receive::take_room(bool must_not_wait) {
  if (capture && region.bytes != 0) {
    room_ = host_pool().acquire(static_cast<size_t>(region.bytes));
    try {
      require_capturable(region, capture);
      side_ = region.side_on(*capture.device);
      if (channel_.fabric->runtime() != nullptr) channel_.node().say_in_use(*capture.device);
    } catch (const Error& error) {
      note_failure(error);  // it is still matched, so that the sender learns of it
    }
    return;
  }
  Device* const device = region.device();
  const int source = wanted().peer;
  if (device != nullptr && channel_.fabric->runtime() != nullptr) {
    semaphores_ = channel_.node().semaphores_of(*device);
    channel_.fabric->runtime()->helper.start();
  }
  const bool is_long = region.bytes > channel_.terms.inline_limit;
  if (const Peer* const sender = is_long ? channel_.peer(source) : nullptr)
    sender->tell_where_received(device == nullptr);
  const bool expects_ticket =
      device != nullptr && is_long && may_get_ticket(source) && !endpoint_.expects_data.load(std::memory_order_relaxed);
  if (expects_ticket && !is_left_to_mpi(channel_, region, source)) {
    room_ = host_pool().acquire(static_cast<size_t>(region.bytes));
    return;
  }
  gpuferry_backend backend =
      expects_ticket ? GPUFERRY_BACKEND_DIRECT
                     : backend_for(*channel_.settings, region, source == MPI_ANY_SOURCE || source == channel_.rank);
  if (backend == GPUFERRY_BACKEND_HOST) return;
  if (backend == GPUFERRY_BACKEND_DIRECT && must_not_wait)
    backend = region.place.kind() == GPUFERRY_MEMORY_DEVICE ? GPUFERRY_BACKEND_PACKED : GPUFERRY_BACKEND_STAGED;
  if (backend != GPUFERRY_BACKEND_DIRECT) {
    Route route{backend, ""};
    room_ = acquire_or_step_down(device, route, region.bytes);
    backend = route.backend;
  }
  if (device == nullptr) return;
  room_kind_ = backend == GPUFERRY_BACKEND_STAGED ? Reach::Kind::pinned : Reach::Kind::device;
  if (backend != GPUFERRY_BACKEND_STAGED) device_for_mpi_ = device;
}

void Receive::post(const Probed* probed) {
  MpiBuffer room(room_.data() != nullptr ? room_.data() : region.base, region.bytes, MPI_BYTE);
  if (room_.data() != nullptr && !needs_device()) {
    if (std::optional<MpiBuffer> confined = confined_receive(room_, MPI_BYTE)) room = std::move(*confined);
  }
  const OptionalScope scope(device_for_mpi_);
  const Engine::Lock lock = engine().lock();
  if (probed == nullptr) {
    check_mpi(MPI_Irecv(room.address, room.count, room.type, wanted().peer, wanted().tag, endpoint_.comm, &native),
              "MPI_Irecv");
    return endpoint_.inbox->post(*this);
  }
  check_mpi(MPI_Imrecv(room.address, room.count, room.type, probed->handle, &native), "MPI_Imrecv");
  probed_ = probed->announcement;
  engine().activate(*this);
}

void Receive::test() {
  int done = 0;
  MPI_Status completed{};
  int code = MPI_SUCCESS;
  try {
    const OptionalScope scope(device_for_mpi_);
    code = MPI_Test(&native, &done, &completed);
  } catch (const Error& lost_context) {
    note_failure(lost_context);
    code = MPI_Test(&native, &done, &completed);
  }
  if (code != MPI_SUCCESS || done != 0) note_completion(code, completed);
}

void Receive::note_completion(int code, const MPI_Status& completed) {
  status = completed;
  Match match{{status.MPI_SOURCE, status.MPI_TAG}, Match::Kind::plain};
  int cancelled = 0;
  if (code != MPI_SUCCESS) {
    note_failure(mpi_error(code, "the MPI receive"));
  } else if (is_being_cancelled && MPI_Test_cancelled(&status, &cancelled) == MPI_SUCCESS && cancelled != 0) {
    is_cancelled = true;
  } else if (bytes = bytes_in(status); bytes == 0) {
    match.kind = channel_.kind_of_arrival(match.envelope);
  }
  set_match(match);
}

void Receive::deliver(const Announcement* announcement) {
  if (announcement != nullptr) bytes = announcement->bytes;
  if (bytes > region.bytes) {
    note_failure({GPUFERRY_ERROR_TRUNCATED,
                  concat("the message was truncated: rank ", status.MPI_SOURCE, " sent ", bytes,
                         " bytes to a receive of ", region.bytes),
                  MPI_ERR_TRUNCATE});
  }
  if (capture && bytes != 0) check_capture(announcement);
  protocol = channel_.plain_protocol(bytes);
  if (region.device() != nullptr && protocol == Protocol::whole && may_get_ticket(status.MPI_SOURCE))
    endpoint_.expects_data.store(announcement == nullptr, std::memory_order_relaxed);
  announcement != nullptr ? deliver_ticket(*announcement) : deliver_plain();
  delivery_ != nullptr ? engine().activate(*this) : finish();
}

// The send may be complete already, so its rank is told by an announcement.
void Receive::check_capture(const Announcement* announcement) {
  if (announcement != nullptr && is_of_captured_send(*announcement)) return;
  note_failure(captured_at_one_end(status.MPI_SOURCE, true));
  if (Peer* const sender = channel_.peer(status.MPI_SOURCE)) {
    channel_.node().issue(*sender, endpoint_.context, {channel_.rank, kRefusalTag}, status.MPI_TAG, nullptr);
    sender->board().ring();
  } else if (channel_.has_pipelines()) {
    channel_.fabric->send_refusal(status.MPI_SOURCE, endpoint_.context, status.MPI_TAG);
  }
}

bool Receive::is_ready() const {
  return is_done() || (delivery_ != nullptr && (failure || !delivery_->is_enqueueable || delivery_->source));
}

bool Receive::give_work(StreamSteps& steps) {
  if (is_done() || failure || !delivery_->is_enqueueable) return false;
  const Delivery::Source& source = *delivery_->source;
  capture ? steps.follow(capture) : steps.follow(ready);
  steps.wake(*this);
  const Piece piece{dense_side(source.address), capture ? side_ : region.side(), 0, bytes};
  if (source.handover) {
    steps.hand_over({*source.handover, piece, source.array}, *source.packed);
    return true;
  }
  if (source.packed)
    steps.await(*source.packed,
                source.to_raise ? StreamSteps::Afterwards::lowered : StreamSteps::Afterwards::stays_raised);
  steps.copy(piece, source.link);
  if (source.to_raise) steps.raise(*source.to_raise);
  return true;
}

void Receive::note_enqueued(const SharedStreamWork& work) {
  if (is_done()) return;
  if (work->failure) return note_failure(*work->failure);
  delivery_->work = work;
  protocol = delivery_->protocol;
  is_zero_copy = delivery_->is_zero_copy;
  finish();
}

void Receive::deliver_plain() {
  if (failure || bytes == 0 || room_.data() == nullptr) return;
  delivery_ = std::make_unique<PlainDelivery>(destination(), Reach{room_.data(), room_kind_}, bytes);
  delivery_->protocol = protocol;
}

void Receive::deliver_ticket(const Announcement& announcement) {
  room_ = {};
  if (bytes == 0) {
    if (announcement.peer != nullptr) give_back(*announcement.peer, announcement.ticket);
    return;
  }
  status = make_status(status.MPI_SOURCE, status.MPI_TAG, std::min(bytes, region.bytes));
  if (announcement.peer != nullptr && capture && is_of_captured_send(announcement)) {
    delivery_ = std::make_unique<CapturedReader>(channel_.node(), destination(), announcement, *capture.device);
  } else if (announcement.peer != nullptr) {
    if (bytes > channel_.terms.inline_limit) announcement.peer->tell_where_received(region.device() == nullptr);
    delivery_ = std::make_unique<Reader>(channel_.node(), destination(), announcement, semaphores_, channel_.traces());
  } else if (is_of_captured_send(announcement)) {
    delivery_ = std::make_unique<FarCapturedReader>(channel_.fabric, destination(), announcement, capture.device);
  } else {
    delivery_ = std::make_unique<PipelineReader>(destination(), channel_.fabric, announcement);
  }
}

Task::Next Receive::advance(Round& round) {
  if (delivery_ == nullptr) {  // a probed message is in no inbox
    if (round.may_call_mpi()) test();
    if (!has_match()) return Next::again;
    deliver(probed_ ? &*probed_ : nullptr);
    if (delivery_ == nullptr) return Next::sleep;
  }
  if (!delivery_->advance(round))
    return delivery_->work != nullptr && delivery_->awaits_only_stream() ? Next::sleep : Next::again;
  if (delivery_->work != nullptr) {
    if (failure) note_late_error(*std::exchange(failure, std::nullopt), blamed);
    return Next::sleep;
  }
  protocol = delivery_->protocol;
  is_zero_copy = delivery_->is_zero_copy;
  round.has_moved = true;
  finish();
  return Next::sleep;
}

ReceiveRequest::ReceiveRequest(Communicator& comm, const Address& from, Region region, gpuferry_stream stream,
                               Reuse reuse)
    : Request(Kind::receive, comm),
      channel_(from.channel),
      from_(from),
      region_(made_ready(std::move(region))),
      stream_(stream),
      reuse_(reuse),
      use_(channel_, reuse == Reuse::persistent) {
  set_envelope(from.envelope.peer, from.envelope.tag);
}

// It is pending only where a call that had posted it has failed.
ReceiveRequest::~ReceiveRequest() {
  if (!is_pending()) return;
  cancel();
  wait_for(*this);
}

void ReceiveRequest::make_task(const ProgramStream& stream) {
  task_ = nullptr;
  is_captured = false;
  if (from_.envelope.peer == MPI_PROC_NULL) return;
  capture_ = PostedCapture(capture_on(from_, stream, region_.bytes));
  is_captured = static_cast<bool>(capture_);
  task_ = std::make_shared<Receive>(channel_, from_, region_);
  task_->capture = capture_.get();
  task_->take_room(stream_ != GPUFERRY_STREAM_NONE);
}

void ReceiveRequest::make_ready() {
  const ProgramStream stream(stream_, region_.device(), ProgramStream::Capture::allowed);
  make_task(stream);
  if (task_ != nullptr && !is_captured) task_->ready = stream.mark();
}

void ReceiveRequest::prepare(StartGroup& group) { make_task(group.inspect(stream_, region_.device())); }

void ReceiveRequest::start(StartGroup& group) {
  if (task_ != nullptr && !is_captured) task_->ready = group.mark(stream_, region_.device());
  post();
}

bool ReceiveRequest::enqueue_on(Enqueuer& enqueuer) {
  if (task_ == nullptr || region_.bytes == 0) return from_.envelope.peer == MPI_PROC_NULL || region_.bytes == 0;
  if (!capture_.is_taken_by(enqueuer, region_.device(), posted_on())) return false;
  enqueuer.add_receive(task_);
  const Engine::Lock lock = engine().lock();
  task_->is_for_stream = true;
  task_->blamed = posted_on();
  return is_captured;
}

void ReceiveRequest::adopt(const MPI_Status& completed, const Announcement* ticket) {
  task_ = std::make_shared<Receive>(channel_, from_, region_);
  const Engine::Lock lock = engine().lock();
  task_->note_completion(MPI_SUCCESS, completed);
  ticket != nullptr ? task_->deliver(ticket) : from_.endpoint.inbox->post(*task_);
  enter_library();
}

void ReceiveRequest::post(const Probed* probed) {
  if (task_ != nullptr) task_->post(probed);
  enter_library();
}

bool ReceiveRequest::has_message() const {
  if (task_ == nullptr) return true;
  const Engine::Lock lock = engine().lock();
  return task_->has_match();
}

void ReceiveRequest::await() {
  if (task_ != nullptr) task_->is_awaited.store(true, std::memory_order_relaxed);
}

void ReceiveRequest::cancel() {
  if (!is_pending() || task_ == nullptr) return;
  const Engine::Lock lock = engine().lock();
  if (!task_->is_posted() || task_->has_match() || std::exchange(task_->is_being_cancelled, true)) return;
  MPI_Cancel(&task_->native);
}

MPI_Request* ReceiveRequest::shared_native() {
  return task_ != nullptr && task_->is_posted() && !task_->has_match() && !task_->needs_device() ? &task_->native
                                                                                                 : nullptr;
}

void ReceiveRequest::note_completion(int code, const MPI_Status& status) { task_->note_completion(code, status); }

const char* ReceiveRequest::progress() const {
  const Engine::Lock lock = engine().lock();
  return task_ != nullptr ? task_->state() : "ending";
}

bool ReceiveRequest::finish(Batch& /*batch*/) {
  if (task_ == nullptr) {
    set_status(make_status(MPI_PROC_NULL, MPI_ANY_TAG, 0));
    return true;
  }
  if (capture_.is_stray() && region_.bytes != 0) {
    const Engine::Lock lock = engine().lock();
    task_->note_failure(completed_outside_capture());
  }
  if (!is_settled_ && !task_->is_done()) {
    const Engine::Lock lock = engine().lock();
    is_settled_ = from_.endpoint.inbox->settle(*task_);
  }
  if (!task_->is_done()) return false;
  is_settled_ = false;
  const std::shared_ptr<Receive> ended = std::move(task_);
  set_status(ended->status);
  if (ended->result()) throw Error(*ended->result());
  if (ended->is_cancelled) return true;
  count_message(ended->protocol, ended->bytes, ended->is_zero_copy);
  if (channel_.traces()) {
    print_line(concat("receive from ", ended->status.MPI_SOURCE, " tag ", ended->status.MPI_TAG, ", ", ended->bytes,
                      " bytes of ", name_of(region_.place.kind()), " memory: ", name_of(ended->protocol),
                      ended->is_zero_copy ? ", zero copy" : ""));
  }
  return true;
}

}  // namespace gpuferry::fast
