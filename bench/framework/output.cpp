#include "framework/output.hpp"

#include <array>
#include <cinttypes>
#include <cstdio>
#include <iomanip>
#include <stdexcept>

namespace bench {
namespace {

constexpr const char* kColumns =
    "subcommand,label,mpi,card,sharing,ranks,shape,bytes,method,role,status,value,unit,spread,samples,allocations,note";
constexpr std::array kRoleNames{"ours", "rival", "reference"};
constexpr std::array kStatusNames{"ok", "skipped", "failed"};

const char* name_of(Status status) { return kStatusNames.at(static_cast<size_t>(status)); }

void print_ratios(const Result& result, const std::vector<Result>& results) {
  for (const Result& rival : results) {
    if (rival.role == Role::ours || rival.status != Status::ok || rival.unit != result.unit) continue;
    const double ratio = result.value / rival.value;
    std::printf(ratio < 0.1 ? "  1/%.0f of %s" : "  %.2fx %s", ratio < 0.1 ? 1 / ratio : ratio, rival.method.c_str());
  }
}

void print_row(const Result& result, const std::vector<Result>& results) {
  std::printf("  %-26s", result.method.c_str());
  if (result.status != Status::ok) {
    std::printf(" %12s: %s\n", name_of(result.status), result.note.c_str());
    return;
  }
  std::printf(" %12.*f %-3s", result.value < 10 ? 3 : 1, result.value, result.unit.c_str());
  if (result.samples > 0) std::printf(" %3.0f%% %6" PRId64 "  ", 100 * result.spread, result.samples);
  std::printf(" %-10s", result.note.c_str());
  if (result.role == Role::ours) print_ratios(result, results);
  if (result.allocations > 0) std::printf("  (%" PRId64 " allocations)", result.allocations);
  std::printf("\n");
}

auto field(const std::string& text) { return std::quoted(text, '"', '"'); }

}  // namespace

Output::Output(const std::string& csv_path) {
  if (csv_path.empty()) return;
  std::string heading;
  const bool continued = static_cast<bool>(std::getline(std::ifstream(csv_path), heading));
  if (continued && !heading.starts_with(kColumns)) {
    throw std::runtime_error(csv_path + " holds something other than results of this program");
  }
  csv_.open(csv_path, std::ios::app);
  if (!continued) csv_ << kColumns << '\n' << std::flush;
  if (!csv_) throw std::runtime_error("cannot write " + csv_path);
}

void Output::write(const Setup& setup, const std::string& shape, int64_t bytes, const std::vector<Result>& results) {
  if (setup != announced_) {
    announced_ = setup;
    std::printf("\n== %s: %s; ranks: %d; card: %s; sharing: %s\n", setup.subcommand.c_str(), setup.mpi.c_str(),
                setup.ranks, setup.card.c_str(), setup.sharing.c_str());
    std::printf("  %-26s %12s %8s %7s  %-10s  %s\n", "method", "median", "spread", "samples", "way", "ratios");
  }
  std::printf(bytes > 0 ? "%s, %" PRId64 " bytes\n" : "%s\n", shape.c_str(), bytes);
  for (const Result& result : results) print_row(result, results);
  std::fflush(stdout);

  if (!csv_.is_open()) return;
  for (const Result& result : results) {
    for (const auto* text : {&setup.subcommand, &setup.label, &setup.mpi, &setup.card, &setup.sharing}) {
      csv_ << field(*text) << ',';
    }
    csv_ << setup.ranks << ',' << field(shape) << ',' << bytes << ',' << field(result.method) << ','
         << kRoleNames.at(static_cast<size_t>(result.role)) << ',' << name_of(result.status) << ',';
    if (result.status == Status::ok) csv_ << result.value;
    csv_ << ',' << result.unit << ',' << result.spread << ',' << result.samples << ',' << result.allocations << ','
         << field(result.note) << '\n';
  }
  if (!csv_.flush()) throw std::runtime_error("cannot write the CSV file");
}

}  // namespace bench
