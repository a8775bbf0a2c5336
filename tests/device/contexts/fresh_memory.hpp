#pragma once

#include "harness/buffer.hpp"

namespace harness {

// An allocation of just this size, which the library has never seen. A Buffer may be part of an older, larger one.
class FreshMemory {
 public:
  FreshMemory(gpuferry_memory kind, const Bytes& contents) : kind_(kind), size_(contents.size()) {
    RUNTIME(malloc, size_, kind, &address_);
    RUNTIME(memcpy, address_, contents.data(), size_);
  }
  ~FreshMemory() {
    release_quietly([&] { RUNTIME(free, address_, size_, kind_); });
  }
  FreshMemory(const FreshMemory&) = delete;
  FreshMemory& operator=(const FreshMemory&) = delete;

  char* data() const { return static_cast<char*>(address_); }
  Bytes read() const {
    Bytes contents(size_);
    RUNTIME(synchronize, nullptr);
    RUNTIME(memcpy, contents.data(), address_, size_);
    return contents;
  }

 private:
  gpuferry_memory kind_;
  size_t size_;
  void* address_ = nullptr;
};

}  // namespace harness
