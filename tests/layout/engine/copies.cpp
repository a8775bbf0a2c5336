// Random copies by the CPU packer, by the GPU's kernels on the CPU, and by the device module.
// TEST_SEED and TEST_SCENARIOS choose others and more.
#include "layout/cpu_copy.hpp"
#include "layout/engine/loaded.hpp"
#include "layout/engine/simulator.hpp"

namespace engine {
namespace {

using gpuferry::gpu::Thresholds;

// Memory for one operand after another, between guard bytes. Allocating for each would take most of the time.
class Arena {
 public:
  explicit Arena(gpuferry_memory kind) : kind_(kind) {}

  uint8_t* hold(const Bytes& contents, size_t misalignment = 0) {
    before_ = kGuard + misalignment;
    const Bytes guarded = with_guards(contents);
    if (!memory_ || memory_->size() < guarded.size()) memory_.emplace(kind_, 2 * guarded.size());
    copy(memory_->data(), guarded.data(), guarded.size());
    return memory_->data() + before_;
  }

  std::string difference_from(const Bytes& expected) const {
    const Bytes guarded = with_guards(expected);
    Bytes held(guarded.size());
    copy(held.data(), memory_->data(), held.size());
    return harness::difference(held, guarded);
  }

 private:
  static constexpr size_t kGuard = 256;

  Bytes with_guards(const Bytes& contents) const {
    Bytes guarded = harness::filled(before_ + contents.size() + kGuard, harness::Buffer::kBlank);
    std::copy(contents.begin(), contents.end(), &guarded[before_]);
    return guarded;
  }

  void copy(void* to, const void* from, size_t bytes) const {
    if (kind_ == GPUFERRY_MEMORY_DEVICE) return RUNTIME(memcpy, to, from, bytes);
    std::memcpy(to, from, bytes);
  }

  gpuferry_memory kind_;
  std::optional<harness::Buffer> memory_;
  size_t before_ = 0;
};

struct Campaign {
  int count;
  std::vector<int> sizes;
  UnusedKernels* unused = nullptr;  // after `count` scenarios it seeks those that need these
};

// `copy(scenario, from, to)` gets memory with the scenario's contents: of the usual kind, or at times of the other.
template <class Copy>
void check_scenarios(const Campaign& campaign, gpuferry_memory usual, gpuferry_memory other, Copy copy) {
  Arena sources[] = {Arena(usual), Arena(other)};
  Arena targets[] = {Arena(usual), Arena(other)};
  const int64_t first = harness::option("TEST_SEED", 1);
  const int64_t asked = harness::option("TEST_SCENARIOS", 0);
  const auto missing = [&] {
    return asked == 0 && campaign.unused != nullptr ? campaign.unused->indices : std::set<int>{};
  };
  const int64_t count = asked != 0 ? asked : campaign.count;
  for (int64_t seed = first; seed < first + (missing().empty() ? 1 : 100) * count; ++seed) {
    INFO("TEST_SEED=" << seed << " TEST_SCENARIOS=1");
    harness::Random random(~seed);
    Scenario scenario(seed, random.pick(campaign.sizes));
    const bool is_new = campaign.unused != nullptr && campaign.unused->note(scenario);
    if (seed >= first + count && !is_new) continue;
    scenario.fill(seed);
    Arena& source = sources[random.one_in(5) ? 1 : 0];
    Arena& target = targets[random.one_in(5) ? 1 : 0];
    copy(scenario, source.hold(scenario.from.contents, scenario.from.misalignment),
         target.hold(scenario.to.contents, scenario.to.misalignment));
    REQUIRE(target.difference_from(scenario.expected()) == "");
  }
  CHECK(missing() == std::set<int>{});
}

template <class Copy>
void check_on_host(const Campaign& campaign, Copy copy) {
  const auto each_launch = [&](const Scenario& scenario, uint8_t* from, uint8_t* to) {
    for (const auto& launch : scenario.launches) {
      copy(
          scenario.pieces(launch, scenario.from.side(from, scenario.position), scenario.to.side(to, scenario.position)),
          std::span(from, scenario.from.contents.size()), std::span(to, scenario.to.contents.size()));
    }
  };
  check_scenarios(campaign, GPUFERRY_MEMORY_HOST, GPUFERRY_MEMORY_HOST, each_launch);
}

struct DeviceTables {
  Arena nodes{GPUFERRY_MEMORY_DEVICE};
  Arena words{GPUFERRY_MEMORY_DEVICE};

  Side side_of(const Operand& operand, const void* buffer, int64_t position) {
    Side side = operand.side(buffer, position);
    if (is_regular(side)) return side;
    side.tables.nodes = reinterpret_cast<gpuferry::Node*>(nodes.hold(harness::bytes_of(operand.layout->nodes())));
    side.tables.words = reinterpret_cast<int64_t*>(words.hold(harness::bytes_of(operand.layout->words())));
    return side;
  }
};

TEST_CASE("the module copies any range of any layout", "[launch]") {
  UnusedKernels unused(Thresholds{});
  const harness::Stream stream;
  const gpuferry::DeviceScope scope(module(), {harness::current_device()});
  MODULE_OK(load_kernels());
  DeviceTables source_tables;
  DeviceTables target_tables;
  const auto by_module = [&](const Scenario& scenario, uint8_t* from, uint8_t* to) {
    const Side source = source_tables.side_of(scenario.from, from, scenario.position);
    const Side target = target_tables.side_of(scenario.to, to, scenario.position);
    for (const auto& launch : scenario.launches) {
      const std::vector<Piece> pieces = scenario.pieces(launch, source, target);
      MODULE_OK(launch(pieces.data(), static_cast<int32_t>(pieces.size()), stream));
    }
    MODULE_OK(synchronize_stream(stream));
  };
  const Campaign on_gpu{400, {60, 3000, 40'000, 600'000, 5'000'000}, &unused};
  check_scenarios(harness::is_emulated() ? Campaign{100, {60, 3000, 40'000}} : on_gpu, GPUFERRY_MEMORY_DEVICE,
                  GPUFERRY_MEMORY_PINNED, by_module);
}

TEST_CASE("the CPU packer copies any range of any layout", "[cpu]") {
  check_on_host({2000, {60, 3000, 3000, 40'000, 200'000}},
                [](const std::vector<Piece>& pieces, auto /*from*/, auto /*to*/) {
                  for (const Piece& piece : pieces) copy_on_cpu(piece);
                });
}

TEST_CASE("every kernel copies any range of its layouts, and touches nothing else", "[cpu]") {
  const Thresholds low{.deep_words = 1500,
                       .uncached_bytes = 40'000,
                       .shifted_bytes = 100,
                       .shifted_run = 20,
                       .tiled_words = 100,
                       .launch_bytes = 1 << 16};
  UnusedKernels unused(low);
  check_on_host({2000, {60, 3000, 20'000, 100'000}, &unused},
                [&](const std::vector<Piece>& pieces, auto from, auto to) { simulate(pieces, low, from, to); });
}

}  // namespace
}  // namespace engine
