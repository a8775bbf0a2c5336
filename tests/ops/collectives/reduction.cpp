#include "reduction.hpp"

#include <numeric>
#include <optional>

namespace harness {
namespace {

struct SumArguments {
  const void* send;
  void* receive;
  MPI_Count count;
  const int* shares;
  MPI_Datatype type;
};

#define IN_ITS_FORM(name, ...)                                                      \
  (sum.form == Sum::Form::blocking ? gpuferry_##name(__VA_ARGS__, sum.comm, kReady) \
   : sum.form == Sum::Form::immediate                                               \
       ? gpuferry_i##name(__VA_ARGS__, sum.comm, kReady, &request)                  \
       : gpuferry_##name##_init(__VA_ARGS__, sum.comm, kReady, MPI_INFO_NULL, &request))

void run_sum(const Sum& sum, const SumArguments& arguments) {
  const auto& [send, receive, count, shares, type] = arguments;
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
  if (sum.call == "allreduce") OK(IN_ITS_FORM(allreduce, send, receive, count, type, MPI_SUM));
  if (sum.call == "reduce") OK(IN_ITS_FORM(reduce, send, receive, count, type, MPI_SUM, sum.root));
  if (sum.call == "reduce_scatter") OK(IN_ITS_FORM(reduce_scatter, send, receive, shares, type, MPI_SUM));
  if (sum.call == "reduce_scatter_block") OK(IN_ITS_FORM(reduce_scatter_block, send, receive, count, type, MPI_SUM));
  if (sum.call == "scan") OK(IN_ITS_FORM(scan, send, receive, count, type, MPI_SUM));
  if (sum.call == "exscan") OK(IN_ITS_FORM(exscan, send, receive, count, type, MPI_SUM));
  if (sum.form == Sum::Form::persistent) OK(gpuferry_start(&request));
  OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
  if (sum.form == Sum::Form::persistent) OK(gpuferry_request_free(&request));
}

// The numbers of the whole result that a rank gets, and how many ranks' terms they hold.
struct SumPart {
  int first;
  int count;
  int ranks;
};

SumPart part_of_sum(const Sum& sum, const std::vector<int>& shares) {
  const int rank = world_rank();
  if (!shares.empty()) return {std::accumulate(shares.begin(), shares.begin() + rank, 0), shares[rank], world_size()};
  const bool gets_none = sum.call == "reduce" ? rank != sum.root : sum.call == "exscan" && rank == 0;
  return {0, gets_none ? 0 : sum.count, sum.call == "scan" ? rank + 1 : sum.call == "exscan" ? rank : world_size()};
}

}  // namespace

void Sum::check() const {
  INFO(call << " of " << count << (in_place ? " in place" : "") << ", form " << static_cast<int>(form) << ", layout "
            << static_cast<int>(layout) << ", " << name_of(memory));
  std::vector<int> shares(call.starts_with("reduce_scatter") ? world_size() : 0, count);
  for (int rank = 0; call == "reduce_scatter" && rank < world_size(); ++rank)
    shares[rank] = rank % 3 == 1 ? 0 : count + rank;
  const int total = shares.empty() ? count : std::accumulate(shares.begin(), shares.end(), 0);
  const size_t step = layout == Layout::spaced && shares.empty() && count != 0 ? 2 : 1;

  // Rank r has (r + 1) * index + r.
  std::vector<int> terms(step * total, -7);
  const int rank = world_rank();
  for (int index = 0; index < total; ++index) terms[step * index] = (rank + 1) * index + rank;
  const bool is_in_place = in_place && (call != "reduce" || rank == root);
  std::vector<int> expected = is_in_place ? terms : std::vector<int>(terms.size(), -9);
  const size_t misalignment = layout == Layout::misaligned ? sizeof(int) : 0;
  const Buffer out(memory, bytes_of(terms), misalignment);
  const Buffer in(memory, bytes_of(expected), misalignment);
  const SumPart part = part_of_sum(*this, shares);
  for (int index = 0; index < part.count; ++index)
    expected[step * index] = part.ranks * (part.ranks + 1) / 2 * (part.first + index + 1) - part.ranks;

  SumArguments arguments{is_in_place ? MPI_IN_PLACE : out.data(), in.data(), count, shares.data(), MPI_INT};
  std::optional<View> view;
  if (step == 2) {
    arguments.count = 1;
    arguments.type = view.emplace(std::vector<MPI_Count>{count}, std::vector<MPI_Aint>{2 * sizeof(int)}, MPI_INT);
  }
  run_sum(*this, arguments);
  CHECK(difference(in.read(), bytes_of(expected)) == "");
  CHECK(difference(out.read(), bytes_of(terms)) == "");
}

void check_every_call(MPI_Comm comm, int count, gpuferry_memory memory) {
  static int turn = 0;
  for (const std::string& call : kReductions) {
    for (const bool in_place : {false, true}) {
      const auto layout = static_cast<Sum::Layout>((turn / 12 + turn / 2 + world_rank()) % 3);
      Sum{call, comm, count, in_place, static_cast<Sum::Form>(turn / 5 % 3), turn % world_size(), layout, memory}
          .check();
      ++turn;
    }
  }
}

}  // namespace harness
