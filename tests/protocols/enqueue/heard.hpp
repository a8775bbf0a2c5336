#pragma once

#include <thread>

#include "harness/api.hpp"

namespace enqueue {

// Collects what reaches a communicator's error handler.
class Heard {
 public:
  explicit Heard(MPI_Comm comm) : comm_(comm) {
    text().clear();
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    MPI_Comm_create_errhandler(hear, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
  }

  // It makes a call, which may bring it.
  bool has(const std::string& part) const {
    int flag = 0;
    OK(gpuferry_comm_is_fast(comm_, &flag));
    return harness::contains(text(), part);
  }
  void await(const std::string& part) const {
    while (!has(part)) std::this_thread::yield();
  }

 private:
  // NOLINTNEXTLINE(modernize-avoid-variadic-functions)
  static void hear(MPI_Comm*, int*, ...) { text() += gpuferry_last_error(); }
  static std::string& text() {
    static std::string all;
    return all;
  }

  MPI_Comm comm_;
};

}  // namespace enqueue
