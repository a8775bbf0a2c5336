#include "ops/collectives/through_mpi.hpp"

#include "base/counters.hpp"
#include "base/lifecycle.hpp"
#include "base/log.hpp"
#include "ops/collectives/mpi_call.hpp"
#include "ops/collectives/wire.hpp"

namespace gpuferry::collectives {
namespace {

gpuferry_operation operation_of(const Plan& plan, Mode mode) {
  if (mode == Mode::blocking) return plan.is_reduction() ? GPUFERRY_OPERATION_REDUCTION : GPUFERRY_OPERATION_COLLECTIVE;
  return plan.is_reduction() ? GPUFERRY_OPERATION_NONBLOCKING_REDUCTION : GPUFERRY_OPERATION_NONBLOCKING_COLLECTIVE;
}

[[gnu::cold]] void trace(const Plan& plan, const Use& use, int64_t bytes, gpuferry_memory kind, const Route& route) {
  print_line(concat(plan.name, " ", use.names->one.buffer, ", ", bytes, " bytes of ", name_of(kind),
                    " memory: ", explanation(route)));
}

inline void record(const Settings& settings, const Plan& plan, const Use& use, int64_t bytes, gpuferry_memory kind,
                   const Route& route) {
  count_message(route.backend, bytes);
  if (settings.enabled(Setting::trace)) trace(plan, use, bytes, kind, route);
}

// Whether MPI can have the argument untouched, which it then counts.
bool goes_as_given(const Settings& settings, const Plan& plan, Use& use) {
  if (!use.is_used()) return true;
  const bool packs = settings.enabled(Setting::pack_host) && !plan.is_reduction();
  const std::optional<int64_t> bytes = plain_host_bytes(use, packs ? PackHost::yes : PackHost::no);
  if (bytes) record(settings, plan, use, *bytes, GPUFERRY_MEMORY_HOST, host_route(*bytes));
  if (bytes == 0) plan.forget_buffer(use);
  return bytes.has_value();
}

// Both buffers of a call, of which one at least needs a back end. It may outlive the call.
class Staged {
 public:
  // Null if the call needs none. Leaves `plan` ready to be posted.
  static std::unique_ptr<Staged> prepare(const Settings& settings, Plan& plan, Mode mode, MPI_Comm comm);

  Device* device() const { return device_; }
  Device* device_for_mpi() const { return device_for_mpi_; }
  bool unpacks() const { return in_.unpacks(); }
  SharedFence unpack(Batch& batch) const { return in_.unpack(batch); }
  void unpack_after(const ProgramStream& order) const;

  // Blocks until MPI may have the buffers. Returns whether that has put the call behind the work on the stream; if not,
  // the unpacking must still come after it.
  bool fill(gpuferry_stream stream, const ProgramStream& order);

 private:
  void take_own_block(Wire& out, Wire& in);

  Copies out_;
  Copies in_;
  Batch packing_{Lane::out};
  Device* device_ = nullptr;
  Device* second_device_ = nullptr;
  Device* device_for_mpi_ = nullptr;
  bool copies_on_cpu_ = false;
  bool gives_users_memory_ = false;
};

std::unique_ptr<Staged> Staged::prepare(const Settings& settings, Plan& plan, Mode mode, MPI_Comm comm) {
  const std::array uses{&plan.send, &plan.receive};
  const std::array is_plain{goes_as_given(settings, plan, plan.send), goes_as_given(settings, plan, plan.receive)};
  if (is_plain[0] && is_plain[1]) {
    fit_for_mpi(plan, mode, comm);
    return nullptr;
  }

  auto staged = std::make_unique<Staged>();
  std::array<std::optional<Wire>, 2> wires;
  for (size_t side = 0; side < wires.size(); ++side) {
    if (!is_plain[side]) wires[side].emplace(settings, operation_of(plan, mode), plan, *uses[side]);
    staged->gives_users_memory_ |= is_plain[side] ? uses[side]->is_used() : !wires[side]->is_copy();
  }
  if (wires[0] && wires[1]) staged->take_own_block(*wires[0], *wires[1]);
  for (std::optional<Wire>& wire : wires) {
    if (wire) wire->describe(plan);
  }
  fit_for_mpi(plan, mode, comm);

  for (size_t side = 0; side < wires.size(); ++side) {
    if (!wires[side]) continue;
    Wire& wire = *wires[side];
    (side == 0 ? staged->out_ : staged->in_) = wire.allocate();
    record(settings, plan, *uses[side], wire.operand().bytes(), wire.operand().place().kind(), wire.route());
    staged->copies_on_cpu_ |= wire.is_copy() && wire.device() == nullptr;
    if (wire.device_for_mpi() != nullptr) staged->device_for_mpi_ = wire.device_for_mpi();
    if (wire.device() == nullptr || wire.device() == staged->device_) continue;
    staged->second_device_ = std::exchange(staged->device_, wire.device());
  }
  return staged;
}

// What a rank sends to itself need not leave the device.
void Staged::take_own_block(Wire& out, Wire& in) {
  const Region* const from = out.own_block();
  const Region* const to = in.own_block();
  if (from == nullptr || to == nullptr || from->device() != to->device() || from->bytes != to->bytes) return;
  packing_.add(*from->device(), {from->side(), to->side(), 0, from->bytes}, Link::device);
  out.leave_out_own_block();
  in.leave_out_own_block();
}

bool Staged::fill(gpuferry_stream stream, const ProgramStream& order) {
  if (second_device_ != nullptr) ProgramStream(stream, second_device_).wait();
  const bool waits_first = copies_on_cpu_ || second_device_ != nullptr;
  if (waits_first) order.wait();
  if (packing_.empty() && (in_.packs() ? in_ : out_).move_alone(Flow::read, order)) return true;
  out_.pack(packing_);
  in_.pack(packing_);
  if (packing_.empty() && (waits_first || !gives_users_memory_)) return waits_first;
  packing_.run_after(order);
  return true;
}

void Staged::unpack_after(const ProgramStream& order) const {
  if (in_.move_alone(Flow::write, order)) return;
  Batch batch(Lane::in);
  in_.unpack(batch);
  if (!batch.empty()) batch.run_after(order);
}

class CollectiveRequest : public Request {
 public:
  CollectiveRequest(Communicator& comm, MPI_Comm wire, Plan& plan, gpuferry_stream stream)
      : Request(Kind::collective, comm), staged_(Staged::prepare(comm.settings, plan, Mode::immediate, comm.handle())) {
    const ProgramStream order(stream, staged_ != nullptr ? staged_->device() : nullptr);
    if (staged_ == nullptr) {
      order.wait();
    } else if (!staged_->fill(stream, order)) {
      buffer_free_ = order.mark();
    }
    const OptionalScope scope(CollectiveRequest::device_for_mpi());
    check_mpi(post(plan, wire, &native()), "the MPI collective");
    kept_ = std::move(plan.kept);
    enter_mpi();
  }

  Device* device_for_mpi() const override { return staged_ != nullptr ? staged_->device_for_mpi() : nullptr; }
  bool needs_finishing() const override { return staged_ != nullptr && staged_->unpacks(); }

 private:
  bool finish(Batch& batch) override {
    if (!is_unpacking_) {
      if (!has_passed(buffer_free_)) return false;
      unpacked_ = staged_->unpack(batch);
      is_unpacking_ = true;
    }
    return has_passed(unpacked_);
  }

  std::unique_ptr<Staged> staged_;
  Kept kept_;
  bool is_unpacking_ = false;
  SharedFence buffer_free_;  // the work that was on the stream when the call was made
  SharedFence unpacked_;
};

}  // namespace

void run_through_mpi(Communicator& comm, Plan& plan, gpuferry_stream stream) {
  const std::unique_ptr<Staged> staged = Staged::prepare(comm.settings, plan, Mode::blocking, comm.handle());
  if (staged == nullptr) {
    ProgramStream(stream, nullptr).wait();
    return check_mpi(post(plan, comm.handle(), nullptr), "the MPI collective");
  }
  const ProgramStream order(stream, staged->device());
  staged->fill(stream, order);
  {
    const OptionalScope scope(staged->device_for_mpi());
    check_mpi(post(plan, comm.handle(), nullptr), "the MPI collective");
  }
  staged->unpack_after(order);
}

OwnedRequest start_through_mpi(Communicator& comm, MPI_Comm wire, Plan& plan, gpuferry_stream stream) {
  return std::make_unique<CollectiveRequest>(comm, wire, plan, stream);
}

}  // namespace gpuferry::collectives
