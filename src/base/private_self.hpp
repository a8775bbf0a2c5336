#pragma once

#include <mpi.h>

namespace gpuferry {

// Makes a communicator of this process alone, whose errors are returned, and gives MPI's code. It runs no callback of
// the program's.
inline int make_private_self(MPI_Comm* made) {
#ifdef OPEN_MPI
  // Its MPI_Comm_create_group copies attributes.
  const int code = PMPI_Comm_split(MPI_COMM_SELF, 0, 0, made);
#else
  // In the delete callbacks of MPI_COMM_WORLD, MPICH has freed MPI_COMM_SELF already.
  constexpr int kTag = 30011;  // it must differ from those of the program's threads that make this call meanwhile
  int rank = 0;
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Group self = MPI_GROUP_NULL;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  PMPI_Comm_group(MPI_COMM_WORLD, &world);
  PMPI_Group_incl(world, 1, &rank, &self);
  const int code = PMPI_Comm_create_group(MPI_COMM_WORLD, self, kTag, made);
  PMPI_Group_free(&self);
  PMPI_Group_free(&world);
#endif
  return code != MPI_SUCCESS ? code : PMPI_Comm_set_errhandler(*made, MPI_ERRORS_RETURN);
}

// Such a communicator. After MPI_Init all share one. With sessions alone
// each has its own, since a session that stayed open would keep the program's last one from ending MPI.
class PrivateSelf {
 public:
  PrivateSelf();
#ifdef MPI_SESSION_NULL
  ~PrivateSelf();
#endif
  PrivateSelf(const PrivateSelf&) = delete;
  PrivateSelf& operator=(const PrivateSelf&) = delete;

  MPI_Comm get() const { return comm_; }

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
#ifdef MPI_SESSION_NULL
  MPI_Session session_ = MPI_SESSION_NULL;
#endif
};

}  // namespace gpuferry
