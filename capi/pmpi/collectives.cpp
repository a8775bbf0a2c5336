// Collectives: blocking, non-blocking and persistent.
#include <algorithm>

#include "collective_call.hpp"
#include "core.hpp"
#include "mirror.hpp"
#include "staged.hpp"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

namespace gpuferry::pmpi {
namespace {

// Whatever its memory, a rank must not spoil the others' results.
template <collectives::Kind Kind>
CollectiveCall begin_collective(const auto& arguments) {
  if constexpr (Signature<Kind>::kRule.has_op()) {
    MPI_Datatype type = std::get<3>(arguments);
    if (!is_void({nullptr, 1, type}) && is_basic(type)) core.mend_unsigned_order(std::get<4>(arguments), type);
  }
  return Signature<Kind>::parse(arguments);
}

template <collectives::Kind Kind>
struct WithDeviceMemory {
  static bool wants(auto... arguments) { return begin_collective<Kind>(std::tuple{arguments...}).has_device_memory(); }
};

// With device memory, gpuferry's call agrees with the other ranks itself.
template <collectives::Kind Kind, auto Function>
struct Collective : Staged<Function> {
  template <class... Arguments>
  static bool wants(Arguments... arguments) {
    constexpr gpuferry_form kForm =
        kEndsIn<std::tuple<Arguments...>, MPI_Request*> ? GPUFERRY_FORM_NONBLOCKING : GPUFERRY_FORM_BLOCKING;
    const CollectiveCall given = begin_collective<Kind>(std::tuple{arguments...});
    const drop_in::CollectiveShape shape{
        Kind, kForm, given.root, {given.send.count, given.send.type}, {given.receive.count, given.receive.type}};
    return given.has_device_memory() || core.joins_collective(given.comm, shape);
  }
};

// Size and layout have no say, since some MPIs need all ranks to pass the same kind of memory. An op may be the
// program's own, and so need the host.
bool may_pass_all(const CollectiveCall& given, const std::vector<Block>& blocks) {
  return !given.rule().has_op() && std::ranges::all_of(blocks, [](const Block& block) {
    return may_pass(block, GPUFERRY_OPERATION_NONBLOCKING_COLLECTIVE) &&
           may_pass(block, GPUFERRY_OPERATION_DERIVED_DATATYPE);
  });
}

// It stays MPI's own call, since the other ranks may have host memory, or lack the library.
template <collectives::Kind Kind>
struct Persistent : WithDeviceMemory<Kind> {
  static int run(auto& hook, auto... arguments) {
    std::tuple all{arguments...};
    const CollectiveCall given = Signature<Kind>::parse(all);
    std::vector<Block> sent = given.sent();
    std::vector<Block> received = given.received();
    if (may_pass_all(given, sent) && may_pass_all(given, received)) return hook.own()(arguments...);

    const auto mirrors = std::make_shared<Mirrors>(Caller::on_comm(hook.name(), given.comm));
    mirrors->is_persistent = true;
    // A missing neighbor's block is not written.
    const bool keeps_some = given.is_in_place() || given.rule().pattern == collectives::Pattern::neighbors;
    auto& sendbuf = std::get<0>(all);
    auto& recvbuf = std::get<Signature<Kind>::kReceive>(all);
    sendbuf = mirrors->add(sendbuf, std::move(sent), Access::read);
    recvbuf = mirrors->add(recvbuf, std::move(received), keeps_some ? Access::updated : Access::written);
    mirrors->prepare();  // MPICH 4.0 reads some blocks as early as this
    check_mpi(std::apply(hook.own(), all));
    accompany_persistent(last_of(all), mirrors);
    return MPI_SUCCESS;
  }
};

}  // namespace
}  // namespace gpuferry::pmpi

using namespace gpuferry::pmpi;
using CollectiveKind = gpuferry::collectives::Kind;

// NOLINTBEGIN(bugprone-macro-parentheses)
#ifdef GPUFERRY_HAS_MPI_4_CALLS
#define GPUFERRY_PERSISTENT(Name, ...) GPUFERRY_INTERCEPT_WITH_C(Name##_init, __VA_ARGS__)
#elif defined(OMPI_HAVE_MPI_EXT_PCOLLREQ)
#define GPUFERRY_PERSISTENT(Name, ...) GPUFERRY_INTERCEPT_NAMED(MPIX_##Name##_init, __VA_ARGS__)
#else
#define GPUFERRY_PERSISTENT(Name, ...)
#endif

// A collective in all its forms, with their numbers of parameters. `large` is gpuferry's name for the _c form.
#define GPUFERRY_COLLECTIVE_AS(Name, name, large, blocking, immediate, persistent)                      \
  GPUFERRY_INTERCEPT(Name, blocking, Collective<CollectiveKind::name, gpuferry_##name>)                 \
  GPUFERRY_INTERCEPT(I##name, immediate, Collective<CollectiveKind::name, gpuferry_i##name>)            \
  GPUFERRY_INTERCEPT_LARGE(Name##_c, blocking, Collective<CollectiveKind::name, gpuferry_##large>)      \
  GPUFERRY_INTERCEPT_LARGE(I##name##_c, immediate, Collective<CollectiveKind::name, gpuferry_i##large>) \
  GPUFERRY_PERSISTENT(Name, persistent, Persistent<CollectiveKind::name>)
#define GPUFERRY_COLLECTIVE(Name, name, ...) GPUFERRY_COLLECTIVE_AS(Name, name, name, __VA_ARGS__)
#define GPUFERRY_COLLECTIVE_WITH_LISTS(Name, name, ...) GPUFERRY_COLLECTIVE_AS(Name, name, name##_c, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

GPUFERRY_COLLECTIVE(Bcast, bcast, 5, 6, 7)
GPUFERRY_COLLECTIVE(Gather, gather, 8, 9, 10)
GPUFERRY_COLLECTIVE(Scatter, scatter, 8, 9, 10)
GPUFERRY_COLLECTIVE(Allgather, allgather, 7, 8, 9)
GPUFERRY_COLLECTIVE(Alltoall, alltoall, 7, 8, 9)
GPUFERRY_COLLECTIVE(Neighbor_allgather, neighbor_allgather, 7, 8, 9)
GPUFERRY_COLLECTIVE(Neighbor_alltoall, neighbor_alltoall, 7, 8, 9)
GPUFERRY_COLLECTIVE(Reduce, reduce, 7, 8, 9)
GPUFERRY_COLLECTIVE(Allreduce, allreduce, 6, 7, 8)
GPUFERRY_COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, 6, 7, 8)
GPUFERRY_COLLECTIVE(Scan, scan, 6, 7, 8)
GPUFERRY_COLLECTIVE(Exscan, exscan, 6, 7, 8)
GPUFERRY_COLLECTIVE_WITH_LISTS(Gatherv, gatherv, 9, 10, 11)
GPUFERRY_COLLECTIVE_WITH_LISTS(Scatterv, scatterv, 9, 10, 11)
GPUFERRY_COLLECTIVE_WITH_LISTS(Allgatherv, allgatherv, 8, 9, 10)
GPUFERRY_COLLECTIVE_WITH_LISTS(Alltoallv, alltoallv, 9, 10, 11)
GPUFERRY_COLLECTIVE_WITH_LISTS(Alltoallw, alltoallw, 9, 10, 11)
GPUFERRY_COLLECTIVE_WITH_LISTS(Neighbor_allgatherv, neighbor_allgatherv, 8, 9, 10)
GPUFERRY_COLLECTIVE_WITH_LISTS(Neighbor_alltoallv, neighbor_alltoallv, 9, 10, 11)
GPUFERRY_COLLECTIVE_WITH_LISTS(Neighbor_alltoallw, neighbor_alltoallw, 9, 10, 11)
GPUFERRY_COLLECTIVE_WITH_LISTS(Reduce_scatter, reduce_scatter, 6, 7, 8)
