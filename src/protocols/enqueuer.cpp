#include "protocols/enqueuer.hpp"

#include <algorithm>

#include "protocols/runtime.hpp"

namespace gpuferry {
namespace {

thread_local constinit Enqueuer* current_enqueuer = nullptr;

}  // namespace

Enqueuer::Enqueuer(gpuferry_stream stream)
    : stream_(stream, nullptr, ProgramStream::Capture::allowed), outer_(std::exchange(current_enqueuer, this)) {}

Enqueuer::~Enqueuer() {
  current_enqueuer = outer_;
  if (!steps_) return;
  const Engine::Lock lock = engine().lock();
  for (const std::shared_ptr<Enqueueable>& each : receives_) each->leave();
  sends_.clear();
  receives_.clear();
  steps_.reset();
}

Enqueuer* Enqueuer::current() { return current_enqueuer; }

bool Enqueuer::takes(Device& device, MPI_Comm comm) {
  if (steps_) return &steps_->device() == &device;
  Runtime* const runtime = Runtime::find();
  if (runtime == nullptr || !stream_.handle_on(device)) return false;
  char* const own_flags = runtime->prepare_for_streams(device);
  if (own_flags != nullptr) steps_.emplace(runtime->node, stream_, device, own_flags, comm);
  return steps_.has_value();
}

void Enqueuer::launch(const Participants& participants, Engine::Lock* lock) {
  Participants working;
  const SharedStreamWork work = steps_->commit(
      [&] {
        for (auto next = participants.begin(); next != participants.end(); ++next) {
          try {
            if ((*next)->give_work(*steps_)) working.push_back(*next);
          } catch (...) {
            working.insert(working.end(), next, participants.end());  // all hear of the failure
            throw;
          }
        }
      },
      lock);
  for (const std::shared_ptr<Enqueueable>& each : working) each->note_enqueued(work);
}

bool Enqueuer::launch_captured_sends() {
  LocalNode& node = Runtime::find()->node;
  const Participants sends = node.captured_sends(stream_.capture_id());
  if (!std::ranges::all_of(sends, &Enqueueable::may_go_early)) return false;
  for (const std::shared_ptr<Enqueueable>& send : sends) node.remove_captured_send(*send);
  launch(sends);
  return true;
}

bool Enqueuer::launch_what_is_ready() {
  if (sends_.empty() && receives_.empty()) return true;
  Engine::Lock lock = engine().lock();
  if (!is_capturing() && !sends_.empty()) launch(std::exchange(sends_, {}), &lock);
  if (!std::ranges::all_of(sends_, &Enqueueable::is_ready) || !std::ranges::all_of(receives_, &Enqueueable::is_ready))
    return false;
  if (is_capturing() && !launch_captured_sends()) return false;
  launch(receives_, &lock);
  for (const std::shared_ptr<Enqueueable>& each : std::exchange(receives_, {})) each->leave();
  sends_.clear();
  return true;
}

void Enqueuer::end_capture(bool has_failed) {
  try {
    const Engine::Lock lock = engine().lock();
    if (steps_ && !has_failed) steps_->pass_gates();
  } catch (...) {
    stream_.spoil_capture();
    throw;
  }
  if (has_failed) stream_.spoil_capture();
}

bool PostedCapture::is_taken_by(Enqueuer& enqueuer, Device* device, MPI_Comm blamed) {
  if (capture_) device = capture_.device;
  const bool is_in_place = capture_ ? enqueuer.is_in(capture_) : !enqueuer.is_capturing();
  return is_taken_ = is_in_place && device != nullptr && enqueuer.takes(*device, blamed);
}

}  // namespace gpuferry
