// Inline, since the Fortran binding uses it too.
#pragma once

namespace gpuferry {

// The answer of MPI_Initialized or MPI_Finalized. They work at any time.
inline bool mpi_says(int (*query)(int*)) {
  int flag = 0;
  query(&flag);
  return flag != 0;
}

}  // namespace gpuferry
