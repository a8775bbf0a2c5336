#include "ops/collectives/algorithm.hpp"

#include "protocols/channel.hpp"
#include "protocols/enqueuer.hpp"
#include "request/patience.hpp"

namespace gpuferry::collectives {

void Algorithm::complete_in_capture(gpuferry_stream stream, const char* name) {
  Enqueuer enqueuer(stream);
  enqueue_on(enqueuer);
  Batch unused(Lane::in);
  const auto describe = [&] { return concat(name, ", which the other ranks must capture too"); };
  try {
    for (Patience patience; !enqueuer.launch_what_is_ready() || !finish(unused); patience.pause(describe))
      engine().advance();
  } catch (...) {
    enqueuer.end_capture(true);
    throw;
  }
  enqueuer.end_capture(false);
}

bool may_cross_nodes_on_stream(const Communicator& comm, const Plan& plan) {
  return comm.channel != nullptr && comm.channel->has_pipelines() &&
         (plan.form != GPUFERRY_FORM_BLOCKING || plan.is_for_graph);
}

}  // namespace gpuferry::collectives
