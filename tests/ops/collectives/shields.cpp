// Calls that some MPI gets wrong by itself. The values are worked out by hand.
#include "scenario.hpp"
#include "support/quirks.hpp"

using namespace harness;

namespace {

int value_at(int rank, int index) { return rank * 2000000 + index; }

Bytes own_values(int count) {
  return listed<int>(count, [](int index) { return value_at(world_rank(), index); });
}

// Host and device memory, on an ordinary communicator, a fast one, and a fast one that spans nodes.
void for_each_setting(const std::function<void(MPI_Comm, gpuferry_memory)>& body, MPI_Comm parent = MPI_COMM_WORLD) {
  for (const Route& route :
       {Route{"auto", false, {}}, Route{"fast", true, {}}, Route{"nodes", true, {{"ranks_per_node", "1"}}}}) {
    const Comm comm(route, parent);
    for (const gpuferry_memory kind : {kHost, kDevice}) {
      INFO(route.name << ", " << name_of(kind));
      body(comm, kind);
    }
  }
}

constexpr int kMemberAt = 1000;

void add_member(void* in, void* inout, int* count, MPI_Datatype* /*type*/) {  // NOLINT(readability-non-const-parameter)
  for (int index = kMemberAt; index < kMemberAt + *count; ++index)
    static_cast<int*>(inout)[index] += static_cast<int*>(in)[index];
}

}  // namespace

TEST_CASE("a non-blocking all-to-all in place may leave out some pairs of ranks") {
  constexpr int kRoom = 2000;
  for_each_setting([&](MPI_Comm comm, gpuferry_memory kind) {
    for (const int silent : {1, 2, 3, 6, 10}) {
      std::vector<int> counts;
      std::vector<int> places;
      std::vector<int> offsets;
      for (int peer = 0; peer < world_size(); ++peer) {
        counts.push_back((silent >> (peer + world_rank()) & 1) != 0 ? 0 : kRoom - peer - world_rank());
        places.push_back(kRoom * peer);
        offsets.push_back(4 * kRoom * peer);
      }
      std::vector<MPI_Datatype> types(world_size(), MPI_INT);
      types[world_rank()] = MPI_CHAR;
      const Buffer data(kind, own_values(kRoom * world_size()));
      gpuferry_request request = GPUFERRY_REQUEST_NULL;
      OK(silent == 6 ? gpuferry_ialltoallv(MPI_IN_PLACE, nullptr, nullptr, MPI_INT, data.data(), counts.data(),
                                           places.data(), MPI_INT, comm, kReady, &request)
                     : gpuferry_ialltoallw(MPI_IN_PLACE, nullptr, nullptr, nullptr, data.data(), counts.data(),
                                           offsets.data(), types.data(), comm, kReady, &request));
      OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
      CHECK(difference(data.read(), listed<int>(kRoom * world_size(), [&](int index) {
                         return index % kRoom < counts[index / kRoom]
                                    ? value_at(index / kRoom, kRoom * world_rank() + index % kRoom)
                                    : value_at(world_rank(), index);
                       })) == "");
    }
  });
}

TEST_CASE("a user's op may work on data that begins far from its address") {
  const Type member = Type::indexed({1}, {kMemberAt}, MPI_INT);
  const UserOp op(add_member, true);
  for_each_setting([&](MPI_Comm comm, gpuferry_memory kind) {
    for (const int share : {300, 30000}) {
      const int count = share * world_size();
      const Buffer out(kind, own_values(kMemberAt + count));
      Buffer in(kind, own_values(kMemberAt + count));
      const auto check = [&](int first, int sums) {
        CHECK(difference(in.read(), listed<int>(kMemberAt + count, [&](int index) {
                           const bool is_sum = index >= kMemberAt && index < kMemberAt + sums;
                           return is_sum ? value_at(sum_of_ranks(), (first + index) * world_size())
                                         : value_at(world_rank(), index);
                         })) == "");
        in.write(own_values(kMemberAt + count));
      };
      gpuferry_request request = GPUFERRY_REQUEST_NULL;
      OK(gpuferry_allreduce(out.data(), in.data(), count, member, op, comm, kReady));
      check(0, count);
      OK(gpuferry_reduce(out.data(), in.data(), count, member, op, 0, comm, kReady));
      check(0, world_rank() == 0 ? count : 0);
      OK(gpuferry_reduce_scatter_block(out.data(), in.data(), share, member, op, comm, kReady));
      check(share * world_rank(), share);
      OK(gpuferry_iallreduce(out.data(), in.data(), count, member, op, comm, kReady, &request));
      OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
      check(0, count);
      OK(gpuferry_ireduce_scatter_block(out.data(), in.data(), share, member, op, comm, kReady, &request));
      OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
      check(share * world_rank(), share);

      const int code = gpuferry_ireduce(out.data(), in.data(), count, member, op, 0, comm, kReady, &request);
      const bool is_refused = gpuferry::has_quirk(gpuferry::Quirk::reduction_ignores_lower_bound);
      if (is_refused) CHECK_ERROR(UNSUPPORTED, "reduction_ignores_lower_bound", code);
      OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
      check(0, world_rank() == 0 && !is_refused ? count : 0);
    }
  });
}

TEST_CASE("displacements count among one rank too") {
  const int count = 10;
  const int place = 10;
  const int offset = 4 * place;
  MPI_Datatype type = MPI_INT;
  const Type stepped = Type::resized(0, 8, MPI_INT);
  const auto check = [&](MPI_Comm comm, gpuferry_memory kind) {
    const Buffer out(kind, listed<int>(40, std::identity()));
    Buffer in(kind, filled(160, 0));
    OK(gpuferry_alltoallw(out.data(), &count, &offset, &type, in.data(), &count, &offset, &type, comm, kReady));
    CHECK(in.read() == listed<int>(40, [](int index) { return index / 10 == 1 ? index : 0; }));
    in.write(filled(160, 0));
    OK(gpuferry_allgatherv(out.data(), count, MPI_INT, in.data(), &count, &place, stepped, comm, kReady));
    CHECK(in.read() == listed<int>(40, [](int index) { return index >= 20 && index % 2 == 0 ? index / 2 - 10 : 0; }));
  };
  for_each_setting(check, MPI_COMM_SELF);
}

TEST_CASE("a long allgatherv may receive rows on some ranks, and numbers on others") {
  constexpr int kRows = 800;
  constexpr int kInts = 100 * kRows;
  const Type row = Type::contiguous(100, MPI_INT);
  const bool takes_rows = world_rank() % 2 == 0;
  const std::vector<int> counts(world_size(), takes_rows ? kRows : kInts);
  std::vector<int> places(world_size());
  for (int rank = 0; rank < world_size(); ++rank) places[rank] = rank * counts[0];
  for_each_setting([&](MPI_Comm comm, gpuferry_memory kind) {
    const Buffer out(kind, own_values(kInts));
    const Buffer in(kind, sizeof(int) * kInts * world_size());
    OK(gpuferry_allgatherv(out.data(), kInts, MPI_INT, in.data(), counts.data(), places.data(),
                           takes_rows ? row : Type(MPI_INT), comm, kReady));
    CHECK(difference(in.read(), listed<int>(kInts * world_size(),
                                            [&](int index) { return value_at(index / kInts, index % kInts); })) == "");
  });
}

TEST_CASE("a rank's own long block of a resized type arrives whole") {
  constexpr int kCount = 20000;
  const Type triple = Type::resized(0, 16, Type::contiguous(3, MPI_INT));
  const auto sent_by = [](int rank, int index) {
    return value_at(rank, (world_rank() * kCount + index / 3) * 4 + index % 3);
  };
  for_each_setting([&](MPI_Comm comm, gpuferry_memory kind) {
    const Buffer out(kind, own_values(4 * kCount * world_size()));
    const Buffer one(kHost, sizeof(int) * 3 * kCount);
    const Buffer all(kHost, one.size() * world_size());
    OK(gpuferry_scatter(out.data(), kCount, triple, one.data(), 3 * kCount, MPI_INT, 0, comm, kReady));
    CHECK(difference(one.read(), listed<int>(3 * kCount, [&](int index) { return sent_by(0, index); })) == "");
    OK(gpuferry_alltoall(out.data(), kCount, triple, all.data(), 3 * kCount, MPI_INT, comm, kReady));
    CHECK(difference(all.read(), listed<int>(3 * kCount * world_size(), [&](int index) {
                       return sent_by(index / (3 * kCount), index % (3 * kCount));
                     })) == "");
  });
}

TEST_CASE("long blocks of records with gaps arrive whole") {
  constexpr int kCount = 3000;
  const Type record = Type::structure({1, 1, 2}, {0, 8, 20}, {MPI_CHAR, MPI_DOUBLE, MPI_INT});
  const Type pair = Type::structure({1, 1}, {0, 8}, {MPI_DOUBLE, MPI_INT});
  for (const bool is_pair : {false, true}) {
    const Shape one(kCount, is_pair ? pair : record);
    const Shape all(kCount * world_size(), one.type());
    MPI_Datatype type = is_pair ? MPI_DOUBLE_INT : static_cast<MPI_Datatype>(record);
    const auto block_of = [&](int rank, int block) {
      const Bytes whole = payload(all, seed_of(rank, 0));
      const int64_t size = kCount * one.type().size();
      return Bytes(whole.begin() + block * size, whole.begin() + (block + 1) * size);
    };
    const auto from_each = [&](int block) {
      Bytes blocks;
      for (int rank = 0; rank < world_size(); ++rank)
        std::ranges::copy(block_of(rank, block), std::back_inserter(blocks));
      return blocks;
    };
    for_each_setting([&](MPI_Comm comm, gpuferry_memory kind) {
      const int root = world_size() - 1;
      Operand out(world_rank() % 2 == 0 ? kind : kHost, all, mine());
      Operand in(kind, all, kStale);
      gpuferry_request request = GPUFERRY_REQUEST_NULL;
      const auto check = [&](const Bytes& expected, Operand& result) {
        OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
        CHECK(result.error_after(expected) == "");
        in.refill(kStale);
      };
      OK(gpuferry_igather(out.address(), kCount, type, in.address(), kCount, type, root, comm, kReady, &request));
      check(world_rank() == root ? from_each(0) : Bytes(), in);
      OK(gpuferry_iscatter(out.address(), kCount, type, in.address(), kCount, type, root, comm, kReady, &request));
      check(block_of(root, world_rank()), in);
      OK(gpuferry_allgather(out.address(), kCount, type, in.address(), kCount, type, comm, kReady));
      check(from_each(0), in);
      OK(gpuferry_iallgather(out.address(), kCount, type, in.address(), kCount, type, comm, kReady, &request));
      check(from_each(0), in);
      for (const bool is_immediate : {false, true}) {
        void* const data = (world_rank() == root ? out : in).address();
        OK(is_immediate ? gpuferry_ibcast(data, kCount, type, root, comm, kReady, &request)
                        : gpuferry_bcast(data, kCount, type, root, comm, kReady));
        check(world_rank() == root ? Bytes() : block_of(root, 0), in);
      }
      const Bytes packed = block_of(world_rank(), 0);
      OK(gpuferry_sendrecv(packed.data(), std::ssize(packed), MPI_PACKED, next_rank(), 0, in.address(), kCount, type,
                           previous_rank(), 0, comm, kReady, MPI_STATUS_IGNORE));
      check(block_of(previous_rank(), 0), in);
      OK(gpuferry_ialltoall(MPI_IN_PLACE, 0, type, out.address(), kCount, type, comm, kReady, &request));
      check(from_each(world_rank()), out);
    });
  }
}

TEST_CASE("any rank may be the root of a non-blocking broadcast between groups") {
  SKIP_UNLESS(world_size() > 1, "needs two ranks");
  const TwoGroups both;
  for (int root = 0; root < world_size(); ++root) {
    for (const int count : {0, 100}) {
      const Buffer data(root % 2 == 0 ? kDevice : kHost, own_values(100));
      gpuferry_request request = GPUFERRY_REQUEST_NULL;
      const int given = TwoGroups::root_for(root);
      OK(gpuferry_ibcast(data.data(), count, MPI_INT, given, both, kReady, &request));
      OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
      CHECK(data.read() == listed<int>(100, [&](int index) {
              return value_at(given >= 0 && count != 0 ? root : world_rank(), index);
            }));
    }
  }
}

TEST_CASE("a long reduce in place may have any root") {
  constexpr int kCount = 10000;
  for_each_setting([&](MPI_Comm comm, gpuferry_memory kind) {
    const Buffer data(kind, own_values(kCount));
    const bool is_root = next_rank() == 0;
    OK(gpuferry_reduce(is_root ? MPI_IN_PLACE : data.data(), data.data(), kCount, MPI_INT, MPI_SUM, world_size() - 1,
                       comm, kReady));
    const Bytes sums = listed<int>(kCount, [](int index) { return value_at(sum_of_ranks(), index * world_size()); });
    CHECK(difference(data.read(), is_root ? sums : own_values(kCount)) == "");
  });
}

TEST_CASE("sums of small integers wrap") {
  for_each_setting([&](MPI_Comm comm, gpuferry_memory kind) {
    for (MPI_Datatype type : {MPI_INT8_T, MPI_UINT8_T, MPI_UNSIGNED_CHAR, MPI_INTEGER1}) {
      const Buffer data(kind, filled(999, 130));
      OK(gpuferry_allreduce(MPI_IN_PLACE, data.data(), 999, type, MPI_SUM, comm, kReady));
      CHECK(difference(data.read(), filled(999, 130 * world_size() % 256)) == "");
    }
    for (MPI_Datatype type : {MPI_SHORT, MPI_UINT16_T}) {
      const Buffer data(kind, listed<uint16_t>(999, [](int) { return 40000; }));
      OK(gpuferry_scan(MPI_IN_PLACE, data.data(), 999, type, MPI_SUM, comm, kReady));
      CHECK(difference(data.read(), listed<uint16_t>(999, [](int) { return 40000 * (world_rank() + 1); })) == "");
    }
  });
}

TEST_CASE("a minimum or maximum takes unsigned integers as unsigned") {
  const auto check = [](MPI_Comm comm) {
    for (MPI_Datatype type : {MPI_UINT8_T, MPI_UNSIGNED_SHORT, MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UINT64_T}) {
      int size = 0;
      MPI_Type_size(type, &size);
      for (MPI_Op op : {MPI_MIN, MPI_MAX}) {
        const Buffer data(kDevice, filled(800, world_rank() == 0 ? 200 : 1));
        OK(gpuferry_allreduce(MPI_IN_PLACE, data.data(), 800 / size, type, op, comm, kReady));
        CHECK(difference(data.read(), filled(800, op == MPI_MAX || world_size() == 1 ? 200 : 1)) == "");
      }
    }
  };
  check(Comm(Route{"nodes", true, {{"ranks_per_node", "1"}}}));
  const Comm ordinary(Route{"auto", false, {}});
  check(ordinary);
  const Buffer terms(kHost, bytes_of(std::vector<unsigned>{world_rank() == 0 ? ~0U : 1U}));
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
  OK(gpuferry_iscan(MPI_IN_PLACE, terms.data(), 1, MPI_UNSIGNED, MPI_MAX, ordinary, kReady, &request));
  OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
  CHECK(values_of<unsigned>(terms.read()) == std::vector{~0U});
}

#ifdef MPI_REAL16
TEST_CASE("sums of 128-bit floats are right, or refused") {
  SKIP_UNLESS(MPI_REAL16 != MPI_DATATYPE_NULL && world_size() == 2, "needs MPI_REAL16 and two ranks");
  const Comm comm(Route{"auto", false, {}});
  const std::vector<uint64_t> one_and_a_half{0, 0x3FFF800000000000};
  const std::vector<uint64_t> three{0, 0x4000800000000000};
  const Buffer data(kDevice, bytes_of(one_and_a_half));
  const int code = gpuferry_allreduce(MPI_IN_PLACE, data.data(), 1, MPI_REAL16, MPI_SUM, comm, kReady);
  if (code != GPUFERRY_SUCCESS) CHECK(contains(gpuferry_last_error(), "MPI_REAL16"));
  CHECK(values_of<uint64_t>(data.read()) == (code == GPUFERRY_SUCCESS ? three : one_and_a_half));
}
#endif

TEST_CASE("host memory of a contiguous derived type stays whole among many datatypes") {
  std::vector<Type> crowd;
  std::vector<uint8_t> attached(1024 + MPI_BSEND_OVERHEAD);
  MPI_Buffer_attach(attached.data(), static_cast<int>(attached.size()));
  const Comm comm(Route{"auto", false, {}});
  while (crowd.size() < 1900) {
    for (int more = 0; more < 190; ++more) crowd.push_back(Type::contiguous(3, MPI_SHORT));
    const Type& triple = crowd.back();
    const Buffer data(kHost,
                      listed<uint8_t>(6 * world_size(), [](int index) { return 16 * world_rank() + index / 6; }));
    OK(gpuferry_alltoall(MPI_IN_PLACE, 0, MPI_BYTE, data.data(), 1, triple, comm, kReady));
    CHECK(data.read() == listed<uint8_t>(6 * world_size(), [](int index) { return 16 * (index / 6) + world_rank(); }));

    const Buffer passed(kHost, pattern(30, mine()));
    OK(gpuferry_sendrecv_replace(passed.data(), 5, triple, next_rank(), 0, previous_rank(), 0, comm, kReady,
                                 MPI_STATUS_IGNORE));
    CHECK(passed.read() == pattern(30, theirs()));
    const Buffer back(kHost, 30);
    OK(gpuferry_bsend(passed.data(), 5, triple, previous_rank(), 1, comm, kReady));
    OK(gpuferry_recv(back.data(), 5, triple, next_rank(), 1, comm, kReady, MPI_STATUS_IGNORE));
    CHECK(back.read() == pattern(30, mine()));
  }
  void* address = nullptr;
  int size = 0;
  MPI_Buffer_detach(static_cast<void*>(&address), &size);
}

TEST_CASE("copies of a type that is built on one of negative extent lie an extent apart") {
  const Type backwards = Type::resized(0, -16, Type::structure({1, 1}, {0, 8}, {MPI_INT, MPI_FLOAT}));
  const Type three = Type::contiguous(3, backwards);
  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
  MPI_Type_get_extent(three, &lower, &extent);
  const auto from = [&](int rank) {
    return listed<int>(12, [&](int index) {
      return value_at(rank, 50 + index / 6 * static_cast<int>(extent / 4) - index / 2 % 3 * 4 + index % 2 * 2);
    });
  };
  const Type pair = Type::structure({1, 1}, {0, 4}, {MPI_INT, MPI_FLOAT});
  for_each_setting([&](MPI_Comm comm, gpuferry_memory kind) {
    const Buffer out(kind, own_values(100));
    const Buffer in(kHost, 48);
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_isend(out.data() + 200, 2, three, next_rank(), 0, comm, kReady, &request));
    OK(gpuferry_recv(in.data(), 6, pair, previous_rank(), 0, comm, kReady, MPI_STATUS_IGNORE));
    OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
    CHECK(in.read() == from(previous_rank()));
    OK(world_rank() == 0 ? gpuferry_bcast(out.data() + 200, 2, three, 0, comm, kReady)
                         : gpuferry_bcast(in.data(), 6, pair, 0, comm, kReady));
    if (world_rank() != 0) CHECK(in.read() == from(0));
  });
}

TEST_CASE("a scatterv between groups that the MPI truncates names the quirk, and its non-blocking form is right") {
  SKIP_UNLESS(world_size() == 2, "needs two ranks");
  const TwoGroups both;
  MPI_Comm_set_errhandler(both, MPI_ERRORS_RETURN);
  const Type row = Type::contiguous(10, MPI_INT);
  const Buffer out(kDevice, own_values(10));
  const Buffer in(kDevice, filled(40, 0));
  const int one = 1;
  const int zero = 0;
  const int root = TwoGroups::root_for(0);
  const Bytes expected = world_rank() == 0 ? filled(40, 0) : listed<int>(10, std::identity());
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
  OK(gpuferry_iscatterv(out.data(), &one, &zero, row, in.data(), 10, MPI_INT, root, both, kReady, &request));
  OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
  CHECK(in.read() == expected);
  const int code = gpuferry_scatterv(out.data(), &one, &zero, row, in.data(), 10, MPI_INT, root, both, kReady);
  if (code != GPUFERRY_SUCCESS) CHECK_ERROR(TRUNCATED, "scatterv_between_groups_ignores_type_size", code);
}
