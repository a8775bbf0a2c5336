// Giving an error's text to MPI's handlers. It is all inline, since the Fortran and drop-in libraries use it too.
#pragma once

#include <mpi.h>

#include <array>
#include <cstdio>
#include <mutex>
#include <string_view>

namespace gpuferry {

using MpiErrorText = std::array<char, MPI_MAX_ERROR_STRING>;

inline MpiErrorText cut_for_mpi(std::string_view text) {
  MpiErrorText cut{};
  text.copy(cut.data(), cut.size() - 2);
  return cut;
}

// MPI never frees an error code, so there is one, whose text changes. Its class is its own, since some MPICH releases
// forget the text of a code in a predefined class.
inline int error_with_text(std::string_view text) {
  static std::mutex mutex;
  static int code = MPI_SUCCESS;
  const std::lock_guard lock(mutex);
  if (code == MPI_SUCCESS) {
    int own_class = MPI_ERR_OTHER;
    PMPI_Add_error_class(&own_class);
    PMPI_Add_error_code(own_class, &code);
  }
  PMPI_Add_error_string(code, cut_for_mpi(text).data());
  return code;
}

// Open MPI's launcher often loses the text of a fatal error. `get_handler` is MPI's function for the kind of `handle`.
template <class Handle>
bool would_lose_text([[maybe_unused]] int (*get_handler)(Handle, MPI_Errhandler*), [[maybe_unused]] Handle handle) {
#ifdef OPEN_MPI
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  if (get_handler(handle, &handler) != MPI_SUCCESS) return false;
  const bool is_fatal = handler == MPI_ERRORS_ARE_FATAL;
  PMPI_Errhandler_free(&handler);
  return is_fatal;
#else
  return false;
#endif
}

template <class Handle>
void print_if_fatal(int (*get_handler)(Handle, MPI_Errhandler*), Handle handle, const char* text) {
  if (would_lose_text(get_handler, handle)) std::fprintf(stderr, "%s\n", text);
}

}  // namespace gpuferry
