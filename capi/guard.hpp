// The C boundary: every entry point runs its body through one of these, so that no exception crosses it.
#pragma once

#include <gpuferry.h>

#include "base/lifecycle.hpp"
#include "base/range.hpp"
#include "device/capture_mode.hpp"
#include "request/communicator.hpp"
#include "request/freed.hpp"
#include "request/late_errors.hpp"
#include "request/raise.hpp"
#include "support/profile.hpp"

namespace gpuferry::capi {

// For calls that take no MPI handle, and so work at any time.
template <class Body>
int guarded(const char* call, Body&& body) noexcept {
  try {
    load_profile_settings();
    body();
    return GPUFERRY_SUCCESS;
  } catch (...) {
    return raise_gently(call, current_error());
  }
}

// For calls that need MPI, but have no communicator or request.
template <class Body>
int guarded_mpi(const char* call, Body&& body) noexcept {
  try {
    load_profile_settings();
    const MpiUse use;
    const ProfilerRange range(call);
    body();
    return GPUFERRY_SUCCESS;
  } catch (...) {
    return raise_gently(call, current_error(), Needs::mpi);
  }
}

// For calls whose errors go to an error handler: that of `blamed`, which the body may change on its way.
template <class Body>
int guarded_blaming(const char* call, const MPI_Comm& blamed, Body&& body) noexcept {
  try {
    const LibraryCall in_call;
    CallBesideCaptures beside_captures;
    const MpiUse use(blamed);
    const ProfilerRange range(call);
    body();
    deliver_freed_receives();
    raise_late_errors();
    return GPUFERRY_SUCCESS;
  } catch (...) {
    return raise(call, current_error(), blamed);
  }
}

// For calls with a communicator, which the body gets.
template <class Body>
int guarded(const char* call, MPI_Comm comm, Body&& body) noexcept {
  return guarded_blaming(call, comm, [&] {
    Communicator& own = Communicator::of(comm);
    load_profile_settings();
    body(own);
  });
}

// What a pointer argument points to; an ARGUMENT error if it is null.
template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail_argument(name, " is NULL");
  return *pointer;
}

// Where MPI_STATUS_IGNORE is not null, null is a mistake.
inline MPI_Status* checked_status(MPI_Status* status, const char* name = "status") {
  return status == MPI_STATUS_IGNORE ? status : &required(status, name);
}

template <class T, class Value>
void set_if_wanted(T* output, const Value& value) {
  if (output != nullptr) *output = value;
}

}  // namespace gpuferry::capi
