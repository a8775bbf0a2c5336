// Defines the entry points of a collective from its parameters and the Call that they make.
#pragma once

#include "guard.hpp"
#include "ops/collectives/collectives.hpp"
#include "ops/drop_in/agreement.hpp"

namespace gpuferry::capi {

// In any form. The blocking one does not use `request`.
inline void make_collective(Communicator& comm, const collectives::Call& call, gpuferry_stream stream,
                            gpuferry_form form, gpuferry_request* request) {
  const drop_in::CollectiveShape shape{
      call.kind, form, call.root, {call.send.count, call.send.type}, {call.receive.count, call.receive.type}};
  Communicator* const twin = comm.drop_in != nullptr ? drop_in::twin_for(comm, shape) : nullptr;
  Communicator& used = twin != nullptr ? *twin : comm;
  try {
    if (form == GPUFERRY_FORM_BLOCKING) return collectives::run(used, call, stream);
    gpuferry_request& output = required(request, "request");
    output = collectives::request_for(used, call, form, stream).release();
  } catch (Error& error) {
    if (twin != nullptr) error.mark_as_unhandled();  // it was on a private communicator
    throw;
  }
}

int enter_collective(const char* name, const collectives::Call& call, MPI_Comm comm, gpuferry_stream stream,
                     gpuferry_form form, gpuferry_request* request);

}  // namespace gpuferry::capi

#define GPUFERRY_UNWRAP(...) __VA_ARGS__

// All three forms. `width` is _c or nothing, and `parameters`, in parentheses, are those before the communicator.
// clang-format off
#define GPUFERRY_DEFINE_COLLECTIVE(name, width, parameters, ...)                                                        \
  int gpuferry_##name##width(GPUFERRY_UNWRAP parameters, MPI_Comm comm, gpuferry_stream stream) {                       \
    return gpuferry::capi::enter_collective(__func__, {__VA_ARGS__}, comm, stream, GPUFERRY_FORM_BLOCKING, nullptr);    \
  }                                                                                                                     \
  int gpuferry_i##name##width(GPUFERRY_UNWRAP parameters, MPI_Comm comm, gpuferry_stream stream,                        \
                              gpuferry_request* request) {                                                              \
    return gpuferry::capi::enter_collective(__func__, {__VA_ARGS__}, comm, stream, GPUFERRY_FORM_NONBLOCKING, request); \
  }                                                                                                                     \
  int gpuferry_##name##_init##width(GPUFERRY_UNWRAP parameters, MPI_Comm comm, gpuferry_stream stream,                  \
                                    MPI_Info /*info*/, gpuferry_request* request) {                                     \
    return gpuferry::capi::enter_collective(__func__, {__VA_ARGS__}, comm, stream, GPUFERRY_FORM_PERSISTENT, request);  \
  }
// clang-format on
