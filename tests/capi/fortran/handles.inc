! The tests use mpi_f08 where the compiler can, and integer handles where it cannot.
#ifdef TEST_MPI_F08
#define MPI_MODULE mpi_f08
#define HANDLE(kind) type(kind)
#define NUMBER_OF(handle) handle%MPI_VAL
#define DECLARE_STATUS(name) type(MPI_Status) :: name
#define DECLARE_STATUSES(name, count) type(MPI_Status) :: name(count)
#define FIELD(status, field) status%field
#define FIELD_AT(statuses, which, field) statuses(which)%field
#define STATUSES_AT(statuses, which) statuses(which)
#else
#define MPI_MODULE mpi
#define HANDLE(kind) integer
#define NUMBER_OF(handle) handle
#define DECLARE_STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define DECLARE_STATUSES(name, count) integer :: name(MPI_STATUS_SIZE, count)
#define FIELD(status, field) status(field)
#define FIELD_AT(statuses, which, field) statuses(field, which)
#define STATUSES_AT(statuses, which) statuses(:, which)
#endif
