// Capturing and launching graphs. The contracts are those of Module.
#pragma once

#include "device/module.hpp"

namespace gpuferry::gpu {

Status begin_capture(StreamHandle stream);
Status end_capture(StreamHandle stream, GraphHandle* graph);
Status launch_graph(GraphHandle graph, StreamHandle stream);
Status destroy_graph(GraphHandle graph);

}  // namespace gpuferry::gpu
