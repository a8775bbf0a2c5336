#pragma once

#include "device/module.hpp"

namespace gpuferry::gpu {

// The contracts are those of Module.
Status combine(const Combination* combination, const Handshake* handshake, StreamHandle stream);
Status reduce_short(const ShortReduction* reduction, StreamHandle stream);

}  // namespace gpuferry::gpu
