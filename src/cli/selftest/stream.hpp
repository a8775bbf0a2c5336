// A stream and a graph, as a program would have them from its GPU runtime. Failures throw.
#pragma once

#include <span>

#include "cli/selftest/gpu.hpp"

namespace gpuferry::cli::selftest {

// On the GPU that take_own_gpu() has made current.
class Stream {
 public:
  // It can copy up to `most_values` at a time.
  Stream(const Module& module, size_t most_values);
  ~Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  gpuferry_stream get() const { return handle_; }

  // Both copy in the order of the stream, and only download() waits. Call them in turn.
  void upload(double* to, std::span<const double> values);
  void download(std::span<double> values, const double* from);

  // The stream keeps the graph of its last capture, until drop_graph().
  void begin_capture();
  void end_capture();
  void abandon_capture();
  void launch_graph();
  void drop_graph();

 private:
  void require(Status status) const;
  void copy(void* to, const void* from, size_t bytes);

  const Module& module_;
  Memory pinned_;
  StreamHandle handle_ = nullptr;
  GraphHandle graph_ = nullptr;
};

}  // namespace gpuferry::cli::selftest
