// Sums of floating-point numbers on a fast communicator, beside staging by hand and NCCL.
#include <bit>
#include <cstring>

#include "framework/bench.hpp"
#include "nccl/nccl.hpp"
#include "subcommands/ways.hpp"

namespace bench {
namespace {

enum class Call : uint8_t { allreduce, reduce, reduce_scatter_block };

// The buffers of one sum. The terms are small whole numbers, so that every order of adding gives the same result.
class Sum {
 public:
  Sum(Device& device, Call call, Number number, int64_t bytes)
      : device_(device),
        call_(call),
        number_(number),
        size_(number == Number::float64 ? 8 : 2),
        count(static_cast<int>(bytes / size_) / shares() * shares()),
        terms(device.allocate(bytes, Place::device)),
        sums(device.allocate(bytes, Place::device)),
        out_(device.allocate(bytes, Place::pinned)),
        in_(device.allocate(bytes, Place::pinned)) {
    for (int index = 0; index < count; ++index) write(out_.get() + index * size_, term(rank(), index));
    copy(terms, out_, count);
  }

  Check check() const {
    return {[this] {
              std::memset(in_.get(), 0xFF, count * size_);
              copy(sums, in_, count);
            },
            [this] { return count_wrong(); }};
  }

  void by_gpuferry(MPI_Comm comm) const {
    ours(call(gpuferry_allreduce, gpuferry_reduce, gpuferry_reduce_scatter_block, terms, sums, type(), comm,
              GPUFERRY_STREAM_NONE));
  }

  void on_stream(MPI_Comm comm) const {
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    ours(call(gpuferry_iallreduce, gpuferry_ireduce, gpuferry_ireduce_scatter_block, terms, sums, type(), comm,
              device_.stream(), &request));
    ours(gpuferry_wait_enqueue(&request, device_.stream(), MPI_STATUS_IGNORE));
    device_.synchronize();
  }

  void by_hand() const {
    copy(out_, terms, count);
    mpi(call(MPI_Allreduce, MPI_Reduce, MPI_Reduce_scatter_block, out_, in_, MPI_DOUBLE, MPI_COMM_WORLD));
    if (own_count() != 0) copy(sums, in_, own_count());
  }

 private:
  static constexpr int kPeriod = 7;

  // At most one rank in four adds 1 to a number, so bfloat16 is exact up to a thousand ranks.
  static int term(int of_rank, int index) {
    return of_rank == 0 ? index % kPeriod : (index % kPeriod + of_rank) % 4 / 3;
  }

  MPI_Datatype type() const {
    MPI_Datatype chosen = MPI_DOUBLE;
    if (number_ == Number::bfloat16) ours(gpuferry_type_bfloat16(&chosen));
    return chosen;
  }

  int shares() const { return call_ == Call::reduce_scatter_block ? ranks() : 1; }
  int own_count() const { return call_ == Call::reduce && rank() != 0 ? 0 : count / shares(); }

  int call(auto allreduce, auto reduce, auto scatter, const Memory& from, const Memory& to, MPI_Datatype type,
           auto... rest) const {
    if (call_ == Call::reduce) return reduce(from.get(), to.get(), count, type, MPI_SUM, 0, rest...);
    if (call_ == Call::allreduce) return allreduce(from.get(), to.get(), count, type, MPI_SUM, rest...);
    return scatter(from.get(), to.get(), own_count(), type, MPI_SUM, rest...);
  }

  void copy(const Memory& to, const Memory& from, int numbers) const {
    device_.copy(to.get(), from.get(), numbers * size_);
    device_.synchronize();
  }

  void write(char* address, int value) const {
    const double wide = value;
    const auto half = static_cast<uint16_t>(std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16);
    number_ == Number::float64 ? std::memcpy(address, &wide, sizeof wide) : std::memcpy(address, &half, sizeof half);
  }

  int64_t count_wrong() const {
    std::vector<char> period(kPeriod * size_);
    const int first = shares() == 1 ? 0 : rank() * own_count();
    for (int index = 0; index < kPeriod; ++index) {
      int total = 0;
      for (int other = 0; other < ranks(); ++other) total += term(other, first + index);
      write(&period[index * size_], total);
    }
    copy(in_, sums, count);
    int64_t wrong = 0;
    for (int index = 0; index < own_count(); index += kPeriod)
      wrong +=
          std::memcmp(in_.get() + index * size_, period.data(), std::min(kPeriod, own_count() - index) * size_) != 0;
    return wrong;
  }

  Device& device_;
  Call call_;
  Number number_;
  int64_t size_;

 public:
  const int count;
  const Memory terms;
  const Memory sums;

 private:
  Memory out_;
  Memory in_;
};

void compare_sums(Bench& bench, Device& device, const std::string& name, Call call, Number number, int64_t bytes) {
  const std::array ways{fast_ways(bench.options()).front(), two_nodes_way()};
  const Sum sum(device, call, number, bytes);
  std::vector<Method> methods;
  methods.reserve(ways.size() + 3);
  for (const Way& way : ways) methods.push_back(way.method(sum.check(), [&](MPI_Comm comm) { sum.by_gpuferry(comm); }));
  if (bench.options().threads) {
    methods.push_back(two_nodes_way().method(sum.check(), [&](MPI_Comm comm) { sum.on_stream(comm); }));
    methods.back().name += "-stream";
  }
  if (number == Number::float64) {
    methods.push_back(hand_method(Hand::staged, sum.check()));
    methods.back().run = [&] { sum.by_hand(); };
  }
  const auto by_nccl = [&] {
    allreduce_by_nccl(device, sum.terms.get(), sum.sums.get(), sum.count, number);
    device.synchronize();
  };
  if (call == Call::allreduce) {
    methods.push_back({"nccl", Role::rival, sum.check(), by_nccl});
    methods.back().skipped = obstacle_to_nccl(device);
  }
  bench.compare({name, bytes, std::move(methods)});
}

// In host memory, where MPI's own call is the rival.
void compare_host_sums(Bench& bench, const std::string& name, int64_t bytes) {
  const Sum sum(cpu(), Call::allreduce, Number::float64, bytes);
  const auto by_mpi = [&] {
    mpi(MPI_Allreduce(sum.terms.get(), sum.sums.get(), sum.count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD));
  };
  bench.compare({name,
                 bytes,
                 {fast_ways(bench.options()).front().method(sum.check(), [&](MPI_Comm comm) { sum.by_gpuferry(comm); }),
                  {"mpi", Role::rival, sum.check(), by_mpi}}});
}

void run_reductions(Bench& bench) {
  const auto measure = [&](const std::string& prefix, Call call, Number number, int64_t bytes) {
    const std::string name = prefix + size_name(bytes);
    bench.on_gpu(name, [&](Device& device) { compare_sums(bench, device, name, call, number, bytes); });
  };
  for (const int64_t bytes : {int64_t{16}, kKiB, 64 * kKiB, kMiB, 4 * kMiB, 16 * kMiB, 128 * kMiB}) {
    if (bytes > kMiB && bench.options().small) break;
    const std::string host_name = "host/allreduce/" + size_name(bytes);
    if (bytes <= 16 * kMiB) bench.on_host(host_name, [&] { compare_host_sums(bench, host_name, bytes); });
    measure("allreduce/double/", Call::allreduce, Number::float64, bytes);
    measure("allreduce/bfloat16/", Call::allreduce, Number::bfloat16, bytes);
  }
  const int64_t bytes = bench.options().small ? 64 * kKiB : 16 * kMiB;
  measure("reduce/double/", Call::reduce, Number::float64, bytes);
  measure("reduce_scatter_block/double/", Call::reduce_scatter_block, Number::float64, bytes);
}

const bool kHasReductions =
    add_subcommand({"reductions", "sums on a fast communicator, beside hand staging and NCCL", run_reductions, 2});

}  // namespace
}  // namespace bench
