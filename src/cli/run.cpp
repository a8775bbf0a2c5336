// gpuferry run: starts a program with the drop-in library preloaded.
#include <unistd.h>

#include <cerrno>
#include <iostream>
#include <string_view>
#include <system_error>

#include "cli/command.hpp"
#include "cli/drop_in.hpp"

namespace gpuferry::cli {
namespace {

// What shells use for a program that cannot be started, and for one that is not found.
constexpr int kExitCannotRun = 126;
constexpr int kExitNotFound = 127;

int run(const Arguments& arguments) {
  if (arguments.operands.empty()) throw UsageError("name the program to run");
  const int cause = execute_with_drop_in(arguments.operands);
  std::cerr << "gpuferry run: cannot start " << arguments.operands[0] << ": " << std::generic_category().message(cause)
            << '\n';
  return cause == ENOENT ? kExitNotFound : kExitCannotRun;
}

// The libraries of some MPIs take 0.4 s to start, which the program will spend again. So the usual case is tried before
// any library has started. Options and failures are left to run().
void run_early(int count, char** words, char** variables) {
  if (count < 3 || std::string_view(words[1]) != "run" || words[2][0] == '-') return;
  environ = variables;
  try {
    execute_with_drop_in({words + 2, words + count});
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): run() meets it again
  }
}
[[gnu::used, gnu::section(".preinit_array")]] const auto run_before_libraries = &run_early;

const Registration run_command({
    .name = "run",
    .summary = "Make an unmodified MPI program GPU-aware",
    .operands = "PROGRAM [ARGUMENT...]",
    .details = "Put it after the launcher: mpiexec -n 4 gpuferry run ./app\n"
               "The program must use the MPI that gpuferry was built for, as a shared library. Its exit status is the\n"
               "program's; 127 if there is no such program, and 126 if it cannot be started.",
    .run = run,
});

}  // namespace
}  // namespace gpuferry::cli
