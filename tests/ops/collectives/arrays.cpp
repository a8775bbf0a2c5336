// The calls on arrays. The reference is the same call on contiguous host arrays.
#include <numeric>

#include "base/collective_rules.hpp"
#include "scenario.hpp"

using namespace harness;

namespace {

using Ints = std::vector<int>;

enum class Order : uint8_t { dense, interior, reversed, transposed, stepped };

// `items` ints, a multiple of 12, as an array of n x 3 x 4 within a larger allocation.
class Section {
 public:
  Section(gpuferry_memory kind, Order order, int items, int first_value)
      : extents_{items / 12, 3, 4},
        strides_(strides_for(order, items / 12)),
        origin_(order == Order::reversed ? -(extents_[0] - 1) * strides_[0] : 0),
        memory_(kind, listed<int>(4 * items + 64, [](int) { return -1; })) {
    Ints all = values_of<int>(memory_.read());
    for (int item = 0; item < items; ++item) all[place_of(item)] = first_value + item;
    memory_.write(bytes_of(all));
    array = {memory_.data() + origin_, 3, extents_.data(), strides_.data(), sizeof(int), MPI_INT, {}, {}, {}, {}};
  }

  // In index order. Checks that nothing beside them has changed.
  Ints items() const {
    Ints all = values_of<int>(memory_.read());
    Ints found(extents_[0] * 12);
    for (int item = 0; item < std::ssize(found); ++item) found[item] = std::exchange(all[place_of(item)], -1);
    CHECK(std::count(all.begin(), all.end(), -1) == std::ssize(all));
    return found;
  }

  gpuferry_array array{};

 private:
  static std::array<MPI_Aint, 3> strides_for(Order order, MPI_Aint rows) {
    const std::array<std::array<MPI_Aint, 3>, 5> all{
        {{48, 16, 4}, {120, 24, 4}, {-80, 20, 4}, {4, 4 * rows, 12 * rows}, {96, 32, 8}}};
    return all[static_cast<size_t>(order)];
  }

  size_t place_of(int item) const {
    return (origin_ + item / 12 * strides_[0] + item / 4 % 3 * strides_[1] + item % 4 * strides_[2]) / sizeof(int);
  }

  std::array<MPI_Count, 3> extents_;
  std::array<MPI_Aint, 3> strides_;
  MPI_Aint origin_;
  Buffer memory_;
};

struct Outcome {
  Ints sent;
  Ints received;
};

// One collective in blocks of `block` items.
struct ArrayScenario {
  gpuferry_collective which;
  MPI_Comm comm;
  int block;
  bool in_place;

  Outcome run(gpuferry_memory kind, Order from, Order to, gpuferry_form form) const {
    using gpuferry::collectives::Holds;
    const auto& rule = gpuferry::collectives::kRules[which];
    const int root = world_size() - 1;
    gpuferry_role send{};
    gpuferry_role receive{};
    OK(gpuferry_collective_roles(which, root, comm, &send, &receive));

    const int room = 12 * (block * (world_size() + 2) / 12 + 2);
    Section out(kind, from, room, 1000 * world_rank());
    Section in(kind, to, room, 50000 + 1000 * world_rank());
    const std::vector<MPI_Count> counts(world_size() + 2, block);
    std::vector<MPI_Aint> places(counts.size());
    for (size_t index = 0; index < places.size(); ++index)
      places[index] = block * static_cast<MPI_Aint>(places.size() - 1 - index);
    const MPI_Aint start = 12;
    const MPI_Count all_shares = MPI_Count{block} * world_size();
    for (const auto& [section, holds] : {std::pair(&out, rule.send.holds), std::pair(&in, rule.receive.holds)}) {
      const bool has_all_shares = holds == Holds::all_shares || (holds == Holds::own_share && in_place);
      const bool is_uneven = which == GPUFERRY_COLLECTIVE_REDUCE_SCATTER;
      section->array.counts = has_all_shares && is_uneven ? &all_shares : counts.data();
      section->array.displacements = holds == Holds::varying ? places.data() : &start;
    }
    if (in_place && send.may_be_in_place != 0) out.array.address = MPI_IN_PLACE;
    if (in_place && receive.may_be_in_place != 0) in.array.address = MPI_IN_PLACE;

    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_array_collective(which, send.is_used != 0 ? &out.array : nullptr,
                                 receive.is_used != 0 ? &in.array : nullptr, counts.data(), MPI_SUM, root, comm, kReady,
                                 form, &request));
    if (form == GPUFERRY_FORM_PERSISTENT) OK(gpuferry_start(&request));
    OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
    if (form == GPUFERRY_FORM_PERSISTENT) OK(gpuferry_request_free(&request));
    Outcome outcome{out.items(), in.items()};
    if (in_place && rule.receive.holds == Holds::own_share)
      outcome.received.resize(start + block);  // the rest is scratch
    return outcome;
  }
};

gpuferry_array vector_of(void* address, const MPI_Count& length, const MPI_Aint& stride, MPI_Datatype element) {
  int size = 0;
  MPI_Type_size(element, &size);
  return {address, 1, &length, &stride, size, element, {}, {}, {}, {}};
}

int blocking(gpuferry_collective which, const gpuferry_array& out, const gpuferry_array& in, MPI_Comm comm) {
  return gpuferry_array_collective(which, &out, &in, nullptr, MPI_SUM, 0, comm, kReady, GPUFERRY_FORM_BLOCKING,
                                   nullptr);
}

int mpi_class_for(int code) {
  int mpi_class = MPI_SUCCESS;
  OK(gpuferry_error_class(code, &mpi_class));
  return mpi_class;
}

}  // namespace

TEST_CASE("every collective gives the same on arrays of any layout, whether its blocks cut rows or not") {
  const Grid line({world_size()}, false);
  Random common(1);
  Random own(2 + world_rank());
  const auto any_order = [&] { return static_cast<Order>(own.between(0, 4)); };
  for (const Route& route : routes()) {
    if (!route.takes(kDevice, true, GPUFERRY_OPERATION_NONBLOCKING_REDUCTION)) continue;
    INFO("TEST_ROUTES=" << route.name);
    const Comm comm(route, line);
    for (int which = GPUFERRY_COLLECTIVE_BCAST; which <= GPUFERRY_COLLECTIVE_EXSCAN; ++which) {
      const auto& rule = gpuferry::collectives::kRules[which];
      if (rule.send.holds == gpuferry::collectives::Holds::typed) continue;
      for (const int block : {24, 7}) {
        const ArrayScenario test{static_cast<gpuferry_collective>(which), line, block, common.one_in(2)};
        const auto form = static_cast<gpuferry_form>(common.between(0, route.name.ends_with("auto") ? 2 : 1));
        INFO(rule.name << " of " << block << (test.in_place ? " in place" : "") << ", form " << form);
        const Outcome expected = test.run(kHost, Order::dense, Order::dense, GPUFERRY_FORM_BLOCKING);
        const Outcome got = ArrayScenario{test.which, comm, block, test.in_place}.run(own.one_in(4) ? kHost : kDevice,
                                                                                      any_order(), any_order(), form);
        CHECK(got.sent == expected.sent);
        CHECK(got.received == expected.received);
      }
    }
  }
}

TEST_CASE("arrays are divided in index order") {
  const Section out(kDevice, Order::transposed, 12, 12 * world_rank());
  const Section in(kDevice, Order::reversed, 12 * world_size(), 7000);
  Ints rising(static_cast<size_t>(12) * world_size());
  std::iota(rising.begin(), rising.end(), 0);
  OK(blocking(GPUFERRY_COLLECTIVE_ALLGATHERV, out.array, in.array, MPI_COMM_WORLD));
  CHECK(in.items() == rising);

  OK(blocking(GPUFERRY_COLLECTIVE_REDUCE_SCATTER_BLOCK, in.array, out.array, MPI_COMM_WORLD));
  CHECK(bytes_of(out.items()) == listed<int>(12, [](int item) { return (12 * world_rank() + item) * world_size(); }));
}

TEST_CASE("messages and copies take arrays") {
  for_each_full_route([](MPI_Comm comm) {
    Section out(kDevice, Order::interior, 36, 100 * world_rank());
    const Section in(kDevice, Order::transposed, 24, 7000);
    const MPI_Count count = 24;
    const MPI_Aint first = 12;
    out.array.counts = &count;
    out.array.displacements = &first;
    const Bytes expected = listed<int>(24, [](int item) { return 100 * previous_rank() + 12 + item; });
    std::array<gpuferry_request, 2> requests{};
    OK(gpuferry_array_recv(&in.array, previous_rank(), 0, comm, kReady, GPUFERRY_FORM_NONBLOCKING, requests.data(),
                           nullptr));
    OK(gpuferry_array_send(GPUFERRY_SEND_SYNCHRONOUS, &out.array, next_rank(), 0, comm, kReady,
                           GPUFERRY_FORM_NONBLOCKING, &requests[1]));
    OK(gpuferry_waitall(2, requests.data(), MPI_STATUSES_IGNORE));
    CHECK(bytes_of(in.items()) == expected);

    OK(gpuferry_array_sendrecv(&in.array, previous_rank(), 0, nullptr, next_rank(), 0, comm, kReady,
                               MPI_STATUS_IGNORE));
    const Section copy(kHost, Order::stepped, 24, 7000);
    OK(gpuferry_array_copy(&in.array, &copy.array, MPI_SUM, kReady));
    CHECK(bytes_of(copy.items()) == listed<int>(24, [](int item) { return 7012 + 100 * world_rank() + 2 * item; }));
  });
}

TEST_CASE("an allgatherv into the interior of an array stages no more than its data") {
  const Comm comm(Route{"staged", false, {{"backend", "staged"}}});
  const std::array<MPI_Count, 3> extents{MPI_Count{8} * world_size(), 32, 32};
  const std::array<MPI_Aint, 3> strides{MPI_Aint{34} * 34 * 4, MPI_Aint{34} * 4, 4};
  const Buffer whole(kDevice, filled(extents[0] * strides[0], 1 + world_rank()));
  const gpuferry_array interior{whole.data(), 3, extents.data(), strides.data(), 4, MPI_INT, {}, {}, {}, {}};
  gpuferry_array in_place{};
  in_place.address = MPI_IN_PLACE;
  OK(gpuferry_trim());
  CHECK(growth("pool.pinned_bytes", [&] { OK(blocking(GPUFERRY_COLLECTIVE_ALLGATHERV, in_place, interior, comm)); }) <=
        4 << 20);
  const Bytes got = whole.read();
  CHECK(got[got.size() - strides[0]] == world_size());
  CHECK(got.back() == 1 + world_rank());
}

TEST_CASE("a rank with no sources takes part in a neighbour collective") {
  SKIP_UNLESS(world_size() > 1, "needs two ranks");
  const int other = 1 - world_rank();
  OwnedComm arrow;
  MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, world_rank() == 1 ? 1 : 0, &other, MPI_UNWEIGHTED,
                                 world_rank() == 0 ? 1 : 0, &other, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &arrow.handle);
  const Section out(kDevice, Order::interior, world_rank() == 0 ? 12 : 0, 0);
  const Section in(kDevice, Order::stepped, world_rank() == 1 ? 12 : 0, 7000);
  OK(blocking(GPUFERRY_COLLECTIVE_NEIGHBOR_ALLTOALL, out.array, in.array, arrow));
  CHECK(bytes_of(in.items()) == listed<int>(world_rank() == 1 ? 12 : 0, std::identity()));
}

TEST_CASE("arrays that do not fit their call are refused, with the class of the mistake") {
  const Comm comm(Route{"auto", false, {}});
  const Buffer from(kDevice, 4096);
  const Buffer to(kDevice, 4096);
  const MPI_Count length = MPI_Count{2} * world_size();
  const MPI_Count longer = 2 * length;
  const MPI_Aint stride = 8;
  const gpuferry_array ints = vector_of(from.data(), length, stride, MPI_INT);
  const auto check = [&](gpuferry_collective which, const gpuferry_array& out, const gpuferry_array& in, int mpi_class,
                         const char* words) {
    const int code = blocking(which, out, in, comm);
    CHECK_ERROR(ARGUMENT, words, code);
    CHECK(mpi_class_for(code) == mpi_class);
  };
  for (const gpuferry_collective which : {GPUFERRY_COLLECTIVE_ALLTOALL, GPUFERRY_COLLECTIVE_ALLREDUCE}) {
    check(which, ints, vector_of(to.data(), length, stride, MPI_FLOAT), MPI_ERR_TYPE, "same type of items");
    check(which, ints, vector_of(to.data(), longer, stride, MPI_INT), MPI_ERR_COUNT, "but");
    gpuferry_array counted = vector_of(to.data(), length, stride, MPI_INT);
    counted.counts = &longer;
    check(which, ints, counted, MPI_ERR_COUNT, "reaches outside");
    counted.address = MPI_IN_PLACE;
    check(which, ints, counted, MPI_ERR_BUFFER, "recvbuf is MPI_IN_PLACE");
  }
  check(GPUFERRY_COLLECTIVE_SCAN, vector_of(from.data(), length, stride, MPI_BYTE),
        vector_of(to.data(), length, stride, MPI_BYTE), MPI_ERR_TYPE,
        "gpuferry_scan: sendbuf has items that MPI cannot");
  const Type pair = Type::contiguous(2, MPI_SHORT);
  gpuferry_array retyped = vector_of(to.data(), length, stride, MPI_INT);
  retyped.type = pair;
  check(GPUFERRY_COLLECTIVE_ALLTOALL, ints, retyped, MPI_ERR_BUFFER, "must be contiguous");
  check(GPUFERRY_COLLECTIVE_ALLTOALLW, ints, ints, MPI_ERR_TYPE, "a datatype for each rank");
  check(GPUFERRY_COLLECTIVE_NEIGHBOR_ALLGATHER, ints, ints, MPI_ERR_TOPOLOGY, "no topology");
  CHECK(difference(to.read(), filled(4096, Buffer::kBlank)) == "");

  // Other names for the same numbers are one type.
  OK(blocking(GPUFERRY_COLLECTIVE_ALLREDUCE, ints, vector_of(to.data(), length, stride, MPI_INT32_T), comm));
}

TEST_CASE("a binding can wait for a stream, and advance transfers") {
  const Stream stream;
  const Buffer data(kDevice, filled(64, 1));
  RUNTIME(queue_delay, stream, 3);
  RUNTIME(queue_fill, stream, data.data(), 2, 64);
  OK(gpuferry_stream_synchronize(stream));
  CHECK(difference(data.read(), filled(64, 2)) == "");

  for_each_fast_route([](const Route&, MPI_Comm comm) {
    const Buffer out(kDevice, pattern(kMany, mine()));
    const Buffer in(kDevice, kMany);
    std::array<gpuferry_request, 2> requests{};
    OK(gpuferry_irecv(in.data(), kMany, MPI_BYTE, previous_rank(), 0, comm, kReady, requests.data()));
    OK(gpuferry_isend(out.data(), kMany, MPI_BYTE, next_rank(), 0, comm, kReady, &requests[1]));
    // Rank 0 only makes progress until the next rank has its message.
    MPI_Request arrived = MPI_REQUEST_NULL;
    if (world_rank() != 0) OK(gpuferry_waitall(2, requests.data(), MPI_STATUSES_IGNORE));
    MPI_Ibarrier(MPI_COMM_WORLD, &arrived);
    for (int done = 0; done == 0; MPI_Test(&arrived, &done, MPI_STATUS_IGNORE)) OK(gpuferry_progress());
    OK(gpuferry_waitall(2, requests.data(), MPI_STATUSES_IGNORE));
    CHECK(difference(in.read(), pattern(kMany, theirs())) == "");
  });
}
