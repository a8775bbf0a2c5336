// Collectives against values that are worked out by hand.
#include <numeric>

#include "scenario.hpp"

using namespace harness;

namespace {

void test_until_done(gpuferry_request& request) {
  for (int done = 0; done == 0;) OK(gpuferry_test(&request, &done, MPI_STATUS_IGNORE));
}

const Route kStaged{"staged", false, {{"backend", "staged"}}};

struct Affine {
  int scale;
  int gap;
  int shift;
};

MPI_Datatype type_seen = MPI_DATATYPE_NULL;

// Composes maps x -> scale * x + shift, which does not commute.
void compose(void* in, void* inout, int* count, MPI_Datatype* type) {  // NOLINT(readability-non-const-parameter)
  type_seen = *type;
  for (int index = 0; index < *count; ++index) {
    const Affine& first = static_cast<const Affine*>(in)[index];
    Affine& second = static_cast<Affine*>(inout)[index];
    second.shift += second.scale * first.shift;
    second.scale *= first.scale;
  }
}

}  // namespace

TEST_CASE("non-blocking sums of floats are exact after a wait and after a test") {
  for_each_full_route([](MPI_Comm comm) {
    for (const int count : {1, scaled(1 << 14, 1 << 20)}) {
      const Bytes terms = listed<float>(count, [](int index) { return index % 1000 + world_rank(); });
      const Bytes sums = listed<float>(count, [](int index) { return index % 1000 * world_size() + sum_of_ranks(); });
      const Buffer out(kDevice, terms);
      Buffer in(kDevice, terms);
      for (int form = 0; form < 8; ++form) {
        const bool is_to_all = (form & 1) != 0;
        const bool gets_sum = is_to_all || world_rank() == 0;
        const void* const from = (form & 2) != 0 && gets_sum ? MPI_IN_PLACE : out.data();
        in.write(terms);
        gpuferry_request request = GPUFERRY_REQUEST_NULL;
        OK(is_to_all ? gpuferry_iallreduce(from, in.data(), count, MPI_FLOAT, MPI_SUM, comm, kReady, &request)
                     : gpuferry_ireduce(from, in.data(), count, MPI_FLOAT, MPI_SUM, 0, comm, kReady, &request));
        (form & 4) != 0 ? test_until_done(request) : OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
        CHECK(difference(in.read(), gets_sum ? sums : terms) == "");
      }
    }
  });
}

TEST_CASE("every built-in op gives what it gives on host memory") {
  constexpr int kCount = 37;
  const std::vector<MPI_Op> on_integers{MPI_SUM, MPI_PROD, MPI_MIN,  MPI_MAX, MPI_LAND,
                                        MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR};
  const auto check = [&](MPI_Datatype type, const Bytes& terms, const std::vector<MPI_Op>& ops) {
    const Buffer out(kDevice, terms);
    for (MPI_Op op : ops) {
      const Buffer in(kDevice, filled(terms.size(), 0));
      Bytes expected = filled(terms.size(), 0);
      MPI_Allreduce(terms.data(), expected.data(), kCount, type, op, MPI_COMM_WORLD);
      OK(gpuferry_allreduce(out.data(), in.data(), kCount, type, op, MPI_COMM_WORLD, kReady));
      CHECK(difference(in.read(), expected) == "");
    }
  };
  const auto term = [](int index) { return (index * 7 + world_rank() * 3) % 5; };
  check(MPI_INT, listed<int>(kCount, term), on_integers);
  check(MPI_UINT64_T, listed<uint64_t>(kCount, term), on_integers);
  check(MPI_DOUBLE, listed<double>(kCount, term), {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX});
  check(MPI_C_DOUBLE_COMPLEX, listed<double>(2 * kCount, [&](int index) { return term(index) + 1; }), {MPI_SUM});
  check(MPI_2INT, listed<int>(2 * kCount, term), {MPI_MINLOC, MPI_MAXLOC});
  check(MPI_SHORT_INT, listed<int>(2 * kCount, term), {MPI_MINLOC, MPI_MAXLOC});
}

TEST_CASE("a user's op sees host memory in the user's layout, in rank order") {
  constexpr int kCount = 5;
  const UserOp op(compose, false);
  const auto maps = [](int step, int scale, int shift) {
    std::vector<Affine> all(static_cast<size_t>(kCount) * step, {-1, -1, -1});
    for (int index = 0; index < kCount; ++index) all[static_cast<size_t>(index) * step] = {scale, -1, shift};
    return bytes_of(all);
  };
  int shift = 0;
  for (int rank = 0; rank < world_size(); ++rank) shift = 2 * shift + rank + 1;

  for_each_route([&](const Route&, MPI_Comm comm) {
    for (const gpuferry_memory kind : {kDevice, kHost}) {
      const Type affine = Type::vector(2, 1, 2, MPI_INT);
      const View stepped({kCount}, {2 * sizeof(Affine)}, affine);
      for (const int step : {1, 2}) {
        const Buffer data(kind, maps(step, 2, world_rank() + 1));
        type_seen = affine;
        OK(gpuferry_allreduce(MPI_IN_PLACE, data.data(), step == 1 ? kCount : 1,
                              step == 1 ? static_cast<MPI_Datatype>(affine) : stepped.handle, op, comm, kReady));
        CHECK(difference(data.read(), maps(step, 1 << world_size(), shift)) == "");
        CHECK(type_seen == affine);
      }
    }
  });
}

TEST_CASE("a view outlives its element, and a request its datatypes") {
  const UserOp op(compose, false);
  for_each_route([&](const Route&, MPI_Comm comm) {
    const Buffer maps(kDevice, bytes_of(std::vector<int>{1, -1, 1, -1, -1, -1, 1, -1, 2}));
    const Buffer spaced(kDevice, listed<int>(4, [](int index) { return world_rank() + index; }));
    std::array<gpuferry_request, 2> requests{};
    {
      const View stepped({2}, {2 * sizeof(Affine)}, Type::vector(2, 1, 2, MPI_INT));
      OK(gpuferry_iallreduce(MPI_IN_PLACE, maps.data(), 1, stepped, op, comm, kReady, requests.data()));
      OK(gpuferry_ibcast(spaced.data(), 1, View({2}, {12}, MPI_INT), 0, comm, kReady, &requests[1]));
    }
    OK(gpuferry_waitall(2, requests.data(), MPI_STATUSES_IGNORE));
    CHECK(values_of<int>(maps.read()) == std::vector<int>{1, -1, world_size(), -1, -1, -1, 1, -1, 2 * world_size()});
    CHECK(values_of<int>(spaced.read()) == std::vector<int>{0, world_rank() + 1, world_rank() + 2, 3});
  });
}

// Open MPI cuts a large broadcast into segments by its count and type, and gives wrong values if the ranks' differ.
TEST_CASE("a large broadcast is cut alike whatever the memory, and a view like its elements") {
  constexpr int kCount = 4096;
  const Type vector = Type::vector(kCount, 1, 2, MPI_DOUBLE);
  const View view({kCount}, {16}, MPI_DOUBLE);
  for_each_route([&](const Route& route, MPI_Comm comm) {
    for (int turn = 0; turn < 8; ++turn) {
      const bool is_view = turn >= 4;
      const bool is_first = (world_rank() + turn) % 2 == 0;
      const int step = is_view && !is_first ? 1 : 2;
      const auto values = [&](bool is_filled) {
        return listed<double>(kCount * step,
                              [&](int index) { return is_filled && index % step == 0 ? index / step : -1; });
      };
      const bool is_on_device = is_first == (turn / 2 % 2 == 0) && route.name != "direct";
      const Buffer data(is_on_device ? kDevice : kHost, values(world_rank() == 0));
      MPI_Datatype type = step == 1 ? MPI_DOUBLE : is_view ? view.handle : static_cast<MPI_Datatype>(vector);
      OK(gpuferry_bcast(data.data(), step == 1 ? kCount : 1, type, 0, comm, kReady));
      CHECK(difference(data.read(), values(true)) == "");
    }
  });
}

// MPICH cuts a long Allgatherv by the extent of the type, so a dense one on some ranks would not match.
TEST_CASE("a long allgatherv of columns is cut alike whatever the memory") {
  constexpr int kRows = 8;
  constexpr int kShare = 9000;
  const int width = kShare * world_size();
  const Type column = Type::resized(0, sizeof(int), Type::vector(kRows, 1, width, MPI_INT));
  const std::vector<int> counts(world_size(), kShare);
  std::vector<int> displacements(world_size());
  for (int rank = 0; rank < world_size(); ++rank) displacements[rank] = (world_size() - 1 - rank) * kShare;
  const auto is_mine = [&](int index) { return index % width / kShare == world_size() - 1 - world_rank(); };
  for_each_ordinary_route([&](const Route& route, MPI_Comm comm) {
    const Buffer matrix(world_rank() % 2 == 0 && route.name != "direct" ? kDevice : kHost,
                        listed<int>(kRows * width, [&](int index) { return is_mine(index) ? index : -1; }));
    OK(gpuferry_allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, matrix.data(), counts.data(), displacements.data(),
                           column, comm, kReady));
    CHECK(difference(matrix.read(), listed<int>(kRows * width, [](int index) { return index; })) == "");
  });
}

TEST_CASE("a view still works once its shape has left the cache") {
  const View ends({2}, {8}, MPI_INT);
  for (int stride = 16; stride < 16 + 4 * 1100; stride += 4) const View other({2}, {stride}, MPI_INT);
  const Buffer data(kDevice, listed<int>(3, [](int) { return world_rank(); }));
  OK(gpuferry_allreduce(MPI_IN_PLACE, data.data(), 1, ends, MPI_SUM, MPI_COMM_WORLD, kReady));
  CHECK(values_of<int>(data.read()) == std::vector{sum_of_ranks(), world_rank(), sum_of_ranks()});
}

TEST_CASE("blocks may overlap where they are only read") {
  std::vector<int> counts(world_size(), 4);
  std::vector<int> displacements(world_size());
  for (int rank = 0; rank < world_size(); ++rank) displacements[rank] = (world_size() - rank) / 2;
  for_each_full_route([&](MPI_Comm comm) {
    const Buffer out(kDevice, listed<int>(8, [](int index) { return index; }));
    const Buffer in(kDevice, 4 * sizeof(int));
    OK(gpuferry_scatterv(out.data(), counts.data(), displacements.data(), MPI_INT, in.data(), 4, MPI_INT, 0, comm,
                         kReady));
    CHECK(difference(in.read(), listed<int>(4, [&](int index) { return displacements[world_rank()] + index; })) == "");
  });
}

TEST_CASE("typed blocks may be allocations of their own, from MPI_BOTTOM") {
  const Grid ring({world_size()}, false);
  for (const Route& route : routes()) {
    INFO("TEST_ROUTES=" << route.name);
    if (!route.takes(GPUFERRY_MEMORY_MANAGED, true, GPUFERRY_OPERATION_COLLECTIVE)) continue;
    const Comm comm(route, ring);
    const std::array<Buffer, 4> faces{Buffer(kDevice, pattern(512, mine(0))), Buffer(kDevice, pattern(512, mine(1))),
                                      Buffer(kDevice, 512), Buffer(GPUFERRY_MEMORY_MANAGED, 512)};
    std::array<MPI_Aint, 4> at{};
    for (size_t face = 0; face < faces.size(); ++face) MPI_Get_address(faces[face].data(), &at[face]);
    const std::array counts{512, 512};
    const std::array types{MPI_BYTE, MPI_BYTE};
    OK(gpuferry_neighbor_alltoallw(MPI_BOTTOM, counts.data(), at.data(), types.data(), MPI_BOTTOM, counts.data(),
                                   &at[2], types.data(), comm, kReady));
    const Bytes blank = filled(512, Buffer::kBlank);
    CHECK(difference(faces[2].read(), world_rank() == 0 ? blank : pattern(512, theirs(1))) == "");
    CHECK(difference(faces[3].read(), next_rank() == 0 ? blank : pattern(512, seed_of(next_rank(), 0))) == "");
  }
}

TEST_CASE("a rank's block for itself may go from host to device memory, also as its own neighbour") {
  const Grid torus({world_size(), 1}, true);
  for (const Route& route : routes()) {
    INFO("TEST_ROUTES=" << route.name);
    const Comm comm(route, torus);
    for (const char* name : {"gather", "scatterv", "allgather", "alltoall", "alltoallw", "neighbor_allgather"}) {
      for (const bool immediate : {false, true}) {
        Scenario{.call = collective(name), .comm = comm, .count = 40000, .immediate = immediate, .send_memory = kHost}
            .check();
      }
    }
  }
}

TEST_CASE("an all-to-all in place is right among many datatypes") {
  std::vector<Type> crowd;
  while (crowd.size() < 1830) crowd.push_back(Type::contiguous(2, MPI_INT));
  const Type spaced = Type::resized(0, 12, Type::indexed({2, 1}, {0, 3}, MPI_SHORT));
  const auto block_of = [](int from, int to) {
    const auto value = static_cast<uint8_t>(1 + 8 * from + to);
    return Bytes{value, value, value, value, 0, 0, value, value, 0, 0, 0, 0};
  };
  Bytes before;
  Bytes after;
  for (int peer = 0; peer < world_size(); ++peer) {
    std::ranges::copy(block_of(world_rank(), peer), std::back_inserter(before));
    std::ranges::copy(block_of(peer, world_rank()), std::back_inserter(after));
  }
  for_each_route([&](const Route& route, MPI_Comm comm) {
    if (!route.takes(kDevice, true)) return;
    const Buffer data(kDevice, before);
    OK(gpuferry_alltoall(MPI_IN_PLACE, 0, MPI_BYTE, data.data(), 1, spaced, comm, kReady));
    CHECK(difference(data.read(), after) == "");
  });
}

// Not every MPI has this right, so it is a promise of fast communicators only.
TEST_CASE("on a periodic grid, what is sent down arrives from above, even from the same neighbour") {
  const Grid torus({world_size(), 1}, true);
  for (const Route& route : routes()) {
    if (!route.fast) continue;
    INFO("TEST_ROUTES=" << route.name);
    const Buffer out(kDevice, listed<int>(4, [](int block) { return 10 * world_rank() + block; }));
    const Buffer in(kDevice, 4 * sizeof(int));
    OK(gpuferry_neighbor_alltoall(out.data(), 1, MPI_INT, in.data(), 1, MPI_INT, Comm(route, torus), kReady));
    CHECK(values_of<int>(in.read()) ==
          std::vector<int>{10 * previous_rank() + 1, 10 * next_rank(), 10 * world_rank() + 3, 10 * world_rank() + 2});
  }
}

TEST_CASE("a collective comes after the work on its stream") {
  constexpr int kBytes = 4096;
  const Stream stream;
  for_each_full_route([&](MPI_Comm comm) {
    for (int form = 0; form < 4; ++form) {
      const gpuferry_memory kind = form < 2 ? kDevice : GPUFERRY_MEMORY_PINNED;
      const Buffer data(kind, filled(kBytes, 1));
      const Buffer before(kind, kBytes);
      RUNTIME(queue_delay, stream, world_rank() == form % world_size() ? scaled(3, 100) : 0);
      RUNTIME(queue_copy, stream, before.data(), data.data(), kBytes);
      RUNTIME(queue_fill, stream, data.data(), 2 + world_rank(), kBytes);
      gpuferry_request request = GPUFERRY_REQUEST_NULL;
      const int root = form / 2 % world_size();
      OK(form % 2 == 0 ? gpuferry_bcast(data.data(), kBytes, MPI_BYTE, root, comm, stream)
                       : gpuferry_ibcast(data.data(), kBytes, MPI_BYTE, root, comm, stream, &request));
      OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
      CHECK(difference(data.read(), filled(kBytes, 2 + root)) == "");
      RUNTIME(synchronize, stream);
      CHECK(difference(before.read(), filled(kBytes, 1)) == "");
    }
  });
}

TEST_CASE("collectives in flight together complete in any order") {
  for_each_full_route([](MPI_Comm comm) {
    std::vector<Buffer> buffers;
    std::array<gpuferry_request, 7> requests{};
    for (int round = 0; round < 6; ++round) {
      const Buffer& data = buffers.emplace_back(kDevice, pattern(kMany, mine(round)));
      OK(gpuferry_ibcast(data.data(), kMany, MPI_BYTE, round % world_size(), comm, kReady, &requests[round]));
    }
    OK(gpuferry_ibarrier(comm, &requests[6]));
    OK(gpuferry_barrier(comm));
    for (int turn = 0; turn < 7; ++turn) OK(gpuferry_wait(&requests[(3 * turn + world_rank()) % 7], MPI_STATUS_IGNORE));
    for (int round = 0; round < 6; ++round) {
      CHECK(difference(buffers[round].read(), pattern(kMany, seed_of(round % world_size(), round))) == "");
    }
  });
}

TEST_CASE("a barrier holds every rank until the last has come") {
  SKIP_UNLESS(world_size() > 1, "needs two ranks");
  for_each_route([](const Route&, MPI_Comm comm) {
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    int done = 0;
    if (world_rank() != 0) OK(gpuferry_ibarrier(comm, &request));
    for (int turn = 0; turn < 3 && world_rank() != 0; ++turn) OK(gpuferry_test(&request, &done, MPI_STATUS_IGNORE));
    CHECK(done == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 0) OK(gpuferry_ibarrier(comm, &request));
    OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
  });
}

TEST_CASE("a blocking reduction on a fast communicator keeps its transfers moving") {
  SKIP_UNLESS(world_size() > 1, "needs two ranks");
  constexpr int kBytes = 3 << 20;
  for_each_fast_route([](const Route&, MPI_Comm comm) {
    const Buffer data(kDevice, pattern(kBytes, mine()));
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    if (world_rank() == 0) OK(gpuferry_irecv(data.data(), kBytes, MPI_BYTE, 1, 0, comm, kReady, &request));
    if (world_rank() == 1) OK(gpuferry_ssend(data.data(), kBytes, MPI_BYTE, 0, 0, comm, kReady));
    int sum = world_rank();
    OK(gpuferry_allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, kReady));
    OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
    CHECK(sum == sum_of_ranks());
    CHECK(difference(data.read(), pattern(kBytes, seed_of(std::max(world_rank(), 1), 0))) == "");
  });
}

TEST_CASE("one launch packs all peers' blocks, and only data crosses the bus") {
  const Comm comm(kStaged);
  const Type spaced = Type::vector(8, 1, 2, MPI_INT);
  const std::vector<int> counts(world_size(), 2);
  std::vector<int> displacements(world_size());
  for (int rank = 0; rank < world_size(); ++rank) displacements[rank] = 5 * rank;
  const size_t room = static_cast<size_t>(spaced.extent()) * 5 * world_size();
  const Buffer out(kDevice, room);
  const Buffer in(kDevice, room);
  const auto exchange = [&] {
    OK(gpuferry_alltoallv(out.data(), counts.data(), displacements.data(), spaced, in.data(), counts.data(),
                          displacements.data(), spaced, comm, kReady));
  };
  CHECK(growth("launches", exchange) == (world_size() == 1 ? 1 : 2));
  CHECK(growth("bytes.staged", exchange) == spaced.size() * 2 * 2 * world_size());
  CHECK(growth("pool.allocations", exchange) == 0);
  CHECK(growth("launches", [&] { OK(gpuferry_bcast(out.data(), 1, spaced, 0, comm, kReady)); }) == 1);
  CHECK(growth("launches", [&] { OK(gpuferry_bcast(out.data(), 0, spaced, 0, comm, kReady)); }) == 0);
}

TEST_CASE("a large block that a rank keeps is moved within the device") {
  const Comm comm(kStaged);
  for (const char* name : {"alltoall", "alltoallv", "alltoallw"}) {
    Scenario test{collective(name), comm, Data::spaced, 45001};
    test.immediate = test.call.send == 'v';
    test.check();
  }
}

TEST_CASE("the trace names the collective, the buffer and the route") {
  const Comm comm(Route{"traced", false, {{"backend", "staged"}, {"trace", "1"}}});
  const Buffer in(kDevice, sizeof(int));
  const int one = 1;
  const std::string trace =
      standard_error_of([&] { OK(gpuferry_allreduce(&one, in.data(), 1, MPI_INT, MPI_SUM, comm, kReady)); });
  CHECK(contains(trace, "allreduce sendbuf, 4 bytes of host memory: host"));
  CHECK(contains(trace, "allreduce recvbuf, 4 bytes of device memory: staged"));
}
