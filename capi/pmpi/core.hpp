#pragma once

#include "../drop_in.hpp"

namespace gpuferry::pmpi {

inline constexpr const capi::DropInCalls& core = gpuferry_private_drop_in;

// The core's thread-local state is slow to reach, so each thread asks once for its address.
template <class State>
State& thread_state(State& (*ask)()) {
  static thread_local constinit State* known = nullptr;
  if (known == nullptr) known = &ask();
  return *known;
}
inline drop_in::Callbacks& callbacks() { return thread_state(core.callbacks); }
inline void forget_chosen_buffer() { thread_state(core.chosen_address) = nullptr; }
inline bool& is_in_call() { return thread_state(core.is_in_call); }

// Whether MPI will take a pointer to a status, or to several.
inline bool is_usable(const MPI_Status* status) { return status != nullptr || MPI_STATUS_IGNORE == nullptr; }

}  // namespace gpuferry::pmpi
