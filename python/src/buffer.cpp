#include "buffer.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>

#include "../../capi/view_types.hpp"

namespace gpuferry::python {
namespace {

// The size of MPI.BOTTOM.
constexpr int64_t kAllMemory = INT64_MAX;

std::map<std::vector<int64_t>, SharedType>& views() {
  static auto& by_shape = *new std::map<std::vector<int64_t>, SharedType>;
  return by_shape;
}

void check_mpi(int code, const char* call) {
  if (code != MPI_SUCCESS) fail(GPUFERRY_ERROR_MPI, std::string(call) + " failed for the datatype of an array's rows");
}

// `element` is predefined, so its handle is never reused. With a `pitch`, one view follows another at that distance.
SharedType view_of(const std::vector<Dimension>& dimensions, MPI_Datatype element, int64_t pitch = 0) {
  std::vector<int64_t> key;
  key.reserve(2 + 2 * dimensions.size());
  key.insert(key.end(), {MPI_Type_c2f(element), pitch});
  for (const Dimension& each : dimensions) key.insert(key.end(), {each.extent, each.stride});
  if (const auto known = views().find(key); known != views().end()) return known->second;

  const SharedType view = make_view(dimensions, element, pitch, strided_type, check_mpi);
  if (views().size() >= kMostViews) forget_views();
  return views()[std::move(key)] = view;
}

// Appends a faster dimension, merging it with the last where that makes no difference.
void append(std::vector<Dimension>& dimensions, Dimension next) {
  int64_t span = 0;
  if (next.extent == 1) return;
  if (dimensions.empty() || __builtin_mul_overflow(next.extent, next.stride, &span) ||
      dimensions.back().stride != span) {
    return dimensions.push_back(next);
  }
  dimensions.back() = {dimensions.back().extent * next.extent, next.stride};
}

// The bytes of the items, in the order of `dimensions`. The last dimension of the result is a run of bytes.
std::vector<Dimension> byte_runs(const std::vector<Dimension>& dimensions, int64_t item_size) {
  std::vector<Dimension> runs;
  runs.reserve(dimensions.size() + 1);
  for (const Dimension& each : dimensions) append(runs, each);
  append(runs, {item_size, 1});
  if (runs.empty() || runs.back().stride != 1) runs.push_back({1, 1});
  return runs;
}

int64_t elements_in(std::span<const Dimension> box) {
  int64_t elements = 1;
  for (const Dimension& each : box) elements *= each.extent;
  return elements;
}

bool is_list(py::handle value) { return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()); }

bool is_number(py::handle value) {  // NumPy's arrays have __index__ too
  return PyIndex_Check(value.ptr()) != 0 && PySequence_Check(value.ptr()) == 0;
}

bool is_datatype(py::handle value) {
  if (is_list(value)) return py::len(value) != 0 && mpi4py().datatype.holds(py::object(value[py::int_(0)]));
  return PyUnicode_Check(value.ptr()) || mpi4py().datatype.holds(value);
}

MPI_Datatype to_datatype(py::handle value, const char* name) {
  const auto handle = [&](py::handle each) { return mpi4py().datatype.of(each, "a buffer's datatype"); };
  const MPI_Datatype type =
      PyUnicode_Check(value.ptr()) ? handle(mpi4py().module.attr("Datatype").attr("fromcode")(value)) : handle(value);
  if (type == MPI_DATATYPE_NULL) refuse(PyExc_ValueError, "the datatype of {} is MPI.DATATYPE_NULL", name);
  return type;
}

int64_t extent_of(MPI_Datatype type) {
  MPI_Count lower = 0;
  MPI_Count extent = 0;
  MPI_Type_get_extent_x(type, &lower, &extent);
  return extent;
}

}  // namespace

void forget_views() noexcept { views().clear(); }

MPI_Datatype strided_type(const std::vector<Dimension>& dimensions, MPI_Datatype element) {
  std::vector<MPI_Count> extents;
  std::vector<MPI_Aint> strides;
  for (const Dimension& each : dimensions) {
    extents.push_back(each.extent);
    strides.push_back(each.stride);
  }
  MPI_Datatype type = MPI_DATATYPE_NULL;
  check(gpuferry_type_strided(static_cast<int>(dimensions.size()), extents.data(), strides.data(), element, &type));
  return type;
}

// A dense copy of a strided array, in host memory.
struct Buffer::Scratch {
  std::unique_ptr<char[]> elements;  // a vector would clear them first
  MPI_Datatype type;
  int64_t extent;
  char* home;
  std::vector<Dimension> dimensions;

  // Writes `number` elements, which start at element `first` of the box at `origin`, as boxes of whole rows.
  void write_back(const char* from, int64_t number, char* origin, std::span<const Dimension> box, int64_t first) const {
    const int64_t row = elements_in(box.subspan(1));
    for (int64_t taken = 0; number > 0; from += taken * extent, first += taken, number -= taken) {
      char* const to = origin + first / row * box[0].stride;
      if (first % row != 0 || number < row) {
        taken = std::min(number, row - first % row);
        write_back(from, taken, to, box.subspan(1), first % row);
        continue;
      }
      std::vector<Dimension> rows(box.begin(), box.end());
      rows[0].extent = number / row;
      taken = rows[0].extent * row;
      const SharedType view = view_of(rows, type);
      unlocked([&] { return gpuferry_copy(from, taken, type, to, 1, *view, MPI_REPLACE, GPUFERRY_STREAM_NONE); });
    }
  }
};

Buffer::Buffer(py::handle spec, const char* name, Access access, GivenStream given) : name_(name), access_(access) {
  const py::object memory = is_list(spec) ? split(spec) : py::reinterpret_borrow<py::object>(spec);
  array_.stream = given.value_or(GPUFERRY_STREAM_NONE);
  if (memory.is(mpi4py().in_place)) {
    data = MPI_IN_PLACE;
  } else if (memory.is(mpi4py().bottom)) {
    array_.stream = given.value_or(GPUFERRY_STREAM_DEVICE);
    bytes_ = kAllMemory;
  } else if (!memory.is_none()) {
    array_ = export_array(memory, name, access, given);
    data = array_.data;
    bytes_ = array_.item_size;
    for (const Dimension& each : array_.dimensions) bytes_ *= each.extent;
  }
  set_datatype();
  if (array_.owner && bytes_ != 0) is_derived_ ? lay_out_as_memory() : lay_out();
}

// Notes the other entries of the list, and returns the first.
py::object Buffer::split(py::handle spec) {
  const py::tuple entries(py::reinterpret_borrow<py::object>(spec));
  size_t size = entries.size();
  if (size < 2 || size > 4) {
    refuse(PyExc_ValueError, "{} has {} entries; a list must be [array, count, displacement, datatype] or a part of it",
           name_, size);
  }
  const auto unless_none = [](const py::object& value) { return value.is_none() ? py::object() : value; };
  const py::object last = entries[size - 1];
  if (size == 4 || last.is_none() || is_datatype(last)) type_spec_ = unless_none(entries[--size]);
  if (size > 1) count_spec_ = unless_none(entries[1]);
  if (size > 2) displacement_spec_ = unless_none(entries[2]);
  if (size == 2 && count_spec_ && PyTuple_Check(count_spec_.ptr()) && py::len(count_spec_) == 2) {
    const py::tuple pair = count_spec_;
    count_spec_ = unless_none(pair[0]);
    displacement_spec_ = unless_none(pair[1]);
  }
  return entries[0];
}

void Buffer::set_datatype() {
  has_datatype_ = static_cast<bool>(type_spec_);
  if (has_datatype_ && is_list(type_spec_)) {
    is_derived_ = true;
  } else if (has_datatype_) {
    type = to_datatype(type_spec_, name_);
    extent_ = extent_of(type);
    is_derived_ = !PyUnicode_Check(type_spec_.ptr()) && !py::bool_(type_spec_.attr("is_named"));
  } else if (array_.element != MPI_DATATYPE_NULL) {
    type = array_.element;
    extent_ = array_.item_size;
  } else {
    scale_ = array_.item_size;
  }
}

// The array as elements of a predefined type, in index order.
void Buffer::lay_out() {
  strided_ = byte_runs(array_.dimensions, array_.item_size);
  if (strided_.size() == 1) return strided_.clear();
  const int64_t run = strided_.back().extent;
  if (run % extent_ != 0) {
    refuse(PyExc_ValueError, "{}, {}, has runs of {} bytes, which its datatype of {} bytes does not divide", name_,
           array_.description(), run, extent_);
  }
  strided_.pop_back();
  append(strided_, {run / extent_, extent_});
}

// A derived datatype describes memory, so the array must be one piece of it, in any order of its dimensions.
void Buffer::lay_out_as_memory() {
  std::vector<Dimension> sorted = array_.dimensions;
  std::sort(sorted.begin(), sorted.end(), [](const Dimension& a, const Dimension& b) { return a.stride > b.stride; });
  if (byte_runs(sorted, array_.item_size).size() == 1) return;
  refuse(PyExc_ValueError, "{}, {}, must be contiguous to go with a derived datatype", name_, array_.description());
}

int64_t Buffer::items(py::handle number, const char* what) const {
  if (!is_number(number)) refuse(PyExc_TypeError, "the {} of {} must be an integer, not {!r}", what, name_, number);
  int64_t value = to_int64(number, name_);
  if (value < 0 || __builtin_mul_overflow(value, scale_, &value)) {
    refuse(PyExc_ValueError, "the {} of {} is out of range: {}", what, name_, number);
  }
  return value;
}

std::vector<int64_t> Buffer::items_for(py::handle numbers, int peers, const char* what) const {
  std::vector<int64_t> values;
  if (is_number(numbers)) {
    values.assign(static_cast<size_t>(peers), items(numbers, what));
    return values;
  }
  if (!py::isinstance<py::iterable>(numbers)) items(numbers, what);  // which refuses it
  for (const py::handle each : numbers) values.push_back(items(each, what));
  if (values.size() != static_cast<size_t>(peers)) {
    refuse(PyExc_ValueError, "{} needs a {} for each of {} ranks, but has {}", name_, what, peers, values.size());
  }
  return values;
}

// `offset` is in bytes.
void Buffer::require_inside(MPI_Datatype datatype, int64_t offset, int64_t number) const {
  if (number == 0 || bytes_ == kAllMemory) return;
  MPI_Count lower = 0;
  MPI_Count size = extent_;
  if (is_derived_) MPI_Type_get_true_extent_x(datatype, &lower, &size);
  const __int128 first = __int128{offset} + lower;
  const __int128 last = first + __int128{number - 1} * (is_derived_ ? extent_of(datatype) : extent_);
  if (size == 0 || (std::min(first, last) >= 0 && std::max(first, last) + size <= bytes_)) return;
  refuse(PyExc_ValueError, "{} has {} bytes, and a count of {} from byte {} reaches outside them", name_, bytes_,
         number / scale_, offset);
}

void Buffer::require_inside(int64_t first, int64_t number) const {
  int64_t offset = 0;
  if (__builtin_mul_overflow(first, extent_, &offset)) offset = INT64_MAX;
  require_inside(type, offset, number);
}

void Buffer::require_one_datatype() const {
  if (type_spec_ && is_list(type_spec_)) refuse(PyExc_TypeError, "{} takes one datatype, not a list of them", name_);
}

// The elements in the whole array.
int64_t Buffer::length() const {
  if (bytes_ == 0) return 0;
  if (bytes_ == kAllMemory) refuse(PyExc_ValueError, "{} is MPI.BOTTOM, which needs a count and a datatype", name_);
  if (extent_ <= 0 || bytes_ % extent_ != 0) {
    refuse(PyExc_ValueError, "{} needs a count: its datatype's extent of {} does not divide its {} bytes", name_,
           extent_, bytes_);
  }
  return bytes_ / extent_;
}

// The elements in one step of the slowest dimension.
int64_t Buffer::row() const { return elements_in(std::span(strided_).subspan(1)); }

// Not rows that run backwards, nor contiguous ones that overlap, as sliding windows do.
bool Buffer::can_use_rows() const {
  const bool is_run = strided_.size() == 2 && strided_[1].stride == extent_;
  return strided_[0].stride >= (is_run ? strided_[1].extent * extent_ : 1);
}

void Buffer::use_rows() {
  view_ = view_of({strided_.begin() + 1, strided_.end()}, type, strided_[0].stride);
  type = *view_;
}

void Buffer::refuse_partial_rows() const {
  refuse(PyExc_ValueError, "{}, {}, is strided, so this call can take only whole rows of {} items from it", name_,
         array_.description(), row() / std::gcd(row(), scale_));
}

void Buffer::select(int blocks) {
  if (is_in_place()) return;
  require_one_datatype();
  const int64_t first = displacement_spec_ ? items(displacement_spec_, "displacement") : 0;
  if (count_spec_) {
    count = items(count_spec_, "count");
  } else if (blocks != 0) {
    const int64_t rest = length() - first;
    if (rest < 0) refuse(PyExc_ValueError, "the displacement of {} is past its end", name_);
    if (rest / scale_ % blocks != 0) {
      refuse(PyExc_ValueError, "{} has {} items, which {} ranks cannot share equally", name_, rest / scale_, blocks);
    }
    count = rest / blocks;
  }
  int64_t total = 0;
  if (__builtin_mul_overflow(count, blocks, &total)) total = INT64_MAX;
  require_inside(first, total);
  if (total == 0) return strided_.clear();
  if (!strided_.empty() && (first % row() != 0 || total % row() != 0)) refuse_partial_rows();
  data = static_cast<char*>(data) + (strided_.empty() ? first * extent_ : first / row() * strided_[0].stride);
  if (!strided_.empty()) strided_[0].extent = total / row();
}

void Buffer::make_view() {
  if (strided_.empty()) return;
  view_ = view_of(strided_, type);
  type = *view_;
  count = 1;
}

// A destination is copied too: a call may read it, or leave a block of it as it is.
void Buffer::make_dense() {
  if (strided_.empty()) return;
  const int64_t total = elements_in(strided_);
  const SharedType view = view_of(strided_, type);
  auto made = std::make_shared<Scratch>(Scratch{nullptr, type, extent_, static_cast<char*>(data), std::move(strided_)});
  made->elements.reset(new char[static_cast<size_t>(total * extent_)]);
  data = made->elements.get();
  unlocked([&] { return gpuferry_copy(made->home, 1, *view, data, total, type, MPI_REPLACE, stream()); });
  scratch_ = std::move(made);
  strided_.clear();
}

// The gaps of a vector are the program's, which may have written them meanwhile.
void Buffer::finish() {
  if (access_ == Access::read || scratch_ == nullptr) return;
  const std::shared_ptr<Scratch> from = std::move(scratch_);
  const auto write = [&](int64_t first, int64_t number) {
    if (number != 0)
      from->write_back(from->elements.get() + first * extent_, number, from->home, from->dimensions, first);
  };
  if (counts.empty()) return write(0, elements_in(from->dimensions));
  for (size_t peer = 0; peer < counts.size(); ++peer) write(displacements[peer], counts[peer]);
}

void Buffer::as_message() {
  select();
  make_view();
}

void Buffer::as_blocks(int peers, bool as_elements) {
  select(peers);
  if (strided_.empty() || peers == 1) return make_view();
  if (as_elements || count % row() != 0 || !can_use_rows()) return make_dense();
  count /= row();
  use_rows();
}

// As in mpi4py: one number is every rank's count, or the step between displacements.
void Buffer::read_lists(int peers) {
  const auto size = static_cast<size_t>(peers);
  if (count_spec_) {
    const std::vector<int64_t> given = items_for(count_spec_, peers, "count");
    counts.assign(given.begin(), given.end());
  } else {
    const int64_t whole = types.empty() ? length() / scale_ : peers;
    for (int peer = 0; peer < peers; ++peer)
      counts.push_back((whole / peers + (peer < whole % peers ? 1 : 0)) * scale_);
  }
  displacements.assign(size, 0);
  if (displacement_spec_ && !is_number(displacement_spec_)) {
    const std::vector<int64_t> given = items_for(displacement_spec_, peers, "displacement");
    return displacements.assign(given.begin(), given.end());
  }
  if (!displacement_spec_ && !types.empty()) return;
  for (size_t peer = 1; peer < size; ++peer) {
    const int64_t step = displacement_spec_ ? items(displacement_spec_, "displacement") : counts[peer - 1];
    if (__builtin_add_overflow(displacements[peer - 1], step, &displacements[peer])) displacements[peer] = INT64_MAX;
  }
}

void Buffer::as_vector(int peers, bool as_elements) {
  if (is_in_place() || peers == 0) return;
  require_one_datatype();
  read_lists(peers);
  bool in_rows = !strided_.empty() && !as_elements && can_use_rows();
  for (size_t peer = 0; peer < counts.size(); ++peer) {
    require_inside(displacements[peer], counts[peer]);
    in_rows = in_rows && (counts[peer] == 0 || (counts[peer] % row() == 0 && displacements[peer] % row() == 0));
  }
  if (!in_rows) return make_dense();
  for (size_t peer = 0; peer < counts.size(); ++peer) {
    counts[peer] /= row();
    displacements[peer] /= row();
  }
  use_rows();
}

void Buffer::as_typed_vector(int peers) {
  if (is_in_place() || peers == 0) return;
  if (!type_spec_ || !is_list(type_spec_) || py::len(type_spec_) != static_cast<size_t>(peers)) {
    refuse(PyExc_TypeError, "{} must be [array, counts, displacements, datatypes], with {} datatypes", name_, peers);
  }
  for (const py::handle each : type_spec_) types.push_back(to_datatype(each, name_));
  read_lists(peers);
  for (size_t peer = 0; peer < types.size(); ++peer) require_inside(types[peer], displacements[peer], counts[peer]);
}

int64_t Buffer::block_bytes() const {
  MPI_Count size = 0;
  MPI_Type_size_x(type, &size);
  return __builtin_mul_overflow(size, count, &size) ? INT64_MAX : size;
}

gpuferry_stream Buffer::current_stream() const {
  return array_.owner ? export_array(array_.owner, name_, Access::read, std::nullopt).stream : array_.stream;
}

}  // namespace gpuferry::python
