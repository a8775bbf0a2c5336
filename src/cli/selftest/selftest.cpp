// gpuferry selftest: every way of moving data, on the site's own MPI, GPUs and launcher, with the data compared.
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <system_error>

#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/drop_in.hpp"
#include "cli/output.hpp"
#include "cli/selftest/speed.hpp"
#include "support/loaded.hpp"

namespace gpuferry::cli::selftest {
namespace {

using Table = std::vector<std::vector<std::string>>;

struct Results {
  Topology topology;
  Table of_all_ranks{{""}};
  Table of_pairs{{""}};
  Tally tally;
  std::optional<Speeds> speeds;
};

bool has_drop_in() { return !LoadedLibrary::named("libgpuferry_pmpi.so*").path().empty(); }

// Only the loader can put the drop-in in front of MPI.
void start_again_with_drop_in(const Arguments& arguments) {
  const char* const preloaded = std::getenv("LD_PRELOAD");
  if (preloaded != nullptr && std::string_view(preloaded).find(kDropInFile) != std::string_view::npos)
    throw std::runtime_error("the drop-in library cannot be preloaded; --no-drop-in leaves it out");
  std::vector<std::string> words{own_path(), "selftest"};
  for (const auto& [name, value] : arguments.options) words.push_back("--" + name);
  throw std::system_error(execute_with_drop_in(words), std::generic_category(), "cannot start itself again");
}

std::string cell_of(const Tally& tally) {
  if (tally.failed != 0) return styled(Style::red, "FAILED");
  if (tally.passed == 0 && tally.not_captured != 0) return styled(Style::yellow, "not captured");
  if (tally.passed == 0) return tally.skipped == 0 ? "no such memory" : styled(Style::yellow, "skipped");
  if (tally.took_another_way) return styled(Style::yellow, "ok, another way");
  return styled(Style::green, "ok") + (tally.skipped != 0 ? concat(", ", tally.skipped, " skipped") : "") +
         (tally.not_captured != 0 ? concat(", ", tally.not_captured, " not captured") : "");
}

void try_on_all_ranks(const std::vector<Way>& ways, const std::vector<Arrays>& memories, Stream& stream,
                      Results& results) {
  for (const Arrays& arrays : memories) results.of_all_ranks[0].emplace_back(name_of(arrays.kind));
  for (const Way& way : ways) {
    if (rank_in(MPI_COMM_WORLD) == 0) std::fprintf(stderr, "Trying %s\n", way.name().c_str());
    Connection connection(way, MPI_COMM_WORLD, &stream);
    results.of_all_ranks.push_back({way.name()});
    for (const Arrays& arrays : memories) {
      const Tally tally = run_trials(connection, arrays);
      results.of_all_ranks.back().push_back(cell_of(tally));
      results.tally.add(tally);
    }
  }
}

void try_on_pairs(const std::vector<Way>& ways, const Arrays& arrays, Stream& stream, Results& results) {
  for (const Way& way : ways) results.of_pairs.push_back({way.name()});
  for (const Pair& pair : results.topology.pairs) {
    if (rank_in(MPI_COMM_WORLD) == 0) std::fprintf(stderr, "Trying %s\n", pair.kind);
    std::vector<Tally> tallies(ways.size());
    pair.run([&](MPI_Comm two) {
      for (size_t way = 0; way < ways.size(); ++way) {
        Connection connection(ways[way], two, &stream);
        tallies[way] = run_trials(connection, arrays);
      }
    });
    MPI_Bcast(tallies.data(), static_cast<int>(tallies.size() * sizeof(Tally)), MPI_BYTE, pair.first, MPI_COMM_WORLD);
    results.of_pairs[0].push_back(concat(pair.kind, " (", pair.first, ", ", pair.second, ")"));
    for (size_t way = 0; way < ways.size(); ++way) {
      results.of_pairs[way + 1].push_back(cell_of(tallies[way]));
      results.tally.add(tallies[way]);
    }
  }
}

void print_results(const Results& results, gpuferry_vendor vendor) {
  print_heading(concat("gpuferry ", library_version(), " on ", size_of(MPI_COMM_WORLD), " rank(s), with ",
                       vendor == GPUFERRY_VENDOR_EMULATED ? "the emulated device: no GPU was tested"
                                                          : concat(name_of(vendor), " memory")));
  print_rows(results.topology.nodes);
  const Tally& tally = results.tally;
  // With the speeds, the page has room for the tables only if they tell of a fault.
  if (!results.speeds || tally.failed != 0) {
    print_heading("All ranks, in each kind of memory");
    print_rows(results.of_all_ranks);
    if (results.of_pairs.size() > 1) {
      print_heading("Two ranks of each kind of pair, in device memory");
      print_rows(results.of_pairs);
    }
  }
  if (results.speeds) print_speeds(*results.speeds);
  if (tally.skipped != 0) {
    std::puts(
        "\nSkipped: there is no evidence that this MPI takes that memory in that operation. See `gpuferry info`.");
  }
  if (tally.not_captured != 0) {
    std::puts("\nNot captured: between these ranks a graph cannot hold that operation. Standard error says why.");
  }
  std::printf("\n%s: %d trials right, %d wrong, %d skipped.\n", tally.failed == 0 ? "Passed" : "FAILED", tally.passed,
              tally.failed, tally.skipped + tally.not_captured);
}

int run_selftest(const Arguments& arguments) {
  if (!arguments.has("no-drop-in") && !has_drop_in()) start_again_with_drop_in(arguments);
  if (const auto problem = value_in(describe("problems"), "problem.cray_gtl")) throw std::runtime_error(*problem);
  const Gpu gpu = take_own_gpu();
  int threads = MPI_THREAD_SINGLE;
  MPI_Init_thread(nullptr, nullptr, arguments.has("single-thread") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &threads);
  std::vector<Arrays> memories;
  Results results;
  try {
    for (const gpuferry_memory kind : kDeviceKinds) memories.emplace_back(gpu.module.vendor, kind);
    results.topology = survey(gpu, memories.front());
    results.tally = results.topology.tally;
    const bool has_pipelines =
        !on_any_rank(threads != MPI_THREAD_MULTIPLE, MPI_COMM_WORLD) && results.topology.has_several_nodes();
    const std::vector<Way> ways = list_ways(has_pipelines, has_drop_in());
    Stream stream = stream_for_trials(gpu);
    try_on_all_ranks(ways, memories, stream, results);
    if (size_of(MPI_COMM_WORLD) > 2) try_on_pairs(ways, memories.front(), stream, results);
    if (arguments.has("speed")) results.speeds = measure_speeds(results.topology.pairs, ways, gpu.module.vendor);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpuferry selftest: %s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, kExitFailure);  // The other ranks would wait for this one.
  }
  if (rank_in(MPI_COMM_WORLD) == 0) print_results(results, gpu.module.vendor);
  std::fflush(stdout);  // A launcher may end this rank as soon as another has failed.
  MPI_Finalize();
  return results.tally.failed == 0 ? 0 : kExitFailure;
}

const Registration selftest_command({
    .name = "selftest",
    .summary = "Move and compare data in every way, on this MPI and these GPUs",
    .details = "Start it as you start your programs: `mpiexec -n 8 gpuferry selftest`. Alone, it sends to itself.\n"
               "The ranks of a node take the GPUs that they see in turn.\n"
               "Each cell stands for sends, broadcasts and sums of several sizes, contiguous and strided.\n"
               "\"ok, another way\" means that these ranks cannot use that way there, and the next one served.\n"
               "\"not captured\" means that a graph cannot hold that operation between these ranks.\n"
               "Without a GPU, set GPUFERRY_DEVICE=emulated. If it crashes, GPUFERRY_TRACE=1 shows the last message.\n"
               "Exit status: 0, or 1 if any data was wrong or there is no device.\n",
    .options = {{"speed", nullptr, "Also time each kind of pair, beside the MPI alone"},
                {"single-thread", nullptr, "Do not ask for MPI_THREAD_MULTIPLE, which the pipelined protocol needs"},
                {"no-drop-in", nullptr, "Do not preload the drop-in library"}},
    .run = run_selftest,
});

}  // namespace
}  // namespace gpuferry::cli::selftest
