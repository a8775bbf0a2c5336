#include "ops/collectives/unsigned_order.hpp"

#include "base/lifecycle.hpp"
#include "datatype/scalar.hpp"
#include "support/quirks.hpp"

namespace gpuferry::collectives {
namespace {

bool compares_as_unsigned() {
  const unsigned high = ~0U;
  unsigned result = 1;
  return PMPI_Reduce_local(&high, &result, 1, MPI_UNSIGNED, MPI_MAX) == MPI_SUCCESS && result == high;
}

void switch_off(const char* variable) {
  int number = 0;
  if (PMPI_T_init_thread(has_thread_multiple() ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &number) != MPI_SUCCESS)
    return;
  int index = 0;
  MPI_T_cvar_handle handle{};
  if (PMPI_T_cvar_get_index(variable, &index) == MPI_SUCCESS &&
      PMPI_T_cvar_handle_alloc(index, nullptr, &handle, &number) == MPI_SUCCESS) {
    const int off = 0;
    PMPI_T_cvar_write(handle, &off);
    PMPI_T_cvar_handle_free(&handle);
  }
  PMPI_T_finalize();
}

}  // namespace

bool mend_unsigned_order(MPI_Op op, MPI_Datatype type) {
  if ((op != MPI_MIN && op != MPI_MAX) || !has_quirk(Quirk::unsigned_compared_as_signed) ||
      number_of(type) != Number::unsigned_integer)
    return true;
  // A release that is only taken to have the quirk keeps its engine.
  static const bool is_right = [] {
    if (!compares_as_unsigned()) switch_off("MPIR_CVAR_ENABLE_YAKSA_REDUCTION");
    return compares_as_unsigned();
  }();
  return is_right;
}

}  // namespace gpuferry::collectives
