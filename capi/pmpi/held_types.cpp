#include "held_types.hpp"

#include <mutex>
#include <unordered_map>

#include "base/immortal.hpp"

namespace gpuferry::pmpi {
namespace {

struct TypeHold {
  TypeHold() = default;
  ~TypeHold() {
    if (freed != MPI_DATATYPE_NULL) PMPI_Type_free(&freed);
  }
  TypeHold(const TypeHold&) = delete;
  TypeHold& operator=(const TypeHold&) = delete;

  MPI_Datatype freed = MPI_DATATYPE_NULL;
};

// Each datatype that has been held, until the program frees it.
struct HeldTypes {
  std::mutex mutex;
  std::unordered_map<MPI_Datatype, std::shared_ptr<TypeHold>> by_handle;
};

// Says whether it has taken the handle over.
bool put_off_freeing(MPI_Datatype type) {
  auto& held = immortal<HeldTypes>();
  const std::lock_guard lock(held.mutex);
  const auto entry = held.by_handle.extract(type);
  if (!entry || entry.mapped().use_count() == 1) return false;
  entry.mapped()->freed = type;
  return true;
}

struct FreeType : Unreported {
  static bool wants(const MPI_Datatype* type) { return type != nullptr && put_off_freeing(*type); }

  static int run(Hook& /*hook*/, MPI_Datatype* type) {
    *type = MPI_DATATYPE_NULL;
    return MPI_SUCCESS;
  }
};

}  // namespace

std::shared_ptr<const void> hold_type_of(const Block& block) {
  if (is_void(block) || is_basic(block.type)) return nullptr;
  auto& held = immortal<HeldTypes>();
  const std::lock_guard lock(held.mutex);
  std::shared_ptr<TypeHold>& hold = held.by_handle[block.type];
  if (hold == nullptr) hold = std::make_shared<TypeHold>();
  return hold;
}

}  // namespace gpuferry::pmpi

GPUFERRY_INTERCEPT(Type_free, 1, gpuferry::pmpi::FreeType)
