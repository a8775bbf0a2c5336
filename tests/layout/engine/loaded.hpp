// The device module that the tests run on.
#pragma once

#include "device/modules.hpp"
#include "harness/harness.hpp"

#define MODULE_OK(call)                                                                                \
  do {                                                                                                 \
    const gpuferry::Status status_of_call = engine::module().call;                                     \
    INFO(#call ": " << (status_of_call == gpuferry::Status::ok ? "" : engine::module().last_error())); \
    REQUIRE(status_of_call == gpuferry::Status::ok);                                                   \
  } while (false)

namespace engine {

// Not yet opened. Null if it was not built.
const gpuferry::Module* load_module(const std::string& vendor);

const gpuferry::Module& module();

}  // namespace engine
