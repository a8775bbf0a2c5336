#include "cli/selftest/stream.hpp"

#include <cstring>
#include <stdexcept>
#include <utility>

namespace gpuferry::cli::selftest {

Stream::Stream(const Module& module, size_t most_values)
    : module_(module), pinned_(allocate(most_values * sizeof(double), GPUFERRY_MEMORY_PINNED)) {
  require(module_.create_stream(&handle_));
}

Stream::~Stream() {
  drop_graph();
  module_.destroy_stream(handle_);
}

void Stream::upload(double* to, std::span<const double> values) {
  std::memcpy(pinned_.get(), values.data(), values.size_bytes());
  copy(to, pinned_.get(), values.size_bytes());
}

void Stream::download(std::span<double> values, const double* from) {
  copy(pinned_.get(), from, values.size_bytes());
  require(module_.synchronize_stream(handle_));
  std::memcpy(values.data(), pinned_.get(), values.size_bytes());
}

void Stream::begin_capture() {
  drop_graph();
  require(module_.begin_capture(handle_));
}

void Stream::end_capture() { require(module_.end_capture(handle_, &graph_)); }

void Stream::abandon_capture() {
  module_.end_capture(handle_, &graph_);  // it fails if the capture was spoiled on this rank
  drop_graph();
}

void Stream::launch_graph() { require(module_.launch_graph(graph_, handle_)); }

void Stream::require(Status status) const {
  if (status != Status::ok) throw std::runtime_error(module_.last_error());
}

void Stream::copy(void* to, const void* from, size_t bytes) {
  const Rows row{to, 0, from, 0, bytes, 1};
  require(module_.copy_rows(&row, handle_));
}

void Stream::drop_graph() {
  if (graph_ != nullptr) module_.destroy_graph(std::exchange(graph_, nullptr));
}

}  // namespace gpuferry::cli::selftest
