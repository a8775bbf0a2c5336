#include "scenario.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace harness {
namespace {

constexpr int kGroup = 6;  // numbers in one element of the derived types

// An element, or `repeat` of them, as one rank lays it out.
struct Unit {
  MPI_Datatype type;
  int repeat = 1;
};

class Units {
 public:
  Unit of(Data data, int variant) const {
    switch (data) {
      case Data::spaced:
        return {spaced_[variant % spaced_.size()]};
      case Data::shifted:
        return {shifted_};
      case Data::records:
        return {records_[variant % records_.size()]};
      case Data::pairs:
        return {MPI_DOUBLE_INT};
      case Data::views:
        if (variant % 4 == 1) return {MPI_UNSIGNED, kGroup};
        return {variant % 4 == 0 ? stepped_ : variant % 4 == 2 ? whole_ : reversed_};
      case Data::numbers:
        break;
    }
    return {MPI_UNSIGNED};
  }

 private:
  std::vector<Type> spaced_{Type::vector(3, 2, 3, MPI_UNSIGNED), Type::indexed({2, 1, 3}, {7, 0, 2}, MPI_UNSIGNED),
                            Type::contiguous(kGroup, MPI_UNSIGNED), Type::vector(2, 3, -4, MPI_UNSIGNED),
                            Type::resized(0, 32, Type::contiguous(kGroup, MPI_UNSIGNED))};
  Type shifted_ = Type::hindexed({kGroup}, {40}, MPI_UNSIGNED);
  std::vector<Type> records_{Type::structure({1, 1, 2}, {0, 8, 20}, {MPI_CHAR, MPI_DOUBLE, MPI_INT}),
                             Type::structure({1, 1, 2}, {17, 8, 0}, {MPI_CHAR, MPI_DOUBLE, MPI_INT})};
  View stepped_{{2, 3}, {40, 8}, MPI_UNSIGNED};
  View whole_{{2, 3}, {12, 4}, MPI_UNSIGNED};
  View reversed_{{kGroup}, {-4}, MPI_UNSIGNED};
};

MPI_Aint extent_of(MPI_Datatype type) {
  MPI_Aint lower = 0;
  MPI_Aint extent = 0;
  MPI_Type_get_extent(type, &lower, &extent);
  return extent;
}

Bytes packed(const void* data, int count, MPI_Datatype type) {
  int size = 0;
  MPI_Type_size(type, &size);
  Bytes bytes(static_cast<size_t>(size) * count);
  int position = 0;
  if (!bytes.empty()) MPI_Pack(data, count, type, bytes.data(), size * count, &position, MPI_COMM_SELF);
  return bytes;
}

void unpack(const Bytes& bytes, void* data, int count, MPI_Datatype type) {
  int position = 0;
  if (bytes.empty()) return;
  MPI_Unpack(bytes.data(), static_cast<int>(bytes.size()), &position, data, count, type, MPI_COMM_SELF);
}

// Adds bytes, through whatever layout it is told of.
void add_bytes(void* in, void* inout, int* count, MPI_Datatype* type) {  // NOLINT(readability-non-const-parameter)
  Bytes sum = packed(inout, *count, *type);
  const Bytes term = packed(in, *count, *type);
  for (size_t index = 0; index < sum.size(); ++index) sum[index] += term[index];
  unpack(sum, inout, *count, *type);
}

// One buffer argument. As it is made, it is what a rank passes where MPI ignores it.
struct Part {
  static constexpr MPI_Aint kMargin = 64;  // room for the types' negative and positive bounds

  bool is_used = false;
  int count = 0;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  std::vector<int> counts;
  std::vector<int> displacements;
  std::vector<MPI_Datatype> types;
  int elements = 0;  // in all, where the blocks are equal
  MPI_Aint origin = kMargin;
  Bytes memory;
  void* address = nullptr;
};

template <class T>
const T* or_null(const std::vector<T>& values, bool is_used) {
  static const T none{};
  return !is_used ? nullptr : values.empty() ? &none : values.data();
}

// The arrays of a Part, which are spoilt as soon as the call has returned.
template <class Count, class Displacement>
struct Arrays {
  explicit Arrays(const Part& part)
      : own_counts(part.counts.begin(), part.counts.end()),
        own_places(part.displacements.begin(), part.displacements.end()),
        own_offsets(part.displacements.begin(), part.displacements.end()),
        own_types(part.types),
        counts(or_null(own_counts, part.is_used || !own_counts.empty())),
        places(or_null(own_places, part.is_used)),
        offsets(or_null(own_offsets, part.is_used)),
        types(or_null(own_types, part.is_used)) {}

  void spoil() {
    std::fill(own_counts.begin(), own_counts.end(), -1);
    std::fill(own_places.begin(), own_places.end(), -1);
    std::fill(own_offsets.begin(), own_offsets.end(), -1);
    std::fill(own_types.begin(), own_types.end(), MPI_DATATYPE_NULL);
  }

  std::vector<Count> own_counts;
  std::vector<Displacement> own_places;
  std::vector<MPI_Aint> own_offsets;
  std::vector<MPI_Datatype> own_types;
  const Count* counts;
  const Displacement* places;
  const MPI_Aint* offsets;
  const MPI_Datatype* types;
};

// Returns the request if it is persistent, and otherwise completes it.
gpuferry_request issue(const Scenario& test, const Part& s, const Part& r, MPI_Op op) {
  Arrays<int, int> sn(s);
  Arrays<int, int> rn(r);
  Arrays<MPI_Count, MPI_Aint> sw(s);
  Arrays<MPI_Count, MPI_Aint> rw(r);
  MPI_Request native = MPI_REQUEST_NULL;
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
  const int root = test.root;
  const Part& one = s.is_used ? s : r;
  // clang-format off
#define FORMS(name, width, ...)                                                                                    \
  OK(test.persistent  ? gpuferry_##name##_init##width(__VA_ARGS__, test.comm, test.stream, MPI_INFO_NULL, &request) \
     : test.immediate ? gpuferry_i##name##width(__VA_ARGS__, test.comm, test.stream, &request)                      \
                      : gpuferry_##name##width(__VA_ARGS__, test.comm, test.stream))
#define OURS(name, ...) FORMS(name, , __VA_ARGS__)
#define MPIS(name, Name, ...) OK(test.immediate ? MPI_I##name(__VA_ARGS__, test.comm, &native) \
                                                : MPI_##Name(__VA_ARGS__, test.comm))
#define CALL(what, Name, ...) \
  if (test.call.name == #what) test.plain_mpi ? MPIS(what, Name, __VA_ARGS__) : OURS(what, __VA_ARGS__)
#define WIDE(what, ...) FORMS(what, _c, __VA_ARGS__)
#define CALL_ARRAYS(what, Name, LIST)                                         \
  if (test.call.name == #what) test.plain_mpi ? MPIS(what, Name, LIST(sn, rn)) \
                               : test.wide ? WIDE(what, LIST(sw, rw)) : OURS(what, LIST(sn, rn))
#define SEND s.address, s.count, s.type
#define RECV r.address, r.count, r.type
#define ALLGATHERV(x, y) SEND, r.address, (y).counts, (y).places, r.type
#define GATHERV(x, y) ALLGATHERV(x, y), root
#define SCATTERV(x, y) s.address, (x).counts, (x).places, s.type, RECV, root
#define ALLTOALLV(x, y) s.address, (x).counts, (x).places, s.type, r.address, (y).counts, (y).places, r.type
#define ALLTOALLW(x, y) s.address, (x).counts, (x).places, (x).types, r.address, (y).counts, (y).places, (y).types
#define NEIGHBORW(x, y) s.address, (x).counts, (x).offsets, (x).types, r.address, (y).counts, (y).offsets, (y).types
#define REDUCE s.address, r.address, one.count, one.type, op
#define SHARES(x, y) s.address, r.address, (y).counts, r.type, op
  CALL(bcast, Bcast, one.address, one.count, one.type, root);
  CALL(gather, Gather, SEND, RECV, root);
  CALL(scatter, Scatter, SEND, RECV, root);
  CALL(allgather, Allgather, SEND, RECV);
  CALL(alltoall, Alltoall, SEND, RECV);
  CALL(neighbor_allgather, Neighbor_allgather, SEND, RECV);
  CALL(neighbor_alltoall, Neighbor_alltoall, SEND, RECV);
  CALL(reduce, Reduce, REDUCE, root);
  CALL(allreduce, Allreduce, REDUCE);
  CALL(reduce_scatter_block, Reduce_scatter_block, REDUCE);
  CALL(scan, Scan, REDUCE);
  CALL(exscan, Exscan, REDUCE);
  CALL_ARRAYS(gatherv, Gatherv, GATHERV);
  CALL_ARRAYS(scatterv, Scatterv, SCATTERV);
  CALL_ARRAYS(allgatherv, Allgatherv, ALLGATHERV);
  CALL_ARRAYS(alltoallv, Alltoallv, ALLTOALLV);
  CALL_ARRAYS(alltoallw, Alltoallw, ALLTOALLW);
  CALL_ARRAYS(neighbor_allgatherv, Neighbor_allgatherv, ALLGATHERV);
  CALL_ARRAYS(neighbor_alltoallv, Neighbor_alltoallv, ALLTOALLV);
#if MPI_VERSION >= 4  // the int form of MPICH 4.0 loses data
  if (test.plain_mpi && test.call.name == "neighbor_alltoallw") {
    MPIS(neighbor_alltoallw_c, Neighbor_alltoallw_c, NEIGHBORW(sw, rw));
    OK(MPI_Wait(&native, MPI_STATUS_IGNORE));
    return request;
  }
#endif
  CALL_ARRAYS(neighbor_alltoallw, Neighbor_alltoallw, NEIGHBORW);
  CALL_ARRAYS(reduce_scatter, Reduce_scatter, SHARES);
  // clang-format on
  OK(MPI_Wait(&native, MPI_STATUS_IGNORE));
  sn.spoil();
  rn.spoil();
  sw.spoil();
  rw.spoil();
  if (!test.persistent) OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
  return request;
}

// The arguments of a scenario on this rank.
class Arguments {
 public:
  explicit Arguments(const Scenario& test) : test_(test), call_(test.call) {
    MPI_Comm_test_inter(test.comm, &is_inter_);
    MPI_Comm_rank(test.comm, &rank_);
    MPI_Comm_size(test.comm, &size_);
    list_peers();
    const bool is_root = test.root == (is_inter_ != 0 ? MPI_ROOT : rank_);
    const bool is_served = test.root >= 0 && !(is_root && call_.is("bcast"));
    send.is_used = call_.at_root == 's' ? is_root : is_served;
    receive.is_used = call_.at_root == 'r' ? is_root : is_served && !(call_.is("exscan") && rank_ == 0);
    is_in_place = test.in_place && (call_.at_root == 0 || is_root);
    Part& optional = call_.at_root == 's' ? receive : send;
    if (is_in_place) {
      optional.is_used = false;
      optional.address = MPI_IN_PLACE;
      receive.is_used = &optional != &receive;
    }
    const bool has_one_shape = call_.reduces() || call_.is("bcast");
    if (send.is_used || has_one_shape) lay_out(send, call_.send, destinations_);
    if (receive.is_used || has_one_shape) {
      lay_out(receive, is_in_place && call_.reduces() ? call_.send : call_.receive, sources_);
    }
  }

  // The count that this rank is left with by a reduce_scatter.
  int share() const { return receive.counts.empty() ? receive.count : receive.counts[rank_]; }

  Part send;
  Part receive;
  bool is_in_place = false;

 private:
  void list_peers() {
    int peers = size_;
    if (is_inter_ != 0) MPI_Comm_remote_size(test_.comm, &peers);
    sources_.resize(peers);
    std::iota(sources_.begin(), sources_.end(), 0);
    destinations_ = sources_;
    if (!call_.is("neighbor")) return;
    int topology = MPI_UNDEFINED;
    int in = 0;
    int out = 0;
    MPI_Topo_test(test_.comm, &topology);
    sources_.resize(16);
    destinations_.resize(16);
    if (topology == MPI_DIST_GRAPH) {
      MPI_Dist_graph_neighbors_count(test_.comm, &in, &out, &peers);
      MPI_Dist_graph_neighbors(test_.comm, in, sources_.data(), MPI_UNWEIGHTED, out, destinations_.data(),
                               MPI_UNWEIGHTED);
      destinations_.resize(out);
    } else if (topology == MPI_GRAPH) {
      MPI_Graph_neighbors_count(test_.comm, rank_, &in);
      MPI_Graph_neighbors(test_.comm, rank_, in, sources_.data());
    } else {
      MPI_Cartdim_get(test_.comm, &out);
      for (; in < 2 * out; in += 2) MPI_Cart_shift(test_.comm, in / 2, 1, &sources_[in], &sources_[in + 1]);
    }
    sources_.resize(in);
    if (topology != MPI_DIST_GRAPH) destinations_ = sources_;
  }

  // Uneven, sometimes 0, and the same at both ends.
  int uneven(int from, int to) const {
    if (from == MPI_PROC_NULL || to == MPI_PROC_NULL) return test_.count;
    const int key = call_.is("scatterv") ? to : call_.send == '1' ? from : test_.in_place ? from + to : 2 * from + to;
    // Plain Open MPI's Ialltoallw in place gives wrong values if some counts are 0.
    const bool may_be_empty = !(test_.in_place && test_.immediate && call_.is("alltoall"));
    return may_be_empty && (key + test_.count) % 4 == 0 ? 0 : test_.count + key + 1;
  }

  Unit unit(const Part& part, int block) const {
    if (!call_.reduces()) return units_.of(test_.data, world_rank() + (&part == &send ? 0 : 2) + block + test_.count);
    // Open MPI's Ireduce and large Allreduce overrun their scratch memory if a type's lower bound is not 0.
    const bool may_be_shifted = test_.data == Data::spaced || test_.data == Data::shifted;
    if (may_be_shifted && !contains(call_.name, "scan")) return units_.of(Data::spaced, test_.count % 3);
    return units_.of(test_.data, test_.count + (test_.data == Data::views ? world_rank() : 0));
  }

  void lay_out(Part& part, char holds, const std::vector<int>& peers) const {
    const Unit each = unit(part, 0);
    part.type = each.type;
    const bool is_varying = call_.send == 'v' || call_.receive == 'v';
    part.count = (is_varying ? uneven(rank_, rank_) : test_.count) * each.repeat;
    part.elements = part.count * (holds == 'n' ? static_cast<int>(peers.size()) : 1);
    if (holds == 'S' || holds == 's') lay_out_shares(part, holds, each.repeat);
    const MPI_Aint bytes =
        holds == 'v' || holds == 'w' ? lay_out_blocks(part, holds, peers) : part.elements * extent_of(part.type);
    part.memory = pattern(part.origin + bytes + Part::kMargin, mine(&part == &send ? 0 : 1));
    for (size_t at = 7; test_.data == Data::pairs && at < part.memory.size(); at += 8)
      part.memory[at] &= 0x3F;  // no NaN
  }

  // The two groups of an intercommunicator must come to the same total.
  void lay_out_shares(Part& part, char holds, int repeat) const {
    if (is_inter_ != 0) part.count *= static_cast<int>(sources_.size());
    std::vector<int> shares(size_, part.count);
    if (call_.name == "reduce_scatter") {
      if (size_ > 1) shares[0] += std::exchange(shares[1], 0);
      if (size_ > 2 && part.count > 0) shares[1] += repeat, shares[2] -= repeat;
      part.counts = shares;
    }
    part.elements = holds == 's' ? shares[rank_] : std::accumulate(shares.begin(), shares.end(), 0);
  }

  // Rising or falling, with a gap after every other block, and the first displacement is negative.
  MPI_Aint lay_out_blocks(Part& part, char holds, const std::vector<int>& peers) const {
    const int blocks = static_cast<int>(peers.size());
    part.counts.resize(blocks);
    part.displacements.resize(blocks);
    part.types.resize(blocks);
    const MPI_Aint step = holds == 'w' ? 1 : extent_of(part.type);
    // Among one rank, Open MPI's Alltoallw and MPICH's Allgatherv get any displacement but 0 wrong.
    MPI_Aint end = world_size() == 1 && !call_.is("neighbor") ? 0 : holds == 'w' ? -64 : -step;
    part.origin -= end;
    for (int turn = 0; turn < blocks; ++turn) {
      const int block = (world_rank() + test_.count) % 2 == 0 ? turn : blocks - 1 - turn;
      const Unit each = unit(part, holds == 'w' ? block : 0);
      part.types[block] = each.type;
      part.counts[block] = each.repeat * (&part == &send ? uneven(rank_, peers[block]) : uneven(peers[block], rank_));
      part.displacements[block] = static_cast<int>(end / step);
      end += (part.counts[block] + turn % 2) * extent_of(each.type) + (holds == 'w' ? 2 * Part::kMargin : 0);
    }
    return std::max<MPI_Aint>(end, 0);
  }

  const Scenario& test_;
  const Collective& call_;
  Units units_;
  int is_inter_ = 0;
  int rank_ = 0;
  int size_ = 0;
  std::vector<int> sources_;
  std::vector<int> destinations_;
};

// MPI cannot reduce a view, so it gets the elements.
void reduce_elements(const Scenario& plain, Part& send, Part& receive, MPI_Op op) {
  std::array<Part, 2> flat{send, receive};
  for (Part& part : flat) {
    const int factor = part.type == MPI_UNSIGNED ? 1 : kGroup;
    part.memory = packed(part.address, part.is_used ? part.elements : 0, part.type);
    part.memory.reserve(1);
    if (part.is_used) part.address = part.memory.data();
    part.type = MPI_UNSIGNED;
    part.count *= factor;
    for (int& count : part.counts) count *= factor;
  }
  issue(plain, flat[0], flat[1], op);
  unpack(flat[1].memory, receive.address, receive.elements, receive.type);
}

// What the receive buffer holds after plain MPI's call.
Bytes reference(Scenario plain, Part send, Part receive, MPI_Op op) {
  plain.plain_mpi = true;
  plain.persistent = false;
  // Open MPI's blocking forms of these fail if the ranks' types differ in size, as a view and its elements do.
  plain.immediate = plain.data == Data::views && (contains(plain.call.name, "gather") || plain.call.is("scatter"));
  for (Part* part : {&send, &receive}) {
    if (part->address != MPI_IN_PLACE && !part->memory.empty()) part->address = part->memory.data() + part->origin;
  }
  if (plain.call.reduces() && plain.data == Data::views) {
    reduce_elements(plain, send, receive, op);
  } else {
    issue(plain, send, receive, op);
  }
  return receive.memory;
}

}  // namespace

const std::vector<Collective>& collectives() {
  // clang-format off
  static const std::vector<Collective> all{
      {"bcast", '1', '1', 's'}, {"gather", '1', 'n', 'r'}, {"gatherv", '1', 'v', 'r'}, {"scatter", 'n', '1', 's'},
      {"scatterv", 'v', '1', 's'}, {"allgather", '1', 'n', 0}, {"allgatherv", '1', 'v', 0}, {"alltoall", 'n', 'n', 0},
      {"alltoallv", 'v', 'v', 0}, {"alltoallw", 'w', 'w', 0}, {"neighbor_allgather", '1', 'n', 0},
      {"neighbor_allgatherv", '1', 'v', 0}, {"neighbor_alltoall", 'n', 'n', 0}, {"neighbor_alltoallv", 'v', 'v', 0},
      {"neighbor_alltoallw", 'w', 'w', 0}, {"reduce", '1', '1', 'r'}, {"allreduce", '1', '1', 0},
      {"reduce_scatter", 'S', 's', 0}, {"reduce_scatter_block", 'S', 's', 0}, {"scan", '1', '1', 0},
      {"exscan", '1', '1', 0}};
  // clang-format on
  return all;
}

const Collective& collective(const std::string& name) {
  return *std::find_if(collectives().begin(), collectives().end(), [&](const auto& each) { return each.name == name; });
}

std::string Scenario::text() const {
  constexpr std::array kData{"numbers", "spaced", "shifted", "records", "pairs", "views"};
  return (immediate && !persistent ? "i" : "") + call.name + (persistent ? "_init" : "") + (wide ? "_c" : "") + " of " +
         std::to_string(count) + " " + kData.at(static_cast<size_t>(data)) + (in_place ? " in place" : "") + ", root " +
         std::to_string(root) + ", " + name_of(send_memory) + " to " + name_of(receive_memory) +
         (plain_mpi ? " by plain MPI" : "");
}

gpuferry_operation Scenario::operation() const {
  if (call.reduces()) return immediate ? GPUFERRY_OPERATION_NONBLOCKING_REDUCTION : GPUFERRY_OPERATION_REDUCTION;
  return immediate ? GPUFERRY_OPERATION_NONBLOCKING_COLLECTIVE : GPUFERRY_OPERATION_COLLECTIVE;
}

void Scenario::check() const {
  INFO(text());
  if (option("TEST_VERBOSE", 0) != 0) std::fprintf(stderr, "[rank %d] %s\n", world_rank(), text().c_str());
  const UserOp own_op(add_bytes, true);
  MPI_Op op = data == Data::pairs ? MPI_MAXLOC : data == Data::numbers || data == Data::views ? MPI_SUM : own_op.handle;
  Arguments given(*this);
  Part& send = given.send;
  Part& receive = given.receive;
  const Bytes expected = reference(*this, send, receive, op);

  // A persistent request first has a round with other data.
  const auto first = [&](const Part& part) { return persistent ? filled(part.memory.size(), 1) : part.memory; };
  Buffer out(send.is_used ? send_memory : kHost, first(send));
  Buffer in(receive.is_used ? receive_memory : kHost, first(receive));
  for (const auto& [part, buffer] : {std::pair(&send, &out), std::pair(&receive, &in)}) {
    void* const wild = reinterpret_cast<void*>(part == &send ? 8 : 16);
    if (part->address != MPI_IN_PLACE) part->address = part->is_used ? buffer->data() + part->origin : wild;
  }
  gpuferry_request request = issue(*this, send, receive, op);
  for (int round = 0; persistent && round < 2; ++round) {
    OK(gpuferry_start(&request));
    OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
    if (round == 0) {
      out.write(send.memory);
      in.write(receive.memory);
    }
  }
  if (persistent) OK(gpuferry_request_free(&request));

  CHECK(difference(out.read(), send.memory) == "");
  const Bytes got = in.read();
  if (call.is("reduce_scatter") && given.is_in_place) {  // MPI may use the rest as scratch
    const auto result = [&](const Bytes& all) {
      return packed(all.data() + receive.origin, given.share(), receive.type);
    };
    CHECK(difference(result(got), result(expected)) == "");
  } else {
    CHECK(difference(got, expected) == "");
  }
}

}  // namespace harness
