// The datatypes of strided sections. Making one costs more than a call should, so they are kept by shape.
#pragma once

#include "../view_types.hpp"
#include "section.hpp"

namespace gpuferry::fortran {

// The units in `dimensions`. With a `pitch`, several of the type follow each other that many bytes apart; it must then
// exceed reach_of(dimensions), unless there are no dimensions. Thread-safe.
SharedType view_of(MPI_Datatype unit, const Dimensions& dimensions, int64_t pitch = 0);

}  // namespace gpuferry::fortran
