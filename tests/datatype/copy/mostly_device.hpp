#pragma once

#include "harness/api.hpp"

namespace harness {

inline gpuferry_memory mostly_device(Random& random) {
  return random.one_in(2) ? kDevice : random.pick(memory_kinds());
}

}  // namespace harness
