// gpuferry probe: its options, its table, and the profile that it writes.
#include "cli/probe/probe.hpp"

#include <gpuferry.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"
#include "support/profile_file.hpp"

namespace gpuferry::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const fs::path& file, const std::string& cause) {
  throw std::runtime_error(concat("cannot write ", file.string(), ": ", cause));
}

// Refuses now what could not be written after a minute of work. A link's target is replaced, not the link.
fs::path prepare_output(const std::string& path) {
  std::error_code error;
  fs::path file = fs::weakly_canonical(fs::absolute(path), error);
  if (!error) fs::create_directories(file.parent_path(), error);
  if (error) cannot_write(path, error.message());
  if (fs::exists(file) && !fs::is_regular_file(file)) cannot_write(path, "it is not a regular file");
  if (access(file.parent_path().c_str(), W_OK) != 0) cannot_write(path, std::strerror(errno));
  return file;
}

std::optional<Profile> old_profile(const fs::path& file) {
  try {
    return read_profile(file);
  } catch (const std::exception& error) {
    throw std::runtime_error(
        concat(error.what(), ". The file is left as it is: mend or remove it, or give another --output"));
  }
}

// Readers see the old file or the new one, never a part.
void replace_file(const fs::path& file, const std::string& text) {
  const std::string draft = concat(file.string(), ".", getpid(), ".new");
  FILE* const stream = std::fopen(draft.c_str(), "wx");
  if (stream == nullptr) cannot_write(draft, std::strerror(errno));
  if (struct stat old{}; stat(file.c_str(), &old) == 0) fchmod(fileno(stream), old.st_mode);
  const bool written = std::fputs(text.c_str(), stream) >= 0 && std::fflush(stream) == 0 && fsync(fileno(stream)) == 0;
  if (std::fclose(stream) != 0 || !written || std::rename(draft.c_str(), file.c_str()) != 0) {
    const int cause = errno;
    unlink(draft.c_str());
    cannot_write(file, std::strerror(cause));
  }
}

// A job's two ranks spin, so each needs a core.
int jobs_that_fit() {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  return std::clamp(CPU_COUNT(&cores) / 2, 1, static_cast<int>(kDeviceKinds.size()));
}

void print_record(const ProbeRecord& record) {
  Verdicts verdicts;
  for (auto& row : verdicts.cells) row.fill({GPUFERRY_VERDICT_UNKNOWN, "this GPU has no such memory"});
  for (const auto& [cell, verdict] : record.verdicts) {
    verdicts.cells[std::get<gpuferry_operation>(cell)][std::get<gpuferry_memory>(cell)] = {
        verdict.level, verdict.evidence.empty() ? "every call gave the right data" : verdict.evidence};
  }
  print_heading(concat("What ", value_in(record.fingerprint, "fingerprint.mpi").value_or("MPI"), " takes of ",
                       name_of(std::get<gpuferry_vendor>(record.verdicts.begin()->first)), " memory, with ",
                       shape_of(record)));
  print_verdicts(verdicts);
}

int run_probe(const Arguments& arguments) {
  const ProbePlan plan{
      .launcher = arguments.has("launcher") ? words_of(arguments.text("launcher")) : default_launcher(),
      .timeout = arguments.count("timeout", kDefaultTimeout, kLongestTimeout),
      .jobs = arguments.count("jobs", arguments.has("launcher") ? 1 : jobs_that_fit(), kDeviceKinds.size())};
  const std::string usual = value_in(describe("profile"), "profile.path").value_or("");
  const std::string path = arguments.has("output") ? arguments.text("output") : usual;
  if (path.empty()) throw UsageError("there is no file for the profile: give one with --output");
  const fs::path file = prepare_output(path);

  // The probe runs under the settings that the profile will bring.
  check(gpuferry_set("profile", old_profile(file) ? file.c_str() : "none"));
  if (const auto missing = value_in(describe("problems"), "problem.cray_gtl")) throw std::runtime_error(*missing);

  const ProbeRecord record = run_probe_jobs(plan);
  print_record(record);
  Profile profile = old_profile(file).value_or(Profile{});
  profile.record = record;
  replace_file(file, profile_text(profile));
  std::printf("\nWrote %s.\n", file.c_str());
  if (path != usual) std::printf("Programs use it with GPUFERRY_PROFILE=%s\n", file.c_str());
  return 0;
}

const Registration probe_command({
    .name = "probe",
    .summary = "Try each class of MPI call on each kind of GPU memory, and write the profile",
    .details =
        "The calls run in child jobs, where a crash or a hang is an answer. What they verify counts only on the paths\n"
        "that they took, so probe as programs run: \"srun -N 2 -n 4\" covers both within and between nodes.\n"
        "Exit status: 0 once the profile is written, whatever MPI can do; 1 if the jobs could not tell.\n",
    .options = {{"launcher", "COMMAND",
                 "Starts 2 to 16 ranks; split into words, with no shell (this MPI's mpiexec -n 2)"},
                {"output", "FILE",
                 "Its comments and settings are kept (the profile setting, or ~/.config/gpuferry/profile)"},
                {"timeout", "SECONDS", "When a call counts as hung; a job has six times as long to start (20)"},
                {"jobs", "COUNT", "Child jobs at once, up to 4 (as the cores allow; 1 with --launcher)"}},
    .run = run_probe,
});

}  // namespace
}  // namespace gpuferry::cli
