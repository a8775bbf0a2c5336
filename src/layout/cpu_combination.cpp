#include "layout/arithmetic.hpp"

namespace gpuferry {
namespace {

struct AnyAlignment {
  template <class Group>
  static void load(Group& group, const char* from) {
    std::memcpy(&group, from, sizeof group);
  }

  template <class Group>
  static void store(char* to, const Group& group) {
    std::memcpy(to, &group, sizeof group);
  }
};

struct CombineOnCpu {
  template <class T, Operator kOp, bool kWidens = false>
  static void run(const Combination& combination) {
    if constexpr (kCanWiden<T, kOp> && !kWidens) {
      if (combination.widens) return run<T, kOp, true>(combination);
    }
    constexpr int kGroup = 64 / sizeof(T);
    constexpr int64_t kSize = sizeof(T);
    int64_t offset = 0;
    for (; offset + kGroup * kSize <= combination.bytes; offset += kGroup * kSize)
      combine_group<T, kOp, kGroup, AnyAlignment, kWidens>(combination, offset);
    for (; offset < combination.bytes; offset += kSize)
      combine_group<T, kOp, 1, AnyAlignment, kWidens>(combination, offset);
  }
};

}  // namespace

void combine_on_cpu(const Combination& combination) {
  Elements::visit<CombineOnCpu>(combination.arithmetic, combination);
}

}  // namespace gpuferry
