#include "stress/ring.hpp"

using namespace harness;

namespace stress {
namespace {

class Ring {
 public:
  Ring(Endpoint& endpoint, Random& script, int tag)
      : end_(endpoint), calls_(endpoint.any_calls()), comm_(endpoint.traffic.comm) {
    const int distance = script.between(0, end_.ranks - 1);
    // One size for all, as Sendrecv_replace needs.
    const auto seed = static_cast<uint64_t>(script.between(0, 1 << 30));
    const auto from = [&](int source) {
      Random same(seed);
      Message message = end_.draw_message(same, source, (source + distance) % end_.ranks, tag);
      message.seed += static_cast<uint64_t>(source);
      return message;
    };
    out_ = from(end_.rank);
    in_ = from((end_.rank + end_.ranks - distance) % end_.ranks);
    source_ = end_.random.one_in(2) ? MPI_ANY_SOURCE : in_.source;
    sent_ = end_.slot_with(out_);
  }

  void exchange() {
    MPI_Status status;
    if (end_.random.one_in(2)) {
      const int code = calls_.sendrecv_replace(SLOT(sent_), out_.dest, out_.tag, source_, in_.tag, comm_,
                                               end_.stream_for(sent_), &status);
      return end_.check_received(code, status, in_, sent_);
    }
    const Slot slot = end_.slot_for(in_);
    const int code =
        calls_.sendrecv(SLOT(sent_), out_.dest, out_.tag, SLOT(slot), source_, in_.tag, comm_, end_.stream, &status);
    end_.check_received(code, status, in_, slot);
    end_.check_sent(GPUFERRY_SUCCESS, out_, sent_);
  }

  void send_to_posted_receive() {
    const Slot slot = end_.slot_for(in_);
    gpuferry_request receive = post(calls_.irecv, slot);
    meet_all();
    if (out_.is_buffered) {
      send(calls_.bsend);
    } else if (end_.random.one_in(4)) {
      gpuferry_request request = post(calls_.irsend);
      end_.check_sent(calls_.wait(&request, MPI_STATUS_IGNORE), out_, sent_);
    } else {
      send(end_.random.pick<Calls::Send>({calls_.send, calls_.ssend, calls_.rsend}));
    }
    complete(receive, slot);
  }

  void start_twice() {
    const Slot slot = end_.slot_for(in_.bytes, false);
    gpuferry_request receive = post(calls_.recv_init, slot);
    std::vector<Calls::PostSend> modes{calls_.send_init, calls_.ssend_init, calls_.rsend_init};
    // Open MPI's own Bsend_init sends stale data at its second start.
    if (out_.is_from_device && out_.bytes != 0) modes.push_back(calls_.bsend_init);
    gpuferry_request request = post(end_.random.pick(modes));
    for (int round = 0; round < 2; ++round) {
      OK(calls_.start(&receive));
      meet_all();
      OK(calls_.startall(1, &request));
      end_.check_sent(calls_.wait(&request, MPI_STATUS_IGNORE), out_, sent_);
      complete(receive, slot);
      ++in_.seed;
      end_.workspace.write(sent_, pattern(out_.bytes, ++out_.seed), end_.stream);
      RUNTIME(synchronize, end_.stream);
    }
    OK(calls_.request_free(&receive));
    OK(calls_.request_free(&request));
  }

  // An empty message that follows a finished synchronous send tells the receiver that the data has come.
  void free_receive() {
    const Slot slot = end_.slot_for(in_.bytes, false);
    gpuferry_request receive = post(calls_.irecv, slot);
    OK(calls_.request_free(&receive));
    send(calls_.ssend);
    OK(calls_.sendrecv(nullptr, 0, MPI_CHAR, out_.dest, out_.tag, nullptr, 0, MPI_CHAR, in_.source, in_.tag, comm_,
                       kReady, MPI_STATUS_IGNORE));
    end_.workspace.expect(slot, pattern(in_.bytes, in_.seed));
    if (in_.bytes == 0) return;
    while (may_complete_late(slot.kind) && !is_right(slot)) {
      OK(calls_.sendrecv(nullptr, 0, MPI_CHAR, end_.rank, out_.tag, nullptr, 0, MPI_CHAR, end_.rank, out_.tag, comm_,
                         kReady, MPI_STATUS_IGNORE));
    }
    end_.workspace.check(slot);
  }

 private:
  bool is_right(const Slot& slot) const {
    try {
      end_.workspace.check(slot);
      return true;
    } catch (const std::runtime_error&) {
      return false;
    }
  }

  void meet_all() const { MPI_Barrier(end_.traffic.control); }

  void send(Calls::Send call) {
    end_.check_sent(call(SLOT(sent_), out_.dest, out_.tag, comm_, end_.stream_for(sent_)), out_, sent_);
  }

  gpuferry_request post(Calls::PostSend call) {
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(call(SLOT(sent_), out_.dest, out_.tag, comm_, end_.stream_for(sent_), &request));
    return request;
  }

  gpuferry_request post(Calls::PostReceive call, const Slot& slot) {
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(call(SLOT(slot), source_, in_.tag, comm_, end_.stream_for(slot), &request));
    return request;
  }

  void complete(gpuferry_request& receive, const Slot& slot) {
    MPI_Status status;
    end_.check_received(calls_.wait(&receive, &status), status, in_, slot);
  }

  Endpoint& end_;
  const Calls& calls_;
  MPI_Comm comm_;
  Message out_{};
  Message in_{};
  int source_ = 0;  // as it is given to the receive
  Slot sent_{};
};

}  // namespace

void pass_around(Endpoint& endpoint, Random& script, int tag) {
  constexpr void (Ring::*kWays[])() = {&Ring::exchange, &Ring::send_to_posted_receive, &Ring::start_twice,
                                       &Ring::free_receive};
  Ring ring(endpoint, script, tag);
  (ring.*kWays[script.between(0, 3)])();
}

}  // namespace stress
