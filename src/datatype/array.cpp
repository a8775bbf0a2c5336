#include "datatype/array.hpp"

#include <algorithm>
#include <numeric>

#include "base/lifecycle.hpp"
#include "datatype/half.hpp"
#include "datatype/scalar.hpp"

namespace gpuferry {
namespace {

// The size of an array with no shape.
constexpr int64_t kAllMemory = INT64_MAX;

bool is_given(MPI_Datatype type) { return type != MPI_DATATYPE_NULL && type != MPI_Datatype{}; }

bool is_elementary(const Datatype& type) { return type.is_predefined() || half_of(type.handle()); }

const gpuferry_array& described(const gpuferry_array* array, const char* name) {
  if (array == nullptr) refuse_as(MPI_ERR_BUFFER, name, " is NULL");
  if (array->address == MPI_IN_PLACE) refuse_as(MPI_ERR_BUFFER, name, " is MPI_IN_PLACE, which is not allowed here");
  return *array;
}

bool are_alike(const Datatype& first, const Datatype& second) {
  if (first.handle() == second.handle()) return true;
  const Number number = number_of(first.handle());
  return number != Number::none && number == number_of(second.handle()) && first.size() == second.size();
}

[[noreturn]] void refuse_two_types(const Array& first, const Array& second) {
  refuse_as(MPI_ERR_TYPE, first.name(), " and ", second.name(), " must have the same type of items");
}

}  // namespace

// NOLINTNEXTLINE(*-member-init): only the first dims_ of the dimensions are ever read
Array::Array(const gpuferry_array* given, const char* name) : given_(described(given, name)), name_(name) {
  has_own_type_ = is_given(given_.type) || given_.types != nullptr;
  if (given_.types == nullptr) {
    type_ = &Datatype::of(has_own_type_ ? given_.type : is_given(given_.element) ? given_.element : MPI_BYTE, "type");
  }
  if (given_.dims == GPUFERRY_NO_SHAPE) {
    if (!has_own_type_) refuse_as(MPI_ERR_TYPE, name_, " has no shape, so it needs a count and a datatype");
    bytes_ = kAllMemory;
    return;
  }
  read_shape();
  if (!has_own_type_) {
    if (!is_elementary(*type_) || given_.item_size % type_->extent() != 0) {
      refuse_as(MPI_ERR_TYPE, "the element of ", name_, " must be a predefined type that divides its items of ",
                given_.item_size, " bytes");
    }
    scale_ = given_.item_size / type_->extent();
  }
  if (bytes_ == 0) {
    dims_ = 0;
  } else if (type_ != nullptr && is_elementary(*type_)) {
    lay_out_as_elements();
  } else {
    lay_out_as_memory();
  }
}

void Array::read_shape() {
  if (given_.dims < 0 || given_.dims > kMostDimensions) {
    refuse_as(MPI_ERR_BUFFER, name_, " has ", given_.dims, " dimensions, but may have 0 to ", kMostDimensions);
  }
  if (given_.dims > 0 && (given_.extents == nullptr || given_.strides == nullptr)) {
    refuse_as(MPI_ERR_BUFFER, "the extents or the strides of ", name_, " are NULL");
  }
  if (given_.item_size < 0) refuse_as(MPI_ERR_TYPE, "the items of ", name_, " have a negative size");
  for (int index = 0; index < given_.dims; ++index) {
    const int64_t extent = given_.extents[index];
    if (extent < 0) refuse_as(MPI_ERR_COUNT, name_, " has the negative extent ", extent);
    items_ = checked_multiply(items_, extent);
    if (items_ != 0) append({extent, given_.strides[index]});
  }
  bytes_ = checked_multiply(items_, given_.item_size);
}

// Merges it into the last dimension if that keeps the same bytes in the same order.
void Array::append(Dimension faster) {
  if (faster.extent == 1) return;
  int64_t span = 0;
  if (dims_ == 0 || __builtin_mul_overflow(faster.extent, faster.stride, &span) ||
      dimensions_[dims_ - 1].stride != span) {
    dimensions_[dims_++] = faster;
  } else {
    dimensions_[dims_ - 1] = {dimensions_[dims_ - 1].extent * faster.extent, faster.stride};
  }
}

// Leaves a run of bytes as the last dimension.
void Array::append_item() {
  append({given_.item_size, 1});
  if (dims_ == 0 || dimensions_[dims_ - 1].stride != 1) dimensions_[dims_++] = {1, 1};
}

void Array::lay_out_as_elements() {
  append_item();
  const int64_t run = dimensions_[--dims_].extent;
  if (dims_ == 0) return;
  const int64_t extent = type_->extent();
  if (run % extent != 0) {
    refuse_as(MPI_ERR_BUFFER, name_, " has runs of ", run, " bytes, which its datatype of ", extent,
              " bytes does not divide");
  }
  append({run / extent, extent});
  for (const Dimension& each : dimensions().subspan(1)) row_ *= each.extent;
}

void Array::lay_out_as_memory() {
  const size_t dims = std::exchange(dims_, 0);
  std::sort(dimensions_.begin(), dimensions_.begin() + dims,
            [](const Dimension& left, const Dimension& right) { return left.stride > right.stride; });
  for (size_t index = 0; index < dims; ++index) append(dimensions_[index]);
  append_item();
  if (--dims_ != 0) refuse_as(MPI_ERR_BUFFER, name_, " must be contiguous to go with a derived datatype");
}

int64_t Array::length() const {
  if (!has_own_type_) return items_;
  if (bytes_ == 0) return 0;
  if (bytes_ == kAllMemory) refuse_as(MPI_ERR_COUNT, name_, " has no shape, so it needs a count and a datatype");
  const int64_t extent = type_->extent();
  if (extent <= 0 || bytes_ % extent != 0) {
    refuse_as(MPI_ERR_COUNT, name_, " needs a count: its datatype's extent of ", extent, " does not divide its ",
              bytes_, " bytes");
  }
  return bytes_ / extent;
}

int64_t Array::first() const { return given_.displacements != nullptr ? *given_.displacements : 0; }

int64_t Array::count_per_block(int blocks) const {
  if (type_ == nullptr) refuse_as(MPI_ERR_TYPE, name_, " takes one datatype, not a list of them");
  if (given_.counts != nullptr) {
    if (*given_.counts < 0) refuse_as(MPI_ERR_COUNT, "the count of ", name_, " is negative: ", *given_.counts);
    int64_t total = 0;
    require_inside(first(), __builtin_mul_overflow(*given_.counts, blocks, &total) ? INT64_MAX : total);
    return *given_.counts;
  }
  if (blocks == 0) return 0;
  if (first() < 0 || first() > length()) refuse_as(MPI_ERR_COUNT, "the displacement of ", name_, " is outside it");
  const int64_t rest = length() - first();
  if (blocks != 1 && rest % blocks != 0) {
    refuse_as(MPI_ERR_COUNT, name_, " has ", rest, " items, which ", blocks, " ranks cannot share equally");
  }
  if (has_own_type_) require_inside(first(), rest);
  return blocks == 1 ? rest : rest / blocks;
}

void Array::require_inside(int64_t first, int64_t count) const {
  if (has_own_type_) {
    int64_t offset = 0;
    return require_inside(*type_, __builtin_mul_overflow(first, type_->extent(), &offset) ? INT64_MAX : offset, count);
  }
  if (count == 0 || (count > 0 && first >= 0 && count <= items_ - first)) return;
  refuse_as(MPI_ERR_COUNT, name_, " has ", items_, " items, and a count of ", count, " from displacement ", first,
            " reaches outside them");
}

void Array::require_inside(const Datatype& type, int64_t offset, int64_t count) const {
  if (count < 0) refuse_as(MPI_ERR_COUNT, "a count of ", name_, " is negative: ", count);
  if (count == 0 || type.size() == 0 || bytes_ == kAllMemory) return;
  MPI_Count lower = 0;
  MPI_Count span = type.extent();
  if (!type.is_predefined()) {
    check_mpi(MPI_Type_get_true_extent_x(type.handle(), &lower, &span), "MPI_Type_get_true_extent_x");
  }
  __extension__ using Wide = __int128;
  const Wide first = Wide{offset} + lower;
  const Wide last = first + Wide{count - 1} * type.extent();
  if (std::min(first, last) >= 0 && std::max(first, last) + span <= bytes_) return;
  refuse_as(MPI_ERR_COUNT, name_, " has ", bytes_, " bytes, and a count of ", count, " from byte ", offset,
            " reaches outside them");
}

void* Array::address_of(int64_t item) const {
  if (item == 0) return given_.address;
  const int64_t offset = checked_multiply(rows_in(item), is_strided() ? dimensions_[0].stride : type_->extent());
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(given_.address) + static_cast<uintptr_t>(offset));
}

Array::Part Array::message() const {
  const int64_t count = count_per_block(1);
  if (count != 0 && !(is_whole_rows(first()) && is_whole_rows(count))) {
    refuse_as(MPI_ERR_COUNT, name_, " is strided, so this call can take only whole rows of ",
              row_ / std::gcd(row_, scale_), " items from it");
  }
  return part(first(), count);
}

Array::Part Array::part(int64_t first, int64_t count) const {
  if (count == 0) return {given_.address, 0, type_->handle()};
  if (!is_strided()) return {address_of(first), count * scale_, type_->handle()};
  Dimensions selected;
  std::ranges::copy(dimensions(), selected.begin());
  selected[0].extent = rows_in(count);
  SharedView view = cached_view({selected.data(), dims_}, *type_);
  return {address_of(first), 1, view->get(), std::move(view)};
}

Array::Part Array::rows_from(int64_t first) const {
  if (!is_strided()) return {address_of(first), 0, type_->handle()};
  SharedView view = cached_view(dimensions().subspan(1), *type_, dimensions_[0].stride);
  return {address_of(first), 0, view->get(), std::move(view)};
}

SharedView Array::bytes_view() const {
  Dimensions bytes;
  *std::ranges::copy(dimensions(), bytes.begin()).out = {type_->extent(), 1};
  return cached_view({bytes.data(), dims_ + 1}, Datatype::of(MPI_BYTE, "element"));
}

void require_same_items(const Array& from, const Array& to) {
  if (from.has_own_type() || to.has_own_type() || from.is_empty() || to.is_empty()) return;
  if (from.scale() != to.scale() || !are_alike(from.type(), to.type())) refuse_two_types(from, to);
}

void require_numbers(const Array& array) {
  if (array.has_own_type() || (array.type().handle() != MPI_BYTE && array.type().handle() != MPI_CHARACTER)) return;
  refuse_as(MPI_ERR_TYPE, array.name(), " has items that MPI cannot reduce, such as records or strings");
}

void require_same_numbers(const Array& first, const Array& second) {
  if (first.scale() != second.scale() || !are_alike(first.type(), second.type())) refuse_two_types(first, second);
}

}  // namespace gpuferry
