// The one exception type. capi/ turns it into a code and a message.
#pragma once

#include <gpuferry/constants.h>

#include <exception>
#include <memory>

#include "base/text.hpp"

namespace gpuferry {

class Error : public std::exception {
 public:
  Error(gpuferry_error code, const std::string& cause, int mpi_code = 0, bool handled = false)
      : cause_(std::make_shared<const std::string>(cause)), code_(code), mpi_code_(mpi_code), handled_(handled) {}

  const char* what() const noexcept override { return cause_ != nullptr ? cause_->c_str() : ""; }
  gpuferry_error code() const { return code_; }
  // MPI's own code for this error, or 0 if it has none.
  int mpi_code() const { return mpi_code_; }
  // Whether MPI has given this error to the handler of the communicator that it was called on.
  bool handled() const { return handled_; }
  void mark_as_unhandled() { handled_ = false; }
  // Whether the library has reported it to the program already.
  bool was_raised() const { return was_raised_; }
  void mark_as_raised() { was_raised_ = true; }

 private:
  // Copies on several threads share it. std::runtime_error counts its sharers where ThreadSanitizer cannot see that.
  std::shared_ptr<const std::string> cause_;
  gpuferry_error code_;
  int mpi_code_;
  bool handled_;
  bool was_raised_ = false;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(gpuferry_error code, const Parts&... cause) {
  throw Error(code, concat(cause...));
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail_argument(const Parts&... cause) {
  fail(GPUFERRY_ERROR_ARGUMENT, cause...);
}

// A bad argument, for which MPI has a class of its own.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse_as(int mpi_class, const Parts&... cause) {
  throw Error(GPUFERRY_ERROR_ARGUMENT, concat(cause...), mpi_class);
}

// The exception in flight, whatever its type, as an Error.
Error current_error();

// Sizes and offsets are signed 64-bit numbers; these refuse what does not fit.
[[noreturn]] void fail_overflow();

inline int64_t checked_add(int64_t left, int64_t right) {
  int64_t sum = 0;
  if (__builtin_add_overflow(left, right, &sum)) fail_overflow();
  return sum;
}

inline int64_t checked_subtract(int64_t left, int64_t right) {
  int64_t difference = 0;
  if (__builtin_sub_overflow(left, right, &difference)) fail_overflow();
  return difference;
}

inline int64_t checked_multiply(int64_t left, int64_t right) {
  int64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product)) fail_overflow();
  return product;
}

}  // namespace gpuferry
