// The `Memory` of the kernels on a GPU.
#pragma once

#include <type_traits>

#include "modules/gpu/kernels/jobs.hpp"

namespace gpuferry::gpu {

struct GlobalMemory {
  template <class Word>
  static GPUFERRY_PORTABLE Word* at(uintptr_t address) {
#ifdef __CUDA_ARCH__
    return static_cast<Word*>(__cvta_global_to_generic(address));
#else
    return reinterpret_cast<Word*>(address);
#endif
  }

  // The vendors' vector type is moved by one instruction, where a struct may be taken apart.
  template <class Word>
  using Native = std::conditional_t<std::is_same_v<Word, Wide>, uint4, Word>;

  template <class Word>
  static GPUFERRY_PORTABLE Word load(uintptr_t address) {
    const Native<Word> word = *at<Native<Word>>(address);
    if constexpr (std::is_same_v<Word, Wide>) {
      return {{word.x, word.y, word.z, word.w}};
    } else {
      return word;
    }
  }

  template <class Word>
  static GPUFERRY_PORTABLE void store(uintptr_t address, Word word) {
    if constexpr (std::is_same_v<Word, Wide>) {
      *at<uint4>(address) = make_uint4(word.parts[0], word.parts[1], word.parts[2], word.parts[3]);
    } else {
      *at<Word>(address) = word;
    }
  }

#ifdef __CUDA_ARCH__
  static GPUFERRY_PORTABLE Wide load_once(uintptr_t address) {
    const uint4 word = __ldcs(at<uint4>(address));
    return {{word.x, word.y, word.z, word.w}};
  }

  static GPUFERRY_PORTABLE void store_once(uintptr_t address, Wide word) {
    __stcs(at<uint4>(address), make_uint4(word.parts[0], word.parts[1], word.parts[2], word.parts[3]));
  }
#else
  static GPUFERRY_PORTABLE Wide load_once(uintptr_t address) { return load<Wide>(address); }
  static GPUFERRY_PORTABLE void store_once(uintptr_t address, Wide word) { store(address, word); }
#endif
};

}  // namespace gpuferry::gpu
