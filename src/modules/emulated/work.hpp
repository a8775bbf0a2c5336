// Copies and kernels, with every access checked when it happens.
#pragma once

#include "modules/emulated/streams.hpp"

namespace gpuferry::emulated {

// Where a kernel of `context` finds these bytes.
char* kernel_address(int32_t context, const void* address, size_t bytes, const char* what);
// Whether another process has this memory, on another GPU than the context's.
bool is_on_other_gpu(int32_t context, const void* address);

void copy_now(const Rows& rows);

Work copy_work(const Rows& rows);
Work fill_work(void* address, int byte, size_t bytes);
Work kernel_work(int32_t context, const Piece* pieces, int32_t count);
Work publishing_work(int32_t context, const Combination& combination, const Handshake& handshake);
Work combining_work(int32_t context, const Combination& combination);
// The two halves of a FlagGate.
Work raising_work(int32_t context, const FlagGate& gate);
Work waiting_work(int32_t context, const FlagGate& gate);
// A kernel that finds a flag too low gives up at once.
Work with_handshake(int32_t context, Work kernel, const Handshake& handshake);

}  // namespace gpuferry::emulated
