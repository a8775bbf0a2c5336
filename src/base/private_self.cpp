#include "base/private_self.hpp"

#include <mutex>

#include "base/immortal.hpp"
#include "base/lifecycle.hpp"

namespace gpuferry {
namespace {

struct SharedSelf {
  std::mutex mutex;
  MPI_Comm comm = MPI_COMM_NULL;
};

MPI_Comm shared_self() {
  auto& self = immortal<SharedSelf>();
  const std::lock_guard lock(self.mutex);
  if (self.comm != MPI_COMM_NULL) return self.comm;
  at_finalize(FinalStage::datatypes, [] {
    if (MPI_Comm& comm = immortal<SharedSelf>().comm; comm != MPI_COMM_NULL) MPI_Comm_free(&comm);
  });
  check_mpi(make_private_self(&self.comm), "making a communicator of this process");
  return self.comm;
}

}  // namespace

#ifdef MPI_SESSION_NULL
PrivateSelf::PrivateSelf() {
  if (has_world()) {
    comm_ = shared_self();
    return;
  }
  check_mpi(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session_), "MPI_Session_init");
  MPI_Group group = MPI_GROUP_NULL;
  int code = MPI_Group_from_session_pset(session_, "mpi://SELF", &group);
  if (code == MPI_SUCCESS) {
    code = MPI_Comm_create_from_group(group, "gpuferry.self", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm_);
    MPI_Group_free(&group);
  }
  if (code == MPI_SUCCESS) return;
  MPI_Session_finalize(&session_);
  fail(GPUFERRY_ERROR_MPI, mpi_error(code, "making a communicator from mpi://SELF").what());
}

PrivateSelf::~PrivateSelf() {
  if (session_ == MPI_SESSION_NULL) return;
  MPI_Comm_free(&comm_);
  MPI_Session_finalize(&session_);
}
#else
PrivateSelf::PrivateSelf() : comm_(shared_self()) {}
#endif

}  // namespace gpuferry
