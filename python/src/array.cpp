#include "array.hpp"

#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <numeric>

#include "protocols.hpp"

namespace gpuferry::python {
namespace {

constexpr char kForeignOrder = std::endian::native == std::endian::little ? '>' : '<';

template <class Managed>
std::shared_ptr<void> lease_of(Managed* managed) {
  return std::shared_ptr<Managed>(managed, [](Managed* each) {
    if (each->deleter != nullptr) each->deleter(each);
  });
}

struct BufferView : Py_buffer {
  BufferView() : Py_buffer{} {}
  BufferView(const BufferView&) = delete;
  ~BufferView() { PyBuffer_Release(this); }
};

class Exporter {
 public:
  Exporter(py::handle object, const char* name, Access access, GivenStream given)
      : object_(object), name_(name), given_(given), offers_(protocols_of(object)) {
    array_.name = name;
    array_.access = access;
    array_.owner = py::reinterpret_borrow<py::object>(object);
    array_.read_only = offers_.immutable;
  }

  // The protocols that name the framework's own stream come first: they need no event, and no default stream.
  Array run() {
    static Imported claim("gpuferry._torch", "claim");
    if (offers_.masked) refuse_mask();
    if (offers_.lazy_signs) require_plain_signs();
    if (offers_.exchange != nullptr) {
      read_exchange();
    } else if (!(offers_.interface && !offers_.immutable && read_interface()) && !(offers_.buffer && read_buffer())) {
      read_dlpack();
    }
    if (offers_.storage) array_.storage = claim.get()(object_, name_, array_.access == Access::write);
    return std::move(array_);
  }

 private:
  [[noreturn]] void explain_failure() const {
    py::error_already_set error;
    if (!error.matches(PyExc_Exception)) throw py::error_already_set(error);
    const std::string text = py::str("{} cannot be exported: {}").format(name_, error.value());
    py::raise_from(error, PyExc_BufferError, text.c_str());
    throw py::error_already_set();
  }

  py::object checked(PyObject* result) const {
    if (result == nullptr) explain_failure();
    return py::reinterpret_steal<py::object>(result);
  }

  [[noreturn]] void refuse_mask() const {
    refuse(PyExc_BufferError, "{} has a mask, which would be lost: pass the data and the mask, each by itself", name_);
  }

  void require_plain_signs() const {
    static const std::array flags{interned("is_neg"), interned("is_conj")};
    for (const py::handle flag : flags) {
      if (checked(PyObject_CallMethodNoArgs(object_.ptr(), flag.ptr())).ptr() != Py_True) continue;
      refuse(PyExc_BufferError, "{} is a lazily negated or conjugated view: use resolve_neg() or resolve_conj()",
             name_);
    }
  }

  void set_items(char order, char kind, int64_t size) {
    static Imported check_items("gpuferry._records", "check_items");
    array_.items = {kind, size};
    if (order == kForeignOrder && size > 1) refuse(PyExc_TypeError, "{} is not in this machine's byte order", name_);
    if (kind == 'O') refuse(PyExc_TypeError, "{} holds Python objects, which cannot leave this process", name_);
    if (!array_.items.is_opaque()) return;
    array_.dtype = check_items.get()(object_, name_, array_.access == Access::write);
    // NumPy's and CuPy's, which their protocols give as two bytes.
    if (size == 2 && py::getattr(array_.dtype, "name", py::none()).equal(py::str("bfloat16"))) array_.items.kind = 'E';
  }

  // `stride_of` is given the stride that C order would have.
  template <class ExtentOf, class StrideOf>
  void set_dimensions(size_t count, ExtentOf extent_of, StrideOf stride_of) {
    array_.extents.resize(count);
    array_.strides.resize(count);
    int64_t dense = array_.items.size;
    for (size_t axis = count; axis-- > 0;) {
      const int64_t extent = extent_of(axis);
      array_.extents[axis] = extent;
      array_.strides[axis] = stride_of(axis, dense);
      if (extent < 0 || __builtin_mul_overflow(dense, extent, &dense)) {
        refuse(PyExc_ValueError, "{} has an impossible extent: {}", name_, extent);
      }
    }
  }

  bool read_buffer() {
    const auto view = std::make_shared<BufferView>();
    std::string_view format = "V";  // NumPy has no format for dates and for added types such as bfloat16
    if (PyObject_GetBuffer(object_.ptr(), view.get(), PyBUF_RECORDS_RO) == 0) {
      format = view->format != nullptr ? view->format : "B";
    } else if (PyErr_Clear(); PyObject_GetBuffer(object_.ptr(), view.get(), PyBUF_STRIDES) != 0) {
      if (!offers_.dlpack) explain_failure();
      PyErr_Clear();
      return false;
    }
    const size_t start = std::min(format.find_first_not_of("@=<>!"), format.size());
    const char order = start == 0 ? '=' : format[0] == '!' ? '>' : format[0];
    set_items(order, kind_of_format(format.substr(start)), view->itemsize);
    set_dimensions(
        static_cast<size_t>(view->ndim), [&](size_t axis) { return view->shape[axis]; },
        [&](size_t axis, int64_t dense) { return view->strides != nullptr ? view->strides[axis] : dense; });
    array_.data = static_cast<char*>(view->buf);
    array_.read_only |= view->readonly != 0;
    array_.lease = view;
    return true;
  }

  py::tuple tuple_in(py::handle entry, const char* key, size_t size = SIZE_MAX) const {
    if (entry && (PyTuple_Check(entry.ptr()) || PyList_Check(entry.ptr()))) {
      py::tuple items(py::reinterpret_borrow<py::object>(entry));
      if (size == SIZE_MAX || items.size() == size) return items;
    }
    refuse_entry(key);
  }

  [[noreturn]] void refuse_entry(const char* key) const {
    refuse(PyExc_TypeError, "{} has no valid '{}' in its __cuda_array_interface__", name_, key);
  }

  void read_typestr(py::handle entry) {
    const char* const start = entry && PyUnicode_Check(entry.ptr()) ? PyUnicode_AsUTF8(entry.ptr()) : nullptr;
    const std::string_view text = start != nullptr ? start : "";
    int64_t size = 0;
    if (text.size() > 2) std::from_chars(text.data() + 2, text.data() + text.size(), size);
    if (size <= 0) refuse_entry("typestr");
    set_items(text[0], text[1], text[1] == 'U' ? 4 * size : size);
  }

  // False leaves the array to another protocol: before version 3 this one says nothing about streams.
  bool read_interface() {
    static const py::handle attribute = interned("__cuda_array_interface__");
    static const std::array keys{interned("stream"),  interned("typestr"), interned("shape"),
                                 interned("strides"), interned("data"),    interned("mask")};
    const auto interface = py::reinterpret_steal<py::object>(PyObject_GetAttr(object_.ptr(), attribute.ptr()));
    if (!interface) {
      const bool may_go_on = PyErr_ExceptionMatches(offers_.dlpack ? PyExc_Exception : PyExc_AttributeError) != 0;
      if (!may_go_on) explain_failure();
      PyErr_Clear();
      return false;
    }
    if (!PyDict_Check(interface.ptr())) refuse_entry("dict");
    std::array<py::handle, keys.size()> entries;
    for (size_t each = 0; each < keys.size(); ++each) entries[each] = PyDict_GetItem(interface.ptr(), keys[each].ptr());
    const auto [stream, typestr, shape_entry, strides_entry, data_entry, mask] = entries;
    if (!stream && offers_.dlpack) return false;
    if (mask && !mask.is_none()) refuse_mask();

    read_typestr(typestr);
    const py::tuple shape = tuple_in(shape_entry, "shape");
    const bool is_dense = !strides_entry || strides_entry.is_none();
    const py::tuple strides = is_dense ? shape : tuple_in(strides_entry, "strides", shape.size());
    const auto item = [&](const py::tuple& items, size_t index) {
      return to_int64(PyTuple_GET_ITEM(items.ptr(), index), "each number of a __cuda_array_interface__");
    };
    set_dimensions(
        shape.size(), [&](size_t axis) { return item(shape, axis); },
        [&](size_t axis, int64_t dense) { return is_dense ? dense : item(strides, axis); });
    const py::tuple data = tuple_in(data_entry, "data", 2);
    array_.data = reinterpret_cast<char*>(item(data, 0));
    array_.read_only = py::bool_(data[1]);
    array_.is_on_gpu = true;

    // By the protocol None says that the array is ready, but producers also give it when they do not know.
    array_.works_on_stream = stream && !stream.is_none() && !offers_.any_stream;
    array_.stream = array_.works_on_stream ? stream_from(to_int64(stream, "the stream of a __cuda_array_interface__"))
                                           : GPUFERRY_STREAM_DEVICE;
    return true;
  }

  bool is_on_gpu(int64_t device) const {
    if (device == dlpack::kCuda || device == dlpack::kCudaManaged || device == dlpack::kRocm) return true;
    if (device == dlpack::kCpu || device == dlpack::kCudaHost || device == dlpack::kRocmHost) return false;
    refuse(PyExc_BufferError, "{} is on DLPack device type {}, which is not the CPU, CUDA or ROCm", name_, device);
  }

  void read_tensor(const dlpack::Tensor& tensor) {
    if (tensor.bits % 8 != 0) refuse(PyExc_TypeError, "{} has items of {} bits", name_, int{tensor.bits});
    set_items('=', tensor.lanes == 1 ? kind_of_code(tensor.code) : 'V', int64_t{tensor.bits} / 8 * tensor.lanes);
    // In unsigned arithmetic, which also undoes CuPy's unsigned division of a negative stride.
    const auto in_bytes = [&](int64_t stride) {
      return static_cast<int64_t>(static_cast<uint64_t>(stride) * static_cast<uint64_t>(array_.items.size));
    };
    set_dimensions(
        static_cast<size_t>(tensor.ndim), [&](size_t axis) { return tensor.shape[axis]; },
        [&](size_t axis, int64_t dense) { return tensor.strides != nullptr ? in_bytes(tensor.strides[axis]) : dense; });
    array_.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
    array_.is_on_gpu = is_on_gpu(tensor.device_type);
  }

  void take(dlpack::Versioned* managed) {
    array_.lease = lease_of(managed);
    if (managed->version.major != dlpack::kMajor) {
      refuse(PyExc_BufferError, "{} was exported in DLPack's unknown version {}", name_, managed->version.major);
    }
    array_.read_only |= (managed->flags & (dlpack::kReadOnly | dlpack::kIsCopied)) != 0;
    read_tensor(managed->tensor);
  }

  void read_exchange() {
    dlpack::Versioned* managed = nullptr;
    if (offers_.exchange->export_tensor(object_.ptr(), &managed) != 0) explain_failure();
    take(managed);
    const dlpack::Tensor& tensor = managed->tensor;
    if (!array_.is_on_gpu) return;
    if (offers_.exchange->current_stream(tensor.device_type, tensor.device_id, &array_.stream) != 0) explain_failure();
    array_.works_on_stream = true;
  }

  // The stream before which the producer is to order its work, in DLPack's numbers.
  py::int_ consumer_stream(int64_t device) const {
    if (given_ == GPUFERRY_STREAM_NONE && !offers_.immutable) return -1;
    if (const GivenStream capture = offers_.immutable ? std::nullopt : framework_capture()) {
      if (!given_) return -1;  // the call goes on that very stream
      // Before the producer makes another stream wait for its own, which would spoil the capture.
      if (array_.access != Access::inspect) require_same_capture(*capture, *given_);
    }
    const intptr_t number = reinterpret_cast<intptr_t>(given_.value_or(nullptr));
    return number > 0 ? number : device == dlpack::kRocm ? 0 : kLegacyStream;
  }

  void read_dlpack() {
    if (!py::hasattr(object_, "__dlpack__")) {
      refuse(PyExc_TypeError, "{} must offer DLPack, __cuda_array_interface__ or the buffer protocol, but is a {}",
             name_, py::type::of(object_).attr("__name__"));
    }
    const py::tuple place = checked(PyObject_CallMethod(object_.ptr(), "__dlpack_device__", nullptr));
    const int64_t device = to_int64(py::object(place[0]), "the device type of __dlpack_device__");
    py::dict options;
    if (is_on_gpu(device)) {
      options["stream"] = consumer_stream(device);
      array_.stream = nullptr;
    }
    const py::object method = object_.attr("__dlpack__");
    py::dict versioned = options.attr("copy")();
    versioned["max_version"] = py::make_tuple(dlpack::kMajor, 0);
    PyObject* result = PyObject_Call(method.ptr(), py::tuple().ptr(), versioned.ptr());
    if (result == nullptr && PyErr_ExceptionMatches(PyExc_TypeError) != 0) {  // a producer from before version 1
      PyErr_Clear();
      result = PyObject_Call(method.ptr(), py::tuple().ptr(), options.ptr());
    }
    const py::object capsule = checked(result);

    if (void* managed = consume(capsule, "used_dltensor_versioned"))
      return take(static_cast<dlpack::Versioned*>(managed));
    auto* managed = static_cast<dlpack::Unversioned*>(consume(capsule, "used_dltensor"));
    if (managed == nullptr) refuse(PyExc_BufferError, "{}.__dlpack__ gave {!r}, not a fresh tensor", name_, capsule);
    array_.lease = lease_of(managed);
    read_tensor(managed->tensor);
  }

  // Takes over the capsule's tensor by renaming it; null if it is of another kind.
  static void* consume(py::handle capsule, const char* used_name) {
    const char* const name = used_name + std::string_view("used_").size();
    if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
    void* const managed = PyCapsule_GetPointer(capsule.ptr(), name);
    PyCapsule_SetName(capsule.ptr(), used_name);
    return managed;
  }

  py::handle object_;
  const char* name_;
  GivenStream given_;
  Protocols offers_;
  Array array_;
};

void require_writable(const Array& array) {
  bool repeats = false;
  for (size_t axis = 0; axis < array.extents.size(); ++axis)
    repeats |= array.strides[axis] == 0 && array.extents[axis] > 1;
  if (!array.read_only && !(repeats && array.size() != 0)) return;
  refuse(PyExc_BufferError, "{}, {}, cannot be a destination: {}", array.name, array.description(),
         array.read_only ? "it is read-only" : "a stride of 0 puts several items at one address");
}

}  // namespace

gpuferry_memory Array::memory() const {
  gpuferry_memory kind = GPUFERRY_MEMORY_HOST;
  check(gpuferry_pointer_info(data, &kind, nullptr, nullptr));
  return kind;
}

int64_t Array::size() const { return std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies()); }

py::str Array::description() const {
  return py::str("of shape {} and strides {}").format(py::tuple(py::cast(extents)), py::tuple(py::cast(strides)));
}

bool Array::is_in_fortran_order() const {
  int64_t dense = items.size;
  int long_axes = 0;
  for (size_t axis = 0; axis < extents.size(); dense *= extents[axis++]) {
    if (extents[axis] == 1) continue;
    if (strides[axis] != dense) return false;
    ++long_axes;
  }
  return long_axes > 1 && dense != 0;
}

Array export_array(py::handle object, const char* name, Access access, GivenStream given) {
  Array array = Exporter(object, name, access, given).run();
  if (access == Access::write) require_writable(array);
  if (given) {
    if (array.works_on_stream && access != Access::inspect) require_same_capture(array.stream, *given);
    array.stream = *given;
  } else if (!array.is_on_gpu && array.memory() != GPUFERRY_MEMORY_HOST) {
    array.stream = GPUFERRY_STREAM_DEVICE;  // a GPU may be working on it, and nobody says on which stream
  }
  return array;
}

GivenStream capture_of(const Array& first, const Array& second, GivenStream given) {
  const gpuferry_stream one = given.value_or(first.works_on_stream ? first.stream : nullptr);
  const gpuferry_stream other = second.works_on_stream ? second.stream : one;
  if (is_capturing(one)) return one;
  if (other != one && is_capturing(other)) return other;
  // An array that names its stream has answered for its own framework.
  const GivenStream current = framework_capture(first.works_on_stream || second.works_on_stream ? 2 : 1);
  if (current && given) require_same_capture(*current, *given);
  return current;
}

Order order_of(const Array& first, const Array& second, GivenStream given) {
  const GivenStream capture = capture_of(first, second, given);
  if (!capture) return {join(first.stream, second.stream), false};
  if (second.works_on_stream && second.stream != *capture && is_capturing(second.stream)) {
    fail(GPUFERRY_ERROR_UNSUPPORTED, "the two arrays name different capturing streams: choose one with `stream`",
         MPI_ERR_UNSUPPORTED_OPERATION);
  }
  return {*capture, true};
}

}  // namespace gpuferry::python
