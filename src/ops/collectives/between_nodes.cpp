#include "ops/collectives/between_nodes.hpp"

#include "ops/collectives/arithmetic_of.hpp"
#include "ops/collectives/own_ops.hpp"
#include "ops/collectives/reduction_job.hpp"

namespace gpuferry::collectives {
namespace {

// MPI knows no 16-bit floats and no pairs without padding, and has no rule for NaN and -0 in a minimum.
bool is_for_mpis_op(Arithmetic arithmetic) {
  const auto [op, element] = arithmetic;
  if (op == Operator::minloc || op == Operator::maxloc) return false;
  return element < Element::f16 || op == Operator::sum || op == Operator::product;
}

WholeBuffers buffers_of(const Plan& plan) {
  if (plan.is_reduction()) {
    const ReductionJob job = job_of(plan);
    return {job.input, job.output, job.starts.empty() ? 0 : job.starts[static_cast<size_t>(plan.rank)]};
  }
  WholeBuffers buffers;
  const Use& in = plan.receive;
  if (plan.send.is_used()) buffers.input = region_for(plan.send, plan.send.uniform_count, Access::read);
  if (in.is_used()) buffers.output = region_for(in, in.uniform_count * in.blocks, Access::write);
  if (const int64_t block = buffers.output.bytes / plan.size;
      plan.kind == Kind::allgather && !plan.is_in_place && buffers.input.bytes != block)
    refuse_as(MPI_ERR_TRUNCATE, "sendbuf has ", buffers.input.bytes, " bytes, but a block of recvbuf has ", block);
  return buffers;
}

MpiArithmetic mpi_arithmetic_of(const Plan& plan, Kept& kept) {
  const Arithmetic arithmetic = arithmetic_of(plan).value();
  const bool widens = is_widened(plan);
  const Use& data = plan.data();
  const Datatype& element = element_of(Datatype::of(data.argument.type, data.names->one.type));
  if (is_for_mpis_op(arithmetic) && !mpi_miscomputes(plan.op, element))
    return {widens, widens ? MPI_FLOAT : element.handle(), plan.op};
  const auto [type, op] = own_type_and_op(arithmetic, kept);
  return {widens, type, op};
}

}  // namespace

bool has_whole_form(const Plan& plan) {
  return plan.is_reduction() ? arithmetic_of(plan).has_value()
                             : plan.kind == Kind::bcast || plan.kind == Kind::allgather;
}

bool is_widened(const Plan& plan) { return plan.half && (plan.op == MPI_SUM || plan.op == MPI_PROD); }

WholeCall::WholeCall(Plan& plan) : bytes(whole_bytes(plan)) {
  if (plan.is_reduction()) {
    arithmetic = arithmetic_of(plan).value();
    for_mpi = mpi_arithmetic_of(plan, kept);
  }
  plan.attempt([&] { buffers = buffers_of(plan); });
}

}  // namespace gpuferry::collectives
