#include "cli/selftest/trials.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/names.hpp"
#include "cli/command.hpp"

namespace gpuferry::cli::selftest {
namespace {

// Within inline_limit, one chunk, and several chunks. All are odd, so that no last chunk is full.
constexpr std::array kCounts{3, 5001, 300001};
constexpr int kMostEmulated = 30001;  // there the CPU does the GPU's work too
constexpr int kGapStride = 2;
constexpr size_t kRoom = size_t{kGapStride} * kCounts.back();
constexpr int kRepeats = 3;  // so that pooled buffers and mappings are met again, with other data
constexpr int kMostReports = 10;
constexpr double kUntouched = -1;

struct Trial {
  gpuferry_operation operation;
  int stride;
  int distance = 1;  // from a sender to its receiver
};

constexpr std::array kTrials{
    Trial{GPUFERRY_OPERATION_POINT_TO_POINT, 1}, Trial{GPUFERRY_OPERATION_POINT_TO_POINT, kGapStride},
    Trial{GPUFERRY_OPERATION_COLLECTIVE, 1},     Trial{GPUFERRY_OPERATION_NONBLOCKING_COLLECTIVE, kGapStride},
    Trial{GPUFERRY_OPERATION_REDUCTION, 1},      Trial{GPUFERRY_OPERATION_NONBLOCKING_REDUCTION, 1},
};

bool is_blocking(const Trial& trial) {
  return trial.operation == GPUFERRY_OPERATION_COLLECTIVE || trial.operation == GPUFERRY_OPERATION_REDUCTION;
}

// The rank whose data must arrive here: MPI_PROC_NULL for none, or MPI_ANY_SOURCE for the sum of all.
int origin_of(const Connection& connection, const Trial& trial) {
  switch (trial.operation) {
    case GPUFERRY_OPERATION_POINT_TO_POINT:
      return (connection.rank() + connection.size() - trial.distance) % connection.size();
    case GPUFERRY_OPERATION_REDUCTION:
    case GPUFERRY_OPERATION_NONBLOCKING_REDUCTION:
      return MPI_ANY_SOURCE;
    default:
      return connection.rank() == 0 ? MPI_PROC_NULL : 0;
  }
}

void communicate(Connection& connection, const Trial& trial, const Arrays& arrays, int count, MPI_Datatype type) {
  const int rank = connection.rank();
  const Connection::Data out{arrays.from(), count, type};
  const Connection::Data in{arrays.to(), count, type};
  if (trial.operation == GPUFERRY_OPERATION_POINT_TO_POINT) {
    connection.start_receive(in, origin_of(connection, trial));
    connection.start_send(out, (rank + trial.distance) % connection.size());
  } else if (trial.operation == GPUFERRY_OPERATION_COLLECTIVE) {
    connection.broadcast(rank == 0 ? out : in);
  } else if (trial.operation == GPUFERRY_OPERATION_NONBLOCKING_COLLECTIVE) {
    connection.start_broadcast(rank == 0 ? out : in);
  } else {
    trial.operation == GPUFERRY_OPERATION_REDUCTION ? connection.sum(out.address, in)
                                                    : connection.start_sum(out.address, in);
  }
  connection.finish();
}

// It differs from that of every earlier message of these ranks. Collective.
double next_serial(MPI_Comm comm) {
  static double serial = 0;
  serial += 1000;
  MPI_Allreduce(MPI_IN_PLACE, &serial, 1, MPI_DOUBLE, MPI_MAX, comm);
  return serial;
}

// Element i of rank r holds serial + i + r.
bool arrives_intact(Connection& connection, const Trial& trial, const Arrays& arrays, int count, MPI_Datatype element) {
  const double serial = next_serial(connection.comm());
  const int rank = connection.rank();
  const double ranks = connection.size();
  std::vector<double> values(static_cast<size_t>(count) * kGapStride, kUntouched);
  const size_t bytes = values.size() * sizeof(double);
  check(gpuferry_memcpy(arrays.to(), values.data(), bytes));
  for (size_t at = 0; at < values.size(); ++at) values[at] = serial + static_cast<double>(at) + rank;

  if (Stream* const stream = connection.stream) {
    stream->upload(arrays.from(), values);
    connection.way.completion == Way::Completion::in_graph ? stream->launch_graph()
                                                           : communicate(connection, trial, arrays, count, element);
    stream->download(values, arrays.to());
  } else {
    check(gpuferry_memcpy(arrays.from(), values.data(), bytes));
    communicate(connection, trial, arrays, count, element);
    check(gpuferry_memcpy(values.data(), arrays.to(), bytes));
  }

  const int origin = origin_of(connection, trial);
  for (int at = 0; at < count * kGapStride; ++at) {
    double expected = origin == MPI_ANY_SOURCE ? ranks * (serial + at + (ranks - 1) / 2) : serial + at + origin;
    if (origin == MPI_PROC_NULL || at % trial.stride != 0 || at >= count * trial.stride) expected = kUntouched;
    if (values[at] == expected) continue;
    static int reports = 0;
    if (++reports > kMostReports) return false;
    std::fprintf(stderr, "rank %d: %s: %s of %d doubles, stride %d, in %s memory: element %d is %.17g, not %.17g\n",
                 rank_in(MPI_COMM_WORLD), connection.way.name().c_str(), name_of(trial.operation), count, trial.stride,
                 name_of(arrays.kind), at, values[at], expected);
    return false;
  }
  return true;
}

Tally run_trial(Connection& connection, const Trial& trial, const Arrays& arrays) {
  const auto may_give = [&](gpuferry_operation operation) {
    return is_safe(connection, operation, arrays.vendor, arrays.kind);
  };
  const bool gives_datatype = trial.stride != 1 && connection.way.choice == "direct";
  if (!may_give(trial.operation) || (gives_datatype && !may_give(GPUFERRY_OPERATION_DERIVED_DATATYPE)))
    return {.skipped = 1};
  MPI_Datatype gapped = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_DOUBLE, 0, kGapStride * sizeof(double), &gapped);
  MPI_Type_commit(&gapped);
  const MPI_Datatype element = trial.stride == 1 ? MPI_DOUBLE : gapped;
  const bool is_in_graph = connection.way.completion == Way::Completion::in_graph;
  bool intact = true;
  bool is_captured = true;
  for (const int wanted : kCounts) {
    const int count = arrays.vendor == GPUFERRY_VENDOR_EMULATED ? std::min(wanted, kMostEmulated) : wanted;
    // An MPI's own datatype engine may copy block by block: a millisecond each, where ranks take turns on a GPU.
    if (count != kCounts.front() && gives_datatype) continue;
    if (is_in_graph && !connection.capture([&] { communicate(connection, trial, arrays, count, element); })) {
      is_captured = false;
      continue;
    }
    const int rounds = is_in_graph || trial.operation == GPUFERRY_OPERATION_POINT_TO_POINT ? kRepeats : 1;
    for (int round = 0; round < rounds; ++round) intact &= arrives_intact(connection, trial, arrays, count, element);
  }
  if (is_in_graph) connection.stream->drop_graph();
  MPI_Type_free(&gapped);
  if (on_any_rank(!intact, connection.comm())) return {.failed = 1};
  return is_captured ? Tally{.passed = 1} : Tally{.not_captured = 1};
}

}  // namespace

Arrays::Arrays(gpuferry_vendor of, gpuferry_memory wanted)
    : vendor(of), kind(wanted), memory(allocate(2 * kRoom * sizeof(double), kind)) {
  if (on_any_rank(memory == nullptr, MPI_COMM_WORLD)) memory.reset();
}

double* Arrays::to() const { return from() + kRoom; }

Stream stream_for_trials(const Gpu& gpu) { return {gpu.module, kRoom}; }

bool is_safe(const Connection& connection, gpuferry_operation operation, gpuferry_vendor vendor, gpuferry_memory kind) {
  const std::string& choice = connection.way.choice;
  if (choice != "packed" && choice != "direct") return true;
  gpuferry_verdict verdict{};
  check(
      gpuferry_query_support(vendor, operation, choice == "packed" ? GPUFERRY_MEMORY_DEVICE : kind, &verdict, nullptr));
  return !on_any_rank(verdict < GPUFERRY_VERDICT_CLAIMED, connection.comm());
}

Tally run_trials(Connection& connection, const Arrays& arrays) {
  Tally tally;
  if (arrays.memory == nullptr) return tally;
  for (const Trial& trial : kTrials) {
    if (connection.stream == nullptr || !is_blocking(trial)) tally.add(run_trial(connection, trial, arrays));
  }
  const Way& way = connection.way;
  if (way.choice == "auto" || !is_safe(connection, GPUFERRY_OPERATION_POINT_TO_POINT, arrays.vendor, arrays.kind))
    return tally;
  const int bytes = way.choice == "inline" ? sizeof(double) : kTellingBytes;
  const bool is_packed_already = way.choice == "packed" && arrays.kind == GPUFERRY_MEMORY_DEVICE;
  const bool is_taken =
      connection.way_of_message(arrays.from(), arrays.to(), bytes) == (is_packed_already ? "direct" : way.outcome());
  tally.took_another_way = !on_any_rank(is_taken, connection.comm());
  return tally;
}

Tally run_shift(Connection& connection, const Arrays& arrays, int distance) {
  return run_trial(connection, {GPUFERRY_OPERATION_POINT_TO_POINT, kGapStride, distance}, arrays);
}

}  // namespace gpuferry::cli::selftest
