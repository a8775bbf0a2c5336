#include "stress/traffic.hpp"

#include <algorithm>
#include <list>
#include <numeric>

#include "harness/drop_in.hpp"
#include "stress/ring.hpp"

using namespace harness;

namespace stress {
namespace {

constexpr int kTags = 3;
constexpr int kMostSends = 12;

struct Selector {
  int source;
  int tag;

  bool takes(const Message& message) const {
    return (source == MPI_ANY_SOURCE || source == message.source) && (tag == MPI_ANY_TAG || tag == message.tag);
  }
};

struct Pending {
  bool is_receive;
  Message message;
  Slot slot;
  bool is_persistent = false;
};

struct Matched {
  Message message;
  MPI_Message handle;
  const Calls* calls;
};

// Every rank works out all messages of the phase, and then takes its own random way through its part.
class Phase : Endpoint {
 public:
  Phase(const Endpoint& endpoint, int64_t seed)
      : Endpoint(endpoint), script_(seed * 64 + traffic.thread), calls_(any_calls()) {
    for (int source = 0; source < ranks; ++source) {
      for (int left = script_.between(0, kMostSends); left > 0; --left) {
        const int dest = script_.between(0, ranks - 1);
        const Message message = draw_message(script_, source, dest, first_tag() + script_.between(0, kTags - 1));
        if (source == rank) unsent_.push_back(message);
        if (dest == rank) unmatched_.push_back(message);
      }
    }
  }

  int64_t run() {
    workspace.begin_phase(random);
    // Nothing may block until this rank's sends are out.
    while (!unsent_.empty()) {
      if (!unmatched_.empty() && random.one_in(2)) post_receive();
      send();
      if (random.one_in(4)) complete_some(false);
    }
    if (traffic.is_under_drop_in()) pass_around(*this, script_, first_tag() + kTags);
    // A rank that vanishes blocks in plain MPI until the others have completed everything.
    const bool vanishes = random.one_in(3);
    if (vanishes) {
      while (!unmatched_.empty()) post_receive();
      if (random.one_in(2)) complete_some(false);
      MPI_Barrier(traffic.control);
    }
    constexpr void (Phase::*kSteps[])() = {&Phase::post_receive, &Phase::receive_wild, &Phase::probe,
                                           &Phase::probe_matched, &Phase::cancel};
    while (!unmatched_.empty()) {
      (this->*kSteps[random.between(0, 4)])();
      if (random.one_in(3)) receive_matched();
      if (random.one_in(4)) complete_some(false);
    }
    while (!matched_.empty()) receive_matched();
    while (!requests_.empty()) complete_some(true);
    if (!vanishes) MPI_Barrier(traffic.control);
    RUNTIME(synchronize, stream);
    workspace.check();
    MPI_Barrier(traffic.control);
    return checked;
  }

 private:
  int first_tag() const { return (traffic.thread + 1) * (kTags + 1); }

  Selector selector(bool any_source) {
    const Message& sample = *std::next(unmatched_.begin(), random.between(0, static_cast<int>(unmatched_.size()) - 1));
    return {any_source ? MPI_ANY_SOURCE : sample.source,
            traffic.thread < 0 && random.one_in(2) ? MPI_ANY_TAG : sample.tag};
  }

  // The message that MPI's order gives to a selector, once its source is known.
  std::list<Message>::iterator first_for(Selector wanted, int source) {
    require(wanted.source == MPI_ANY_SOURCE || wanted.source == source, "the status names another source");
    const auto found = std::find_if(unmatched_.begin(), unmatched_.end(), [&](const Message& message) {
      return Selector{source, wanted.tag}.takes(message);
    });
    require(found != unmatched_.end(), "the status names a source with no such message");
    return found;
  }

  Message match(Selector wanted, int source) {
    const auto found = first_for(wanted, source);
    const Message message = *found;
    unmatched_.erase(found);
    return message;
  }

  gpuferry_request* add_pending(bool is_receive, const Message& message, const Slot& slot) {
    pending_.push_back({is_receive, message, slot});
    return &requests_.emplace_back();
  }

  void send() {
    const Message message = unsent_.front();
    unsent_.pop_front();
    const Slot slot = slot_with(message);
    std::vector<Calls::PostSend> modes{calls_.isend, calls_.isend, calls_.issend, calls_.send_init};
    if (message.is_buffered) modes = {calls_.ibsend, calls_.bsend_init};
    const Calls::PostSend call = random.pick(modes);
    gpuferry_request* const request = add_pending(false, message, slot);
    OK(call(SLOT(slot), message.dest, message.tag, traffic.comm, stream_for(slot), request));
    if (call == calls_.send_init || call == calls_.bsend_init) OK(calls_.start(request));
    if (!traffic.is_under_drop_in() || !random.one_in(6)) return;
    OK(calls_.request_free(request));
    forget_completed();
  }

  // With a known source, the match is known in advance.
  void post_receive() {
    const Selector wanted = selector(false);
    const Message message = match(wanted, wanted.source);
    const Slot slot = slot_for(message);
    const auto call = random.one_in(4) ? calls_.recv_init : calls_.irecv;
    gpuferry_request* const request = add_pending(true, message, slot);
    OK(call(SLOT(slot), wanted.source, wanted.tag, traffic.comm, stream_for(slot), request));
    pending_.back().is_persistent = call == calls_.recv_init;
    if (pending_.back().is_persistent) OK(calls_.start(request));
  }

  // Two receives from any source: the earlier must get the earlier message.
  void receive_wild() {
    const Selector wanted = selector(true);
    size_t largest = 0;
    int candidates = 0;
    bool are_tickets = true;
    for (const Message& message : unmatched_) {
      if (!wanted.takes(message)) continue;
      largest = std::max(largest, message.bytes);
      ++candidates;
      are_tickets = are_tickets && is_ticket(message);
    }
    const Slot slots[] = {slot_for(largest, are_tickets), slot_for(candidates > 1 ? largest : 0, false)};
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    MPI_Status statuses[2];
    int codes[2];
    OK(calls_.irecv(SLOT(slots[0]), wanted.source, wanted.tag, traffic.comm, stream_for(slots[0]), &request));
    if (candidates > 1) {
      codes[1] =
          any_calls().recv(SLOT(slots[1]), wanted.source, wanted.tag, traffic.comm, stream_for(slots[1]), &statuses[1]);
    }
    codes[0] = calls_.wait(&request, &statuses[0]);
    for (int index = 0; index < std::min(candidates, 2); ++index) {
      check_received(codes[index], statuses[index], match(wanted, statuses[index].MPI_SOURCE), slots[index]);
    }
  }

  void probe() {
    const Selector wanted = selector(random.one_in(2));
    MPI_Status status{};  // MPICH's probes leave its cancelled bit as it is
    int found = 0;
    OK(any_calls().iprobe(wanted.source, wanted.tag, traffic.comm, &found, &status));
    if (found == 0) OK(any_calls().probe(wanted.source, wanted.tag, traffic.comm, &status));
    check_status(status, *first_for(wanted, status.MPI_SOURCE));
  }

  void probe_matched() {
    const Selector wanted = selector(random.one_in(2));
    const Calls& calls = any_calls();
    MPI_Message handle = MPI_MESSAGE_NULL;
    MPI_Status status{};  // MPICH's probes leave its cancelled bit as it is
    int found = 0;
    OK(calls.improbe(wanted.source, wanted.tag, traffic.comm, &found, &handle, &status));
    if (found == 0) OK(calls.mprobe(wanted.source, wanted.tag, traffic.comm, &handle, &status));
    matched_.push_back({match(wanted, status.MPI_SOURCE), handle, &calls});
    check_status(status, matched_.back().message);
  }

  void receive_matched() {
    if (matched_.empty()) return;
    auto [message, handle, calls] = matched_.back();
    matched_.pop_back();
    const Slot slot = slot_for(message);
    if (calls == &calls_ && random.one_in(2))
      return OK(calls->imrecv(SLOT(slot), &handle, stream_for(slot), add_pending(true, message, slot)));
    MPI_Status status;
    check_received(calls->mrecv(SLOT(slot), &handle, stream_for(slot), &status), status, message, slot);
  }

  // The cancel races with the message: one of them wins entirely.
  void cancel() {
    const Selector wanted = selector(false);
    const Slot slot = slot_for(*first_for(wanted, wanted.source));
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(calls_.irecv(SLOT(slot), wanted.source, wanted.tag, traffic.comm, stream_for(slot), &request));
    OK(calls_.cancel(&request));
    MPI_Status status;
    const int code = calls_.wait(&request, &status);
    if (code == GPUFERRY_SUCCESS && is_cancelled(status)) {
      ++checked;
    } else {
      check_received(code, status, match(wanted, wanted.source), slot);
    }
  }

  void complete_some(bool may_block) {
    if (requests_.empty()) return;
    random.one_in(3) ? complete_one(may_block) : complete_many(may_block);
    forget_completed();
  }

  void complete_one(bool may_block) {
    const int count = static_cast<int>(requests_.size());
    int index = random.between(0, count - 1);
    int is_done = 1;
    MPI_Status status;
    int code = GPUFERRY_SUCCESS;
    if (random.one_in(3)) {
      code = may_block ? calls_.waitany(count, requests_.data(), &index, &status)
                       : calls_.testany(count, requests_.data(), &index, &is_done, &status);
    } else if (random.one_in(2) || !peek(index)) {
      code = calls_.test(&requests_[index], &is_done, &status);
    } else {
      code = calls_.wait(&requests_[index], &status);
    }
    if (is_done != 0) retire(index, code, status);
  }

  // Whether the request is complete. Its data is then in place, though it has not been released.
  bool peek(int index) {
    const Pending& pending = pending_[index];
    // MPICH 5 itself then gives the wait an empty status.
    if (pending.is_persistent && &calls_ != gpuferry_calls()) return false;
    int is_done = 0;
    MPI_Status status;
    const int code = calls_.request_get_status(requests_[index], &is_done, &status);
    if (is_done != 0 && pending.is_receive && pending.message.bytes <= pending.slot.capacity())
      check_received(code, status, pending.message, pending.slot);
    return is_done != 0;
  }

  void complete_many(bool may_block) {
    const int count = static_cast<int>(requests_.size());
    std::vector<int> indices(requests_.size());
    std::vector<MPI_Status> statuses(requests_.size());
    int done = count;
    int code = GPUFERRY_SUCCESS;
    if (random.one_in(2)) {
      std::iota(indices.begin(), indices.end(), 0);
      int are_done = 1;
      code = may_block ? calls_.waitall(count, requests_.data(), statuses.data())
                       : calls_.testall(count, requests_.data(), &are_done, statuses.data());
      if (are_done == 0 && code == GPUFERRY_SUCCESS) return;
    } else {
      code = (may_block ? calls_.waitsome : calls_.testsome)(count, requests_.data(), &done, indices.data(),
                                                             statuses.data());
    }
    if (code != GPUFERRY_ERROR_IN_STATUS) OK(code);
    for (int entry = done - 1; entry >= 0; --entry) {
      int error_class = MPI_SUCCESS;
      if (code != GPUFERRY_SUCCESS) MPI_Error_class(statuses[entry].MPI_ERROR, &error_class);
      if (error_class == MPI_ERR_PENDING && &calls_ != gpuferry_calls()) continue;
      const int own_code = error_class == MPI_ERR_TRUNCATE ? GPUFERRY_ERROR_TRUNCATED : code;
      retire(indices[entry], error_class == MPI_SUCCESS ? GPUFERRY_SUCCESS : own_code, statuses[entry]);
    }
  }

  void retire(int index, int code, const MPI_Status& status) {
    const Pending& pending = pending_.at(index);
    if (requests_[index] != GPUFERRY_REQUEST_NULL) OK(calls_.request_free(&requests_[index]));
    pending.is_receive ? check_received(code, status, pending.message, pending.slot)
                       : check_sent(code, pending.message, pending.slot);
  }

  void forget_completed() {
    for (int index = static_cast<int>(requests_.size()) - 1; index >= 0; --index) {
      if (requests_[index] != GPUFERRY_REQUEST_NULL) continue;
      requests_.erase(requests_.begin() + index);
      pending_.erase(pending_.begin() + index);
    }
  }

  Random script_;       // the same on all ranks
  const Calls& calls_;  // of requests_
  std::list<Message> unsent_;
  std::list<Message> unmatched_;
  std::vector<Matched> matched_;
  std::vector<gpuferry_request> requests_;
  std::vector<Pending> pending_;  // what each of requests_ is
};

// The size above which this rank sends device memory by ticket, to ranks that have the library.
uint64_t own_smallest_ticket(const Traffic& traffic) {
  if (traffic.is_under_drop_in() && !has_drop_in()) return 0;
  const auto setting = [&](const char* name) {
    const char* value = nullptr;
    OK(gpuferry_comm_get(traffic.comm, name, &value, nullptr));
    return std::string(value);
  };
  const bool is_fast = traffic.is_under_drop_in() ? setting("drop_in") != "ordinary" : traffic.route.fast;
  const bool has_tickets = is_fast && setting("protocol") != "whole" && setting("protocol") != "pipelined" &&
                           setting("ranks_per_node") == "0" && option("TEST_HOSTS", 1) == 1 &&
                           setting("shared_slab") != "0";
  const std::string limit = setting("inline_limit");
  return has_tickets ? std::stoull(limit) << (limit.ends_with('K') ? 10U : 0U) : UINT64_MAX / 2;
}

size_t smallest_ticket(const Traffic& traffic) {
  uint64_t above = own_smallest_ticket(traffic);
  MPI_Allreduce(MPI_IN_PLACE, &above, 1, MPI_UINT64_T, MPI_MAX, traffic.control);
  return above;
}

}  // namespace

int64_t run_phases(const Traffic& traffic, int64_t first, int64_t count) {
  const Stream stream;
  Workspace workspace((size_t{48} << traffic.largest_log2) + (size_t{1} << 17));
  const size_t tickets_above = smallest_ticket(traffic);
  int64_t checked = 0;
  for (int64_t seed = first; seed < first + count; ++seed) {
    const std::string step = "route " + traffic.route.name + ", TEST_SEED=" + std::to_string(seed);
    if (traffic.thread <= 0) set_step(step);
    try {
      checked += Phase({traffic, tickets_above, workspace, stream, seed}, seed).run();
    } catch (const std::exception& error) {
      throw std::runtime_error(step + ": " + error.what());
    }
  }
  return checked;
}

}  // namespace stress
