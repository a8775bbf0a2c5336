// The kernels of device/exchange.hpp.
#pragma once

#include <span>
#include <vector>

#include "modules/emulated/streams.hpp"

namespace gpuferry::emulated {

Work exchanging_work(int32_t context, std::span<const MessageEnd> ends);
std::vector<Work> reducing_steps(int32_t context, const ShortReduction& reduction);

}  // namespace gpuferry::emulated
