#include "protocols/choice.hpp"

namespace gpuferry {
namespace {

Choice through_mpi(const ProtocolQuery& query) {
  if (!query.can_pipeline) {
    return {
        Protocol::whole,
        "no memory is shared with the receiver, and a pipeline needs two nodes and MPI_THREAD_MULTIPLE on all ranks"};
  }
  if (query.mpi_takes_device && query.may_go_on_stream) return {Protocol::pipelined, kReasonOfStreams};
  if (query.mpi_takes_device)
    return {Protocol::whole, "no memory is shared with the receiver, and the MPI takes device memory"};
  return {Protocol::pipelined,
          "no memory is shared with the receiver, and there is no evidence that the MPI takes device memory"};
}

Choice automatic(const ProtocolQuery& query) {
  if (query.is_small) return {Protocol::inlined, "it is within inline_limit"};
  if (query.can_peer && query.is_to_self) return {Protocol::peer, "a rank copies to itself in one step"};
  if (query.can_share) {
    if (!query.can_peer) return {Protocol::shared, "the receiver is on this node, but cannot map this GPU's memory"};
    if (query.goes_to_host) return {Protocol::shared, "the receiver on this node last received into host memory"};
    if (query.avoids_turn)
      return {Protocol::shared, "the ranks take turns on one GPU, which the copy engines need not wait for", true};
    if (query.suits_engine) return {Protocol::shared, "it is within shared_limit", true};
  }
  if (query.can_peer) return {Protocol::peer, "the receiver is on this node, and its GPU reads this one's memory"};
  return through_mpi(query);
}

}  // namespace

Choice choose_protocol(const ProtocolQuery& query) {
  switch (query.wanted) {
    case Protocol::automatic:
      return automatic(query);
    case Protocol::inlined: {
      Choice choice = automatic(query);
      choice.reason = query.is_small ? "protocol=inline is set" : "it is too large for protocol=inline";
      return choice;
    }
    case Protocol::peer:
      if (query.can_peer) return {Protocol::peer, "protocol=peer is set"};
      if (query.can_share) return {Protocol::shared, "protocol=peer cannot serve this message"};
      break;
    case Protocol::shared:
      if (query.can_share) return {Protocol::shared, "protocol=shared is set"};
      break;
    case Protocol::pipelined:
      if (query.can_pipeline) return {Protocol::pipelined, "protocol=pipelined is set"};
      break;
    case Protocol::whole:
      return {Protocol::whole, "protocol=whole is set"};
  }
  return {query.can_pipeline ? Protocol::pipelined : Protocol::whole,
          "the protocol that is set cannot reach the receiver"};
}

}  // namespace gpuferry
