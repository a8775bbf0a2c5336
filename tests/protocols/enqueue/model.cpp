#include "protocols/enqueue/model.hpp"

#include <numeric>

namespace enqueue {
namespace {

constexpr int kSlots = 7;
constexpr int kPinnedSlot = kSlots - 1;
constexpr int kSlotWords = 40'000;
constexpr size_t kSlotBytes = kSlotWords * sizeof(unsigned);
constexpr size_t kMostSnapshots = 48;
constexpr size_t kMostRoutines = 3;
constexpr int kMostThreads = 4;

template <class Items>
void shuffle(Items& items, Random& random) {
  for (int last = static_cast<int>(items.size()) - 1; last > 0; --last)
    std::swap(items[last], items[random.between(0, last)]);
}

}  // namespace

RandomProgram::RandomProgram(MPI_Comm messages, MPI_Comm collectives, Captures captures, int64_t seed, int thread)
    : messages_(messages),
      collectives_(collectives),
      captures_(captures),
      seed_(seed),
      thread_(thread),
      common_(seed * kMostThreads + thread),
      own_(seed_of(world_rank(), static_cast<int>(seed) * kMostThreads + thread)),
      noise_(values_of<unsigned>(pattern(2 * kSlotBytes, seed))),
      noise_on_device_(kDevice, bytes_of(noise_)),
      album_(kDevice, kMostSnapshots * kSlotBytes) {
  const Words zeros(kSlotWords);
  for (int slot = 0; slot < kSlots; ++slot) {
    slots_.push_back({Buffer(slot == kPinnedSlot ? GPUFERRY_MEMORY_PINNED : kDevice, bytes_of(zeros)),
                      std::vector<Words>(world_size(), zeros), streams_[0]});
  }
}

void RandomProgram::run(int steps) {
  for (step_ = 0; step_ < steps; ++step_) take_step();
  while (!kept_.empty()) drop_routine();
  for (int slot = 0; slot < kSlots; ++slot) take_snapshot(slot, kSlotWords, streams_[0], "at the end");
  check_snapshots();
}

void RandomProgram::take_step() {
  const int choice = common_.between(0, 9);
  if (choice < 2) {
    if (kept_.size() == kMostRoutines) drop_routine();
    keep_new_routine();
  } else if (choice < 6 && !kept_.empty()) {
    Routine& routine = *std::next(kept_.begin(), common_.between(0, static_cast<int>(kept_.size()) - 1));
    for (int times = common_.between(1, 3); times > 0; --times) perform(routine);
    if (common_.one_in(6)) drop_routine();
  } else {
    Routine routine = draw_routine(false);
    perform(routine);
  }
}

gpuferry_stream RandomProgram::any_stream() { return streams_[own_.between(0, static_cast<int>(streams_.size()) - 1)]; }

RandomProgram::Routine RandomProgram::draw_routine(bool is_for_graph) {
  using Kind = Operation::Kind;
  std::array<int, kSlots> order{};
  std::iota(order.begin(), order.end(), 0);
  shuffle(order, common_);
  Routine routine{{}, any_stream()};
  for (int left = common_.between(1, kSlots / 2); left > 0; --left) {
    Operation next{common_.one_in(3) ? common_.pick<Kind>({Kind::allreduce, Kind::allreduce, Kind::scan, Kind::bcast})
                                     : Kind::message,
                   order[2 * left - 1], order[2 * left - 2], common_.pick<int>({4, 4, 501, 3000, kSlotWords / 2})};
    if (is_for_graph && (next.from == kPinnedSlot || next.to == kPinnedSlot)) next.kind = Kind::message;
    // Small slabs should still hold most graphs.
    if (is_for_graph && captures_ == Captures::may_fail && next.kind != Kind::allreduce)
      next.count = std::min(next.count, 3000);
    next.shift = common_.between(0, world_size() - 1);
    if (next.kind == Kind::message) {
      if (next.shift == 0 && !common_.one_in(3)) next.shift = 1 % world_size();
      next.send_stride = common_.between(1, 2);
      next.receive_stride = common_.between(1, 2);
      if (common_.one_in(2)) next.senders = common_.between(1, (1 << world_size()) - 1);
      next.takes_any_source = common_.one_in(4);
      next.tag = thread_ + (next.takes_any_source || common_.one_in(2) ? ++tags_ * kMostThreads : 0);
    } else if (next.kind == Kind::bcast || common_.one_in(2)) {
      next.to = next.from;
    }
    routine.operations.push_back(next);
  }
  return routine;
}

void RandomProgram::keep_new_routine() {
  const bool is_for_graph = captures_ != Captures::none && !common_.one_in(3);
  Routine routine = draw_routine(is_for_graph);
  if (is_for_graph) {
    capture(routine);
    if (routine.graph == nullptr) return;
  } else {
    routine.persistent = post(routine, true);
  }
  kept_.push_back(std::move(routine));
}

// Its last run may still be on a stream, here or on another rank.
void RandomProgram::drop_routine() {
  for (gpuferry_request& request : kept_.front().persistent) OK(gpuferry_request_free(&request));
  kept_.pop_front();
}

// The routine gets a graph if all ranks have one.
void RandomProgram::capture(Routine& routine) {
  RUNTIME(begin_capture, routine.stream);
  Requests requests = post(routine, false);
  int has_failed = 0;
  if (captures_ == Captures::succeed) {
    complete(requests, routine.stream, false);
  } else {
    has_failed = gpuferry_waitall_enqueue(static_cast<int>(requests.size()), requests.data(), routine.stream,
                                          MPI_STATUSES_IGNORE);
  }
  if (has_failed != 0) {
    expect_none(ends_in_graph(routine.stream) ? "a capture that had failed gave a graph" : "");
  } else {
    void* graph = nullptr;
    RUNTIME(end_capture, routine.stream, &graph);
    routine.graph.reset(graph, [](void* handle) { release_quietly([&] { RUNTIME(destroy_graph, handle); }); });
  }
  if (captures_ == Captures::succeed) return;
  OK(gpuferry_allreduce(MPI_IN_PLACE, &has_failed, 1, MPI_INT, MPI_LOR, control_, kReady));
  if (has_failed != 0) routine.graph = nullptr;
}

RandomProgram::Requests RandomProgram::post(const Routine& routine, bool is_persistent) {
  Requests requests;
  const auto type_of = [&](int stride) { return stride == 1 ? MPI_UNSIGNED : MPI_Datatype{spaced_}; };
  for (const Operation& each : routine.operations) {
    void* const to = slots_[each.to].buffer.data();
    const void* const from = each.from == each.to ? MPI_IN_PLACE : slots_[each.from].buffer.data();
    const auto collective = [&](auto start, auto init, auto... arguments) {
      gpuferry_request* const request = &requests.emplace_back();
      OK(is_persistent ? init(arguments..., collectives_, routine.stream, MPI_INFO_NULL, request)
                       : start(arguments..., collectives_, routine.stream, request));
    };
    switch (each.kind) {
      case Operation::Kind::allreduce:
        collective(gpuferry_iallreduce, gpuferry_allreduce_init, from, to, each.count, MPI_UNSIGNED, MPI_SUM);
        break;
      case Operation::Kind::scan:
        collective(gpuferry_iscan, gpuferry_scan_init, from, to, each.count, MPI_UNSIGNED, MPI_SUM);
        break;
      case Operation::Kind::bcast:
        collective(gpuferry_ibcast, gpuferry_bcast_init, to, each.count, MPI_UNSIGNED, each.shift);
        break;
      case Operation::Kind::message:
        if (const int source = (world_rank() + world_size() - each.shift) % world_size(); each.sends(source)) {
          OK((is_persistent ? gpuferry_recv_init : gpuferry_irecv)(
              to, each.count, type_of(each.receive_stride), each.takes_any_source ? MPI_ANY_SOURCE : source, each.tag,
              messages_, routine.stream, &requests.emplace_back()));
        }
        if (!each.sends(world_rank())) break;
        const auto send = is_persistent ? gpuferry_send_init : own_.one_in(4) ? gpuferry_issend : gpuferry_isend;
        OK(send(from, each.count, type_of(each.send_stride), (world_rank() + each.shift) % world_size(), each.tag,
                messages_, routine.stream, &requests.emplace_back()));
    }
  }
  return requests;
}

void RandomProgram::complete(Requests& requests, gpuferry_stream stream, bool may_use_host) {
  const auto on_host = [&] { return may_use_host && own_.one_in(5); };
  const int count = static_cast<int>(requests.size());
  if (!own_.one_in(3)) {
    return OK(on_host() ? gpuferry_waitall(count, requests.data(), MPI_STATUSES_IGNORE)
                        : gpuferry_waitall_enqueue(count, requests.data(), stream, MPI_STATUSES_IGNORE));
  }
  Requests order = requests;
  shuffle(order, own_);
  for (gpuferry_request& request : order) {
    OK(on_host() ? gpuferry_wait(&request, MPI_STATUS_IGNORE)
                 : gpuferry_wait_enqueue(&request, stream, MPI_STATUS_IGNORE));
  }
}

void RandomProgram::perform(Routine& routine) {
  const gpuferry_stream posting = routine.graph != nullptr ? any_stream() : routine.stream;
  if (own_.one_in(3)) RUNTIME(queue_delay, posting, own_.between(1, 8));
  for (const Operation& each : routine.operations) {
    if (common_.one_in(4)) {
      use(each.from, posting);
    } else {
      refill(each.from, each.span(), posting);
    }
    take_snapshot(each.to, each.span(), posting, "before");
  }
  gpuferry_stream completing = posting;
  if (routine.graph != nullptr) {
    RUNTIME(launch_graph, routine.graph.get(), posting);
    ++replays_;
  } else {
    if (own_.one_in(2)) completing = any_stream();
    Requests requests = routine.persistent.empty() ? post(routine, false) : routine.persistent;
    if (!routine.persistent.empty()) OK(gpuferry_startall(static_cast<int>(requests.size()), requests.data()));
    complete(requests, completing, true);
  }
  for (const Operation& each : routine.operations) {
    const bool is_message = each.kind == Operation::Kind::message;
    const bool sends = each.sends(world_rank());
    const bool receives = each.sends((world_rank() + world_size() - each.shift) % world_size());
    if (!is_message || sends) slots_[each.from].last_user = completing;
    if (!is_message || receives) slots_[each.to].last_user = completing;
    operations_ += is_message ? int{sends} + int{receives} : 1;
    apply_to_model(each);
    take_snapshot(each.to, each.span(), completing, routine.graph != nullptr ? "after a replay" : "after");
    if (common_.one_in(2)) refill(each.from, each.span(), completing);
  }
}

void RandomProgram::apply_to_model(const Operation& operation) {
  const std::vector<Words>& from = slots_[operation.from].of_rank;
  std::vector<Words>& to = slots_[operation.to].of_rank;
  if (operation.kind == Operation::Kind::message) {
    for (int rank = 0; rank < world_size(); ++rank) {
      const unsigned* const sent = from[rank].data();
      unsigned* const received = to[(rank + operation.shift) % world_size()].data();
      const ptrdiff_t count = operation.sends(rank) ? operation.count : 0;
      for (ptrdiff_t word = 0; word < count; ++word)
        received[word * operation.receive_stride] = sent[word * operation.send_stride];
    }
    return;
  }
  Words result(operation.count);
  for (int rank = 0; rank < world_size(); ++rank) {
    if (operation.kind != Operation::Kind::bcast || rank == operation.shift)
      std::transform(result.data(), result.data() + operation.count, from[rank].data(), result.data(), std::plus());
    if (operation.kind == Operation::Kind::scan) std::ranges::copy(result, to[rank].begin());
  }
  if (operation.kind == Operation::Kind::scan) return;
  for (Words& words : to) std::ranges::copy(result, words.begin());
}

unsigned* RandomProgram::use(int slot, gpuferry_stream stream) {
  const gpuferry_stream earlier = std::exchange(slots_[slot].last_user, stream);
  if (earlier != stream) RUNTIME(follow, stream, earlier);
  return reinterpret_cast<unsigned*>(slots_[slot].buffer.data());
}

void RandomProgram::refill(int slot, int words, gpuferry_stream stream) {
  for (int rank = 0; rank < world_size(); ++rank) {
    const int first = common_.between(0, kSlotWords);
    std::copy_n(&noise_[first], words, slots_[slot].of_rank[rank].data());
    if (rank != world_rank()) continue;
    RUNTIME(queue_copy, stream, use(slot, stream), noise_on_device_.data() + first * sizeof(unsigned),
            words * sizeof(unsigned));
  }
}

void RandomProgram::take_snapshot(int slot, int words, gpuferry_stream stream, const char* when) {
  if (snapshots_.size() == kMostSnapshots) check_snapshots();
  RUNTIME(queue_copy, stream, album_.data() + snapshots_.size() * kSlotBytes, use(slot, stream),
          words * sizeof(unsigned));
  const unsigned* const expected = slots_[slot].of_rank[world_rank()].data();
  snapshots_.push_back({Words(expected, expected + words), "TEST_SEED=" + std::to_string(seed_) + ", step " +
                                                               std::to_string(step_) + ", slot " +
                                                               std::to_string(slot) + " " + when + ": "});
}

void RandomProgram::check_snapshots() {
  for (const Stream& stream : streams_) RUNTIME(synchronize, stream);
  const uint8_t* next = album_.data();
  for (const Snapshot& snapshot : std::exchange(snapshots_, {})) {
    const Bytes expected = bytes_of(snapshot.expected);
    Bytes seen(expected.size());
    RUNTIME(memcpy, seen.data(), std::exchange(next, next + kSlotBytes), seen.size());
    if (seen != expected) expect_none(snapshot.name + difference(seen, expected));
  }
}

}  // namespace enqueue
