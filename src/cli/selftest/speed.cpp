#include "cli/selftest/speed.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"
#include "cli/selftest/timings.hpp"
#include "support/loaded.hpp"

namespace gpuferry::cli::selftest {
namespace {

constexpr std::array kSizes{8, 256 << 10, 16 << 20};
constexpr int kWarmUps = 2;
constexpr size_t kBatches = 5;
constexpr double kBatchSeconds = 0.004;

// A Timing for each size, as plain data.
struct Measured {
  struct {
    char taken[16];
    double seconds;  // 0 where this way cannot be had
  } sizes[kSizes.size()];

  void note(size_t size, const std::string& taken, double seconds) {
    taken.copy(sizes[size].taken, sizeof sizes[size].taken - 1);
    sizes[size].seconds = seconds;
  }
};

struct Buffers {
  gpuferry_vendor vendor;
  Memory out = allocate(kSizes.back(), GPUFERRY_MEMORY_DEVICE);
  Memory in = allocate(kSizes.back(), GPUFERRY_MEMORY_DEVICE);
  Memory pinned = allocate(kSizes.back(), GPUFERRY_MEMORY_PINNED);
};

// The median of some batches, for one way of the trip. Collective over the two ranks.
double time_trip(MPI_Comm two, const std::function<void()>& send, const std::function<void()>& receive) {
  const bool begins = rank_in(two) == 0;
  const auto time_batch = [&](int trips) {
    const double start = MPI_Wtime();
    for (int left = trips; left != 0; --left) {
      begins ? send() : receive();
      begins ? receive() : send();
    }
    return (MPI_Wtime() - start) / (2 * trips);
  };
  time_batch(kWarmUps);
  int trips = 1 + static_cast<int>(kBatchSeconds / std::max(2 * time_batch(1), 1e-6));
  MPI_Bcast(&trips, 1, MPI_INT, 0, two);
  std::array<double, kBatches> batches{};
  for (double& seconds : batches) seconds = time_batch(trips);
  std::ranges::sort(batches);
  return batches[kBatches / 2];
}

Measured time_way(const Way& way, MPI_Comm two, const Buffers& buffers) {
  Measured measured{};
  Connection connection(way, two);
  if (!is_safe(connection, GPUFERRY_OPERATION_POINT_TO_POINT, buffers.vendor, GPUFERRY_MEMORY_DEVICE)) return measured;
  const int other = 1 - connection.rank();
  for (size_t size = 0; size < kSizes.size(); ++size) {
    const std::string taken = connection.way_of_message(buffers.out.get(), buffers.in.get(), kSizes[size]);
    // A way that steps down is timed under the name of the one that serves.
    if (way.choice != "auto" && on_any_rank(taken != way.outcome(), two)) continue;
    const Connection::Data out{buffers.out.get(), kSizes[size], MPI_BYTE};
    const Connection::Data in{buffers.in.get(), kSizes[size], MPI_BYTE};
    measured.note(size, taken,
                  time_trip(
                      two, [&] { connection.send(out, other); }, [&] { connection.receive(in, other); }));
  }
  return measured;
}

// With device memory if the MPI takes that, and otherwise staged as a program would by hand.
Measured time_mpi_alone(MPI_Comm two, const Buffers& buffers) {
  const Connection direct({Way::Entrance::ordinary, "direct"}, two);
  const bool is_aware = is_safe(direct, GPUFERRY_OPERATION_POINT_TO_POINT, buffers.vendor, GPUFERRY_MEMORY_DEVICE);
  const LoadedLibrary mpi = LoadedLibrary::mpi();  // past the drop-in
  auto* const mpi_send = mpi.find<decltype(PMPI_Send)>("PMPI_Send");
  auto* const mpi_receive = mpi.find<decltype(PMPI_Recv)>("PMPI_Recv");
  void* const out = is_aware ? buffers.out.get() : buffers.pinned.get();
  void* const in = is_aware ? buffers.in.get() : buffers.pinned.get();
  const int other = 1 - direct.rank();
  Measured measured{};
  for (size_t size = 0; size < kSizes.size(); ++size) {
    const int bytes = kSizes[size];
    const auto send = [&] {
      if (!is_aware) check(gpuferry_memcpy(out, buffers.out.get(), static_cast<size_t>(bytes)));
      mpi_send(out, bytes, MPI_BYTE, other, 0, direct.comm());
    };
    const auto receive = [&] {
      mpi_receive(in, bytes, MPI_BYTE, other, 0, direct.comm(), MPI_STATUS_IGNORE);
      if (!is_aware) check(gpuferry_memcpy(buffers.in.get(), in, static_cast<size_t>(bytes)));
    };
    measured.note(size, is_aware ? "GPU-aware" : "by hand", time_trip(two, send, receive));
  }
  return measured;
}

// The timings of each size.
std::array<std::vector<Timing>, kSizes.size()> time_pair(const Pair& pair, const std::vector<Way>& ways,
                                                         gpuferry_vendor vendor) {
  std::vector<Measured> all(ways.size() + 1);
  pair.run([&](MPI_Comm two) {
    // An MPI that caches IPC handles by address must not meet new memory at an old one, so these are never freed.
    static const Buffers& buffers = *new Buffers{vendor};
    std::ranges::transform(ways, all.begin(), [&](const Way& way) { return time_way(way, two, buffers); });
    all.back() = time_mpi_alone(two, buffers);
  });
  MPI_Bcast(all.data(), static_cast<int>(all.size() * sizeof(Measured)), MPI_BYTE, pair.first, MPI_COMM_WORLD);
  std::array<std::vector<Timing>, kSizes.size()> timings;
  for (size_t way = 0; way < all.size(); ++way) {
    for (size_t size = 0; size < kSizes.size(); ++size) {
      const auto& [taken, seconds] = all[way].sizes[size];
      if (seconds != 0) timings[size].push_back({way < ways.size() ? ways[way].name() : kMpiAlone, taken, seconds});
    }
  }
  return timings;
}

}  // namespace

Speeds measure_speeds(const std::vector<Pair>& pairs, const std::vector<Way>& ways, gpuferry_vendor vendor) {
  // Zero copy asks more of a program, so `auto` could not choose it. Nor can it choose who waits.
  std::vector<Way> timed = ways;
  std::erase_if(timed, [](const Way& way) { return way.zero_copy || way.completion != Way::Completion::on_host; });
  std::vector<std::string> columns;
  for (const Way& way : timed) {
    if (way.choice == "auto") columns.push_back(way.name());
  }
  columns.emplace_back(kMpiAlone);
  Speeds speeds{{{"", ""}}, {}};
  speeds.rows[0].insert(speeds.rows[0].end(), columns.begin(), columns.end());
  for (const Pair& pair : pairs) {
    if (rank_in(MPI_COMM_WORLD) == 0) std::fprintf(stderr, "Timing %s\n", pair.kind);
    const auto timings = time_pair(pair, timed, vendor);
    for (size_t size = 0; size < kSizes.size(); ++size) {
      const std::string bytes = size_text(kSizes[size]);
      std::vector<std::string>& row =
          speeds.rows.emplace_back(std::vector<std::string>{size == 0 ? pair.kind : "", bytes});
      for (const std::string& column : columns) {
        const Timing& timing = *std::ranges::find(timings[size], column, &Timing::name);
        row.push_back(concat(timing.taken, " ", speed_text(timing.seconds, kSizes[size])));
      }
      for (const std::string& sentence : find_slow_choices(timings[size], kSizes[size]))
        speeds.slow_choices.push_back(concat(pair.kind, ", ", bytes, ": ", sentence));
    }
  }
  return speeds;
}

void print_speeds(const Speeds& speeds) {
  print_heading("One message of so many bytes: its way, and its latency or bandwidth");
  if (speeds.rows.size() == 1) {
    std::puts("  Nothing was timed, since that takes two ranks.");
    return;
  }
  print_rows(speeds.rows);
  std::puts("");
  for (const std::string& sentence : speeds.slow_choices)
    std::printf("  %s %s\n", styled(Style::yellow, "SLOWER:").c_str(), sentence.c_str());
  if (speeds.slow_choices.empty()) std::puts("  No way that was chosen is clearly slower than another.");
}

}  // namespace gpuferry::cli::selftest
