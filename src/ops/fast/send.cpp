#include "ops/fast/send.hpp"

#include "base/log.hpp"
#include "base/names.hpp"
#include "protocols/choice.hpp"

namespace gpuferry::fast {
namespace {

// A GPU-aware MPI copies only once, but starts each message on its own. Up to here the starts cost more.
constexpr int64_t kMostBytesForSharedLaunch = 2 << 20;

}  // namespace

SendRequest::SendRequest(Communicator& comm, const Address& to, Leg leg, gpuferry_stream stream, Options options)
    : Request(Kind::send, comm),
      channel_(to.channel),
      to_(to),
      leg_(std::move(leg)),
      stream_(stream),
      options_(options),
      use_(channel_, options.reuse == Reuse::persistent) {
  leg_.region = made_ready(std::move(leg_.region));
  set_envelope(to.envelope.peer, to.envelope.tag);
}

void SendRequest::post() {
  const ProgramStream stream(stream_, leg_.region.device(), ProgramStream::Capture::allowed);
  choose(stream);
  if (is_captured) return post_chosen(nullptr);
  if (leaves_before_stream()) return post_chosen(stream.mark());
  fill_after(stream);
  post_chosen(nullptr);
}

void SendRequest::fill_after(const ProgramStream& stream) const {
  is_plain() && staging_.is_copy() ? staging_.pack_after(stream) : stream.wait();
}

void SendRequest::prepare(StartGroup& group) {
  Device* const device = leg_.region.device();
  choose(group.inspect(stream_, device));
  if (is_captured || leaves_before_stream()) return;
  if (device == nullptr && staging_.is_copy()) return staging_.pack_after(ProgramStream(stream_, device));
  group.wait_for(stream_, device);
  if (is_plain()) staging_.pack(group.batch());
}

void SendRequest::start(StartGroup& group) {
  post_chosen(is_captured ? nullptr : group.mark(stream_, leg_.region.device()));
}

void SendRequest::choose(const ProgramStream& stream) {
  capture_ = PostedCapture(capture_on(to_, stream, leg_.region.bytes));
  is_captured = static_cast<bool>(capture_);
  if (!is_captured || leg_.region.bytes == 0) return choose();
  way_ = Way::captured;
}

// Everything that allocates is here, so that a failure has posted nothing.
void SendRequest::choose() {
  const Region& region = leg_.region;
  way_ = Way::nowhere;
  pipeline_ = nullptr;
  if (to_.envelope.peer == MPI_PROC_NULL) return;
  if (region.device() != nullptr) return choose_for_device(channel_.peer(to_.envelope.peer));
  protocol_ = channel_.plain_protocol(region.bytes);
  const Match::Kind kind = region.bytes == 0 ? channel_.kind_of_empty_message(to_.envelope.peer) : Match::Kind::plain;
  if (kind == Match::Kind::near_ticket) {
    way_ = Way::empty;
  } else if (kind == Match::Kind::far_ticket) {
    use_pipeline();
  } else {
    use_plain();
  }
  if (channel_.traces()) trace(region.bytes == 0 ? "there is no data" : "host memory goes straight to MPI", {});
}

void SendRequest::choose_for_device(Peer* peer) {
  const Region& region = leg_.region;
  const Settings& settings = *channel_.settings;
  ProtocolQuery query{};
  query.wanted = static_cast<Protocol>(settings.number(Setting::protocol));
  query.is_small = region.bytes <= channel_.terms.inline_limit;
  if (is_persistent()) plan_ = {};
  const bool shares_launch = peer != nullptr && !options_.may_block && region.bytes <= kMostBytesForSharedLaunch;
  if (channel_.forbids_tickets || (!shares_launch && is_left_to_mpi(channel_, region, to_.envelope.peer))) {
    protocol_ = Protocol::whole;
    way_ = Way::plain;
    if (!staging_.is_copy())
      staging_ = Staging(region, channel_.forbids_tickets ? backend_for(settings, region) : GPUFERRY_BACKEND_DIRECT);
    if (channel_.traces())
      trace(channel_.forbids_tickets ? "a hint of the communicator rules out tickets" : "the MPI takes device memory",
            {});
    return;
  }
  if (peer != nullptr) {
    plan_.peer = peer;
    plan_.semaphores = channel_.node().semaphores_of(*region.device());
    query.is_to_self = peer->is_self();
    query.can_peer = query.can_share = true;
    query.goes_to_host = peer->receives_on_host();
    const bool takes_turns = region.device()->info().takes_turns && peer->board().gpu == plan_.semaphores.gpu;
    const int64_t shared_limit = settings.enabled(Setting::zero_copy) ? 0 : settings.number(Setting::shared_limit);
    const int64_t turn_limit = takes_turns ? settings.number(Setting::turn_limit) : 0;
    plan_.shared_up_to = std::max(shared_limit, turn_limit);
    plan_.has_short_runs =
        plan_.shared_up_to != 0 && !suits_copy_engine({region.host_side(), dense_side(nullptr), 0, region.bytes});
    query.suits_engine = !plan_.has_short_runs && region.bytes <= shared_limit;
    query.avoids_turn = !plan_.has_short_runs && region.bytes <= turn_limit;
  } else if (channel_.has_pipelines() && channel_.fabric->runtime()->helper.may_call_mpi()) {
    query.can_pipeline = true;
    query.mpi_takes_device = !query.is_small && backend_for(settings, region) != GPUFERRY_BACKEND_STAGED;
    query.may_go_on_stream = !options_.may_block && channel_.is_used_on_streams;
  }
  if (query.is_small && peer != nullptr && !peer->is_self()) plan_.mark = peer->pacer.count(region.bytes);
  const bool prefers_plain = options_.may_block && plan_.mark == nullptr;
  std::string obstacle;
  for (;;) {
    const Choice choice = choose_protocol(query);
    protocol_ = choice.protocol;
    const bool is_inline = protocol_ == Protocol::inlined;
    if (protocol_ == Protocol::pipelined || (is_inline && query.can_pipeline && !options_.may_block)) {
      use_pipeline();
    } else if (protocol_ == Protocol::whole || (is_inline && (prefers_plain || !query.can_share))) {
      protocol_ = channel_.plain_protocol(region.bytes);
      plan_.mark = nullptr;
      use_plain();
    } else if (plan_near(protocol_, choice.is_for_being_short, obstacle)) {
      way_ = Way::near;
    } else {
      (protocol_ == Protocol::peer ? query.can_peer : query.can_share) = false;
      continue;
    }
    if (channel_.traces()) trace(choice.reason, obstacle);
    return;
  }
}

bool SendRequest::plan_near(Protocol protocol, bool is_for_being_short, std::string& obstacle) {
  Device& device = *leg_.region.device();
  channel_.fabric->runtime()->helper.start();
  plan_.protocol = protocol;
  plan_.slabs = channel_.slabs;
  plan_.chunk_size = channel_.settings->number(Setting::chunk_size);
  if (protocol == Protocol::peer) {
    if (plan_.peer->is_self()) return true;
    if (!plan_.peer->mapping.is_due()) {
      obstacle = "it failed at an earlier message";
      return false;
    }
    if (channel_.settings->enabled(Setting::zero_copy)) plan_.array = channel_.node().lend(leg_.region);
    if (plan_.array != nullptr) {
      channel_.has_lent_arrays = true;
      return true;
    }
  }
  plan_.slab = plan_.slabs->get(protocol == Protocol::peer ? Protocol::peer : Protocol::shared, device, obstacle);
  if (std::string unused; is_for_being_short && !options_.may_block && plan_.peer->mapping.is_due())
    plan_.device_slab = plan_.slabs->get(Protocol::peer, device, unused);
  return plan_.slab.slab != nullptr;
}

void SendRequest::hold_back_past(size_t marks) {
  allowed_marks_ = marks;
  held_ = channel_.make_mpi_progress();
}

bool SendRequest::is_held_back() {
  if (held_ == nullptr) return false;
  if (channel_.peer(to_.envelope.peer)->pacer.holds_back(allowed_marks_)) {
    held_->keep_going();
    engine().advance();  // tickets that only await their receiver are not background work
    return true;
  }
  held_ = nullptr;
  return false;
}

void SendRequest::use_plain() {
  way_ = Way::plain;
  if (staging_.is_copy()) return;
  // UCX makes a send from device memory wait for its receive, however small it is.
  const bool is_inline = protocol_ == Protocol::inlined && leg_.region.device() != nullptr;
  staging_ = Staging(leg_.region, is_inline ? GPUFERRY_BACKEND_STAGED : backend_for(*channel_.settings, leg_.region));
}

void SendRequest::trace(const char* reason, const std::string& obstacle) const {
  const bool is_array = way_ == Way::near && plan_.slab.slab == nullptr;
  print_line(concat("send to ", to_.envelope.peer, " tag ", to_.envelope.tag, ", ", leg_.region.bytes, " bytes of ",
                    name_of(leg_.region.place.kind()), " memory: ", name_of(protocol_),
                    is_array ? ", zero copy: " : ": ", reason, obstacle.empty() ? "" : concat(" (", obstacle, ")")));
}

void SendRequest::post_chosen(SharedFence ready) {
  awaits_match_ = false;
  if (way_ == Way::nowhere) {
    enter_library();
    return set_status(make_status(MPI_PROC_NULL, MPI_ANY_TAG, 0));
  }
  if (is_plain()) {
    post_plain();
  } else if (way_ == Way::captured) {
    post_captured();
  } else if (way_ == Way::pipeline) {
    post_far(std::move(ready));
  } else if (!post_near(std::move(ready))) {
    hold_back_past(0);
    use_plain();
    fill_after(ProgramStream(stream_, leg_.region.device()));
    post_plain();
  }
  enter_mpi();
}

void SendRequest::post_plain() {
  const MpiBuffer data(staging_.address(), leg_.region.bytes, MPI_BYTE);
  const OptionalScope scope(device_for_mpi());
  check_mpi((options_.is_synchronous ? MPI_Issend : MPI_Isend)(data.address, data.count, data.type, to_.envelope.peer,
                                                               to_.envelope.tag, to_.endpoint.comm, &native()),
            "the MPI send");
}

// Under the same hold of the lock as its announcement, so that both keep one order.
void SendRequest::post_empty_message(bool is_synchronous) {
  const int code = (is_synchronous ? MPI_Issend : MPI_Isend)(nullptr, 0, MPI_BYTE, to_.envelope.peer, to_.envelope.tag,
                                                             to_.endpoint.comm, &native());
  if (code == MPI_SUCCESS) return;
  to_.endpoint.is_broken = true;
  throw mpi_error(code, "the MPI send");
}

namespace {

Engine::Lock lock_unless_broken(const Endpoint& endpoint) {
  Engine::Lock lock = engine().lock();
  if (endpoint.is_broken) fail(GPUFERRY_ERROR_MPI, "an earlier send on this fast communicator failed inside MPI");
  return lock;
}

}  // namespace

void SendRequest::post_captured() {
  std::shared_ptr<CapturedSend> writer;
  if (Peer* const peer = channel_.peer(to_.envelope.peer)) {
    const auto near = std::make_shared<CapturedWriter>(channel_.node(), *peer, to_.envelope, leg_.region,
                                                       capture_.get(), channel_.slabs, *channel_.settings);
    if (near->lends()) channel_.has_lent_arrays = true;
    writer = near;
  } else {
    writer = std::make_shared<FarCapturedWriter>(channel_.fabric, to_.envelope, leg_.region, capture_.get());
  }
  const Engine::Lock lock = lock_unless_broken(to_.endpoint);
  writer->issue(to_.endpoint.context, channel_.rank);
  post_empty_message(false);
  captured_ = std::move(writer);
}

// A host that has filled the slab by running ahead of its stream waits for that.
void SendRequest::wait_for_room(Writer& writer, Engine::Lock& lock, bool& has_room) {
  LocalNode& node = channel_.node();
  const auto describe = [] { return "room in the slab, from transfers that were completed on a stream"; };
  for (Patience patience;
       !has_room && (node.has_replies() || (writer.could_fit() && node.stream_watch().pending() != 0));) {
    lock.unlock();
    engine().advance();
    patience.pause(describe);
    lock.lock();
    has_room = writer.reserve();
  }
}

void SendRequest::enqueue_pipeline(Enqueuer& enqueuer) {
  const Region& region = leg_.region;
  if (pipeline_->is_done() || Proxied::would_be_too_many(region.bytes) ||
      !enqueuer.takes(*region.device(), posted_on()))
    return;
  Block whole;
  try {
    whole = region.device()->pinned_pool().acquire(static_cast<size_t>(region.bytes));
  } catch (const Error&) {
    return;  // the host waits, and has its ring
  }
  enqueuer.add_send(pipeline_);
  const Engine::Lock lock = engine().lock();
  pipeline_->offer_room(std::move(whole), channel_.fabric);
}

bool SendRequest::enqueue_on(Enqueuer& enqueuer) {
  if (way_ == Way::nowhere) return true;
  if (is_captured) {
    if (!capture_.is_taken_by(enqueuer, nullptr, posted_on())) return false;
    if (captured_ == nullptr) return true;
    enqueuer.add_send(captured_);
    const Engine::Lock lock = engine().lock();
    if (!captured_->failure) enqueuer.steps()->follow(captured_->capture());
    return true;
  }
  Device* const device = leg_.region.device();
  if (device != nullptr && channel_.peer(to_.envelope.peer) == nullptr) channel_.is_used_on_streams = true;
  if (pipeline_ != nullptr && device != nullptr && !enqueuer.is_capturing()) enqueue_pipeline(enqueuer);
  if (enqueuer.is_capturing() || writer_ == nullptr || writer_->is_done() || !enqueuer.takes(*device, posted_on()))
    return leg_.region.bytes == 0;
  enqueuer.add_send(writer_);
  if (!is_array_) return false;
  // A stream would have to wait for the reader of an array, so that goes through the slab too.
  std::string unused;
  const ReachedSlab slab = channel_.slabs->get(Protocol::peer, *device, unused);
  if (slab.slab == nullptr) return false;
  if (Peer& peer = *channel_.peer(to_.envelope.peer); peer.is_self()) peer.imports.add_own(slab, *device);
  const Engine::Lock lock = engine().lock();
  if (writer_->can_be_enqueued()) writer_->use_slab(slab);
  return false;
}

// False, with nothing posted, for a small message that finds no room. As a ticket it would wait for its receive, which
// programs do not expect of one.
bool SendRequest::post_near(SharedFence ready) {
  const Envelope from{channel_.rank, to_.envelope.tag};
  if (way_ == Way::empty) {
    const Engine::Lock lock = lock_unless_broken(to_.endpoint);
    channel_.node().issue(*channel_.peer(to_.envelope.peer), to_.endpoint.context, from, 0, nullptr);
    post_empty_message(options_.is_synchronous || (!channel_.is_open() && channel_.node().is_far_ahead()));
    return true;
  }
  if (plan_.mark != nullptr && options_.may_block) hold_back_past(Pacer::kMostMarks);
  const bool wants_room = plan_.slab.slab != nullptr;
  is_array_ = !wants_room;
  Engine::Lock lock = lock_unless_broken(to_.endpoint);
  auto writer = std::make_shared<Writer>(channel_.node(), leg_.region, std::move(plan_), std::move(ready));
  bool has_room = writer->reserve();
  if (wants_room && !has_room) wait_for_room(*writer, lock, has_room);
  if (!has_room && protocol_ == Protocol::inlined) return false;
  writer->issue(to_.endpoint.context, from);
  post_empty_message(options_.is_synchronous || !has_room);
  awaits_match_ = !has_room;
  writer_ = std::move(writer);
  return true;
}

void SendRequest::use_pipeline() {
  way_ = Way::pipeline;
  const Region& region = leg_.region;
  const int64_t largest = std::min<int64_t>(channel_.settings->number(Setting::chunk_size), INT32_MAX);
  const FarTicket ticket{to_.endpoint.context,
                         region.bytes,
                         chunk_size_for(region.host_side(), region.bytes, largest),
                         to_.envelope.tag,
                         0,
                         protocol_ == Protocol::inlined ? FarKind::small : FarKind::chunks};
  pipeline_ = std::make_shared<PipelineWriter>(region, channel_.fabric->pipelines(), to_.envelope.peer, ticket);
}

void SendRequest::post_far(SharedFence ready) {
  const Engine::Lock lock = lock_unless_broken(to_.endpoint);
  pipeline_->issue(engine(), channel_.fabric->next_chunk_tag(), std::move(ready));
  post_empty_message(options_.is_synchronous);
}

const char* SendRequest::progress() const {
  if (state() == State::in_mpi) return "not yet received";
  if (way_ == Way::captured) return "captured, and waiting for the capture of its receive";
  if (held_ != nullptr) return "held back, since earlier messages are unreceived";
  const Engine::Lock lock = engine().lock();
  return writer_ != nullptr ? writer_->state() : pipeline_ != nullptr ? pipeline_->state() : "ending";
}

bool SendRequest::finish_captured() {
  if (capture_.is_stray() && !captured_->is_done()) {
    const Engine::Lock lock = engine().lock();
    captured_->note_failure(completed_outside_capture());
    engine().activate(*captured_);
  }
  if (!captured_->is_done()) return false;
  const std::shared_ptr<CapturedSend> ended = std::move(captured_);
  set_status(empty_status());
  if (ended->result()) throw Error(*ended->result());
  count_message(ended->protocol(), leg_.region.bytes, ended->is_zero_copy());
  return true;
}

bool SendRequest::finish(Batch& /*batch*/) {
  if (way_ == Way::nowhere) return true;
  if (way_ == Way::captured) return finish_captured();
  const Task* const task = writer_ != nullptr ? static_cast<Task*>(writer_.get()) : pipeline_.get();
  if (task != nullptr && !task->is_done()) {
    if (std::exchange(awaits_match_, false)) {
      const Engine::Lock lock = engine().lock();
      writer_->note_match();
    }
    return false;
  }
  if (is_held_back()) return false;
  const std::shared_ptr<Writer> writer = std::move(writer_);
  const std::shared_ptr<PipelineWriter> pipeline = std::move(pipeline_);
  set_status(empty_status());
  if (task != nullptr && task->result()) throw Error(*task->result());
  count_message(writer != nullptr ? writer->protocol() : protocol_, leg_.region.bytes,
                writer != nullptr && writer->is_zero_copy());
  return true;
}

}  // namespace gpuferry::fast
