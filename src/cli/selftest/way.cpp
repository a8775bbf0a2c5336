#include "cli/selftest/way.hpp"

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>

#include "base/counters.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "support/loaded.hpp"

namespace gpuferry::cli::selftest {
namespace {

// By the names that Way::outcome() gives.
std::map<std::string, int64_t> count_messages() {
  constexpr std::string_view kPrefix = "messages.";
  std::map<std::string, int64_t> counts;
  for (const std::string_view name : kCounterNames) {
    if (name.starts_with(kPrefix))
      check(gpuferry_counter(std::string(name).c_str(), &counts[std::string(name.substr(kPrefix.size()))]));
  }
  check(gpuferry_counter("zero_copy.messages", &counts["zero copy"]));
  return counts;
}

// A graph's message is refused too if the slabs are too small for it.
bool is_sound_or_refused(const MPI_Status& status) {
  int mpi_class = MPI_SUCCESS;
  MPI_Error_class(status.MPI_ERROR, &mpi_class);
  return mpi_class == MPI_SUCCESS || mpi_class == MPI_ERR_UNSUPPORTED_OPERATION || mpi_class == MPI_ERR_NO_MEM;
}

}  // namespace

std::string Way::name() const {
  if (entrance == Entrance::drop_in) return "drop-in";
  if (completion != Completion::on_host) return completion == Completion::on_stream ? "on a stream" : "in a graph";
  return concat(entrance == Entrance::fast ? "protocol=" : "backend=", choice, zero_copy ? " zero_copy=1" : "");
}

std::vector<Way> list_ways(bool has_pipelines, bool has_drop_in) {
  using enum Way::Entrance;
  std::vector<Way> ways{{ordinary}, {ordinary, "staged"}, {ordinary, "packed"}, {ordinary, "direct"}, {fast}};
  // Not last: the helper thread ends a graph across nodes with MPI calls, and MPICH 4.0 aborts if it finalizes then.
  for (const auto completion : {Way::Completion::on_stream, Way::Completion::in_graph})
    ways.push_back({fast, "auto", false, completion});
  ways.insert(ways.end(), {{fast, "inline"}, {fast, "peer"}, {fast, "peer", true}, {fast, "shared"}});
  if (has_pipelines) ways.push_back({fast, "pipelined"});
  ways.push_back({fast, "whole"});
  if (has_drop_in) ways.push_back({drop_in});
  return ways;
}

Connection::Connection(Way taken, MPI_Comm parent, Stream* for_completion)
    : way(std::move(taken)), stream(way.completion == Way::Completion::on_host ? nullptr : for_completion) {
  if (way.entrance == Way::Entrance::fast) {
    check(gpuferry_comm_dup(parent, MPI_INFO_NULL, comm_.to_fill()));
    check(gpuferry_comm_set(comm(), "protocol", way.choice.c_str()));
    check(gpuferry_comm_set(comm(), "zero_copy", way.zero_copy ? "1" : "0"));
    if (way.completion == Way::Completion::in_graph) MPI_Comm_set_errhandler(comm(), MPI_ERRORS_RETURN);
  } else if (is_plain()) {
    MPI_Comm_dup(parent, comm_.to_fill());
  } else {
    // Past the drop-in, which would give it tickets.
    LoadedLibrary::mpi().find<decltype(PMPI_Comm_dup)>("PMPI_Comm_dup")(parent, comm_.to_fill());
  }
  if (!is_plain())
    check(gpuferry_comm_set(comm(), "backend", way.entrance == Way::Entrance::ordinary ? way.choice.c_str() : "auto"));
}

// The errors of plain calls are fatal.

void Connection::send(const Data& data, int to) const {
  check(is_plain() ? MPI_Send(data.address, data.count, data.type, to, 0, comm())
                   : gpuferry_send(data.address, data.count, data.type, to, 0, comm(), GPUFERRY_STREAM_NONE));
}

void Connection::receive(const Data& data, int from) const {
  check(is_plain() ? MPI_Recv(data.address, data.count, data.type, from, 0, comm(), MPI_STATUS_IGNORE)
                   : gpuferry_recv(data.address, data.count, data.type, from, 0, comm(), GPUFERRY_STREAM_NONE,
                                   MPI_STATUS_IGNORE));
}

void Connection::broadcast(const Data& data) const {
  check(is_plain() ? MPI_Bcast(data.address, data.count, data.type, 0, comm())
                   : gpuferry_bcast(data.address, data.count, data.type, 0, comm(), nullptr));
}

void Connection::sum(const void* terms, const Data& result) const {
  const auto [address, count, type] = result;
  check(is_plain() ? MPI_Allreduce(terms, address, count, type, MPI_SUM, comm())
                   : gpuferry_allreduce(terms, address, count, type, MPI_SUM, comm(), nullptr));
}

void Connection::start_send(const Data& data, int to) {
  const auto [address, count, type] = data;
  check_unless_refused(
      is_plain() ? MPI_Isend(address, count, type, to, 0, comm(), &plain_requests_.emplace_back())
                 : gpuferry_isend(address, count, type, to, 0, comm(), stream_handle(), &requests_.emplace_back()));
}

void Connection::start_receive(const Data& data, int from) {
  const auto [address, count, type] = data;
  check_unless_refused(
      is_plain() ? MPI_Irecv(address, count, type, from, 0, comm(), &plain_requests_.emplace_back())
                 : gpuferry_irecv(address, count, type, from, 0, comm(), stream_handle(), &requests_.emplace_back()));
}

void Connection::start_broadcast(const Data& data) {
  const auto [address, count, type] = data;
  check_unless_refused(
      is_plain() ? MPI_Ibcast(address, count, type, 0, comm(), &plain_requests_.emplace_back())
                 : gpuferry_ibcast(address, count, type, 0, comm(), stream_handle(), &requests_.emplace_back()));
}

void Connection::start_sum(const void* terms, const Data& result) {
  const auto [address, count, type] = result;
  check_unless_refused(
      is_plain() ? MPI_Iallreduce(terms, address, count, type, MPI_SUM, comm(), &plain_requests_.emplace_back())
                 : gpuferry_iallreduce(terms, address, count, type, MPI_SUM, comm(), stream_handle(),
                                       &requests_.emplace_back()));
}

void Connection::finish() {
  for (MPI_Request& request : plain_requests_) MPI_Wait(&request, MPI_STATUS_IGNORE);
  const int count = static_cast<int>(requests_.size());
  std::vector<MPI_Status> statuses(requests_.size());
  const int code = stream == nullptr
                       ? gpuferry_waitall(count, requests_.data(), statuses.data())
                       : gpuferry_waitall_enqueue(count, requests_.data(), stream->get(), statuses.data());
  const bool is_refused = code == GPUFERRY_ERROR_IN_STATUS && std::ranges::all_of(statuses, is_sound_or_refused);
  check_unless_refused(is_refused ? GPUFERRY_ERROR_UNSUPPORTED : code);
  plain_requests_.clear();
  requests_.clear();
}

bool Connection::capture(const std::function<void()>& transfer) {
  refusal_.clear();
  stream->begin_capture();
  transfer();
  refusal_.empty() ? stream->end_capture() : stream->abandon_capture();
  static std::set<std::string> told;
  if (rank() == 0 && !refusal_.empty() && told.insert(refusal_).second)
    std::fprintf(stderr, "Not captured: %s\n", refusal_.c_str());
  return !on_any_rank(!refusal_.empty(), comm());
}

void Connection::check_unless_refused(int code) {
  if (way.completion == Way::Completion::in_graph && code == GPUFERRY_ERROR_UNSUPPORTED) {
    if (refusal_.empty()) refusal_ = gpuferry_last_error();
  } else {
    check(code);
  }
}

// Only the receiver knows: a send may be complete before its message steps down.
std::string Connection::way_of_message(void* from, void* to, int bytes, int distance) {
  start_send({from, bytes, MPI_BYTE}, (rank() + distance) % size());
  const auto before = count_messages();
  receive({to, bytes, MPI_BYTE}, (rank() + size() - distance) % size());
  std::string found = "direct";  // the drop-in counts nothing that it hands straight to MPI
  for (const auto& [name, count] : count_messages()) {
    if (count != before.at(name) && name != "host") found = name;  // "zero copy" is the last
  }
  MPI_Barrier(comm());  // a send that is waited for is spilled if its receiver is slow
  finish();
  return found;
}

}  // namespace gpuferry::cli::selftest
