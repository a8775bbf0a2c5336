#include "views.hpp"

#include <mutex>
#include <unordered_map>

#include "call.hpp"

namespace gpuferry::fortran {
namespace {

struct Shape {
  MPI_Datatype unit;
  int64_t pitch;
  Dimensions dimensions;

  bool operator==(const Shape&) const = default;
};

struct ShapeHash {
  size_t operator()(const Shape& shape) const noexcept {
    constexpr size_t kPrime = 1000003;
    size_t hash = std::hash<MPI_Datatype>()(shape.unit) + shape.pitch;
    for (const Dimension& each : shape.dimensions) hash = (hash * kPrime + each.extent) * kPrime + each.stride;
    return hash;
  }
};

MPI_Datatype strided(const Dimensions& dimensions, MPI_Datatype unit) {
  std::array<MPI_Count, CFI_MAX_RANK + 1> extents{};
  std::array<MPI_Aint, CFI_MAX_RANK + 1> strides{};
  int slot = dimensions.rank;  // C has the slowest first
  for (const Dimension& dimension : dimensions) {
    extents[--slot] = dimension.extent;
    strides[slot] = dimension.stride;
  }
  MPI_Datatype made = MPI_DATATYPE_NULL;
  check(gpuferry_type_strided(dimensions.rank, extents.data(), strides.data(), unit, &made));
  return made;
}

class Views {
 public:
  // Never destroyed: a program may finalize MPI from an exit handler.
  static Views& all() {
    static auto* const views = new Views;
    return *views;
  }

  SharedType find(const Shape& shape) {
    const std::lock_guard lock(mutex_);
    const auto known = by_shape_.find(shape);
    return known != by_shape_.end() ? known->second : nullptr;
  }

  void keep(const Shape& shape, const SharedType& view) {
    std::call_once(is_watching_, release_at_finalize);
    ByShape evicted;  // freed after the lock
    const std::lock_guard lock(mutex_);
    if (by_shape_.size() >= kMostViews) evicted.swap(by_shape_);
    if (is_open_) by_shape_.emplace(shape, view);
  }

 private:
  using ByShape = std::unordered_map<Shape, SharedType, ShapeHash>;

  static void release_at_finalize() {
    const auto on_finalize = [](MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* /*extra*/) {
      all().close();
      return MPI_SUCCESS;
    };
    int key = MPI_KEYVAL_INVALID;
    check_mpi(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr), "MPI_Comm_create_keyval");
    check_mpi(MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr), "MPI_Comm_set_attr");
    MPI_Comm_free_keyval(&key);
  }

  void close() {
    ByShape evicted;
    const std::lock_guard lock(mutex_);
    evicted.swap(by_shape_);
    is_open_ = false;
  }

  std::once_flag is_watching_;
  std::mutex mutex_;
  ByShape by_shape_;
  bool is_open_ = true;
};

}  // namespace

SharedType view_of(MPI_Datatype unit, const Dimensions& dimensions, int64_t pitch) {
  const Shape shape{unit, pitch, dimensions};
  SharedType view = Views::all().find(shape);
  if (view == nullptr) {
    view = make_view(dimensions, unit, pitch, strided, check_mpi);
    Views::all().keep(shape, view);
  }
  return view;
}

}  // namespace gpuferry::fortran
