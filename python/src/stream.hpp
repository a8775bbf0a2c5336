// The streams of any framework, and waiting for them.
#pragma once

#include <optional>

#include "binding.hpp"

namespace gpuferry::python {

// CUDA's name for the default stream, which the protocols use in place of 0.
constexpr intptr_t kLegacyStream = 1;

inline gpuferry_stream stream_from(int64_t number) {
  return number == kLegacyStream ? nullptr : reinterpret_cast<gpuferry_stream>(number);
}

// A call's `stream` argument; empty for None, which leaves the choice to the arrays.
using GivenStream = std::optional<gpuferry_stream>;

GivenStream to_stream(py::handle stream);

// False for the default stream, which cannot capture, without a call.
bool is_capturing(gpuferry_stream stream);

// The current stream of CuPy or PyTorch, if that is capturing a graph; else None.
py::object framework_capture_object();

// The handle of the stream that CuPy or PyTorch is capturing. They are asked only if at least `fewest` of the two have
// been imported.
GivenStream framework_capture(int fewest = 1);

// Raises if the framework's `current` stream is capturing a graph, and the call's `given` stream is not.
void require_same_capture(gpuferry_stream current, gpuferry_stream given);

// Blocks until the work now on the stream is done.
void wait_for(gpuferry_stream stream);

// One stream that comes after both; if they differ, it waits for the other.
gpuferry_stream join(gpuferry_stream first, gpuferry_stream second);

}  // namespace gpuferry::python
