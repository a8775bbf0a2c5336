#include "modules/emulated/exchange.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "modules/emulated/context.hpp"
#include "modules/emulated/switches.hpp"
#include "modules/emulated/work.hpp"

namespace gpuferry::emulated {
namespace {

// One end of one part, in one run of its kernel.
class Part {
 public:
  Part(int32_t context, const Handover& handover, uint32_t index)
      : handover_(handover),
        flags_(reinterpret_cast<PartFlags*>(kernel_address(context, handover.parts + index, sizeof *flags_, "a flag"))),
        escape_(reinterpret_cast<StreamFlag*>(kernel_address(context, handover.escape, sizeof *escape_, "a flag"))) {
    if (!handover.spans_gpus && is_on_other_gpu(context, handover.parts))
      fail(Status::failed, "a kernel hands data to another GPU with fences that reach only its own");
  }

  void begin() {
    move_ = Move::wait;
    has_lent_ = false;
    if (!handover_.is_send && handover_.has_array) std::atomic_ref(flags_->wanted) = handover_.stamp;
  }

  // The move stays until it has been made.
  Move look(bool is_patient) {
    if (move_ != Move::wait) return move_;
    const std::atomic_ref waiter(escape_->waiter);
    uint32_t mark = waiter;
    move_ = next_move(handover_, *flags_, has_lent_, is_patient,
                      [](const uint64_t* flag) { return std::atomic_ref(*const_cast<uint64_t*>(flag)).load(); });
    if (move_ == Move::lend) {
      std::atomic_ref(flags_->state) = handover_.lent();
      has_lent_ = true;
      move_ = Move::wait;
    }
    if (move_ == Move::wait && std::atomic_ref(escape_->is_raised) != 0) move_ = Move::end;
    move_ == Move::wait ? waiter.compare_exchange_strong(mark, answer_to(mark)) : waiter = StreamFlag::kNobody;
    return move_;
  }

  Move move() const { return move_; }
  bool has_copy() const { return move_ == Move::use_room || move_ == Move::read_array; }

  void pass_on() {
    if (!handover_.is_send) std::atomic_ref(flags_->wanted) = 0;
    std::atomic_ref(flags_->state) = handover_.is_send ? handover_.packed() : 0;
    move_ = Move::end;
  }

 private:
  Handover handover_;
  PartFlags* flags_;
  StreamFlag* escape_;
  Move move_ = Move::wait;
  bool has_lent_ = false;
};

// The parts of one kernel. The replays of a graph share it, one after the other.
class Parts {
 public:
  void add(int32_t context, const Handover& handover, uint32_t index) { all.emplace_back(context, handover, index); }

  void look() {
    constexpr std::chrono::milliseconds kPatienceWithBorrower{5};
    const auto now = std::chrono::steady_clock::now();
    if (!std::exchange(is_running_, true)) {
      start_ = now;
      for (Part& part : all) part.begin();
    }
    for (Part& part : all) part.look(now < start_ + kPatienceWithBorrower);
  }

  bool any_waits() const { return std::ranges::find(all, Move::wait, &Part::move) != all.end(); }
  bool goes_on() { return is_running_ = any_waits(); }

  std::vector<Part> all;

 private:
  bool is_running_ = false;
  std::chrono::steady_clock::time_point start_;
};

// `work` runs once no slot is awaited any more.
Work with_slots(int32_t context, const ShortReduction& reduction, bool is_send, std::function<void()> work) {
  const auto slots = std::make_shared<Parts>();
  for (int32_t other = 0; other < reduction.ranks; ++other) {
    if (is_send ? reduction.sends_to(other) : reduction.receives_from(other))
      slots->add(context, reduction.handover_with(other, is_send), 0);
  }
  const auto action = [slots, work = std::move(work)] {
    work();
    for (Part& slot : slots->all) {
      if (slot.has_copy()) slot.pass_on();
    }
  };
  const auto can_start = [slots] {
    slots->look();
    return !slots->any_waits();
  };
  return {.action = action, .can_start = can_start, .has_more = [slots] { return slots->goes_on(); }};
}

}  // namespace

// Parts have no order, so the least expected one is used: the receives first.
Work exchanging_work(int32_t context, std::span<const MessageEnd> ends) {
  struct Copies {
    Work through_room;
    Work from_array;
  };
  const auto parts = std::make_shared<Parts>();
  std::vector<Copies> copies;
  for (const bool is_send : {false, true}) {
    for (const MessageEnd& end : ends) {
      const int64_t bytes = end.piece.bytes;
      for (uint32_t index = 0; end.handover.is_send == is_send && index < parts_in(bytes); ++index) {
        Piece piece = end.piece;
        piece.first = index * part_bytes_of(bytes);
        piece.bytes = std::min(part_bytes_of(bytes), bytes - piece.first);
        parts->add(context, end.handover, index);
        copies.push_back({kernel_work(context, &piece, 1), {}});
        piece.from = end.array;
        if (!is_send && end.handover.has_array) copies.back().from_array = kernel_work(context, &piece, 1);
      }
    }
  }
  const auto action = [parts, copies = std::move(copies)] {
    for (size_t index = 0; index < copies.size(); ++index) {
      Part& part = parts->all[index];
      if (!part.has_copy()) continue;
      const bool reads_array = part.move() == Move::read_array;
      (reads_array ? copies[index].from_array : copies[index].through_room).action();
      if (reads_array) ++borrowed_parts;
      part.pass_on();
    }
  };
  const auto can_start = [parts] {
    parts->look();
    return !parts->any_waits() || std::ranges::any_of(parts->all, &Part::has_copy);
  };
  return {.action = action, .can_start = can_start, .has_more = [parts] { return parts->goes_on(); }};
}

std::vector<Work> reducing_steps(int32_t context, const ShortReduction& reduction) {
  const Combination& combination = reduction.combination;
  if (combination.bytes > kMostShortReductionBytes) fail(Status::failed, "the vector is too long for one block");
  const auto copy = [context, bytes = static_cast<size_t>(combination.bytes)](char* to, const char* from) {
    if (to != nullptr && to != from)
      std::memcpy(kernel_address(context, to, bytes, "a vector"), kernel_address(context, from, bytes, "a vector"),
                  bytes);
  };
  std::vector<Work> steps;
  if (reduction.pushes) {
    steps.push_back(with_slots(context, reduction, true, [reduction, copy] {
      for (char* const slot : std::span(reduction.pushed_to).first(static_cast<size_t>(reduction.ranks)))
        copy(slot, reduction.input);
    }));
  }
  if (reduction.combines && combination.sources != 0) {
    steps.push_back(with_slots(context, reduction, false, combining_work(context, combination).action));
    steps.push_back({[reduction, copy] { copy(reduction.output, reduction.combination.to); }});
  }
  return steps;
}

}  // namespace gpuferry::emulated
