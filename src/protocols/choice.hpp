// Which protocol a message from device memory takes. The sender alone decides, so ranks need not agree.
#pragma once

#include "protocols/ticket.hpp"

namespace gpuferry {

struct ProtocolQuery {
  Protocol wanted;
  bool is_small;  // within inline_limit
  bool is_to_self;
  bool can_peer;  // on one node, and neither end has just failed at it
  bool can_share;
  bool can_pipeline;
  bool goes_to_host;      // the receiver's last long message did
  bool suits_engine;      // it is in long runs, and within shared_limit
  bool avoids_turn;       // the same within turn_limit, between processes that take turns on one GPU
  bool mpi_takes_device;  // needed only with `can_pipeline`
  bool may_go_on_stream;  // the same
};

constexpr const char* kReasonOfStreams = "requests of this communicator are completed on streams";

struct Choice {
  Protocol protocol;
  const char* reason;
  bool is_for_being_short = false;  // a longer message would take `peer`
};

// A pure function.
Choice choose_protocol(const ProtocolQuery& query);

}  // namespace gpuferry
