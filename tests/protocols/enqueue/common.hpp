// What the tests of completion on a stream share.
#pragma once

#include "harness/api.hpp"

namespace enqueue {

using namespace harness;

inline Comm fast_comm(std::vector<std::pair<std::string, std::string>> settings = {}) {
  return Comm({"fast", true, std::move(settings)});
}

// Copies a whole operand's memory, guards and all, in the order of the stream.
inline void queue_copy(gpuferry_stream stream, const Operand& to, const Operand& from) {
  RUNTIME(queue_copy, stream, to.buffer().data(), from.buffer().data(), from.buffer().size());
}

// A halo step: receives from the previous rank, and sends to the next.
inline std::array<gpuferry_request, 2> post_exchange(const Operand& out, const Operand& in, MPI_Comm comm,
                                                     gpuferry_stream stream, int tag = 0) {
  std::array<gpuferry_request, 2> requests{};
  OK(gpuferry_irecv(TRIPLE(in), previous_rank(), tag, comm, stream, &requests[0]));
  OK(gpuferry_isend(TRIPLE(out), next_rank(), tag, comm, stream, &requests[1]));
  return requests;
}

inline void enqueue_exchange(const Operand& out, const Operand& in, MPI_Comm comm, gpuferry_stream stream,
                             int tag = 0) {
  OK(gpuferry_waitall_enqueue(2, post_exchange(out, in, comm, stream, tag).data(), stream, MPI_STATUSES_IGNORE));
}

class Graph {
 public:
  Graph(gpuferry_stream stream, const std::function<void()>& body) {
    RUNTIME(begin_capture, stream);
    body();
    RUNTIME(end_capture, stream, &handle_);
  }
  ~Graph() {
    release_quietly([&] { RUNTIME(destroy_graph, handle_); });
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  void launch(gpuferry_stream stream) const { RUNTIME(launch_graph, handle_, stream); }

 private:
  void* handle_ = nullptr;
};

// Ends a capture, and says whether that gave a graph.
inline bool ends_in_graph(gpuferry_stream stream) {
  void* graph = nullptr;
  try {
    RUNTIME(end_capture, stream, &graph);
  } catch (const std::exception&) {
    return false;
  }
  RUNTIME(destroy_graph, graph);
  return true;
}

}  // namespace enqueue
