// The messages that the collectives of a fast communicator are made of.
#include <algorithm>

#include "ops/fast/receive.hpp"
#include "ops/fast/send.hpp"
#include "request/progress.hpp"

namespace gpuferry::fast {
namespace {

// Done when all of its messages are. With none, it is done when the stream has come to `ready`.
class LegsRequest final : public Request {
 public:
  LegsRequest(Communicator& comm, std::vector<OwnedRequest> legs, SharedFence ready)
      : Request(Kind::collective, comm), legs_(std::move(legs)), ready_(std::move(ready)) {
    is_captured = std::ranges::any_of(legs_, [](const OwnedRequest& leg) { return leg->is_captured; });
    enter_library();
  }

  bool enqueue_on(Enqueuer& enqueuer) override {
    ready_ = nullptr;
    bool fits_graph = true;
    for (const OwnedRequest& leg : legs_) fits_graph = leg->enqueue_on(enqueuer) && fits_graph;
    return fits_graph;
  }

  void await() override {
    for (const OwnedRequest& leg : legs_) leg->await();
  }

  std::string describe() const override {
    std::vector<gpuferry_request_s*> handles;
    handles.reserve(legs_.size());
    for (const OwnedRequest& leg : legs_) handles.push_back(leg.get());
    return concat("a collective [", describe_pending(handles), "]");
  }

 private:
  // The engine moves the tickets of the later legs, and MPI their plain messages.
  static constexpr int kMostPendingLooks = 16;

  bool finish(Batch& /*batch*/) override {
    if (ready_ != nullptr) return has_passed(ready_);
    int pending = 0;
    for (size_t index = ended_; index < legs_.size() && pending < kMostPendingLooks; ++index) {
      advance_alone(*legs_[index]);
      if (legs_[index]->is_pending()) {
        ++pending;
      } else if (pending == 0) {
        ++ended_;
      }
    }
    if (ended_ < legs_.size()) return false;
    for (const OwnedRequest& leg : legs_) {
      if (leg->error() != nullptr) throw Error(*leg->error());
    }
    return true;
  }

  std::vector<OwnedRequest> legs_;
  SharedFence ready_;
  size_t ended_ = 0;
};

}  // namespace

void replace_by_copies(std::span<Leg> sends, gpuferry_stream stream, gpuferry_backend backend) {
  if (sends.empty()) return;
  Device* const device = sends[0].region.device();
  const ProgramStream order(stream, device);
  if (device == nullptr) order.wait();
  Batch batch(Lane::out);
  for (Leg& leg : sends) {
    if (leg.region.bytes == 0) continue;
    leg.copy = Scratch(device, backend, leg.region.bytes);
    leg.region.pack(leg.copy.data(), 0, leg.region.bytes, leg.copy.link(), batch);
  }
  if (!batch.empty()) batch.run_after(order);
  for (Leg& leg : sends) {
    if (leg.region.bytes != 0) leg.region = leg.copy.region(0, leg.region.bytes);
  }
}

// All collectives of a communicator have one tag. They start in one order on all ranks, and MPI keeps that order.
OwnedRequest collective(Communicator& comm, std::vector<Leg> sends, std::vector<Leg> receives, gpuferry_stream stream) {
  Channel& channel = *comm.channel;
  const auto address_of_leg = [&](const Leg& leg) {
    return Address{channel, channel.collective, {leg.peer, channel.terms.collective_tag}};
  };
  std::vector<OwnedRequest> legs;
  legs.reserve(sends.size() + receives.size());
  for (Leg& leg : receives)
    legs.push_back(
        std::make_unique<ReceiveRequest>(comm, address_of_leg(leg), std::move(leg.region), stream, Reuse::once));
  for (Leg& leg : sends) {
    const Address to = address_of_leg(leg);
    legs.push_back(std::make_unique<SendRequest>(comm, to, std::move(leg), stream, SendRequest::Options{}));
  }
  StartGroup group;
  for (const OwnedRequest& leg : legs) leg->prepare(group);
  group.run();
  for (const OwnedRequest& leg : legs) leg->start(group);
  advance_background_work();
  SharedFence ready =
      legs.empty() && !is_capturing(stream) ? ProgramStream(stream, nullptr).mark_on_own_device() : nullptr;
  return std::make_unique<LegsRequest>(comm, std::move(legs), std::move(ready));
}

}  // namespace gpuferry::fast
