// Every collective, in every form, on every kind of communicator. What is not looped over is drawn from a seed.
#include <numeric>

#include "harness/drop_in.hpp"
#include "scenario.hpp"
#include "support/quirks.hpp"

using namespace harness;
using gpuferry::has_quirk;
using gpuferry::Quirk;

namespace {

constexpr std::array kAllData{Data::numbers, Data::spaced, Data::shifted, Data::records, Data::pairs, Data::views};

class Matrix {
 public:
  using Filter = bool (*)(const Collective&);

  void run(const Route& route, MPI_Comm comm, Filter is_wanted, int forms = 1) {
    int is_inter = 0;
    MPI_Comm_test_inter(comm, &is_inter);
    for (const Collective& call : collectives()) {
      if (!is_wanted(call) || (route.fast && route.name != "fast-auto" && !follows_protocol(call))) continue;
      for (const Data data : kAllData) {
        // Unless TEST_FULL=1, each takes only `forms` of the four forms, in turn.
        for (int turn = 0; turn < scaled(forms, 4); ++turn, ++form_) {
          Scenario test{call, comm, data};
          test.in_place = form_ % 2 == 1 && call.allows_in_place() && is_inter == 0;
          test.immediate = form_ / 2 % 2 == 1;
          test.persistent = is_persistent;
          test.immediate = test.immediate || is_persistent;
          draw(test, route, is_inter != 0);
          if (is_under_drop_in && !make_plain(test)) continue;
          test.check();
        }
      }
      ++form_;
    }
  }

  bool lets_ranks_use_plain_mpi = false;
  bool is_persistent = false;
  bool is_under_drop_in = false;

 private:
  static bool follows_protocol(const Collective& call) {
    return call.is("bcast") || call.is("allgather") || call.is("alltoall") || call.is("neighbor");
  }

  // Plain MPI would not cut a view as its elements, and takes long over derived types on a GPU.
  static bool may_be_large(const Scenario& test) {
    // Plain MPI, which gives the reference, has these faults.
    if ((test.data == Data::pairs || test.data == Data::records) && has_quirk(Quirk::long_struct_with_gaps_truncates))
      return false;
    const bool extents_differ = test.data == Data::spaced || test.data == Data::records;
    if (extents_differ && test.call.is("allgatherv") && has_quirk(Quirk::allgatherv_cuts_by_extent)) return false;
    if (test.in_place && test.call.name == "reduce" && has_quirk(Quirk::reduce_in_place_off_root_zero_crashes))
      return false;
    return test.data == Data::numbers || (test.data != Data::views && is_emulated());
  }

  void draw(Scenario& test, const Route& route, bool is_inter) {
    test.count = common_.one_in(8) && may_be_large(test) ? common_.between(2000, 9000) : common_.between(0, 9);
    int ranks = world_size();
    if (!is_inter) MPI_Comm_size(test.comm, &ranks);
    if (test.call.at_root != 0) test.root = common_.between(0, ranks - 1);
    if (test.call.at_root != 0 && is_inter) test.root = TwoGroups::root_for(test.root);
    test.wide = own_.one_in(3);
    test.stream = own_.one_in(2) ? kReady : stream_;
    // Views are cut as their elements, which plain MPI would not do.
    test.plain_mpi = lets_ranks_use_plain_mpi && test.data != Data::views && own_.one_in(3);
    for (gpuferry_memory* kind : {&test.send_memory, &test.receive_memory}) {
      *kind = own_.one_in(2) ? kDevice : own_.one_in(3) ? kHost : own_.pick(memory_kinds());
      if (test.plain_mpi || !route.takes(*kind, test.data != Data::numbers, test.operation())) *kind = kHost;
    }
  }

  // Most ranks make MPI's call, on whatever memory they have. False for a call that is left out.
  bool make_plain(Scenario& test) {
    int ranks = 0;
    MPI_Comm_size(test.comm, &ranks);
    int is_inter = 0;
    MPI_Comm_test_inter(test.comm, &is_inter);
    const bool is_sampled = common_.one_in(test.comm == MPI_COMM_WORLD ? 1 : scaled(4, 1));
    // Scenario avoids the MPIs' faults among one rank only in a world of one.
    if (!is_sampled || (ranks == 1 && is_inter == 0)) return false;
    if (is_inter != 0 && test.call.is("bcast") && has_quirk(Quirk::ibcast_between_groups_ignores_root))
      test.immediate = false;
    test.plain_mpi = !has_drop_in() || !own_.one_in(4);
    if (!has_drop_in() || own_.one_in(4)) test.send_memory = test.receive_memory = kHost;
    // A view and its elements differ in size, which the MPIs get wrong in these calls.
    const bool fails = test.immediate ? test.in_place && test.call.is("alltoallw")
                                      : contains(test.call.name, "gather") || test.call.is("scatter");
    return test.data != Data::views || !(test.call.reduces() || fails);
  }

  uint64_t seed_ = option("TEST_SEED", 1);
  Random common_{seed_};
  Random own_{seed_ * 1000 + world_rank()};
  Stream stream_;
  int form_ = world_size();
};

bool is_among_all(const Collective& call) { return !call.is("neighbor"); }
bool is_among_neighbors(const Collective& call) { return call.is("neighbor"); }

bool is_between_groups(const Collective& call) { return is_among_all(call) && !contains(call.name, "scan"); }
bool is_automatic(const Route& route) { return route.name.ends_with("auto"); }

void check_neighbors(MPI_Comm topology) {
  Matrix matrix;
  Matrix persistent;
  persistent.is_persistent = true;
  for (const Route& route : routes()) {
    INFO("TEST_ROUTES=" << route.name);
    matrix.run(route, Comm(route, topology), is_among_neighbors);
    if (is_automatic(route)) persistent.run(route, Comm(route, topology), is_among_neighbors);
  }
}

}  // namespace

TEST_CASE("every collective gives what MPI gives on host memory") {
  Matrix matrix;
  for_each_route(
      [&](const Route& route, MPI_Comm comm) { matrix.run(route, comm, is_among_all, route.name == "auto" ? 4 : 1); });
}

TEST_CASE("every persistent collective gives that too, in its second round") {
  Matrix matrix;
  matrix.is_persistent = true;
  for_each_route([&](const Route& route, MPI_Comm comm) {
    if (!route.fast || is_automatic(route)) matrix.run(route, comm, is_among_all);
  });
}

TEST_CASE("each rank may have its own back end, or plain MPI") {
  std::vector<Route> ordinary = routes();
  std::erase_if(ordinary, [](const Route& route) { return route.fast; });
  SKIP_UNLESS(world_size() > 1 && !ordinary.empty(), "needs two ranks and an ordinary route");
  const Route& route = ordinary[world_rank() % ordinary.size()];
  const Comm comm(route);
  Matrix matrix;
  matrix.lets_ranks_use_plain_mpi = true;
  matrix.run(route, comm, is_among_all, 2);
}

TEST_CASE("collectives between two groups") {
  SKIP_UNLESS(world_size() > 1, "needs two ranks");
  const TwoGroups both;
  Matrix matrix;
  Matrix persistent;
  persistent.is_persistent = true;
  for (const Route& route : routes()) {
    if (route.fast) continue;
    INFO("TEST_ROUTES=" << route.name);
    matrix.run(route, Comm(route, both), is_between_groups);
    if (is_automatic(route)) persistent.run(route, Comm(route, both), is_between_groups);
  }
}

TEST_CASE("neighbours on a grid with edges") {
  std::vector<int> sizes(2);
  MPI_Dims_create(world_size(), 2, sizes.data());
  check_neighbors(Grid(sizes, false));
}

TEST_CASE("neighbours in a graph") {
  // A star around rank 0, in which each rank is also its own neighbour.
  std::vector<int> edges(world_size());
  std::iota(edges.begin(), edges.end(), 0);
  std::vector<int> ends{world_size()};
  for (int rank = 1; rank < world_size(); ++rank) {
    edges.insert(edges.end(), {rank, 0});
    ends.push_back(static_cast<int>(edges.size()));
  }
  OwnedComm star;
  MPI_Graph_create(MPI_COMM_WORLD, world_size(), ends.data(), edges.data(), 0, &star.handle);
  check_neighbors(star);
}

TEST_CASE("neighbours in a distributed graph") {
  // Each rank sends to all higher ranks, so that the first receives nothing and the last sends nothing.
  std::vector<int> ranks(world_size() + 1);
  std::iota(ranks.begin(), ranks.end(), 0);
  OwnedComm ladder;
  MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, world_rank(), ranks.data(), MPI_UNWEIGHTED,
                                 world_size() - world_rank() - 1, &ranks[world_rank() + 1], MPI_UNWEIGHTED,
                                 MPI_INFO_NULL, 0, &ladder.handle);
  check_neighbors(ladder);
}

TEST_CASE("plain collectives give the same under the drop-in library, on every communicator", "[.drop-in]") {
  const Route route{"auto", false, {}};
  Matrix matrix;
  matrix.is_under_drop_in = true;
  for_each_communicator([&](const std::string& /*name*/, MPI_Comm comm) {
    int topology = MPI_UNDEFINED;
    MPI_Topo_test(comm, &topology);
    matrix.run(route, comm, topology == MPI_UNDEFINED ? is_among_all : is_among_neighbors,
               comm == MPI_COMM_WORLD ? 2 : 1);
  });
  matrix.run(route, TwoGroups(), is_between_groups);
}
