#include "ops/collectives/through_mpi.hpp"

#include "base/counters.hpp"
#include "base/lifecycle.hpp"
#include "base/log.hpp"
#include "ops/collectives/known_failures.hpp"
#include "ops/collectives/op_check.hpp"
#include "ops/collectives/shields.hpp"
#include "ops/collectives/widened.hpp"
#include "ops/collectives/wire.hpp"
#include "ops/fast.hpp"
#include "request/progress.hpp"

namespace gpuferry::collectives {
namespace {

// A call keeps its form, because it would not match another. A persistent one is a non-blocking call in each round: MPI
// 3 has no other, and several of MPICH 4.0's own give wrong values.
Mode mode_for(const Plan& plan) { return plan.form == GPUFERRY_FORM_BLOCKING ? Mode::blocking : Mode::immediate; }

[[gnu::cold]] void trace(const Plan& plan, const Use& use, int64_t bytes, gpuferry_memory kind, const Route& route) {
  print_line(concat(plan.name, " ", use.names->one.buffer, ", ", bytes, " bytes of ", name_of(kind),
                    " memory: ", explanation(route)));
}

}  // namespace

// What is done before and after the MPI call, if a buffer needs a back end.
class ThroughMpi::Staged {
 public:
  // What a rank sends to itself need not leave the device.
  void take_own_block(Wire& out, Wire& in);
  // Takes the memory that MPI is given for one buffer.
  void add(const Plan& plan, Use& use, Wire& wire);
  void add_as_given(const Use& use) { gives_users_memory_ |= use.is_used(); }

  Device* device() const { return device_; }
  Device* device_for_mpi() const { return device_for_mpi_; }

  // Blocks until MPI may have the buffers. Returns whether that has put the call behind the work on the stream; if not,
  // the unpacking must still come after it.
  bool fill(gpuferry_stream stream, const ProgramStream& order) const;

  bool unpacks() const { return in_.unpacks() || !widened_.empty(); }
  SharedFence unpack(Batch& batch) const;
  void unpack_after(const ProgramStream& order) const;

 private:
  bool pack(gpuferry_stream stream, const ProgramStream& order) const;
  void narrow() const;

  Copies out_;
  Copies in_;
  std::optional<std::pair<Region, Region>> own_block_;
  std::vector<Widened> widened_;
  Device* device_ = nullptr;
  Device* second_device_ = nullptr;
  Device* device_for_mpi_ = nullptr;
  bool copies_on_cpu_ = false;
  bool gives_users_memory_ = false;
};

void ThroughMpi::Staged::take_own_block(Wire& out, Wire& in) {
  const Region* const from = out.own_block();
  const Region* const to = in.own_block();
  if (from == nullptr || to == nullptr || from->device() != to->device() || from->bytes != to->bytes) return;
  for (const Region* region : {from, to}) region->side();  // uploads the tables
  own_block_.emplace(*from, *to);
  out.leave_out_own_block();
  in.leave_out_own_block();
}

void ThroughMpi::Staged::add(const Plan& plan, Use& use, Wire& wire) {
  (&use == &plan.send ? out_ : in_) = wire.allocate();
  if (plan.half) widened_.emplace_back(*plan.half, use, wire.operand());
  gives_users_memory_ |= !wire.is_copy();
  copies_on_cpu_ |= wire.is_copy() && wire.device() == nullptr;
  if (wire.device_for_mpi() != nullptr) device_for_mpi_ = wire.device_for_mpi();
  if (wire.device() != nullptr && wire.device() != device_) second_device_ = std::exchange(device_, wire.device());
}

bool ThroughMpi::Staged::fill(gpuferry_stream stream, const ProgramStream& order) const {
  const bool is_behind = pack(stream, order);
  for (const Widened& each : widened_) each.widen_input();
  return is_behind;
}

bool ThroughMpi::Staged::pack(gpuferry_stream stream, const ProgramStream& order) const {
  if (second_device_ != nullptr) ProgramStream(stream, second_device_).wait();
  const bool waits_first = copies_on_cpu_ || second_device_ != nullptr;
  if (waits_first) order.wait();
  if (!own_block_ && (in_.packs() ? in_ : out_).move_alone(Flow::read, order)) return true;
  Batch batch(Lane::out);
  if (own_block_) {
    const auto& [from, to] = *own_block_;
    batch.add(*from.device(), {from.side(), to.side(), 0, from.bytes}, Link::device);
  }
  out_.pack(batch);
  in_.pack(batch);
  if (batch.empty() && (waits_first || !gives_users_memory_)) return waits_first;
  batch.run_after(order);
  return true;
}

void ThroughMpi::Staged::narrow() const {
  for (const Widened& each : widened_) each.narrow_result();
}

SharedFence ThroughMpi::Staged::unpack(Batch& batch) const {
  narrow();
  return in_.unpack(batch);
}

void ThroughMpi::Staged::unpack_after(const ProgramStream& order) const {
  narrow();
  if (in_.move_alone(Flow::write, order)) return;
  Batch batch(Lane::in);
  in_.unpack(batch);
  if (!batch.empty()) batch.run_after(order);
}

// That takes one more small collective. A plain rank would not make it, a non-blocking call could not wait for it, and
// it would double the time of a short reduction by the MPI's own op.
bool ThroughMpi::shares_failure(const Communicator& comm, const Plan& plan) {
  constexpr int64_t kFewestBytes = 64 << 10;
  return comm.channel != nullptr && plan.is_reduction() && plan.form == GPUFERRY_FORM_BLOCKING &&
         (!is_built_in(plan.op) || whole_bytes(plan) >= kFewestBytes);
}

ThroughMpi::ThroughMpi(Communicator& comm, Plan& plan)
    : settings_(comm.settings),
      plan_(plan),
      mode_(mode_for(plan)),
      shares_failure_(shares_failure(comm, plan)),
      comm_(comm.channel != nullptr ? fast::private_comm(comm) : comm.handle()) {
  const Peers peers = comm.channel != nullptr ? Peers::gpuferry : Peers::any;
  shield_buffers(plan, mode_, peers);
  plan.attempt([&] {
    const std::array is_as_given{goes_as_given(plan.send, traffic_[0]), goes_as_given(plan.receive, traffic_[1])};
    if (!is_as_given[0] || !is_as_given[1]) stage(is_as_given);
    shield_arguments(plan, mode_);
    fit_for_mpi(plan, mode_, comm_);
  });
  if (!shares_failure_) plan.throw_failure();
  if (!plan.is_persistent()) return;
  own_comm_ = plain_twin_of(comm_);
  comm_ = *own_comm_;
}

ThroughMpi::~ThroughMpi() = default;

bool ThroughMpi::goes_as_given(Use& use, std::optional<Traffic>& traffic) const {
  if (!use.is_used()) return true;
  if (use.handling != Handling::as_given || plan_.half) return false;
  const bool packs = settings_.enabled(Setting::pack_host) && !plan_.is_reduction();
  const std::optional<int64_t> bytes = plain_host_bytes(use, packs ? PackHost::yes : PackHost::no);
  if (bytes) traffic = {*bytes, GPUFERRY_MEMORY_HOST, host_route(*bytes)};
  if (bytes == 0) plan_.forget_buffer(use);
  return bytes.has_value();
}

void ThroughMpi::stage(std::array<bool, 2> is_as_given) {
  staged_ = std::make_unique<Staged>();
  const std::array uses{&plan_.send, &plan_.receive};
  std::array<std::optional<Wire>, 2> wires;
  for (size_t side = 0; side < wires.size(); ++side) {
    if (is_as_given[side]) {
      staged_->add_as_given(*uses[side]);
    } else {
      wires[side].emplace(settings_, operation_of(plan_), plan_, *uses[side]);
    }
  }
  if (wires[0] && wires[1]) staged_->take_own_block(*wires[0], *wires[1]);
  for (size_t side = 0; side < wires.size(); ++side) {
    if (!wires[side]) continue;
    Wire& wire = *wires[side];
    wire.describe(plan_);
    staged_->add(plan_, *uses[side], wire);
    traffic_[side] = {wire.operand().bytes(), wire.operand().place().kind(), wire.route()};
  }
}

void ThroughMpi::record() const {
  for (const Use* use : {&plan_.send, &plan_.receive}) {
    const std::optional<Traffic>& traffic = traffic_[use == &plan_.send ? 0 : 1];
    if (!traffic) continue;
    count_message(traffic->route.backend, traffic->bytes);
    if (settings_.enabled(Setting::trace)) trace(plan_, *use, traffic->bytes, traffic->memory, traffic->route);
  }
}

void ThroughMpi::agree_on_failure() {
  int has_any_failed = plan_.failure ? 1 : 0;
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, &has_any_failed, 1, MPI_INT, MPI_MAX, comm_), kMpiCollective);
  if (has_any_failed != 0 && !plan_.failure)
    fail(GPUFERRY_ERROR_DEVICE, "another rank failed in the middle of this collective");
}

Device* ThroughMpi::device_for_mpi() const { return staged_ != nullptr ? staged_->device_for_mpi() : nullptr; }

bool ThroughMpi::needs_finishing() const { return staged_ != nullptr && staged_->unpacks(); }

void ThroughMpi::run(gpuferry_stream stream) {
  advance_background_work();
  std::optional<ProgramStream> order;
  plan_.attempt([&] {
    order.emplace(stream, staged_ != nullptr ? staged_->device() : nullptr);
    record();
    staged_ != nullptr ? void(staged_->fill(stream, *order)) : order->wait();
  });
  if (shares_failure_) agree_on_failure();
  plan_.throw_failure();
  {
    const OptionalScope scope(ThroughMpi::device_for_mpi());
    post_blocking(plan_, comm_, traffic_[1] ? traffic_[1]->bytes : 0);
  }
  if (staged_ != nullptr) staged_->unpack_after(*order);  // NOLINT(bugprone-unchecked-optional-access)
}

bool ThroughMpi::start(gpuferry_stream stream, MPI_Request& native) {
  const ProgramStream order(stream, staged_ != nullptr ? staged_->device() : nullptr);
  record();
  is_unpacking_ = false;
  if (staged_ == nullptr) {
    order.wait();
  } else if (!staged_->fill(stream, order)) {
    buffer_free_ = order.mark();
  }
  const OptionalScope scope(ThroughMpi::device_for_mpi());
  check_mpi(post(plan_, mode_, comm_, &native), kMpiCollective);
  return true;
}

bool ThroughMpi::finish(Batch& batch) {
  if (!is_unpacking_) {
    if (!has_passed(buffer_free_)) return false;
    unpacked_ = staged_->unpack(batch);
    is_unpacking_ = true;
  }
  return has_passed(unpacked_);
}

}  // namespace gpuferry::collectives
