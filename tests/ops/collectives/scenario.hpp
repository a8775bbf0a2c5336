// One call of any collective, checked against the same call of plain MPI on host memory.
#pragma once

#include "harness/api.hpp"
#include "harness/type_model.hpp"

namespace harness {

// The letters say what each buffer holds: 1 block, a block for each peer (n), varying (v) or typed (w) blocks, the
// shares of all ranks (S) or the own one (s).
struct Collective {
  std::string name;
  char send;
  char receive;
  char at_root;  // the side that counts only there: 's', 'r', or 0 without a root

  bool is(const char* prefix) const { return name.starts_with(prefix); }
  bool reduces() const { return contains(name, "reduce") || contains(name, "scan"); }
  bool allows_in_place() const { return !is("bcast") && !is("neighbor"); }
};

const std::vector<Collective>& collectives();
const Collective& collective(const std::string& name);

// What is sent. Where a collective allows it, ranks and sides lay it out differently.
enum class Data : uint8_t { numbers, spaced, shifted, records, pairs, views };

struct Scenario {
  const Collective& call;
  MPI_Comm comm;
  Data data = Data::numbers;
  int count = 3;  // of a typical block
  int root = 0;   // as this rank passes it
  bool in_place = false;
  bool immediate = false;
  // These may differ between ranks.
  bool wide = false;
  bool plain_mpi = false;
  gpuferry_memory send_memory = kDevice;
  gpuferry_memory receive_memory = kDevice;
  gpuferry_stream stream = kReady;
  // The same on all ranks, which then all call gpuferry. It needs `immediate`.
  bool persistent = false;

  std::string text() const;
  gpuferry_operation operation() const;
  void check() const;
};

// Frees a datatype or a communicator at the end of the scope.
template <class Handle, int (*Free)(Handle*)>
struct Owned {
  Owned() = default;
  ~Owned() {
    if (std::uncaught_exceptions() == 0) Free(&handle);
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;

  operator Handle() const { return handle; }  // NOLINT(google-explicit-constructor)

  Handle handle{};
};

using OwnedComm = Owned<MPI_Comm, MPI_Comm_free>;

struct View : Owned<MPI_Datatype, MPI_Type_free> {
  View(const std::vector<MPI_Count>& extents, const std::vector<MPI_Aint>& strides, MPI_Datatype element) {
    OK(gpuferry_type_strided(static_cast<int>(extents.size()), extents.data(), strides.data(), element, &handle));
  }
};

struct Grid : OwnedComm {
  Grid(const std::vector<int>& sizes, bool is_periodic) {
    const std::vector<int> periods(sizes.size(), is_periodic ? 1 : 0);
    MPI_Cart_create(MPI_COMM_WORLD, static_cast<int>(sizes.size()), sizes.data(), periods.data(), 0, &handle);
  }
};

// The lower half of the ranks, and the rest.
struct TwoGroups : OwnedComm {
  TwoGroups() {
    const int split = world_size() / 2;
    OwnedComm group;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank() < split ? 0 : 1, 0, &group.handle);
    MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, world_rank() < split ? split : 0, 0, &handle);
  }

  // What this rank passes for a root that is given by its rank in MPI_COMM_WORLD.
  static int root_for(int root) {
    const int split = world_size() / 2;
    if ((root < split) == (world_rank() < split)) return root == world_rank() ? MPI_ROOT : MPI_PROC_NULL;
    return root < split ? root : root - split;
  }
};

template <class T, class Value>
Bytes listed(int count, Value value) {
  std::vector<T> values(count);
  for (int index = 0; index < count; ++index) values[index] = static_cast<T>(value(index));
  return bytes_of(values);
}

inline int sum_of_ranks() { return world_size() * (world_size() - 1) / 2; }

// The routes that can be given device memory in every collective.
inline void for_each_full_route(const std::function<void(MPI_Comm)>& body) {
  for_each_route([&](const Route& route, MPI_Comm comm) {
    if (route.takes(kDevice, true, GPUFERRY_OPERATION_NONBLOCKING_REDUCTION)) body(comm);
  });
}

// How much counters grow while `action` runs.
inline int64_t growth(const std::string& name, const std::function<void()>& action) {
  const int64_t before = counter(name);
  action();
  return counter(name) - before;
}

struct UserOp : Owned<MPI_Op, MPI_Op_free> {
  UserOp(MPI_User_function* function, bool commutes) { MPI_Op_create(function, commutes ? 1 : 0, &handle); }
};

}  // namespace harness
