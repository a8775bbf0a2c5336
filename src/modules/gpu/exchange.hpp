// The contracts are those of Module.
#pragma once

#include "device/module.hpp"

namespace gpuferry::gpu {

Status exchange(const MessageEnd* ends, int32_t count, int32_t sharers, StreamHandle stream);

}  // namespace gpuferry::gpu
