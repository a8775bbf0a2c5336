// Most small host buffers lie where no driver maps anything. Asking a driver about one takes longer than sending it.
#pragma once

namespace gpuferry::pmpi {

// Whether the address is in the heap that brk() grows, or among the callers' frames on this thread's stack.
bool is_in_heap_or_stack(const void* address);

}  // namespace gpuferry::pmpi
