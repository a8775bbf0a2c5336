// The GPU runtime's streams and graphs, for enqueue.F90. A failure ends the program.
#include "harness/runtime.hpp"

#include <cstdlib>

extern "C" {

gpuferry_stream create_stream() {
  if (!harness::load_runtime()) std::exit(harness::kSkipped);
  gpuferry_stream stream = nullptr;
  RUNTIME(create_stream, &stream);
  return stream;
}

void destroy_stream(gpuferry_stream stream) { RUNTIME(destroy_stream, stream); }
void synchronize(gpuferry_stream stream) { RUNTIME(synchronize, stream); }
void queue_gate(gpuferry_stream stream, int* gate) { RUNTIME(queue_gate, stream, gate, 60'000); }
void begin_capture(gpuferry_stream stream) { RUNTIME(begin_capture, stream); }

void* end_capture(gpuferry_stream stream) {
  void* graph = nullptr;
  RUNTIME(end_capture, stream, &graph);
  return graph;
}

void launch_graph(void* graph, gpuferry_stream stream) { RUNTIME(launch_graph, graph, stream); }
void destroy_graph(void* graph) { RUNTIME(destroy_graph, graph); }
}
