// The ways that the self-test tries, and the calls that take each.
#pragma once

#include <gpuferry.h>

#include <functional>
#include <string>
#include <vector>

#include "cli/selftest/ranks.hpp"
#include "cli/selftest/stream.hpp"

namespace gpuferry::cli::selftest {

struct Way {
  enum class Entrance : uint8_t { ordinary, fast, drop_in };
  enum class Completion : uint8_t { on_host, on_stream, in_graph };

  Entrance entrance;
  std::string choice = "auto";  // the back end on an ordinary communicator, or the protocol on a fast one
  bool zero_copy = false;
  Completion completion = Completion::on_host;

  std::string name() const;
  // What Connection::way_of_message() says if it was really taken. Not for `auto`.
  std::string outcome() const { return zero_copy ? "zero copy" : choice; }
};

std::vector<Way> list_ways(bool has_pipelines, bool has_drop_in);

// A duplicate of a communicator whose calls take one way. Failures throw.
class Connection {
 public:
  // Collective. Only a way that does not complete on the host needs `for_completion`.
  Connection(Way taken, MPI_Comm parent, Stream* for_completion = nullptr);

  const Way way;
  Stream* const stream;  // null if the way completes on the host
  MPI_Comm comm() const { return comm_.get(); }
  int rank() const { return rank_in(comm()); }
  int size() const { return size_of(comm()); }

  struct Data {
    void* address;
    int count;
    MPI_Datatype type;
  };

  void send(const Data& data, int to) const;
  void receive(const Data& data, int from) const;
  void broadcast(const Data& data) const;  // from rank 0
  void sum(const void* terms, const Data& result) const;

  // The same, until finish().
  void start_send(const Data& data, int to);
  void start_receive(const Data& data, int from);
  void start_broadcast(const Data& data);
  void start_sum(const void* terms, const Data& result);
  void finish();

  // Makes a graph of the transfers that `transfer` starts and finishes. Says whether all ranks could. Collective.
  bool capture(const std::function<void()>& transfer);

  // Each rank sends to the one `distance` after it. Returns the back end or protocol that this rank's message came by.
  // Collective.
  std::string way_of_message(void* from, void* to, int bytes, int distance = 1);

 private:
  bool is_plain() const { return way.entrance == Way::Entrance::drop_in; }
  gpuferry_stream stream_handle() const { return stream == nullptr ? nullptr : stream->get(); }
  // As check(), but it only notes that the library has refused to capture a transfer.
  void check_unless_refused(int code);

  OwnedComm comm_;
  std::vector<gpuferry_request> requests_;
  std::vector<MPI_Request> plain_requests_;
  std::string refusal_;  // the first in the last capture, on this rank
};

}  // namespace gpuferry::cli::selftest
