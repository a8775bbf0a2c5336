#include "modules/gpu/graphs.hpp"

#include "modules/gpu/errors.hpp"

namespace gpuferry::gpu {

Status begin_capture(StreamHandle stream) {
  return check(GPU(StreamBeginCapture)(static_cast<Stream>(stream), GPU(StreamCaptureModeGlobal)),
               "beginning a capture");
}

Status end_capture(StreamHandle stream, GraphHandle* graph) {
  GPU(Graph_t) captured = nullptr;
  GPU_TRY(GPU(StreamEndCapture)(static_cast<Stream>(stream), &captured), "ending a capture");
  GPU(GraphExec_t) executable = nullptr;
  const Status status = check(GPU(GraphInstantiateWithFlags)(&executable, captured, 0), "instantiating a graph");
  forget(GPU(GraphDestroy)(captured));
  *graph = executable;
  return status;
}

Status launch_graph(GraphHandle graph, StreamHandle stream) {
  return check(GPU(GraphLaunch)(static_cast<GPU(GraphExec_t)>(graph), static_cast<Stream>(stream)),
               "launching a graph");
}

Status destroy_graph(GraphHandle graph) {
  return check(GPU(GraphExecDestroy)(static_cast<GPU(GraphExec_t)>(graph)), "destroying a graph");
}

}  // namespace gpuferry::gpu
