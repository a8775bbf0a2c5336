// The datatypes that the Fortran and Python bindings make for arrays.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <cstdlib>
#include <memory>

namespace gpuferry {

using SharedType = std::shared_ptr<const MPI_Datatype>;

// A binding's cache starts afresh at this size, so a program whose shapes never recur does not grow.
constexpr size_t kMostViews = 1024;

inline SharedType owned(MPI_Datatype type) {
  return std::shared_ptr<MPI_Datatype>(new MPI_Datatype(type), [](MPI_Datatype* held) {
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (finalized == 0) MPI_Type_free(held);
    delete held;
  });
}

// The distance from the lowest element to the highest.
template <class Dimensions>
int64_t reach_of(const Dimensions& dimensions) {
  int64_t reach = 0;
  for (const auto& each : dimensions) reach += (each.extent - 1) * std::abs(each.stride);
  return reach;
}

// `strided(dimensions, element)` makes a view, and `check_mpi(code, call)` throws. With a `pitch`, one view follows
// another at that distance.
template <class Dimensions, class Strided, class CheckMpi>
SharedType make_view(const Dimensions& dimensions, MPI_Datatype element, int64_t pitch, Strided strided,
                     CheckMpi check_mpi) {
  const auto resized = [&](MPI_Datatype type, int64_t extent) {
    MPI_Datatype made = MPI_DATATYPE_NULL;
    check_mpi(MPI_Type_create_resized(type, 0, extent, &made), "MPI_Type_create_resized");
    SharedType held = owned(made);
    check_mpi(MPI_Type_commit(&made), "MPI_Type_commit");
    return held;
  };
  if (pitch == 0) return owned(strided(dimensions, element));
  // Unless views interleave, it is the element that is resized. The result is then still a view, which a collective
  // packs itself: MPIs cut some collectives wrongly otherwise.
  const int64_t reach = reach_of(dimensions);
  if (pitch > reach || reach == 0) return owned(strided(dimensions, *resized(element, pitch - reach)));
  return resized(*owned(strided(dimensions, element)), pitch);
}

}  // namespace gpuferry
